import { randomUUID } from "node:crypto";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import type { Seconds } from "../model/object.ts";
import { describeError } from "../model/text.ts";
import type { Delivery } from "../queue/work-queue.ts";
import { WatchCache } from "../reconcile/watch-cache.ts";
import { afterCrash, keepsComingBack, MOST_CRASHES, type Mode, modeOf } from "../schedule/crashes.ts";
import { leaseCovers, leaseToPoll, leaseToRun } from "../schedule/leases.ts";
import { Scheduler, type Start } from "../schedule/scheduler.ts";
import { markersOf, mustWaitItsTurn, type Task } from "../schedule/task.ts";
import { answerCanary } from "./canary.ts";
import { IsolatedRuns, type IsolatingWorker, PROCESS_START, renewMessages } from "./isolated-runs.ts";
import { gathering } from "./reporter.ts";
import type { WorkerRuntime } from "./runtime.ts";
import {
  acknowledge,
  deliveriesOf,
  extendLeases,
  followUp,
  giveBack,
  longestRun,
  longestRunOf,
  runMessage,
  sendAgain,
  sortDeliveries,
} from "./tasks.ts";

/** What only a supervised process can do. Without it a worker carries on whatever a run does, which suits only tests. */
export interface Supervision extends Pick<IsolatingWorker, "isolate" | "build"> {
  /** The process must be killed at this time, in epoch milliseconds, since a running key's lease ends then. */
  mustEndBy(time: number): void;
  /** A run cannot be stopped, so this worker takes no more. Another should start now. */
  retiring(): void;
  /** Ends the process, and acknowledges these only once their runs cannot resume. */
  retire(hung: readonly Delivery[]): Promise<void>;
}

const RETRY_MS = 1000;
/** The queue charges by the call, so an acknowledgement waits this long for a full batch while other keys run. */
const ACKNOWLEDGE_WITHIN_MS = 50;
/** Beyond this many keys that are being given back, the worker leases no more. */
const MOST_GIVING_BACK = 200;

/** Leases keys from a queue and runs them, `slots` at a time, as its scheduler decides. */
export class Worker {
  readonly #runtime: WorkerRuntime;
  readonly #supervision: Supervision | undefined;
  readonly #scheduler: Scheduler;
  readonly #isolated: IsolatedRuns | undefined;
  readonly #tell: ReturnType<typeof gathering>;
  readonly #leasing: Promise<void>;
  readonly #busy = new Set<Promise<unknown>>();
  /** When the lease ends, for each key whose code may be running in this process. */
  readonly #expiries = new Map<Task, number>();
  readonly #receivedAt = new WeakMap<Task, number>();
  readonly #watchCache = new WatchCache();
  readonly #hung: Delivery[] = [];
  #finished: Delivery[] = [];
  #givingBack = 0;
  #timers: { acknowledge?: NodeJS.Timeout | undefined; decide?: NodeJS.Timeout | undefined } = {};
  #onDecision = () => {};
  #stopping: Promise<void> | undefined;
  #isRetiring = false;
  /** Why the queue cannot be read just now. */
  problem: string | undefined;

  constructor(runtime: WorkerRuntime, slots: number, supervision?: Supervision) {
    this.#runtime = runtime;
    this.#supervision = supervision;
    this.#scheduler = new Scheduler(slots, runtime.queue.batchSize);
    this.#isolated =
      supervision &&
      new IsolatedRuns(runtime, {
        isolate: supervision.isolate,
        build: supervision.build,
        leaseFor: (task, run) => this.#leaseFor(task, run),
        running: () => this.#scheduler.running,
        resume: () => this.#decide(),
      });
    this.#tell = gathering(runtime.tellRelay);
    this.#leasing = this.#keepLeasing();
  }

  /** Finishes the runs under way, and puts back the keys that have not started. It never resolves after a hang. */
  stop(): Promise<void> {
    this.#isolated?.stop();
    this.#stopping ??= this.#drain();
    this.#onDecision();
    return this.#stopping;
  }

