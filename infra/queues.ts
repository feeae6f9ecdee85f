import { MAX_RECEIVES } from "../lib/queue/sqs.ts";
import type { Plan, QueuePlan } from "./plan-types.ts";
import { attribute, idOf, type Resources, ref, type Value } from "./template.ts";

export const FOURTEEN_DAYS = 14 * 24 * 3600;
const LONGEST_NAME = 80;

/**
 * For a queue whose messages have no other copy. It is deleted only if its creation is rolled back, while it is empty.
 */
export const RETAINED = { DeletionPolicy: "RetainExceptOnCreate", UpdateReplacePolicy: "Retain" };

export const queueId = (name: string) => `${idOf(name)}Queue`;
export const deadLettersId = (name: string) => `${idOf(name)}DeadLetterQueue`;
export const queueArn = (name: string) => attribute(queueId(name), "Arn");

/** The variables that give these queues' URLs. */
export function queueVariables(queues: readonly QueuePlan[]): Record<string, Value> {
  return Object.fromEntries(queues.map(({ name, variable }) => [variable, ref(queueId(name))]));
}

/** AWS advises six times the function's timeout, so that a throttled batch is not delivered twice at once. */
export function visibilityOf(queue: string, { functions }: Plan): number {
  return (
    6 * Math.max(5, ...functions.filter(({ consumes }) => consumes?.queue === queue).map(({ timeout }) => timeout))
  );
}

function queueName(name: string): string {
  if (name.length <= LONGEST_NAME) return name;
  throw new Error(`SQS allows ${LONGEST_NAME} characters in the name ${name}. Choose a shorter stage.`);
}

export function queueResources(stack: string, plan: Plan, kmsKey: string | undefined): Resources {
  const entries = plan.queues.flatMap(({ name, fifo, durable }) => {
    const queue = (base: string, more: object) => ({
      Type: "AWS::SQS::Queue",
      ...(durable && RETAINED),
      Properties: {
        QueueName: queueName(`${stack}-${base}${fifo ? ".fifo" : ""}`),
        ...(fifo && { FifoQueue: true }),
        ...(kmsKey ? { KmsMasterKeyId: kmsKey, SqsManagedSseEnabled: false } : { SqsManagedSseEnabled: true }),
        ...more,
      },
    });
    const live = queue(name, {
      ...(fifo && { DeduplicationScope: "messageGroup", FifoThroughputLimit: "perMessageGroupId" }),
      ...(durable && { MessageRetentionPeriod: FOURTEEN_DAYS }),
      VisibilityTimeout: visibilityOf(name, plan),
      RedrivePolicy: { deadLetterTargetArn: attribute(deadLettersId(name), "Arn"), maxReceiveCount: MAX_RECEIVES },
    });
    return [
      [queueId(name), live],
      [deadLettersId(name), queue(`${name}-dead`, { MessageRetentionPeriod: FOURTEEN_DAYS })],
    ];
  });
  return Object.fromEntries(entries);
}
