import { addAbortListener } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Seconds } from "../model/object.ts";
import type { Message } from "../queue/message.ts";
import type { Report } from "../reconcile/reconcile.ts";
import { type ContainerCrashes, isBackingOff, mustRunAlone, needsVersion } from "../schedule/container-crashes.ts";
import { afterCrash } from "../schedule/crashes.ts";
import { containerCrashesEntry, containerCrashesIn } from "../schedule/invocations.ts";
import type { Task } from "../schedule/task.ts";
import type { WorkerRuntime } from "./runtime.ts";
import { controllerOf, longestRun, longestRunOf, sendAgain } from "./tasks.ts";

/** A run's report, or why there is none. "interrupted" is no fault of the key. */
export type ChildResult = Report | "crashed" | "interrupted";

/** What isolated runs need from their worker. */
export interface IsolatingWorker {
  /** Runs a key in a child process, and resolves once that has ended. */
  isolate(message: Message, mustEndBy: number): Promise<ChildResult>;
  /** Changes with the operator's code and its memory limit, either of which may end a key's crashes. */
  build?: (() => Promise<string>) | undefined;
  /** When a lease that covers a run of this length ends. Undefined if the lease is lost. */
  leaseFor(task: Task, run: Seconds): Promise<number | undefined>;
  /** How many tasks hold a slot. */
  running(): number;
  /** Called when `isPaused` turns false. */
  resume(): void;
}

/** "skipped" means that the key must not reach its controller now. */
export type IsolatedResult = { result: ChildResult; expiresAt: number } | "skipped" | "lost";

/** For a child process to load the operator. */
export const PROCESS_START: Seconds = 20;
const GET_WITHIN_MS = 2000;
const DRAIN_POLL_MS = 50;
const WRITE_AGAIN_MS = 2000;
const MOST_WRITES = 60;

/** Whether a run shows that its key no longer kills the container. */
function clears(result: ChildResult): boolean {
  if (typeof result === "string") return false;
  const { outcome, uid } = result;
  return outcome !== "queued" && outcome !== "paused" && (uid !== undefined || outcome === "gone");
}

/**
 * Gives keys that keep coming back a new message, before theirs reaches the dead-letter queue. It counts as a crash only
 * where the heartbeat Lease cannot hold better evidence. Resolves to the tasks that may be acknowledged.
 */
export async function renewMessages(runtime: WorkerRuntime, tasks: readonly Task[]): Promise<Task[]> {
  const canWrite = (await runtime.heartbeat.write({})) !== undefined;
  return sendAgain(runtime, tasks, ({ message }) => (canWrite ? {} : afterCrash(message)));
}

/** Runs keys in child processes, and keeps count of those that kill the whole container. */
export class IsolatedRuns {
  readonly #runtime: WorkerRuntime;
  readonly #worker: IsolatingWorker;
  /** The tasks that run alone or wait to, and the end of the last. */
  #alone = { count: 0, last: Promise.resolve() as Promise<unknown> };
  /** By key: the right count, where the Lease may still show one that was raised for a run. */
  readonly #unwritten = new Map<string, { crashes: ContainerCrashes | undefined }>();
  readonly #stopping = new AbortController();
  /** While this is true, the worker must start no run. */
  isPaused = false;

  constructor(runtime: WorkerRuntime, worker: IsolatingWorker) {
    this.#runtime = runtime;
    this.#worker = worker;
  }

  async run(task: Task): Promise<IsolatedResult> {
    const { heartbeat, log, now } = this.#runtime;
    const known = this.#unwritten.get(task.key);
    const before = known ? known.crashes : containerCrashesIn((await heartbeat.read()) ?? {}, task.key);
    const version = needsVersion(before) ? await this.#versionOf(task) : undefined;
    if (isBackingOff(before, version, now())) return "skipped";
    const { key } = task;
    if (before) log.warn("The container died during an isolated run of this key.", { key, times: before.count });
    const run = () => this.#runCounted(task, before, version);
    return mustRunAlone(before) ? this.#runAlone(run) : run();
  }

  /** A worker that stops may be killed before its runs end, which says nothing about their keys. */
  stop(): void {
    this.#stopping.abort();
  }

  async #runCounted(task: Task, before: ContainerCrashes | undefined, version?: string): Promise<IsolatedResult> {
    const runtime = this.#runtime;
    const expiresAt = await this.#worker.leaseFor(task, longestRunOf(runtime, task) + PROCESS_START);
    if (expiresAt === undefined) return "lost";
    const ifKilled = { count: (before?.count ?? 0) + 1, at: runtime.now(), version };
    this.#unwritten.delete(task.key);
    await runtime.heartbeat.write(containerCrashesEntry(task.key, ifKilled));
    const onStop = addAbortListener(this.#stopping.signal, () => this.#setCount(task.key, before));
    const result = await this.#worker.isolate(task.message, expiresAt);
    onStop[Symbol.dispose]();
    await this.#setCount(task.key, clears(result) ? undefined : before);
    return { result, expiresAt };
  }

  /** Resolves after the first try. It goes on trying, since a raised count that stays looks like a crash. */
  async #setCount(key: string, crashes: ContainerCrashes | undefined, tries = MOST_WRITES): Promise<void> {
    const entry = { crashes };
    const isLatest = () => this.#unwritten.get(key) === entry;
    this.#unwritten.set(key, entry);
    const isWritten = await this.#runtime.heartbeat.write(containerCrashesEntry(key, crashes));
    if (!isLatest()) return;
    if (isWritten || tries === 1) this.#unwritten.delete(key);
    else setTimeout(() => isLatest() && this.#setCount(key, crashes, tries - 1), WRITE_AGAIN_MS).unref();
  }

  /** Both waits end after the default deadline, so that a controller with a long one cannot stall the worker. */
  #runAlone(run: () => Promise<IsolatedResult>): Promise<IsolatedResult> {
    const limitMs = longestRun(this.#runtime.settings.deadline) * 1000;
    const alone = this.#alone;
    alone.count++;
    const result = alone.last.then(async () => {
      this.isPaused = true;
      const drainBy = performance.now() + limitMs;
      while (this.#worker.running() > alone.count && performance.now() < drainBy) await sleep(DRAIN_POLL_MS);
      const running = run();
      await Promise.race([running, sleep(limitMs, undefined, { ref: false })]);
      this.isPaused = false;
      this.#worker.resume();
      return running.finally(() => alone.count--);
    });
    alone.last = result;
    return result;
  }

  /** Changes with the object's spec, its deletion and the build. Undefined if the object cannot be read. */
  async #versionOf({ message: { key } }: Task): Promise<string | undefined> {
    const kind = controllerOf(this.#runtime, key)?.kind;
    const client = this.#runtime.client.until(AbortSignal.timeout(GET_WITHIN_MS));
    const metadata = kind && (await client.get(kind, key).catch(() => undefined))?.metadata;
    return (
      metadata && `${metadata.uid}/${metadata.generation ?? metadata.resourceVersion}/${await this.#worker.build?.()}`
    );
  }
}
