import { setImmediate as nextTurn } from "node:timers/promises";
import type { Seconds } from "../model/object.ts";
import type { Outcome } from "../model/outcome.ts";
import { describeError } from "../model/text.ts";
import { asInspectable, outcomeOf, RUN_IS_OVER } from "./failure.ts";
import type { Findings } from "./findings.ts";
import { Halt } from "./halt.ts";
import type { Run } from "./run.ts";
import { catchingStrays } from "./strays.ts";

/** For a call that failed beside an early end, which by itself may not be retried. */
const SIDE_FAILURE_RETRY: Seconds = 60;

/** Told of what a controller's code does after its hook has ended. */
export interface Leftovers {
  lateCall(method: string): void;
  strayError(error: unknown): void;
}

/** One call of a controller's hook, with the calls that it makes to ctx. */
export class Hook {
  readonly #run: Run;
  readonly #findings: Findings;
  readonly #leftovers: Leftovers;
  readonly #calls = new Set<Promise<unknown>>();
  /** Errors that no code of the controller handled. */
  readonly #errors = new Set<unknown>();
  /** By what was written. A later success takes the failure back. */
  readonly #failedWrites = new Map<string, unknown>();
  /** The first one stands, even if the controller swallows it. */
  #halt: Halt | undefined;
  #phase: "running" | "returned" | "complete" | "endedEarly" = "running";

  constructor(run: Run, findings: Findings, leftovers: Leftovers) {
    this.#run = run;
    this.#findings = findings;
    this.#leftovers = leftovers;
  }

  /**
   * Runs the controller's code, and ends when the event loop has turned with none of its calls under way, awaited or
   * not. It waits past the deadline too, so that an effect which ignores its signal makes the run a hung one.
   */
  async run(code: () => unknown): Promise<Outcome> {
    let thrown: { error: unknown } | undefined;
    try {
      await catchingStrays((error) => this.#onStray(asInspectable(error)), code);
    } catch (error) {
      thrown = { error: asInspectable(error) };
    }
    this.#phase = "returned";
    do {
      await Promise.allSettled(this.#calls);
      await nextTurn();
    } while (this.#calls.size > 0);
    const outcome = this.#conclude(thrown);
    this.#phase = outcome.kind === "done" ? "complete" : "endedEarly";
    return outcome;
  }

  /** Wraps a method of ctx that returns at once. */
  sync<Args extends unknown[], T>(method: string, call: (...args: Args) => T): (...args: Args) => T {
    return (...args) => {
      this.#requireOpen(method);
      try {
        return call(...args);
      } catch (error) {
        if (asInspectable(error) instanceof Halt) this.#halt ??= error as Halt;
        throw error;
      }
    };
  }

  /**
   * Wraps a method of ctx that returns a promise. `target` names what it writes, if it does. A failed write fails the run
   * even if the controller catches it, unless a later write with the same target succeeds.
   */
  async<Args extends unknown[], T>(
    method: string,
    call: (...args: Args) => Promise<T>,
    target?: (...args: Args) => string,
  ): (...args: Args) => Promise<T> {
    return (...args) => {
      let written: string | undefined;
      const start = async () => {
        this.#requireOpen(method);
        written = target?.(...args);
        return call(...args);
      };
      const tracked: Promise<T> = start().then(
        (value) => {
          this.#calls.delete(tracked);
          if (written !== undefined) this.#failedWrites.delete(written);
          return value;
        },
        (error: unknown) => {
          this.#calls.delete(tracked);
          // One that is accounted for must not also be an unhandled rejection.
          if (this.#accountFor(asInspectable(error), written)) tracked.catch(() => {});
          throw error;
        },
      );
      this.#calls.add(tracked);
      return tracked;
    };
  }

  get #isOver(): boolean {
    return this.#phase === "complete" || this.#phase === "endedEarly";
  }

  #requireOpen(method: string): void {
    // After an early end, a branch that ran beside the one that ended it has done nothing wrong.
    if (this.#phase === "complete") this.#leftovers.lateCall(method);
    if (this.#isOver) throw RUN_IS_OVER;
    this.#run.signal.throwIfAborted();
  }

  /** False if only the controller's code can tell whether this failure matters. */
  #accountFor(error: unknown, written: string | undefined): boolean {
    if (error instanceof Halt) this.#halt ??= error;
    else if (this.#isOver || this.#run.signal.aborted) return true;
    else if (written !== undefined) this.#failedWrites.set(written, error);
    else if (this.#phase === "returned") this.#errors.add(error);
    else return false;
    return true;
  }

  #onStray(error: unknown): void {
    if (error instanceof Halt || error === RUN_IS_OVER) return;
    if (this.#isOver || this.#run.signal.aborted) this.#leftovers.strayError(error);
    else this.#errors.add(error);
  }

  #conclude(thrown: { error: unknown } | undefined): Outcome {
    const errors = new Set([...this.#failedWrites.values(), ...this.#errors]);
    const [first] = errors;
    const cause = thrown && !(thrown.error instanceof Halt) ? thrown.error : (this.#halt ?? thrown?.error ?? first);
    if (!thrown && !this.#halt && errors.size === 0) return { kind: "done" };
    errors.delete(cause);
    for (const error of errors) {
      this.#run.log.warn(`Another call failed as the run ended. ${describeError(error)}`);
      this.#findings.requeueAfter(SIDE_FAILURE_RETRY);
    }
    return outcomeOf(cause);
  }
}
