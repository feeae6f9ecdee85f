import type { Logger } from "../model/context.ts";
import { describeError } from "../model/text.ts";
import type { SignedRequest } from "../queue/sqs.ts";
import type { SqsWorkQueue } from "../queue/sqs-work-queue.ts";
import type { Delivery } from "../queue/work-queue.ts";

const TRY_MS = 3000;
/** Two tries and the thread's start. */
const BLOCK_MS = 2 * TRY_MS + 2000;

const SENDER = `
  const { workerData: { requests, result } } = process.getBuiltinModule("node:worker_threads");
  const send = ({ url, ...request }) =>
    fetch(url, { ...request, signal: AbortSignal.timeout(${TRY_MS}) }).then(({ ok }) => ok, () => false);
  Promise.all(requests.map(async (request) => (await send(request)) || send(request))).then((taken) => {
    Atomics.store(result, 0, taken.every(Boolean) ? 1 : -1);
    Atomics.notify(result, 0);
  });
`;

function sendWhileBlocking(requests: SignedRequest[]): void {
  // Not imported, since that would add to every cold start.
  const { Worker } = process.getBuiltinModule("node:worker_threads");
  const result = new Int32Array(new SharedArrayBuffer(4));
  new Worker(SENDER, { eval: true, execArgv: [], workerData: { requests, result } });
  Atomics.wait(result, 0, 0, BLOCK_MS);
  if (Atomics.load(result, 0) !== 1) throw new Error("SQS did not confirm their deletion.");
}

/**
 * Deletes the messages of runs that hang, and ends this process. The deletion frees their keys, and such a run could
 * resume while the event loop waits for SQS to answer. So another thread sends it, while the main thread
 * blocks until the process exits.
 */
export async function retire(queue: SqsWorkQueue, hung: readonly Delivery[], log: Logger): Promise<never> {
  try {
    sendWhileBlocking(await queue.signAcknowledgement(hung));
  } catch (error) {
    log.warn(`The messages of runs that hung may be received again. ${describeError(error)}`);
  }
  process.exit(1);
}
