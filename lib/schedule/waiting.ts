import { causeOf } from "../queue/message.ts";
import type { Mode } from "./crashes.ts";
import type { Task } from "./task.ts";

export interface Waiting {
  task: Task;
  mode: Mode;
  since: number;
}

const groupOf = ({ task, mode }: Waiting) => `${mode} ${causeOf(task.message)} ${task.lane}`;

/** The keys that a worker has leased and not started. */
export class WaitingKeys {
  /** Oldest first. */
  readonly #all = new Set<Waiting>();
  /** Keys of one mode, cause and lane have the same chances, so only the first of each group need be considered. */
  readonly #groups = new Map<string, Set<Waiting>>();

  get size(): number {
    return this.#all.size;
  }

  get oldest(): Waiting | undefined {
    return this.#all.values().next().value;
  }

  add(waiting: Waiting): void {
    const group = groupOf(waiting);
    this.#all.add(waiting);
    this.#groups.set(group, (this.#groups.get(group) ?? new Set()).add(waiting));
  }

  delete(waiting: Waiting): void {
    const group = this.#groups.get(groupOf(waiting));
    this.#all.delete(waiting);
    group?.delete(waiting);
    if (group?.size === 0) this.#groups.delete(groupOf(waiting));
  }

  /** The oldest of each group, among those that pass the test. */
  firsts(test: (waiting: Waiting) => boolean): Waiting[] {
    return [...this.#groups.values()].flatMap((group) => group.values().find(test) ?? []);
  }

  /** Removes those that came at this time or earlier. */
  takeUpTo(time: number): Task[] {
    const taken: Task[] = [];
    for (let oldest = this.oldest; oldest && oldest.since <= time; oldest = this.oldest) {
      this.delete(oldest);
      taken.push(oldest.task);
    }
    return taken;
  }
}