  async #drain(): Promise<void> {
    await this.#leasing;
    clearTimeout(this.#timers.decide);
    this.#acknowledge(deliveriesOf(await sendAgain(this.#runtime, this.#scheduler.takeWaiting())));
    while (this.#busy.size > 0 || this.#finished.length > 0) {
      this.#acknowledgeNow();
      await Promise.all(this.#busy);
    }
    if (this.#isRetiring) await this.#supervision?.retire(this.#hung);
  }

  async #keepLeasing(): Promise<void> {
    const { queue, log, settings, now } = this.#runtime;
    while (!this.#stopping) {
      const mayLease = this.#givingBack < MOST_GIVING_BACK && !this.#isolated?.isPaused;
      const most = mayLease ? this.#scheduler.appetite(now()) : 0;
      if (most === 0) {
        await new Promise<void>((resolve) => {
          this.#onDecision = resolve;
        });
        continue;
      }
      try {
        const deliveries = await queue.lease(most, leaseToPoll(longestRun(settings.deadline)));
        this.problem = undefined;
        this.#receive(deliveries);
        // The new runs send their first calls before the next lease takes its time to sign.
        await nextTurn();
      } catch (error) {
        if (describeError(error) !== this.problem) log.error(describeError(error));
        this.problem = describeError(error);
        await sleep(RETRY_MS);
      }
    }
  }

  #receive(deliveries: readonly Delivery[]): void {
    const runtime = this.#runtime;
    const { tasks, canaries } = sortDeliveries(runtime, deliveries);
    for (const canary of canaries) {
      this.#track(answerCanary(runtime, canary.message).then(() => this.#acknowledge([canary])));
    }
    const groupOf = (task: Task) => (keepsComingBack(task) ? "repeated" : mustWaitItsTurn(task) ? "late" : "due");
    const { repeated, late = [], due = [] } = Object.groupBy(tasks, groupOf);
    if (repeated) this.#track(renewMessages(runtime, repeated).then((sent) => this.#acknowledge(deliveriesOf(sent))));
    for (const task of due) this.#receivedAt.set(task, performance.now());
    this.#giveBack(late, "returned");
    this.#scheduler.receive(due, runtime.now());
    this.#decide();
  }

