import { formatKey } from "../model/key.ts";
import type { Seconds } from "../model/object.ts";
import { LockedKeys } from "./locked-keys.ts";
import type { Message, Timer } from "./message.ts";
import { type Delivery, LONG_POLL, type WorkQueue } from "./work-queue.ts";

/** setTimeout fires at once for a longer delay. */
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;

/** A worker is another process, so each of its calls wakes this one. */
export const MEMORY_BATCH_SIZE = 40;

/** The work queue of a standalone operator. Its messages and timers end with the process. */
export class MemoryWorkQueue implements WorkQueue {
  readonly batchSize = MEMORY_BATCH_SIZE;
  readonly #keys = new LockedKeys();
  /** The key and due time of each timer that has yet to fire. */
  readonly #timers = new Set<string>();
  readonly #waiters = new Set<() => void>();

  get size(): number {
    return this.#keys.size;
  }

  async add(messages: readonly Message[]): Promise<Map<number, Error>> {
    for (const message of messages) this.#keys.add(message, Date.now());
    this.#notify();
    return new Map();
  }

  async addLater(timers: readonly Timer[]): Promise<Map<number, Error>> {
    for (const timer of timers) {
      const id = `${formatKey(timer.key)} ${timer.due}`;
      if (!this.#timers.has(id)) this.#fireWhenDue(id, timer);
    }
    return new Map();
  }

  /** With `signal`, for a worker that can die while it waits: what it never got must not count as delivered. */
  async lease(most: number, seconds: Seconds, signal?: AbortSignal): Promise<Delivery[]> {
    const until = Date.now() + LONG_POLL * 1000;
    for (;;) {
      if (signal?.aborted) return [];
      const deliveries = this.#keys.lease(most, seconds, Date.now());
      if (deliveries.length > 0 || Date.now() >= until) return deliveries;
      const { promise, resolve } = Promise.withResolvers<void>();
      const timer = setTimeout(resolve, until - Date.now());
      this.#waiters.add(resolve);
      await promise;
      this.#waiters.delete(resolve);
      clearTimeout(timer);
    }
  }

  async extend(deliveries: readonly Delivery[], seconds: Seconds): Promise<number | undefined> {
    const expiresAt = this.#keys.extend(deliveries, seconds, Date.now());
    if (seconds === 0) this.#notify();
    return expiresAt;
  }

  async acknowledge(deliveries: readonly Delivery[]): Promise<void> {
    this.#keys.acknowledge(deliveries);
    this.#notify();
  }

  #fireWhenDue(id: string, timer: Timer): void {
    const left = timer.due - Date.now();
    if (left > 0) {
      this.#timers.add(id);
      setTimeout(() => this.#fireWhenDue(id, timer), Math.min(left, LONGEST_TIMEOUT_MS)).unref();
    } else {
      this.#timers.delete(id);
      void this.add([timer]);
    }
  }

  #notify(): void {
    for (const resolve of this.#waiters) resolve();
  }
}
