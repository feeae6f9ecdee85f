import type { ChildProcess } from "node:child_process";
import { setImmediate as turn } from "node:timers/promises";
import { monotonicNow, msLeftOf, type Term } from "./term.ts";

const die = () => void process.kill(process.pid, "SIGKILL");

/** Receives the leader's renew deadlines, passes them on to children, and kills this process when the last has passed. */
export async function followTerm() {
  const children = new Set<ChildProcess>();
  const first = Promise.withResolvers<void>();
  let current: Term;
  let timer: NodeJS.Timeout | undefined;
  let lapsedAt = -Infinity;

  /** Resolves only before the deadline. After a freeze any callback may run before the timer, so each step checks. */
  async function confirm(): Promise<void> {
    while (msLeftOf(current) <= 0) {
      // While code loaded or blocked, a later deadline may have arrived. Node reads it between these two turns.
      const expired = current;
      await turn();
      await turn();
      if (current === expired) die();
    }
  }

  function watch(): void {
    clearTimeout(timer);
    timer = setTimeout(() => confirm().then(watch), Math.max(msLeftOf(current), 1));
  }

  process.once("disconnect", die);
  process.on("message", ({ term }: { term?: Term }) => {
    if (!term) return;
    if (current && msLeftOf(current) <= 0) lapsedAt = monotonicNow();
    current = term;
    watch();
    for (const child of children) child.send({ term }, () => {});
    first.resolve();
  });
  await first.promise;
  return {
    confirm,
    /** Whether a renewal reached the children too late since that `monotonicNow`, so that they killed themselves. */
    hasLapsedSince: (time: number) => lapsedAt >= time || msLeftOf(current) <= 0,
    adopt(child: ChildProcess) {
      children.add(child.once("exit", () => children.delete(child)));
      child.send({ term: current }, () => {});
    },
  };
}
