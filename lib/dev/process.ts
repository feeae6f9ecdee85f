import { spawn } from "node:child_process";
import { closeSync, fstatSync, openSync, readFileSync } from "node:fs";
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export interface ProcessOptions {
  /** The file to which standard output and standard error are appended. */
  log: string;
  /** Added to this process's environment. */
  env?: Readonly<Record<string, string | undefined>>;
  cwd?: string;
  /** For messages. The program's file name by default. */
  name?: string;
  /** Whom to run it as, for a program that refuses to run as root. */
  user?: { uid: number; gid: number };
  /**
   * For a Node program: told of what it passes to `process.send`.
   * @internal
   */
  onMessage?(message: unknown): void;
}

export interface RunningProcess {
  readonly pid: number | undefined;
  /** Resolves when the program has ended, to words such as "exited with code 1". */
  readonly ended: Promise<string>;
  /** What it has written since it started. */
  output(): string;
  /** An error that says `what` happened, with the end of the log. */
  failure(what: string): Error;
  /** Asks until `check` is true. If the program ends or time runs out, stops it and rejects with the end of the log. */
  until(check: () => boolean | Promise<boolean>, seconds?: number): Promise<void>;
  /** Sends `signal`, then SIGKILL after ten seconds, and resolves once the program has ended. */
  stop(signal?: NodeJS.Signals): Promise<void>;
}

// The shell execs the program. A subshell waits on a pipe from us, which closes however we end, even by
// SIGKILL, and then kills the process group.
const tether = 'exec 3<&0; (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-';

/**
 * Starts a server that cannot outlive this process, nor can its children. It has a process group of its own, so that
 * Ctrl-C leaves the order of shutdown to the caller.
 */
export function startProcess(program: string, args: readonly string[], options: ProcessOptions): RunningProcess {
  const { log, cwd, name = basename(program) } = options;
  const logFile = openSync(log, "a");
  const logStart = fstatSync(logFile).size;
  const child = spawn("/bin/sh", ["-c", tether, name, program, ...args], {
    cwd,
    env: { ...process.env, ...options.env },
    ...options.user,
    detached: true,
    stdio: ["pipe", logFile, logFile, ...(options.onMessage ? (["ignore", "ipc"] as const) : [])],
  });
  if (options.onMessage) child.on("message", options.onMessage);
  closeSync(logFile);

  let end: string | undefined;
  const ended = new Promise<string>((resolve) => {
    child.once("error", (error) => resolve(`could not start (${error.message})`));
    child.once("exit", (code, signal) => resolve(signal ? `was ended by ${signal}` : `exited with code ${code}`));
  }).then((how) => {
    child.stdin?.destroy();
    end = how;
    return how;
  });

  const output = () => readFileSync(log).subarray(logStart).toString();

  function failure(what: string): Error {
    const tail = output().trimEnd().split("\n").slice(-15);
    return new Error(`${name} ${what}. The end of ${log}:\n${tail.map((line) => line.slice(0, 500)).join("\n")}`);
  }

  async function stop(signal: NodeJS.Signals = "SIGTERM"): Promise<void> {
    child.kill(signal);
    const force = setTimeout(() => child.kill("SIGKILL"), 10_000);
    await ended;
    clearTimeout(force);
  }

  async function until(check: () => boolean | Promise<boolean>, seconds = 300): Promise<void> {
    const deadline = Date.now() + seconds * 1000;
    const passes = () => Promise.try(check).catch(() => false);
    while (!(await passes())) {
      if (end) throw failure(end);
      if (Date.now() > deadline) {
        await stop("SIGKILL");
        throw failure(`was not ready within ${seconds} s`);
      }
      await sleep(100);
    }
  }

  return { pid: child.pid, ended, output, failure, until, stop };
}
