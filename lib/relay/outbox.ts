import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "../model/context.ts";
import { formatKey } from "../model/key.ts";
import type { Cause, Message } from "../queue/message.ts";
import type { WorkQueue } from "../queue/work-queue.ts";
import { Backlog } from "../schedule/backlog.ts";
import { type Lane, laneOf } from "../schedule/lanes.ts";
import type { Progress } from "../schedule/progress.ts";
import { Throttle } from "./throttle.ts";

type StartTrace = ((key: string) => string) | undefined;

const MAX_SENDS = 4;
const KEYS_IN_A_CALL = 10;
const TICK_MS = 50;
const RETRY_MS = 1000;
/** A change that wakes more readers than this is paced more slowly. */
const MANY_READERS = 10;

/** Paces the keys that the relay wakes, and sends them as the backlog releases them. */
export class Outbox {
  readonly #queue: Pick<WorkQueue, "add">;
  readonly #log: Logger;
  readonly #backlog: Backlog;
  readonly #onSend: (key: string) => void;
  /** Apart, so that churn in what a key reads never holds up its own edits. */
  readonly #throttles = {
    edits: new Throttle({ burst: 20, refillMs: 1000 }),
    reads: new Throttle({ burst: 20, refillMs: 1000 }),
    sharedReads: new Throttle({ burst: 2, refillMs: 2000 }),
  };
  /** The wake-ups that a throttle holds back. */
  readonly #held = new Map<NodeJS.Timeout, () => void>();
  #slowLanes: ReadonlyMap<Lane, number> = new Map();
  #tick: NodeJS.Timeout | undefined;
  #sends = 0;
  #isFlushDue = false;
  #state: "open" | "draining" | "closed" = "open";
  /** While it drains: what is left to send, with no regard for shares. */
  readonly #last: Message[] = [];
  sent = 0;
  /** Why the last send failed, until one succeeds. */
  problem: string | undefined;

  constructor(queue: Pick<WorkQueue, "add">, log: Logger, sweepRate: number, onSend = (_key: string) => {}) {
    this.#onSend = onSend;
    this.#queue = queue;
    this.#log = log;
    this.#backlog = new Backlog(randomBytes(4).toString("hex"), sweepRate);
  }

  get pending(): number {
    return this.#backlog.size + this.#held.size + this.#sends + this.#last.length;
  }

  /** The object itself was edited or deleted. */
  wake(key: string, startTrace?: StartTrace): void {
    this.#pace(key, "edit", this.#throttles.edits, startTrace);
  }

  /** Something that the key read has changed. `readers` is how many keys that change wakes. */
  wakeReader(key: string, startTrace?: StartTrace, readers = 1): void {
    this.#pace(key, "read", this.#throttles[readers > MANY_READERS ? "sharedReads" : "reads"], startTrace);
  }

  sweep(key: string): void {
    this.#add(key, "resync");
  }

  hear(progress: Progress): void {
    this.#backlog.hear(progress, performance.now());
    this.#flushSoon();
  }

  /** Until when, in epoch milliseconds, each lane counts as slow. `hasFreed` if a slow invocation has just ended. */
  hearOfSlowLanes(lanes: ReadonlyMap<Lane, number>, hasFreed: boolean): void {
    this.#slowLanes = lanes;
    if (hasFreed) this.#backlog.resume();
  }

  spinning(): string[] {
    return [...new Set(Object.values(this.#throttles).flatMap((throttle) => throttle.review(performance.now())))];
  }

  /** Sends the changes that are left. Sweeps and retries are dropped, since the next relay starts with a sweep. */
  async drain(withinMs: number): Promise<void> {
    this.#state = "draining";
    for (const [timer, release] of [...this.#held]) {
      clearTimeout(timer);
      release();
    }
    this.#flush();
    const deadline = performance.now() + withinMs;
    while (this.pending > 0 && performance.now() < deadline) await sleep(10);
    this.#state = "closed";
  }

  #pace(key: string, cause: Cause, throttle: Throttle, startTrace: StartTrace): void {
    const waiting = this.#backlog.causeOf(key);
    if (waiting === "edit" || waiting === cause) return;
    const delay = throttle.admit(key, performance.now());
    if (delay === undefined) return;
    const trace = startTrace?.(key);
    if (delay === 0) {
      this.#add(key, cause, trace);
      return;
    }
    const release = () => {
      this.#held.delete(timer);
      this.#add(key, cause, trace);
    };
    // Timers may fire a little early, and a change in that gap would count as covered.
    const timer = setTimeout(release, delay + 2);
    this.#held.set(timer, release);
  }

  #add(key: string, cause: Cause, trace?: string): void {
    this.#backlog.add(key, cause, trace === undefined ? undefined : { trace });
    this.#flushSoon();
  }

  /** Changes that arrived together leave together. */
  #flushSoon(): void {
    if (this.#isFlushDue) return;
    this.#isFlushDue = true;
    setImmediate(() => {
      this.#isFlushDue = false;
      this.#flush();
    });
  }

  #flush(): void {
    clearTimeout(this.#tick);
    if (this.#state === "draining") for (const message of this.#backlog.takeChanges()) this.#last.push(message);
    while (this.#sends < MAX_SENDS && this.#state !== "closed") {
      const messages =
        this.#state === "open"
          ? this.#backlog.take(KEYS_IN_A_CALL, performance.now())
          : this.#last.splice(0, KEYS_IN_A_CALL);
      if (messages.length === 0) break;
      void this.#send(messages);
    }
    if (this.#state === "open" && !this.#backlog.isEmpty) this.#tick = setTimeout(() => this.#flush(), TICK_MS);
  }

  async #send(messages: Message[]): Promise<void> {
    this.#sends++;
    for (const { key } of messages) this.#onSend(formatKey(key));
    const isSlow = ({ key }: Message) => (this.#slowLanes.get(laneOf(key)) ?? 0) > Date.now();
    const errors = await this.#queue.add(messages.map((each) => (isSlow(each) ? { ...each, slow: true } : each)));
    this.sent += messages.length - errors.size;
    const [error] = errors.values();
    if (error && error.message !== this.problem)
      this.#log.error(`${error.message}. The keys are kept, and sent again.`);
    this.problem = error?.message;
    if (error) {
      await sleep(RETRY_MS);
      this.#backlog.putBack(
        messages.filter((_message, index) => errors.has(index)),
        performance.now(),
      );
    }
    this.#sends--;
    this.#flush();
  }
}
