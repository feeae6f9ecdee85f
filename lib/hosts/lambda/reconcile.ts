import { longestDeadline } from "../../model/controller.ts";
import type { Seconds } from "../../model/object.ts";
import type { Operator } from "../../model/operator.ts";
import { takePulses } from "../../queue/pulse.ts";
import { type BatchResponse, batchResponse, type SqsEvent, type SqsRecord } from "../../queue/sqs.ts";
import { handleTimers } from "../../queue/timer.ts";
import type { Report } from "../../reconcile/reconcile.ts";
import { catchStrayErrors } from "../../reconcile/strays.ts";
import { Invocation, type InvocationRuntime } from "../../worker/invocation.ts";
import { longestRun } from "../../worker/tasks.ts";
import { connectFunctions, connectQueues } from "../connect.ts";
import { startWatchdog } from "../polling/watchdog.ts";
import { retire } from "../retire.ts";
import { sqsClient } from "../settings/aws.ts";
import { chosenOf, readInvocationCap, readLogLevel, readQueueUrls, readTuning } from "../settings/settings.ts";
import { withStoredSettings } from "../settings/stored-settings.ts";
import { embeddedMetrics } from "../telemetry/embedded-metrics.ts";
import { jsonLogger } from "../telemetry/log.ts";
import { startTracing, type Tracing } from "../telemetry/tracing.ts";

export type SqsHandler = (event: SqsEvent, context: { awsRequestId: string }) => Promise<BatchResponse>;

/** The function's timeout is this much longer than a run, and Lambda lets no queue's lease be shorter than that. */
const SPARE: Seconds = 10;

/** When a lease ends at the earliest. Lambda may receive long before it invokes, and SQS dates only the first receive. */
function expiryOf({ attributes }: SqsRecord, longest: Seconds): number {
  const leasedAt = attributes.ApproximateReceiveCount === "1" && Number(attributes.ApproximateFirstReceiveTimestamp);
  return leasedAt ? leasedAt + (longest + SPARE) * 1000 : 0;
}

/**
 * The Lambda handler for the work queue. Settings are checked at once, so a bad one fails the function's start.
 *
 * @example
 * export const handler = reconcileHandler(operator);
 */
export function reconcileHandler(whole: Operator): SqsHandler {
  const { env } = process;
  const operator = chosenOf(whole, env);
  const log = jsonLogger(readLogLevel(env));
  const printMetrics = embeddedMetrics(operator, env);
  const tracingStarted = startTracing(operator.name, env, log);
  let tracing: Tracing | undefined;
  const connected = withStoredSettings(env, log, (settings) =>
    connectFunctions(operator, settings, {
      wrapTransport: (direct) => ({
        ...direct,
        request: (call) => (tracing?.wrapTransport(direct) ?? direct).request(call),
      }),
    }),
  );

  const cap = readInvocationCap(env);
  const longest = longestRun(longestDeadline(operator.controllers, readTuning(operator, env)));
  let endAt: ((time: number) => void) | undefined;

  return async (event, context) => {
    // Here and not at load, since Lambda's runtime installs handlers of its own in between.
    catchStrayErrors(log);
    tracing = await tracingStarted;
    const { pulses, work } = takePulses(event);
    // At once, so that a run which hangs cannot set off the alarm on the relay's pulse.
    printMetrics([], pulses);
    const functions = await connected();
    const reports: Report[] = [];
    const runtime: InvocationRuntime = {
      ...functions,
      cap,
      around: tracing?.around,
      observe: (finished) => reports.push(finished),
      mustEndBy(time) {
        endAt ??= startWatchdog(longest);
        endAt(time);
      },
    };
    const { deliveries, unreadable } = functions.queue.open(work.Records, (record) => expiryOf(record, longest));
    const { failed, hung } = await new Invocation(runtime, context.awsRequestId).handle(deliveries);
    endAt?.(Infinity);
    printMetrics(reports, []);
    await tracing?.flush();
    // A frozen process would resume the run during a later invocation.
    if (hung) await retire(functions.queue, hung, log);
    const receipts = new Set(failed.map(({ receipt }) => receipt));
    return batchResponse([...unreadable, ...work.Records.filter(({ receiptHandle }) => receipts.has(receiptHandle))]);
  };
}

/**
 * The Lambda handler for the timer queue. It needs neither the operator nor the cluster.
 *
 * @example
 * export const handler = timerHandler();
 */
export function timerHandler(): SqsHandler {
  const { env } = process;
  const queues = connectQueues(readQueueUrls(env), sqsClient(env));
  const runtime = { queues, log: jsonLogger(readLogLevel(env)), now: Date.now };
  return (event) => handleTimers(runtime, event);
}
