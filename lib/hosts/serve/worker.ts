import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { STANDALONE_NODE_FLAGS } from "../../model/node-flags.ts";
import type { Operator } from "../../model/operator.ts";
import { startFunctions } from "../polling/functions-host.ts";
import { type FunctionsOptions, RETIRING } from "../polling/supervision.ts";
import { isStandalone } from "../settings/settings.ts";
import { startStandaloneWorker } from "../standalone/worker.ts";
import type { FinishedRun } from "../telemetry/prometheus.ts";
import { runAsProcess, type Stoppable } from "./process.ts";

// `serve` runs controller code in a second process. That one ends itself when a run hangs, which would take admission
// down with it, and the first process of a container cannot be killed from within, as the watchdog must do.

const WORKER_VARIABLE = "LEVELSET_SERVE_WORKER";
const STATUS_EVERY_MS = 500;
/** Workers start at least this far apart, so that a crash loop uses little CPU. */
const RESTART_BACKOFF_MS = 1000;

interface WorkerStatus {
  runs: FinishedRun[];
  problems: string[];
}

export function isWorker(): boolean {
  return process.env[WORKER_VARIABLE] === "true";
}

export async function runWorker(operator: Operator, options: FunctionsOptions = {}): Promise<void> {
  const runs: FinishedRun[] = [];
  // They are in force by now. A controller's thread that is given `process.execArgv` would refuse them.
  process.execArgv = process.execArgv.filter((flag) => !STANDALONE_NODE_FLAGS.includes(flag));
  // Without this it would outlive a killed parent.
  process.once("disconnect", () => process.kill(process.pid, "SIGTERM"));
  const start = isStandalone(process.env) ? startStandaloneWorker : startFunctions;
  const host = await runAsProcess(() =>
    start(operator, process.env, {
      ...options,
      observe({ key, outcome, ms, samples }) {
        const run = { controller: key.controller, outcome, ms, samples };
        // At once, so that an author's counter loses nothing when this process ends.
        if (samples.length > 0) process.send?.({ runs: [run] }, () => {});
        else runs.push(run);
      },
    }),
  );
  const tell = () =>
    process.send?.({ runs: runs.splice(0), problems: host.problems() } satisfies WorkerStatus, () => {});
  tell();
  setInterval(tell, STATUS_EVERY_MS);
}

export interface SupervisedWorker extends Stoppable {
  /** Whether it has ever been up. A restart does not count against it. */
  hasStarted(): boolean;
  problems(): string[];
}

export interface WorkerEvents {
  ran(run: FinishedRun): void;
  ended(how: string): void;
  started?(child: ChildProcess): void;
}

/** Runs this program again as the worker, and once more whenever that ends or retires. */
export function superviseWorker(events: WorkerEvents): SupervisedWorker & { kill(): void } {
  const [, script = "", ...args] = process.argv;
  const children = new Set<ChildProcess>();
  let problems: string[] | undefined;
  let isStopped = false;

  function start(): void {
    if (isStopped) return;
    const child = fork(script, args, { env: { ...process.env, [WORKER_VARIABLE]: "true" } });
    const startedAt = performance.now();
    let isReplaced = false;
    function replace(how: string): void {
      if (isReplaced || isStopped) return;
      isReplaced = true;
      events.ended(how);
      setTimeout(start, Math.max(0, startedAt + RESTART_BACKOFF_MS - performance.now()));
    }
    children.add(child);
    events.started?.(child);
    child.on("message", (status: Partial<WorkerStatus> | typeof RETIRING) => {
      if (status === RETIRING) return replace("has a run that hangs");
      if (!isReplaced) problems = status.problems ?? problems;
      for (const run of status.runs ?? []) events.ran(run);
    });
    child.once("exit", (code, signal) => {
      children.delete(child);
      replace(signal ? `was ended by ${signal}` : `exited with code ${code}`);
    });
  }

  function signal(name: NodeJS.Signals): Promise<unknown> {
    isStopped = true;
    return Promise.all([...children].map((child) => child.kill(name) && once(child, "exit")));
  }

  start();
  return {
    hasStarted: () => problems !== undefined,
    problems: () => problems ?? [],
    stop: async () => void (await signal("SIGTERM")),
    kill: () => void signal("SIGKILL"),
  };
}
