import { url as inspectorUrl } from "node:inspector";
import { Worker } from "node:worker_threads";
import type { Seconds } from "../../model/object.ts";

const TICK_MS = 250;

// It counts missed ticks and not time, so a suspended machine does not look like a stuck process.
const WATCHER = `
  const { workerData: { shared, limit, parent, lines } } = process.getBuiltinModule("node:worker_threads");
  let missed = 0;
  setInterval(() => {
    missed = Atomics.exchange(shared, 0, 0n) === 1n ? 0 : missed + 1;
    const endAt = Atomics.load(shared, 1);
    const isOverdue = endAt > 0n && BigInt(Date.now() + 2 * ${TICK_MS}) >= endAt;
    const isOrphan = parent !== undefined && process.ppid !== parent;
    if (missed < limit && !isOverdue && !isOrphan) return;
    try {
      if (!isOrphan) process.getBuiltinModule("node:fs").writeSync(1, isOverdue ? lines.overdue : lines.blocked);
    } finally {
      process.kill(process.pid, "SIGKILL");
    }
  }, ${TICK_MS});
`;

const line = (message: string) => `${JSON.stringify({ level: "error", message })}\n`;

/**
 * Kills this process from another thread, since no timer can interrupt an endless loop: when the event loop has been
 * blocked for `limit`, at the time last passed to the returned function, and with `endsWithParent` when the parent
 * process has ended. It does nothing under a debugger, where a breakpoint blocks the loop.
 */
export function startWatchdog(limit: Seconds, { endsWithParent = false } = {}): (endAt: number) => void {
  if (inspectorUrl()) return () => {};
  const shared = new BigInt64Array(new SharedArrayBuffer(16));
  const lines = {
    blocked: line(`Code has blocked this process for ${limit} s, so it is being ended.`),
    overdue: line("Code has hung or blocked this process until a lease ran out, so it is being ended."),
  };
  const parent = endsWithParent ? process.ppid : undefined;
  const workerData = { shared, limit: (limit * 1000) / TICK_MS, parent, lines };
  new Worker(WATCHER, { eval: true, execArgv: [], workerData }).unref();
  setInterval(() => Atomics.store(shared, 0, 1n), TICK_MS).unref();
  return (endAt) => Atomics.store(shared, 1, Number.isFinite(endAt) ? BigInt(Math.floor(endAt)) : 0n);
}
