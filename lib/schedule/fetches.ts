import type { Lane } from "./lanes.ts";
import type { Task } from "./task.ts";

const MOST_FETCHES = 6;
/** How long after its last edit a lane counts as in use. */
const IN_USE_MS = 10_000;

/**
 * The runs that wait for their object. Many at once only queue in the API server, where other lanes' calls then wait
 * behind them. So while another lane is in use, a lane may have only a few. Runs that wait on anything else do not count.
 */
export class Fetches {
  readonly #keys = new Map<Lane, Set<string>>();
  /** The last edits of two different lanes, newest first. */
  #edits: { lane: Lane; at: number }[] = [];

  noteEdit(lane: Lane, now: number): void {
    this.#edits = [{ lane, at: now }, ...this.#edits.filter((each) => each.lane !== lane)].slice(0, 2);
  }

  /** Whether another lane is in use. */
  isLimited({ lane }: Task, now: number): boolean {
    return this.#edits.some((edit) => edit.lane !== lane && now - edit.at < IN_USE_MS);
  }

  admits(task: Task, now: number): boolean {
    return (this.#keys.get(task.lane)?.size ?? 0) < MOST_FETCHES || !this.isLimited(task, now);
  }

  begin({ lane, key }: Task): void {
    this.#keys.set(lane, (this.#keys.get(lane) ?? new Set()).add(key));
  }

  /** True if its lane was at the limit, and is now below. */
  end({ lane, key }: Task): boolean {
    const keys = this.#keys.get(lane);
    if (!keys?.delete(key)) return false;
    if (keys.size === 0) this.#keys.delete(lane);
    return keys.size === MOST_FETCHES - 1;
  }
}
