import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../../kube/client.ts";
import { unless } from "../../kube/errors.ts";
import { Lease } from "../../model/builtins.ts";
import type { Logger } from "../../model/context.ts";
import { parseDescription } from "../../model/description.ts";
import type { Stored } from "../../model/kind.ts";
import { microTime } from "../../model/lease.ts";
import { namesOf } from "../../model/names.ts";
import type { Seconds } from "../../model/object.ts";
import { describeError } from "../../model/text.ts";
import { DESCRIPTION_ANNOTATION } from "../../relay/heartbeat.ts";
import { monotonicNow, type Term, termOf } from "./term.ts";

/** How long others wait for a leader that has stopped renewing. Each uses its own clock, so skew does not matter. */
const LEASE: Seconds = 15;
/** The leader stops this much sooner, for calls that are under way. */
const MARGIN: Seconds = 3;
const RENEW_EVERY_MS = 2000;
/** A leader that can reach the API server has made its deleted Lease again within this time. */
const RECREATED_WITHIN_MS = RENEW_EVERY_MS + 1000;
const LOOK_EVERY_MS = 1000;
const CALL_WITHIN_MS = 4000;

type Held = Stored<typeof Lease>;

export interface ElectionEvents {
  /** This replica leads until then. The first call is its election. */
  renewed(term: Term): void;
  /** Another replica holds the Lease that this one held. */
  lost(): void;
}

/** One replica's part in choosing a leader through a Lease. */
export class Election {
  readonly #client: Client;
  readonly #address: { namespace: string; name: string };
  readonly #heartbeat: { namespace: string; name: string };
  readonly #log: Logger;
  readonly #events: ElectionEvents;
  readonly #identity = `${hostname()}_${randomUUID()}`;
  readonly #stopped = new AbortController();
  readonly #running: Promise<void>;
  /** As our last write left it, while we lead. */
  #ours: Held | undefined;
  #hasLed = false;
  /** Another replica's last renewal, and when we first saw it. */
  #seen: { renewal: string; at: number } | undefined;
  /** There has been a leader before this one. */
  #hasPredecessor = false;
  /** Once elected: the previous leader did not release the Lease. */
  followsCrash = false;
  /** Why the Lease cannot be read or written just now. */
  problem: string | undefined;

  constructor(client: Client, operator: { name: string }, namespace: string, log: Logger, events: ElectionEvents) {
    this.#client = client;
    this.#address = { namespace, name: namesOf(operator.name).leaderLease };
    this.#heartbeat = { namespace, name: namesOf(operator.name).heartbeatLease };
    this.#log = log;
    this.#events = events;
    this.#running = this.#run();
  }

  /** Frees the Lease for the next leader. Call it only after the relay and the worker have stopped. */
  async release(): Promise<void> {
    this.#stopped.abort();
    await this.#running;
    const client = this.#client.until(AbortSignal.timeout(CALL_WITHIN_MS));
    try {
      const live = (await client.get(Lease, this.#address)) as Held | undefined;
      if (live?.spec?.holderIdentity !== this.#identity) return;
      await client.replace(Lease, { ...live, spec: { ...live.spec, holderIdentity: "" } } as Held);
    } catch (error) {
      this.#log.warn(`The next leader must wait for the Lease to expire. ${describeError(error)}`);
    }
  }

  async #run(): Promise<void> {
    const { signal } = this.#stopped;
    while (!signal.aborted) {
      try {
        await this.#try(this.#client.until(AbortSignal.timeout(CALL_WITHIN_MS)));
        this.problem = undefined;
      } catch (error) {
        const problem = `The leader's Lease ${this.#address.name} is out of reach. ${describeError(error)}`;
        if (problem !== this.problem) this.#log.warn(problem);
        this.problem = problem;
      }
      await sleep(this.#ours ? RENEW_EVERY_MS : LOOK_EVERY_MS, undefined, { signal }).catch(() => {});
    }
  }

  async #try(client: Client): Promise<void> {
    const known = this.#ours;
    this.#ours = undefined;
    const live = known ?? ((await client.get(Lease, this.#address)) as Held | undefined);
    const holder = live?.spec?.holderIdentity;
    const isOurs = holder === this.#identity;
    if (this.#hasLed && live && !isOurs) return this.#events.lost();
    if (!this.#hasLed && !isOurs) {
      this.#hasPredecessor ||= live !== undefined || (await this.#hasStandaloneHeartbeat(client));
      if (!this.#isFree(live)) return;
      this.followsCrash = live ? !!holder : this.#hasPredecessor;
    }

    // Counted from before the write, since other replicas count from when they see it.
    const term = termOf((LEASE - MARGIN) * 1000);
    const spec = {
      holderIdentity: this.#identity,
      leaseDurationSeconds: LEASE,
      acquireTime: isOurs ? live?.spec?.acquireTime : microTime(Date.now()),
      renewTime: microTime(Date.now()),
      leaseTransitions: (live?.spec?.leaseTransitions ?? 0) + (isOurs || !live ? 0 : 1),
    };
    const lease = { metadata: live?.metadata ?? this.#address, spec };
    const write = live ? unless([404, 409], client.replace(Lease, lease)) : unless([409], client.create(Lease, lease));
    this.#ours = (await write) as Held | undefined;
    // At once, since the Lease may have been deleted.
    if (known && !this.#ours) return this.#try(client);
    if (!this.#ours || this.#stopped.signal.aborted) return;
    this.#hasLed = true;
    this.#events.renewed(term);
  }

  /** A leader's relay renews a second Lease, which tells a deleted Lease from a first installation. */
  async #hasStandaloneHeartbeat(client: Client): Promise<boolean> {
    const heartbeat = await client.get(Lease, this.#heartbeat);
    const described = parseDescription(heartbeat?.metadata.annotations?.[DESCRIPTION_ANNOTATION] ?? "");
    return heartbeat !== undefined && described?.workQueueUrl === undefined;
  }

  #isFree(live: Held | undefined): boolean {
    if (live && !live.spec?.holderIdentity) return true;
    const renewal = `${live?.spec?.holderIdentity} ${live?.spec?.renewTime}`;
    if (renewal !== this.#seen?.renewal) this.#seen = { renewal, at: monotonicNow() };
    // A deleted Lease may still have a leader, even where the heartbeat was deleted with it.
    const waitMs = this.#hasPredecessor ? (live?.spec?.leaseDurationSeconds ?? LEASE) * 1000 : RECREATED_WITHIN_MS;
    return monotonicNow() - this.#seen.at >= waitMs;
  }
}
