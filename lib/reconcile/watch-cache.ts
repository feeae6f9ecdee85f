import type { Address, Client } from "../kube/client.ts";
import { hasCode } from "../kube/errors.ts";
import type { Write } from "../kube/update.ts";
import type { Resource } from "../model/kind.ts";
import type { RawObject } from "../model/object.ts";

/** One write in each such interval is remembered. */
const WRITE_EVERY_MS = 50;
/** Enough for the longest time that a leased key waits in a worker. */
const MOST_WRITES = 100;
/** A read that takes this long has probably waited for the cache to catch up. */
const SLOW_MS = 500;
const AVOID_FOR_MS = 60_000;

/**
 * Reads objects from the API server's watch cache, which spares etcd, where that is as fresh as a GET begun at a given
 * time. A write gets a higher resource version than all that was stored before it was sent. So a read that is no older
 * than that version sees every earlier change to objects of its kind. Times are by `performance.now`.
 */
export class WatchCache {
  /** For each kind, in the order of `sentAt`. */
  readonly #writes = new Map<Resource, Write[]>();
  #avoidUntil = -Infinity;

  noteWrite(resource: Resource, write: Write): void {
    const writes = this.#writes.get(resource) ?? [];
    if (write.sentAt < (writes.at(-1)?.sentAt ?? -Infinity) + WRITE_EVERY_MS) return;
    this.#writes.set(resource, [...writes.slice(1 - MOST_WRITES), write]);
  }

  /** Gets an object with every change that was made before `since`. */
  async get(client: Client, resource: Resource, at: Address, since: number): Promise<RawObject | undefined> {
    const began = performance.now();
    const writes = this.#writes.get(resource) ?? [];
    // The earliest since then, which the cache has most likely reached.
    const write = writes[writes.findLastIndex(({ sentAt }) => sentAt < since) + 1];
    if (!write || began < this.#avoidUntil) return client.get(resource, at);
    try {
      const object = await client.get(resource, at, { notOlderThan: write.resourceVersion });
      if (performance.now() - began > SLOW_MS) this.#avoid();
      return object;
    } catch (error) {
      // The cache is behind, or etcd was restored to before that write.
      if (!hasCode(error, 504)) throw error;
      this.#avoid();
      return client.get(resource, at);
    }
  }

  #avoid(): void {
    this.#avoidUntil = performance.now() + AVOID_FOR_MS;
  }
}
