import { causeOf, urgencyOf } from "../queue/message.ts";
import { type Mode, modeOf } from "./crashes.ts";
import { Fetches } from "./fetches.ts";
import { isWithinShare, type Lane } from "./lanes.ts";
import { RecentCount } from "./recent-count.ts";
import type { Task } from "./task.ts";
import { type Waiting, WaitingKeys } from "./waiting.ts";

/** How long a leased key may wait here for a slot. Then it goes back, perhaps to a worker that has one. */
export const LONGEST_WAIT_MS = 5000;
/**
 * A worker leases this much work ahead, which is a little more than the relay sends ahead. So keys wait here, where
 * another lane's edit can pass them, and not in the queue, where it cannot.
 */
const READ_AHEAD_MS = 600;
/** Once a key has waited this long beside a free slot, the queue is searched for keys that may take that slot. */
const SEARCH_AFTER_MS = 1000;
const SEARCH_EVERY_MS = 100;
const MOST_WAITING = 400;
/** Each is a process, of about 70 MB. */
const ISOLATED_SLOTS = 3;

export interface Start {
  task: Task;
  mode: Mode;
}

/** The slots of one kind, and the lanes that hold them. */
class Pool {
  free: number;
  readonly #held = new Map<Lane, { all: number; edits: number }>();

  constructor(slots: number) {
    this.free = slots;
  }

  heldBy({ lane }: Task): number {
    return this.#held.get(lane)?.all ?? 0;
  }

  /** A lane's retries and sweeps may fill its share, so one edit may go beyond that. */
  admits(task: Task): boolean {
    const isFirstEdit = causeOf(task.message) === "edit" && !this.#held.get(task.lane)?.edits;
    return isWithinShare(this.heldBy(task), this.free) || (isFirstEdit && this.free > 1);
  }

  count(task: Task, change: 1 | -1): void {
    const held = this.#held.get(task.lane) ?? { all: 0, edits: 0 };
    held.all += change;
    if (causeOf(task.message) === "edit") held.edits += change;
    this.free -= change;
    if (held.all === 0) this.#held.delete(task.lane);
    else this.#held.set(task.lane, held);
  }
}

/** Decides which of a polling worker's leased keys run, and when it leases more. It has no clock of its own. */
export class Scheduler {
  readonly #batch: number;
  readonly #shared: Pool;
  readonly #isolated = new Pool(ISOLATED_SLOTS);
  readonly #running = new Map<string, Start>();
  readonly #waiting = new WaitingKeys();
  readonly #started = new RecentCount();
  readonly #fetches = new Fetches();
  #receivedAt = -Infinity;

  /** `batch` is how many keys to lease in one call. */
  constructor(slots: number, batch: number) {
    this.#batch = Math.min(batch, slots);
    this.#shared = new Pool(slots);
  }

  get running(): number {
    return this.#running.size;
  }

  /** How many keys to lease now. */
  appetite(now: number): number {
    const { free } = this.#shared;
    const waiting = this.#waiting.size;
    const isShort = waiting < Math.max(this.#batch, this.#started.at(now, READ_AHEAD_MS));
    const wantsMore = free > 0 && waiting < MOST_WAITING && (isShort || now >= this.#nextSearch);
    return wantsMore ? Math.max(this.#batch, free - waiting) : 0;
  }

  /** When `decide` or `appetite` may answer differently, though nothing was received or finished. */
  nextChange(now: number): number | undefined {
    const { oldest } = this.#waiting;
    return oldest && Math.min(oldest.since + LONGEST_WAIT_MS, this.#nextSearch > now ? this.#nextSearch : Infinity);
  }

  receive(tasks: readonly Task[], now: number): void {
    this.#receivedAt = now;
    for (const task of tasks) {
      this.#waiting.add({ task, mode: modeOf(task), since: now });
      if (causeOf(task.message) === "edit") this.#fetches.noteEdit(task.lane, now);
    }
  }

  /** What to start, and what to give back because its lane has its share. */
  decide(now: number): { start: Start[]; refused: Task[] } {
    const start: Start[] = [];
    for (let next = this.#best(now); next; next = this.#best(now)) {
      this.#waiting.delete(next);
      this.#running.set(next.task.key, next);
      this.#poolOf(next).count(next.task, 1);
      if (next.mode !== "isolated") this.#fetches.begin(next.task);
      start.push(next);
    }
    this.#started.add(start.length, now, READ_AHEAD_MS);
    return { start, refused: this.#waiting.takeUpTo(now - LONGEST_WAIT_MS) };
  }

  /** Whether its lane must leave room in the API server for another. */
  isYielding(task: Task, now: number): boolean {
    return this.#fetches.isLimited(task, now);
  }

  /** The run has its object. True if another run may have waited for that. */
  fetched(task: Task): boolean {
    return this.#fetches.end(task);
  }

  finish(task: Task): void {
    const { key } = task;
    this.#fetches.end(task);
    const started = this.#running.get(key);
    if (started) this.#poolOf(started).count(started.task, -1);
    this.#running.delete(key);
  }

  /** For a worker that stops. */
  takeWaiting(): Task[] {
    return this.#waiting.takeUpTo(Infinity);
  }

  get #nextSearch(): number {
    return Math.max((this.#waiting.oldest?.since ?? Infinity) + SEARCH_AFTER_MS, this.#receivedAt + SEARCH_EVERY_MS);
  }

  #poolOf({ mode }: Start): Pool {
    return mode === "isolated" ? this.#isolated : this.#shared;
  }

  /** The lane that holds least goes first, then the most urgent cause, then the longest wait. */
  #best(now: number): Waiting | undefined {
    const held = (waiting: Waiting) => this.#poolOf(waiting).heldBy(waiting.task);
    const urgency = ({ task }: Waiting) => urgencyOf(task.message);
    return this.#waiting
      .firsts(({ task }) => !this.#running.has(task.key))
      .filter((waiting) => this.#poolOf(waiting).admits(waiting.task) && this.#fetches.admits(waiting.task, now))
      .sort((a, b) => held(a) - held(b) || urgency(b) - urgency(a) || a.since - b.since)[0];
  }
}
