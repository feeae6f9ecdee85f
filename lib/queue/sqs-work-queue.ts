import type { Logger } from "../model/context.ts";
import type { Seconds } from "../model/object.ts";
import { timerEntry, workEntry } from "./entries.ts";
import { type Message, parseMessage, type Timer } from "./message.ts";
import { takePulses } from "./pulse.ts";
import { BATCH_SIZE, type Entry, inBatches, type Queue, type SignedRequest, type SqsRecord } from "./sqs.ts";
import type { Queues } from "./timer.ts";
import { type Delivery, LONG_POLL, type WorkQueue } from "./work-queue.ts";

const receiptsOf = (deliveries: readonly Delivery[]) => deliveries.map(({ receipt }) => ({ receiptHandle: receipt }));

async function sendAll(queue: Queue, entries: readonly Entry[]): Promise<Map<number, Error>> {
  const batches = await Promise.all(inBatches(entries).map((batch) => queue.send(batch)));
  return new Map(
    batches.flatMap((errors, at) => [...errors].map(([index, error]) => [at * BATCH_SIZE + index, error])),
  );
}

/** All that the relay needs, which may not use the timer queue. */
export function sqsAdder(work: Queue): Pick<WorkQueue, "add"> {
  return { add: (messages) => sendAll(work, messages.map(workEntry)) };
}

/** A FIFO queue whose message groups are the locks, and a standard queue for timers. Something must run `handleTimers`. */
export class SqsWorkQueue implements WorkQueue {
  readonly batchSize = BATCH_SIZE;
  readonly #queues: Queues;
  readonly #log: Logger;
  readonly #now: () => number;

  constructor(queues: Queues, log: Logger, now: () => number) {
    this.#queues = queues;
    this.#log = log;
    this.#now = now;
  }

  add(messages: readonly Message[]): Promise<Map<number, Error>> {
    return sqsAdder(this.#queues.work).add(messages);
  }

  addLater(timers: readonly Timer[]): Promise<Map<number, Error>> {
    return sendAll(
      this.#queues.timer,
      timers.map((timer) => timerEntry(timer, this.#now())),
    );
  }

  async lease(most: number, seconds: Seconds): Promise<Delivery[]> {
    const expiresAt = this.#now() + seconds * 1000;
    const Records = await this.#queues.work.receive(LONG_POLL, Math.ceil(seconds), most);
    const { work } = takePulses({ Records });
    // Only Lambda turns pulses into metrics. One that is not deleted comes back, which is harmless.
    this.#queues.work.delete(Records.filter((record) => !work.Records.includes(record))).catch(() => {});
    return this.open(work.Records, () => expiresAt).deliveries;
  }

  /** Reads what SQS delivered. What is unreadable is left to reach the dead-letter queue. */
  open(records: readonly SqsRecord[], expiryOf: (record: SqsRecord) => number) {
    const deliveries: Delivery[] = [];
    const unreadable: SqsRecord[] = [];
    for (const record of records) {
      const { MessageGroupId: group, SentTimestamp, ApproximateFirstReceiveTimestamp } = record.attributes;
      const message = parseMessage(record.body);
      if (!message) {
        const { messageId } = record;
        this.#log.error("This is not a message of ours. It will go to the dead-letter queue.", { messageId });
      }
      // FIFO demands that what follows a failed message in its group fails too.
      if (!message || (group !== undefined && unreadable.some((each) => each.attributes.MessageGroupId === group))) {
        unreadable.push(record);
        continue;
      }
      deliveries.push({
        message,
        receipt: record.receiptHandle,
        count: Number(record.attributes.ApproximateReceiveCount),
        waitedMs: Number(ApproximateFirstReceiveTimestamp) - Number(SentTimestamp) || 0,
        expiresAt: expiryOf(record),
      });
    }
    return { deliveries, unreadable };
  }

  async extend(deliveries: readonly Delivery[], seconds: Seconds): Promise<number | undefined> {
    const expiresAt = this.#now() + seconds * 1000;
    const hide = (batch: Delivery[]) => this.#queues.work.hide(receiptsOf(batch), Math.ceil(seconds));
    const lost = await Promise.all(inBatches(deliveries).map(hide));
    return lost.flat().length === 0 ? expiresAt : undefined;
  }

  async acknowledge(deliveries: readonly Delivery[]): Promise<void> {
    await Promise.all(inBatches(deliveries).map((batch) => this.#queues.work.delete(receiptsOf(batch))));
  }

  /** The calls that would acknowledge these. Nothing is sent. */
  signAcknowledgement(deliveries: readonly Delivery[]): Promise<SignedRequest[]> {
    return this.#queues.work.signDeletion(receiptsOf(deliveries));
  }
}
