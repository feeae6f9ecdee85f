import { type ChildProcess, fork } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { Lease } from "../../model/builtins.ts";
import type { Logger } from "../../model/context.ts";
import { formatKey } from "../../model/key.ts";
import { digest } from "../../model/names.ts";
import { describeError } from "../../model/text.ts";
import type { Message } from "../../queue/message.ts";
import type { Report } from "../../reconcile/reconcile.ts";
import type { ChildResult } from "../../worker/isolated-runs.ts";
import type { WorkerRuntime } from "../../worker/runtime.ts";
import { longestRunOf, runMessage } from "../../worker/tasks.ts";
import { startWatchdog } from "./watchdog.ts";

// A key that may end its process runs in a child: the same program, started again for that one run.

const VARIABLE = "LEVELSET_ISOLATED_RUN";
const CONNECT_WITHIN_MS = 10_000;
/** The wait after a child that could not start, so that trying again is no hot loop. */
const START_AGAIN_MS = 3000;

interface ChildRequest {
  message: Message;
  /** When its lease ends, in epoch milliseconds. */
  endAt: number;
}

export function isIsolated(): boolean {
  return process.env[VARIABLE] !== undefined;
}

/** A digest of the container's memory limit and this program, which in an image is the operator's bundle. */
export async function buildOfProgram(): Promise<string> {
  const code = await readFile(process.argv[1] ?? "", "utf8").catch(() => "");
  return digest(`${process.constrainedMemory()} ${code}`, 12);
}

/** Resolves once the child has ended, so its run cannot resume. */
export async function runInChild(
  request: ChildRequest,
  log: Logger,
  onStart?: (child: ChildProcess) => void,
): Promise<ChildResult> {
  const [, script = "", ...args] = process.argv;
  const heard: { began?: true; report?: Report } = {};
  let ending: string;
  try {
    const child = fork(script, args, {
      env: { ...process.env, [VARIABLE]: JSON.stringify(request) },
      execArgv: process.execArgv.filter((flag) => !flag.startsWith("--inspect")),
      // For a child that hangs while it loads, before it has a watchdog.
      timeout: Math.max(1, Math.ceil(request.endAt - Date.now())),
      killSignal: "SIGKILL",
    });
    const closed = once(child, "close");
    // Without a pid the start has failed, and there may be no channel.
    if (child.pid !== undefined) onStart?.(child);
    child.on("message", ({ began, report }: typeof heard) =>
      Object.assign(heard, began && { began }, report && { report }),
    );
    const [code, signal] = await closed;
    ending = signal ? `It was ended by ${signal}.` : `It exited with code ${code}.`;
  } catch (error) {
    ending = describeError(error);
  }
  if (heard.began) return heard.report ?? "crashed";
  const key = formatKey(request.message.key);
  log.error(`The process for an isolated run could not start, and is tried again. ${ending}`, { key });
  await sleep(START_AGAIN_MS);
  return "interrupted";
}

/** Runs the key that the parent asked for, reports, and exits. */
export async function runAsChild(runtime: WorkerRuntime, longestRun: number, flush: () => unknown): Promise<never> {
  const { message, endAt }: ChildRequest = JSON.parse(process.env[VARIABLE] ?? "");
  process.once("disconnect", () => process.kill(process.pid, "SIGKILL"));
  startWatchdog(longestRun, { endsWithParent: true })(endAt);
  // Loading credentials and connecting must not use up the deadline.
  await runtime.client
    .until(AbortSignal.timeout(CONNECT_WITHIN_MS))
    .discover(Lease)
    .catch(() => {});
  // After a slow start the watchdog would end a healthy run, which would count as a crash.
  if (Date.now() + longestRunOf(runtime, { message }) * 1000 > endAt) process.exit(1);
  const send = (value: object) => new Promise((resolve) => process.send?.(value, resolve));
  await send({ began: true });
  const report = await runMessage(runtime, message, { requestId: randomUUID() });
  await flush();
  await send({ report: { ...report, reads: [] } });
  process.exit(0);
}
