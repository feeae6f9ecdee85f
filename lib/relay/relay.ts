import { setMaxListeners } from "node:events";
import type { Client } from "../kube/client.ts";
import { hasCode } from "../kube/errors.ts";
import { listAndWatch, type WatchListener } from "../kube/watch.ts";
import type { Logger } from "../model/context.ts";
import type { Controller } from "../model/controller.ts";
import type { Installation } from "../model/description.ts";
import { formatKey, parseKey } from "../model/key.ts";
import { kindId, type Resource } from "../model/kind.ts";
import { namesOf } from "../model/names.ts";
import type { Metadata, Seconds } from "../model/object.ts";
import type { Operator } from "../model/operator.ts";
import type { Read } from "../model/read-set.ts";
import { describeError } from "../model/text.ts";
import type { WorkQueue } from "../queue/work-queue.ts";
import type { Progress } from "../schedule/progress.ts";
import { Children } from "./children.ts";
import { type Difference, Handled, type ObjectCount, type ReadIndex } from "./handled.ts";
import { OnDemand } from "./on-demand.ts";
import { Outbox } from "./outbox.ts";
import { type PlannedWatch, WatchPlan } from "./plan.ts";
import { Readers } from "./readers.ts";
import { RecentChanges } from "./recent-changes.ts";
import { startReporting } from "./reporting.ts";
import { StatusRepairs } from "./status-repairs.ts";
import { workersListener } from "./workers.ts";

export interface RelayOptions {
  operator: Operator;
  client: Client;
  workQueue: Pick<WorkQueue, "add">;
  log: Logger;
  /** Called for a change that wakes a key. It gives the W3C traceparent for the message. */
  startTrace?: ((key: string) => string) | undefined;
  /** Asked once for each watch, and then told of all that it sees. The test harness waits by this. */
  witness?(watch: WatchState): Pick<WatchListener, "listing" | "listed" | "changed">;
  settings: Installation & { operatorNamespace: string; resync: Seconds; sweepRate: number; watchSeconds: Seconds };
}

export interface WatchState {
  resource: Resource;
  namespace: string | undefined;
  /** Undefined until the watch is up. */
  resourceVersion?: string;
  problem?: string;
  /** The kind is optional, and the cluster does not serve it. */
  absent?: boolean;
}

export interface RelayState {
  /** Every watch is up, or has said why not. */
  started: boolean;
  watches: WatchState[];
  handled: number;
  /** One entry for each watch, controller and status. */
  objects: ObjectCount[];
  pending: number;
  sent: number;
  spinning: string[];
  problems: string[];
}

const DRAIN_MS = 5000;

/** Turns metadata watches into keys on the work queue. It runs no controller code and never sees a spec. */
export class Relay {
  readonly #options: RelayOptions;
  readonly #plan: WatchPlan;
  readonly #outbox: Outbox;
  readonly #onDemand: OnDemand;
  readonly #readers = new Readers();
  readonly #recent = new RecentChanges();
  readonly #repairs = new StatusRepairs((key) => this.#outbox.wakeReader(key, this.#options.startTrace));
  readonly #handled: Handled[] = [];
  readonly #watches = new Set<WatchState>();
  readonly #stopped = new AbortController();
  readonly #resync: NodeJS.Timeout;

  constructor(options: RelayOptions) {
    const { operator, client, workQueue, log, settings } = options;
    setMaxListeners(0, this.#stopped.signal);
    this.#options = options;
    this.#plan = new WatchPlan(operator, settings.scope, settings.operatorNamespace);
    this.#outbox = new Outbox(workQueue, log, settings.sweepRate, (key) => {
      for (const handled of this.#handled) handled.willRun(key);
    });
    this.#onDemand = new OnDemand(client.until(this.#stopped.signal), (resource, namespace) =>
      this.#watch({ resource, namespace, controllers: [] }),
    );
    for (const watch of this.#plan.watches) this.#watch(watch);
    this.#resync = setInterval(() => this.sweep(), settings.resync * 1000);
    startReporting(options, this.#stopped.signal, {
      problems: () => this.state().problems,
      notices: () => this.#notices(),
      spinning: () => this.#outbox.spinning(),
      wake: (key) => this.#outbox.wake(key),
      sweep: () => this.sweep(),
      hearWorkers: workersListener(this.#outbox),
    });
  }