  #decide(): void {
    if (this.#stopping || this.#isolated?.isPaused) return;
    const now = this.#runtime.now();
    const { start, refused } = this.#scheduler.decide(now);
    const started = start.flatMap(({ task }) => markersOf(task));
    if (started.length > 0) this.#track(this.#tell({ started }));
    for (const each of start) this.#track(this.#run(each));
    this.#giveBack(refused, "refused");
    clearTimeout(this.#timers.decide);
    const next = this.#scheduler.nextChange(now);
    if (next !== undefined) this.#timers.decide = setTimeout(() => this.#decide(), next - now + 1);
    this.#onDecision();
  }

  #giveBack(tasks: Task[], as: "returned" | "refused"): void {
    if (tasks.length === 0) return;
    this.#givingBack += tasks.length;
    const given = giveBack(this.#runtime, tasks, (messages) => this.#tell({ [as]: messages })).then((taken) => {
      this.#givingBack -= tasks.length;
      this.#acknowledge(deliveriesOf(taken));
      this.#onDecision();
    });
    this.#track(given);
  }

  async #run({ task, mode }: Start): Promise<void> {
    const isDone = await this.#runAs(task, mode);
    this.#scheduler.finish(task);
    this.#decide();
    if (isDone) this.#acknowledge(task.deliveries);
  }

  /** True if the task's messages may be acknowledged now. */
  async #runAs(task: Task, mode: Mode): Promise<boolean> {
    if (mode === "isolated" && this.#isolated) return this.#runIsolated(task, this.#isolated);
    const expiresAt = await this.#leaseFor(task, longestRunOf(this.#runtime, task));
    return expiresAt !== undefined && this.#runHere(task, expiresAt, mode);
  }

  /** When a lease that covers the run ends. Undefined if there is none to be had. */
  async #leaseFor(task: Task, run: Seconds): Promise<number | undefined> {
    const { now } = this.#runtime;
    if (leaseCovers(task, run, now())) return task.expiresAt;
    const expiresAt = await extendLeases(this.#runtime, [task], leaseToPoll(run));
    return expiresAt !== undefined && leaseCovers({ expiresAt }, run, now()) ? expiresAt : undefined;
  }

  async #runHere(task: Task, expiresAt: number, mode: Mode): Promise<boolean> {
    this.#setExpiry(task, expiresAt);
    // A cached read is too quick to hold a backlog back, whose writes would then crowd the API server.
    const isYielding = this.#scheduler.isYielding(task, this.#runtime.now());
    const report = await runMessage(this.#runtime, task.message, {
      requestId: randomUUID(),
      crashed: mode === "crashed",
      isShared: mode === "shared",
      receivedAt: this.#receivedAt.get(task),
      watchCache: isYielding ? undefined : this.#watchCache,
      onFetched: () => this.#scheduler.fetched(task) && this.#decide(),
    });
    const mustRetire = report.hung && this.#supervision !== undefined;
    if (mustRetire) this.#beginRetiring();
    else this.#setExpiry(task, undefined);
    const [isTimed] = await Promise.all([
      followUp(this.#runtime, task, report, mustRetire),
      mustRetire && this.#holdUntilRetired(task),
    ]);
    if (mustRetire && isTimed) this.#hung.push(...task.deliveries);
    return isTimed && !mustRetire;
  }

  async #runIsolated(task: Task, isolated: IsolatedRuns): Promise<boolean> {
    const runtime = this.#runtime;
    const run = await isolated.run(task);
    if (run === "lost") return false;
    if (run === "skipped") {
      return this.#runAs({ ...task, message: { ...task.message, crashes: MOST_CRASHES }, hasChange: false }, "crashed");
    }
    const { result, expiresAt } = run;
    if (result === "interrupted") return (await sendAgain(runtime, [task], () => ({ interrupted: true }))).length > 0;
    if (result !== "crashed") return followUp(runtime, task, result, true);
    runtime.log.error("Reconciling this key ended the process in which it ran alone.", { key: task.key });
    // Under the same lease, or a newer message of the key would come first and run beside others.
    // The run that crashed saw every change of this task, so none is left to try.
    const next = {
      ...task,
      message: { ...afterCrash(task.message), interrupted: true as const },
      expiresAt,
      hasChange: false,
    };
    return this.#runAs(next, modeOf(next));
  }

  #beginRetiring(): void {
    if (this.#isRetiring) return;
    this.#isRetiring = true;
    this.#supervision?.retiring();
    void this.stop();
  }

  /** A run that hangs can resume until the process ends, which waits for every other run. */
  async #holdUntilRetired(task: Task): Promise<void> {
    const { now, settings } = this.#runtime;
    const left = Math.max(...this.#expiries.values()) - now();
    const others = Math.max(left / 1000, longestRun(settings.deadline) + PROCESS_START);
    const expiresAt = await extendLeases(this.#runtime, [task], leaseToRun(others));
    if (expiresAt !== undefined) this.#setExpiry(task, expiresAt);
  }

  #setExpiry(task: Task, expiresAt: number | undefined): void {
    if (expiresAt === undefined) this.#expiries.delete(task);
    else this.#expiries.set(task, expiresAt);
    this.#supervision?.mustEndBy(Math.min(...this.#expiries.values()));
  }

  #acknowledge(deliveries: readonly Delivery[]): void {
    this.#finished.push(...deliveries);
    if (this.#finished.length >= this.#runtime.queue.batchSize || this.#scheduler.running === 0) this.#acknowledgeNow();
    else this.#timers.acknowledge ??= setTimeout(() => this.#acknowledgeNow(), ACKNOWLEDGE_WITHIN_MS);
  }

  #acknowledgeNow(): void {
    clearTimeout(this.#timers.acknowledge);
    this.#timers.acknowledge = undefined;
    if (this.#finished.length > 0) this.#track(acknowledge(this.#runtime, this.#finished.splice(0)));
  }

  #track(work: Promise<unknown>): void {
    this.#busy.add(work);
    void work.finally(() => this.#busy.delete(work));
  }
}
