// The relay's backlog, the queue's locks and the workers' schedulers, joined as the hosts join them, on a clock that
// jumps from event to event. Time is in milliseconds.
import { formatKey } from "../../lib/model/key.ts";
import { LockedKeys } from "../../lib/queue/locked-keys.ts";
import { MEMORY_BATCH_SIZE } from "../../lib/queue/memory-work-queue.ts";
import { BATCH_SIZE } from "../../lib/queue/sqs.ts";
import { Backlog } from "../../lib/schedule/backlog.ts";
import { timersAfter } from "../../lib/schedule/follow-up.ts";
import { leaseCovers, leaseToPoll } from "../../lib/schedule/leases.ts";
import { Scheduler } from "../../lib/schedule/scheduler.ts";
import { markersOf, mustWaitItsTurn, tasksOf } from "../../lib/schedule/task.ts";
import { seeded } from "../support/random.ts";

/** How long a run waits for its object. */
const FETCH_MS = 4;
export const LONGEST_RUN = 20;
const RELAY_TICK_MS = 200;

/** Calls functions in the order of their times. */
class Clock {
  now = 0;
  /** Latest first. */
  #events = [];

  after(ms, act) {
    const at = this.now + ms;
    this.#events.splice(this.#events.findLastIndex((event) => event.at > at) + 1, 0, { at, act });
  }

  /** False if something was still to happen at the limit. */
  run(limit) {
    for (let event = this.#events.pop(); event; event = this.#events.pop()) {
      if (event.at > limit) return false;
      this.now = event.at;
      event.act();
    }
    return true;
  }
}

export class World {
  clock = new Clock();
  queue = new LockedKeys();
  /** By key: `{ key, runMs, failures, edits, seen, running, editedAt }`. */
  objects = new Map();
  /** The longest that an edit has waited for its run to start, by lane. */
  waits = new Map();
  workers;
  #backlog;
  #relays = 0;
  #isTicking = false;
  #timers = new Set();
  #random;
  #noise;
  #batch;

  /** `noise` holds chances from 0 to 1: of a duplicate, of a lost report, and of a call that takes `delayMs`. */
  constructor({ seed, workers, slots, noise }) {
    this.#random = seeded(seed);
    this.#noise = noise;
    this.#batch = seed % 2 === 0 ? BATCH_SIZE : MEMORY_BATCH_SIZE;
    this.workers = Array.from({ length: workers }, () => this.#newWorker(slots));
    this.restartRelay();
  }

  edit(key, { runMs, failures = 0 }) {
    const object = this.objects.get(formatKey(key)) ?? { key, edits: 0, seen: 0, running: undefined };
    this.objects.set(formatKey(key), Object.assign(object, { runMs, failures, edits: object.edits + 1 }));
    object.editedAt ??= this.clock.now;
    this.#backlog.add(formatKey(key), "edit");
    this.#flush();
  }

  /** What the old relay held is lost. */
  restartRelay() {
    this.#backlog = new Backlog(`r${this.#relays++}`, 200);
    for (const key of this.objects.keys()) this.#backlog.add(key, "resync");
    this.#flush();
  }

  kill(index) {
    const dead = this.workers[index % this.workers.length];
    dead.isDead = true;
    for (const object of this.objects.values()) if (object.running === dead) object.running = undefined;
    this.workers[this.workers.indexOf(dead)] = this.#newWorker(dead.slots);
    this.#wakeWorkers();
  }

  #newWorker(slots) {
    return { slots, scheduler: new Scheduler(slots, this.#batch), isLeasing: false, isDead: false, wakeAt: undefined };
  }

  #call(act) {
    const isSlow = this.#random.next() < this.#noise.delays;
    this.clock.after(isSlow ? this.#random.below(this.#noise.delayMs) : 1 + this.#random.below(20), act);
  }

  #flush() {
    const take = () => this.#backlog.take(10, this.clock.now);
    for (let taken = take(); taken.length > 0; taken = take()) this.#add(taken);
    if (this.#backlog.isEmpty || this.#isTicking) return;
    this.#isTicking = true;
    this.clock.after(RELAY_TICK_MS, () => {
      this.#isTicking = false;
      this.#flush();
    });
  }

  #add(messages) {
    const duplicates = messages.filter(() => this.#random.next() < this.#noise.duplicates);
    for (const batch of duplicates.length > 0 ? [messages, duplicates] : [messages]) {
      this.#call(() => {
        for (const message of batch) this.queue.add(message, this.clock.now);
        this.#wakeWorkers();
      });
    }
  }