  /** Wakes every handled object. */
  sweep(): void {
    for (const handled of this.#handled) for (const key of handled.keys()) this.#outbox.sweep(key);
  }

  /** For workers that reach the relay without the heartbeat Lease. */
  hear(progress: Progress): void {
    this.#outbox.hear(progress);
  }

  state(): RelayState {
    const watches = [...this.#watches];
    const problems = [...watches.map(({ problem }) => problem), this.#outbox.problem, ...this.#notices()];
    return {
      started:
        !this.#onDemand.isBusy && watches.every((watch) => watch.resourceVersion ?? watch.problem ?? watch.absent),
      watches,
      handled: this.#handled.reduce((sum, handled) => sum + handled.size, 0),
      objects: this.#handled.flatMap((handled) => handled.counts()),
      pending: this.#outbox.pending,
      sent: this.#outbox.sent,
      spinning: this.#outbox.spinning(),
      problems: problems.filter((problem) => problem !== undefined),
    };
  }

  async stop(): Promise<void> {
    clearInterval(this.#resync);
    this.#stopped.abort();
    this.#onDemand.close();
    this.#repairs.close();
    await this.#outbox.drain(DRAIN_MS);
  }

  #notices(): string[] {
    return [...this.#repairs.problems(), ...this.#onDemand.problems()];
  }

  #watch({ resource, namespace, controllers }: PlannedWatch): () => void {
    const { operator, client, log, settings, startTrace } = this.#options;
    const kind = kindId(resource);
    const state: WatchState = { resource, namespace };
    const ended = new AbortController();
    const signal = AbortSignal.any([ended.signal, this.#stopped.signal]);
    const handlers = controllers.map((controller) => this.#handle(controller, controllers));
    const children = new Children(namesOf(operator.name));
    const keyOf = ({ controller }: Handled, { namespace, name }: Metadata) =>
      formatKey({ controller: controller.name, namespace, name });
    const witness = this.#options.witness?.(state);
    this.#watches.add(state);

    void listAndWatch(
      client,
      { resource, namespace, renewWithin: settings.watchSeconds, signal },
      {
        listing: () => {
          state.resourceVersion = undefined;
          witness?.listing();
          children.clear();
          for (const handled of handlers) handled.beginList();
        },
        listed: (metadata) => {
          witness?.listed(metadata);
          children.see("ADDED", metadata);
          for (const handled of handlers) {
            const key = keyOf(handled, metadata);
            const difference = handled.see(key, metadata);
            if (difference === "changed") this.#outbox.wake(key, startTrace);
            else if (difference !== "unhandled") this.#outbox.sweep(key);
          }
        },
        synced: () => {
          for (const handled of handlers) handled.endList();
          this.#recent.listed(kind);
          // This also closes the gap between a first read of this kind and the start of its watch.
          for (const key of this.#readers.ofKind(kind)) this.#outbox.sweep(key);
        },
        changed: (type, metadata) => {
          witness?.changed(type, metadata);
          const change = { kind, type, metadata, owners: children.see(type, metadata) };
          this.#recent.changed(change);
          const readers = this.#readers.of(change);
          for (const handled of handlers) {
            const key = keyOf(handled, metadata);
            readers.delete(key);
            if (type === "DELETED") handled.forget(key);
            else this.#answer(key, handled.see(key, metadata));
          }
          for (const key of readers) this.#outbox.wakeReader(key, startTrace, readers.size);
        },
        reached: (resourceVersion) => {
          state.resourceVersion = resourceVersion;
          state.problem = undefined;
          state.absent = false;
        },
        failed: (error) => {
          state.absent = resource.optional && hasCode(error, 404);
          if (state.absent) {
            state.problem = undefined;
            return;
          }
          const problem = `The watch on ${kind} is down, and is being retried. ${describeError(error)}`;
          if (problem !== state.problem) log.warn(problem, { kind, namespace });
          state.problem = problem;
        },
      },
    );
    return () => {
      ended.abort();
      this.#watches.delete(state);
    };
  }

  #answer(key: string, difference: Difference): void {
    const { startTrace } = this.#options;
    if (difference === "new" || difference === "changed") this.#outbox.wake(key, startTrace);
    else if (difference === "stale" || difference === "unattended") this.#outbox.wakeReader(key, startTrace);
    else if (difference === "overwritten" || difference === "edited") this.#repairs.request(key, difference);
  }

  #handle(controller: Controller, ofKind: readonly Controller[]): Handled {
    const { operator, settings } = this.#options;
    const index = (verb: "add" | "remove") => (key: string, read: Read) => {
      if (!this.#plan.accepts(controller, read)) return;
      this.#readers[verb](key, read);
      for (const demand of this.#plan.demandsOf(controller, read))
        this.#onDemand[verb](demand, parseKey(key)?.namespace ?? "");
    };
    const reads: ReadIndex = {
      add: index("add"),
      remove: index("remove"),
      now: () => this.#recent.now,
      mayHaveChanged: (key, read, since) => this.#recent.mayHaveChanged(key, read, since),
    };
    const handled = new Handled(controller, namesOf(operator.name), settings.scope, reads, ofKind);
    this.#handled.push(handled);
    return handled;
  }
}
