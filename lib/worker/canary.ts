import { unless } from "../kube/errors.ts";
import { Event } from "../model/builtins.ts";
import { canaryAnswer } from "../model/canary.ts";
import { describeError } from "../model/text.ts";
import type { Message } from "../queue/message.ts";
import type { WorkerRuntime } from "./runtime.ts";

/** Answers the canary of `levelset doctor`. It never rejects: doctor reports a missing answer, and the log has the cause. */
export async function answerCanary(runtime: WorkerRuntime, { key, due }: Message): Promise<void> {
  const { client, queue, log, operator } = runtime;
  const leg = due === undefined ? "work" : "timer";
  const now = runtime.now();
  const event = {
    metadata: canaryAnswer(key, leg),
    involvedObject: { kind: "Canary", namespace: key.namespace, name: key.name },
    type: "Normal",
    reason: "Canary",
    message: `The canary of levelset doctor arrived from the ${leg} queue.`,
    source: { component: operator.name },
    lastTimestamp: new Date(now).toISOString(),
  };
  try {
    await unless([409], client.create(Event, event));
    if (leg === "timer") return;
    const [error] = (await queue.addLater([{ key, attempt: 0, due: now }])).values();
    if (error) throw error;
  } catch (error) {
    log.error(`The canary got no further. ${describeError(error)}`);
  }
}