  /** A report of starts may be lost. One that gives keys back is lost only with its relay, whose successor sweeps. */
  #tell({ started = [], returned = [], refused = [] }) {
    if (started.length > 0 && this.#random.next() < this.#noise.lostReports) return;
    this.#call(() => {
      this.#backlog.hear({ started, returned, refused }, this.clock.now);
      this.#flush();
    });
  }

  #acknowledge(deliveries) {
    this.#call(() => {
      this.queue.acknowledge(deliveries);
      this.#wakeWorkers();
    });
  }

  #giveBack(tasks, as) {
    if (tasks.length === 0) return;
    this.#tell({ [as]: tasks.map((task) => ({ ...task.message, marker: markersOf(task).at(-1) })) });
    this.#acknowledge(tasks.flatMap(({ deliveries }) => deliveries));
  }

  #wakeWorkers() {
    const first = this.#random.below(this.workers.length);
    for (const [index] of this.workers.entries()) this.#lease(this.workers[(first + index) % this.workers.length]);
  }

  #lease(worker) {
    const most = worker.isLeasing ? 0 : Math.min(worker.scheduler.appetite(this.clock.now), this.#batch);
    const deliveries = most > 0 ? this.queue.lease(most, leaseToPoll(LONGEST_RUN), this.clock.now) : [];
    if (deliveries.length === 0) return;
    worker.isLeasing = true;
    this.#wakeAtExpiry(deliveries[0].expiresAt);
    this.#call(() => {
      worker.isLeasing = false;
      if (worker.isDead) return;
      const tasks = tasksOf(deliveries);
      this.#giveBack(tasks.filter(mustWaitItsTurn), "returned");
      worker.scheduler.receive(
        tasks.filter((task) => !mustWaitItsTurn(task)),
        this.clock.now,
      );
      this.#decide(worker);
    });
  }

  #wakeAtExpiry(expiresAt) {
    this.clock.after(expiresAt - this.clock.now, () => this.#wakeWorkers());
  }

  #decide(worker) {
    if (worker.isDead) return;
    const { now } = this.clock;
    const { start, refused } = worker.scheduler.decide(now);
    const started = start.flatMap(({ task }) => markersOf(task));
    if (started.length > 0) this.#tell({ started });
    for (const { task } of start) this.#run(worker, task);
    this.#giveBack(refused, "refused");
    const next = worker.scheduler.nextChange(now);
    if (next !== undefined && !(worker.wakeAt > now && worker.wakeAt <= next)) {
      worker.wakeAt = next;
      this.clock.after(next - now, () => this.#decide(worker));
    }
    this.#lease(worker);
  }

  #run(worker, task) {
    const { now } = this.clock;
    const finish = () => {
      worker.scheduler.finish(task);
      this.#decide(worker);
    };
    if (!leaseCovers(task, LONGEST_RUN, now)) {
      const expiresAt = this.queue.extend(task.deliveries, leaseToPoll(LONGEST_RUN), now);
      if (expiresAt === undefined) return this.clock.after(1, finish);
      this.#wakeAtExpiry(expiresAt);
    }
    const object = this.objects.get(task.key);
    if (object.running) throw new Error(`${task.key} ran twice at once.`);
    object.running = worker;
    if (object.editedAt !== undefined) {
      this.waits.set(task.lane, Math.max(this.waits.get(task.lane) ?? 0, now - object.editedAt));
      object.editedAt = undefined;
    }
    const { edits, runMs } = object;
    this.clock.after(Math.min(runMs, FETCH_MS), () => worker.scheduler.fetched(task) && this.#decide(worker));
    this.clock.after(runMs, () => {
      if (worker.isDead) return;
      object.running = undefined;
      const hasFailed = object.failures-- > 0;
      if (!hasFailed) object.seen = edits;
      const next = hasFailed ? { after: 1, attempt: task.message.attempt + 1 } : undefined;
      const ending = { outcome: "any", uid: "1", next, wakes: [], hung: false, ms: runMs };
      for (const timer of timersAfter(task, ending, this.clock.now, false)) this.#addLater(timer);
      this.#acknowledge(task.deliveries);
      finish();
    });
  }

  #addLater(timer) {
    const id = `${formatKey(timer.key)} ${timer.due}`;
    if (this.#timers.has(id)) return;
    this.#timers.add(id);
    this.clock.after(timer.due - this.clock.now, () => this.#add([timer]));
  }
}
