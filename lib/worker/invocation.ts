import { longestDeadline } from "../model/controller.ts";
import type { Delivery } from "../queue/work-queue.ts";
import { afterCrash, modeOf } from "../schedule/crashes.ts";
import {
  type Entries,
  hasCrashedInIsolation,
  holdEntry,
  isolatedEntry,
  isWithinInvocationShare,
  slowEntries,
  slowLanesIn,
} from "../schedule/invocations.ts";
import { type Lane, SLOW_MS } from "../schedule/lanes.ts";
import { leaseCovers, leaseToPoll } from "../schedule/leases.ts";
import { isLate, markersOf, mustWaitItsTurn, type Task } from "../schedule/task.ts";
import { answerCanary } from "./canary.ts";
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

export interface InvocationRuntime extends WorkerRuntime {
  /** How many invocations may run at once. Without a cap there is nothing to share. */
  cap: number | undefined;
  /** As in `Supervision`. Called only where a lease is shorter than the function's own timeout. */
  mustEndBy(time: number): void;
}

export interface InvocationResult {
  /** These must be delivered again. */
  failed: Delivery[];
  /** Their runs cannot be stopped. Undefined if none hung; else the process must end, and acknowledge these as it does. */
  hung: Delivery[] | undefined;
}

/** How long a finished key may stay locked by a slow one in its batch. */
const ACKNOWLEDGE_EVERY_MS = 200;

const lanesOf = (tasks: Iterable<Task>) => [...new Set([...tasks].map(({ lane }) => lane))];

function split(tasks: readonly Task[], isChosen: (task: Task) => boolean): [Task[], Task[]] {
  return [tasks.filter(isChosen), tasks.filter((task) => !isChosen(task))];
}

/** Handles one batch that a platform such as Lambda has leased, and which it acknowledges afterwards. */
export class Invocation {
  readonly #runtime: InvocationRuntime;
  readonly #id: string;
  readonly #tell: ReturnType<typeof gathering>;
  readonly #receivedAt = performance.now();
  readonly #background: Promise<unknown>[] = [];
  /** The tasks that need no further delivery, and those of them that are yet to be acknowledged. */
  readonly #done = new Set<Task>();
  readonly #unacknowledged: Task[] = [];
  /** The patch that removes this invocation's entries from the heartbeat Lease. */
  readonly #undo: Entries = {};
  #hung: Task[] | undefined;

  constructor(runtime: InvocationRuntime, id: string) {
    this.#runtime = runtime;
    this.#id = id;
    this.#tell = gathering(runtime.tellRelay);
  }

