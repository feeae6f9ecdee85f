import { setTimeout as sleep } from "node:timers/promises";

/** The longest time that a read is reused. */
const MAX_AGE_MS = 5000;
/** Between the starts of two reads of one key, which bounds what a stream of events costs the API server. */
const SPACING_MS = 50;

interface Snapshot<T> {
  startedAt: number;
  value: Promise<T>;
  next?: Promise<T>;
}

/** Reads of the cluster, shared by all callers for whom they are new enough. */
export class Snapshots<T> {
  readonly #read: (namespace: string, name: string) => Promise<T>;
  /** The oldest first. */
  readonly #snapshots = new Map<string, Snapshot<T>>();

  constructor(read: (namespace: string, name: string) => Promise<T>) {
    this.#read = read;
  }

  /** A value whose read began after `since`, or after this call if that is earlier. */
  get(namespace: string, name: string, since = 0): Promise<T> {
    const now = Date.now();
    const last = this.#snapshots.get(`${namespace}/${name}`);
    if (!last) return this.#start(namespace, name);
    if (last.startedAt > Math.max(since, now - MAX_AGE_MS)) return last.value;
    const pause = last.startedAt + SPACING_MS - now;
    last.next ??= Promise.allSettled([last.value, pause > 0 && sleep(Math.min(pause, SPACING_MS))]).then(() =>
      this.#start(namespace, name),
    );
    return last.next;
  }

  #start(namespace: string, name: string): Promise<T> {
    const key = `${namespace}/${name}`;
    const snapshot = { startedAt: Date.now(), value: this.#read(namespace, name) };
    this.#snapshots.delete(key);
    for (const [each, { startedAt }] of this.#snapshots) {
      if (startedAt > snapshot.startedAt - MAX_AGE_MS) break;
      this.#snapshots.delete(each);
    }
    this.#snapshots.set(key, snapshot);
    // Later callers must not reuse a failed read.
    snapshot.value.catch(() => {
      snapshot.startedAt = 0;
    });
    return snapshot.value;
  }
}
