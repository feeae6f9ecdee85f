import { describeError } from "../../model/text.ts";
import { runsStandalone } from "../cluster/operators.ts";
import { inspectQueue, queueUrlsOf, sqsFor, unknownQueue } from "../cluster/queues.ts";
import { count } from "../cluster/terminal.ts";
import { type CheckTarget, type Finding, failed, ok, skipped, warning } from "./finding.ts";

const REDEPLOY = "Run `levelset deploy` again, and give the relay the queue URLs that it prints.";

async function checkQueue({ session }: CheckTarget, role: string, url: string): Promise<Finding[]> {
  const sqs = sqsFor(session, url);
  try {
    const { waiting, inFlight, deadLetterUrl } = await inspectQueue(sqs, url);
    const state = ok(`The ${role} queue has ${waiting} waiting and ${inFlight} in hand.`);
    if (!deadLetterUrl) {
      return [
        state,
        warning(
          `The ${role} queue has no dead-letter queue, so a bad message returns until it expires.`,
          "Give it a redrive policy, as `levelset deploy` does.",
        ),
      ];
    }
    const dead = await inspectQueue(sqs, deadLetterUrl);
    const letters = dead.waiting + dead.inFlight;
    if (letters === 0) return [state];
    return [
      state,
      failed(
        `The ${role} queue has ${count(letters, "dead letter")}.`,
        "See them with `levelset redrive --dry-run`, fix the cause, and run `levelset redrive`.",
      ),
    ];
  } catch (error) {
    const { name = "" } = ((error as Error).cause ?? {}) as Partial<Error>;
    // The operator may have access that the user lacks. The canary tests the operator's.
    if (/Credentials|AccessDenied|Token/.test(name)) {
      return [
        skipped(
          describeError(error),
          "Use AWS credentials that allow sqs:GetQueueAttributes, for instance through AWS_PROFILE.",
        ),
      ];
    }
    const isGone = /DoesNotExist|NonExistent/.test(name);
    return [
      failed(
        describeError(error),
        isGone ? REDEPLOY : "Check that SQS can be reached from here, and that the relay has the right URL.",
      ),
    ];
  } finally {
    sqs.destroy();
  }
}

export async function checkQueues(installed: CheckTarget): Promise<Finding[]> {
  if (!installed.heartbeat) return [skipped("Only the relay's Lease says where the queues are.")];
  if (runsStandalone(installed)) {
    const inMemory = ok("The operator runs standalone, so its queue is in the leader's memory.");
    if (!installed.queues?.length) return [inMemory];
    const message = `Its consumers (${installed.queues.join(", ")}) need SQS, so they do not run.`;
    return [inMemory, warning(message, "Move it to SQS, or leave out what uses them with LEVELSET_CONTROLLERS.")];
  }
  const checks = Object.entries(queueUrlsOf(installed)).map(([name, url]) => {
    const { message, fix } = unknownQueue(name);
    return url ? checkQueue(installed, name, url) : [skipped(message, fix)];
  });
  return (await Promise.all(checks)).flat();
}