  async handle(deliveries: readonly Delivery[]): Promise<InvocationResult> {
    const runtime = this.#runtime;
    const { tasks, unknown, canaries } = sortDeliveries(runtime, deliveries);
    this.#background.push(...canaries.map(({ message }) => answerCanary(runtime, message)));
    const early = setInterval(() => this.#background.push(this.#acknowledge()), ACKNOWLEDGE_EVERY_MS);

    const [late, onTime] = split(tasks, mustWaitItsTurn);
    this.#settle(giveBack(runtime, late, (returned) => this.#tell({ returned })));
    const admitted = await this.#withinShare(await this.#withoutRepeatedCrashes(onTime));
    await this.#runAll(await this.#leased(await this.#aloneIfIsolated(admitted)));

    if (Object.keys(this.#undo).length > 0) await runtime.heartbeat.write(this.#undo);
    clearInterval(early);
    await Promise.all(this.#background);
    if (this.#hung) await this.#acknowledge();
    const failed = [...unknown, ...tasks.filter((task) => !this.#done.has(task))];
    return { failed: deliveriesOf(failed), hung: this.#hung && deliveriesOf(this.#hung) };
  }

  /** A key that is to be isolated gets a new message first, whose count starts again. */
  async #withoutRepeatedCrashes(tasks: readonly Task[]): Promise<Task[]> {
    const [repeated, others] = split(tasks, (task) => task.count > 1 && modeOf(task) === "isolated");
    if (repeated.length === 0) return others;
    // By a write, since a missing entry says nothing where the functions may only read the Lease.
    const entries = await this.#runtime.heartbeat.write({});
    // A throttle redelivers too. Without the Lease each redelivery counts, so that a real crash loop ends.
    const hasCrashed = ({ key, message }: Task) =>
      message.crashes !== undefined && (entries === undefined || hasCrashedInIsolation(entries, key));
    const crashed = repeated.filter(hasCrashed);
    const cleared = Object.assign({}, ...crashed.map(({ key }) => isolatedEntry(key, undefined)));
    if (crashed.length > 0) await this.#runtime.heartbeat.write(cleared);
    const counted = (task: Task) => (hasCrashed(task) ? afterCrash(task.message) : {});
    // The next run of a key may skip its controller, so a change, which may fix the crash, gets a message of its own.
    const changes = crashed.filter(({ hasChange }) => hasChange).map(({ message: { key } }) => ({ key, attempt: 0 }));
    this.#settle(
      sendAgain(this.#runtime, repeated, counted).then(async (sent) =>
        (await this.#runtime.queue.add(changes)).size === 0 ? sent : [],
      ),
    );
    return others;
  }

  /** Gives back the keys of slow lanes that already hold their share of the invocations. */
  async #withinShare(tasks: readonly Task[]): Promise<readonly Task[]> {
    const { heartbeat, cap, now } = this.#runtime;
    if (cap === undefined) return tasks;
    const isKnown = (task: Task) => task.message.slow === true || modeOf(task) === "isolated";
    // A message that waited long may have been sent before the relay knew that its lane is slow.
    const mayBeSlow = tasks.some((task) => isLate(task) && !isKnown(task));
    const slowLanes = slowLanesIn((mayBeSlow && (await heartbeat.read())) || {}, now());
    // A run that skips its controller is quick, and the relay would fold the next change into it, skipping that too.
    const slow = tasks.filter((task) => modeOf(task) !== "crashed" && (isKnown(task) || slowLanes.has(task.lane)));
    if (slow.length === 0) return tasks;
    const entries = await this.#hold(slow);
    const isAllowed = (task: Task) => !entries || isWithinInvocationShare(entries, this.#id, task, cap, now());
    const [refused, others] = split(tasks, (task) => slow.includes(task) && !isAllowed(task));
    this.#settle(giveBack(this.#runtime, refused, (messages) => this.#tell({ refused: messages })));
    return others;
  }

  /** An isolated key gets the invocation to itself, so that its crash delays no other key and counts against none. */
  async #aloneIfIsolated(tasks: readonly Task[]): Promise<readonly Task[]> {
    const alone = tasks.find((task) => modeOf(task) === "isolated");
    if (!alone) return tasks;
    const others = tasks.filter((task) => task !== alone);
    this.#settle(sendAgain(this.#runtime, others));
    Object.assign(this.#undo, isolatedEntry(alone.key, undefined));
    await Promise.all(this.#background);
    await Promise.all([
      this.#acknowledge(),
      this.#runtime.heartbeat.write(isolatedEntry(alone.key, this.#runtime.now())),
    ]);
    return [alone];
  }

  /** The tasks whose leases last for as long as this process could run them. */
  async #leased(tasks: readonly Task[]): Promise<readonly Task[]> {
    const runtime = this.#runtime;
    const { operator, settings, now } = runtime;
    // A run that hangs goes on until the slowest of its batch has ended.
    const run = Math.max(...tasks.map((task) => longestRunOf(runtime, task)));
    // The queue's own lease suits the slowest controller, and would be everyone's delay after a crash.
    const isTooLong = longestRun(longestDeadline(operator.controllers, settings)) > 2 * run;
    const renewed = tasks.filter((task) => isTooLong || !leaseCovers(task, run, now()));
    if (renewed.length === 0) return tasks;
    const expiresAt = await extendLeases(runtime, renewed, leaseToPoll(run));
    if (expiresAt === undefined || !leaseCovers({ expiresAt }, run, now())) {
      return tasks.filter((task) => !renewed.includes(task) && leaseCovers(task, run, now()));
    }
    runtime.mustEndBy(expiresAt);
    return tasks;
  }

  async #runAll(tasks: readonly Task[]): Promise<void> {
    const runtime = this.#runtime;
    const started = tasks.flatMap(markersOf);
    if (started.length > 0) this.#background.push(this.#tell({ started }));
    const running = new Set(tasks);
    let slow: { lanes: Lane[]; written: Promise<unknown> } | undefined;
    const watch = setTimeout(() => {
      if (runtime.cap !== undefined) slow = { lanes: lanesOf(running), written: this.#hold([...running], true) };
    }, SLOW_MS);
    await Promise.all(
      tasks.map(async (task) => {
        const options = {
          requestId: this.#id,
          crashed: modeOf(task) === "crashed",
          isShared: modeOf(task) === "shared",
          receivedAt: this.#receivedAt,
        };
        const report = await runMessage(runtime, task.message, options);
        if (report.hung) this.#hung ??= [];
        const isTimed = await followUp(runtime, task, report);
        running.delete(task);
        if (!isTimed) return;
        this.#done.add(task);
        (report.hung ? this.#hung : this.#unacknowledged)?.push(task);
      }),
    );
    clearTimeout(watch);
    await slow?.written;
    Object.assign(this.#undo, slowEntries(slow?.lanes ?? [], runtime.now()));
  }

  #hold(tasks: readonly Task[], areSlow = false) {
    const runtime = this.#runtime;
    const until = runtime.now() + 1000 * Math.max(0, ...tasks.map((task) => longestRunOf(runtime, task)));
    const lanes = lanesOf(tasks);
    Object.assign(this.#undo, holdEntry(this.#id, [], 0));
    return runtime.heartbeat.write({ ...holdEntry(this.#id, lanes, until), ...(areSlow && slowEntries(lanes, until)) });
  }

  /** For tasks that were sent elsewhere. */
  #settle(sent: Promise<Task[]>): void {
    const settled = sent.then((tasks) => {
      for (const task of tasks) this.#done.add(task);
      this.#unacknowledged.push(...tasks);
    });
    this.#background.push(settled);
  }

  #acknowledge(): Promise<void> {
    return acknowledge(this.#runtime, deliveriesOf(this.#unacknowledged.splice(0)));
  }
}
