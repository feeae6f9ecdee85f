import type { ChildProcess } from "node:child_process";
import { longestDeadline } from "../../model/controller.ts";
import type { Operator } from "../../model/operator.ts";
import type { Delivery } from "../../queue/work-queue.ts";
import { catchStrayErrors } from "../../reconcile/strays.ts";
import type { WorkerRuntime } from "../../worker/runtime.ts";
import { longestRun } from "../../worker/tasks.ts";
import type { Supervision } from "../../worker/worker.ts";
import type { Overrides } from "../connect.ts";
import { type Environment, readLogLevel } from "../settings/settings.ts";
import { jsonLogger } from "../telemetry/log.ts";
import { startTracing } from "../telemetry/tracing.ts";
import { buildOfProgram, isIsolated, runAsChild, runInChild } from "./isolation.ts";
import { startWatchdog } from "./watchdog.ts";

// The set-up of a worker process, with SQS or standalone.

/** What a worker sends to its supervisor, which then starts the next without waiting for this one to end. */
export const RETIRING = "retiring";

export interface FunctionsOptions extends Overrides, Pick<WorkerRuntime, "observe" | "around"> {
  /** A run hangs, so this process takes no more work, and another is about to start. */
  retiring?(): void;
}

/** Starts tracing, and adds its wrappers where the options have none. */
export async function withTracing(operator: Operator, env: Environment, options: FunctionsOptions) {
  const tracing = await startTracing(operator.name, env, jsonLogger(readLogLevel(env)));
  const { observe, around = tracing?.around, wrapTransport = tracing?.wrapTransport } = options;
  return { ...options, observe, around, wrapTransport, flush: async () => void (await tracing?.flush()) };
}

export interface SupervisionOptions {
  retire(hung: readonly Delivery[]): Promise<void>;
  retiring(): void;
  /** Sends the traces. */
  flush(): Promise<void>;
  endsWithParent?: boolean;
  onChild?(child: ChildProcess): void;
}

/**
 * Catches stray errors and starts the watchdog, in a process that something restarts when it ends. In the child
 * process of an isolated key it runs that key, and never resolves.
 */
export async function supervise(runtime: WorkerRuntime, options: SupervisionOptions): Promise<Supervision> {
  const { operator, settings, log, now } = runtime;
  const { retire, flush, endsWithParent = false, onChild } = options;
  const longest = longestRun(longestDeadline(operator.controllers, settings));
  catchStrayErrors(log);
  if (isIsolated()) await runAsChild(runtime, longest, flush);
  const endAt = startWatchdog(longest, { endsWithParent });
  const bySystemClock = (time: number) => time - now() + Date.now();
  return {
    isolate: (message, mustEndBy) => runInChild({ message, endAt: bySystemClock(mustEndBy) }, log, onChild),
    build: buildOfProgram,
    mustEndBy: (time) => endAt(bySystemClock(time)),
    retire,
    retiring() {
      log.error("A reconcile ignored its deadline. This process will finish its other work and end.");
      options.retiring();
      process.send?.(RETIRING, () => {});
    },
  };
}
