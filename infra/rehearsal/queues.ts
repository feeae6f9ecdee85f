import { until } from "../../lib/dev/until.ts";
import type { Rig } from "./rig.ts";
import { STEP_TIMEOUT } from "./samples.ts";

export async function queueUrl({ emulator, stack }: Rig, name: string): Promise<string> {
  return (await emulator.sqs.getQueueUrl({ QueueName: `${stack()}-${name}` })).QueueUrl ?? "";
}

/** The number of a queue's messages: visible, in flight and delayed. */
export async function depthOf(rig: Rig, name: string): Promise<number> {
  const QueueUrl = await queueUrl(rig, name);
  const { Attributes = {} } = await rig.emulator.sqs.getQueueAttributes({ QueueUrl, AttributeNames: ["All"] });
  const counts = Object.entries(Attributes).filter(([attribute]) =>
    attribute.startsWith("ApproximateNumberOfMessages"),
  );
  return counts.reduce((sum, [, count]) => sum + Number(count), 0);
}

export function drained(rig: Rig, name: string) {
  return until(`the queue ${name} to be empty`, async () => (await depthOf(rig, name)) === 0, STEP_TIMEOUT);
}

/** Turns the reconcile function's event source on or off. */
export async function feedReconcile({ emulator: { lambda }, stack }: Rig, Enabled: boolean): Promise<void> {
  const { EventSourceMappings = [] } = await lambda.listEventSourceMappings({ FunctionName: `${stack()}-reconcile` });
  for (const { UUID } of EventSourceMappings) await lambda.updateEventSourceMapping({ UUID, Enabled });
}
