import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "../../model/context.ts";
import type { Seconds } from "../../model/object.ts";
import { describeError } from "../../model/text.ts";
import { BATCH_SIZE, type BatchResponse, type Queue, type SqsEvent, type SqsRecord } from "../../queue/sqs.ts";
import { LONG_POLL } from "../../queue/work-queue.ts";

export interface BatchSlots {
  /** Says that one message is finished, so that a slow message in its batch does not hold its slot. */
  freeSlot(): void;
}

export interface PollerOptions {
  queue: Queue;
  log: Logger;
  handle(event: SqsEvent, slots: BatchSlots): Promise<BatchResponse>;
  /** The most messages that are handled at once. */
  concurrency: number;
  /** How long what is received stays hidden. By default, as long as the queue says. */
  visibility?: Seconds | undefined;
}

const RETRY_MS = 1000;
/** SQS charges by the call, so a receive waits this long for ten free slots. More slots allow a longer wait. */
const fillMs = (concurrency: number) => Math.min(2.5 * concurrency, 100);

/** Does for a process what Lambda's event source does for a function. */
export class Poller {
  readonly #options: PollerOptions;
  readonly #batches = new Set<Promise<void>>();
  readonly #receiving: Promise<void>;
  #inFlight = 0;
  #isStopped = false;
  #onFreeSlot = () => {};
  /** Why the last receive failed, until one succeeds. */
  problem: string | undefined;

  constructor(options: PollerOptions) {
    this.#options = options;
    this.#receiving = this.#receive();
  }

  /** Receives no more, and resolves once all that was received is handled. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    await this.#receiving;
    await Promise.all(this.#batches);
  }

  async #receive(): Promise<void> {
    const { queue, log, concurrency, visibility } = this.#options;
    for (;;) {
      await this.#freeSlots(1);
      await this.#freeSlots(Math.min(concurrency, BATCH_SIZE), fillMs(concurrency));
      if (this.#isStopped) return;
      try {
        const records = await queue.receive(LONG_POLL, visibility, concurrency - this.#inFlight);
        this.problem = undefined;
        if (records.length === 0) continue;
        const batch = this.#handle(records).finally(() => this.#batches.delete(batch));
        this.#batches.add(batch);
      } catch (error) {
        if (describeError(error) !== this.problem) log.error(describeError(error));
        this.problem = describeError(error);
        await sleep(RETRY_MS);
      }
    }
  }

  /** Resolves once that many slots are free, or the time is up. */
  async #freeSlots(count: number, withinMs?: number): Promise<void> {
    const areFree = () => this.#options.concurrency - this.#inFlight >= count;
    if (areFree()) return;
    const { promise, resolve } = Promise.withResolvers<void>();
    const timer = withinMs === undefined ? undefined : setTimeout(resolve, withinMs);
    this.#onFreeSlot = () => {
      if (areFree()) resolve();
    };
    await promise;
    clearTimeout(timer);
  }

  async #handle(records: SqsRecord[]): Promise<void> {
    const { queue, log, handle } = this.#options;
    let held = records.length;
    this.#inFlight += held;
    const free = (count: number) => {
      held -= count;
      this.#inFlight -= count;
      this.#onFreeSlot();
    };
    try {
      const { batchItemFailures } = await handle({ Records: records }, { freeSlot: () => free(1) });
      // The next receive need not wait for the deletion.
      free(held);
      const failed = new Set(batchItemFailures.map((each) => each.itemIdentifier));
      await queue.delete(records.filter(({ messageId }) => !failed.has(messageId)));
    } catch (error) {
      log.error(`A batch will be received again. ${describeError(error)}`);
    } finally {
      free(held);
    }
  }
}
