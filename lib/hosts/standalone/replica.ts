import type { ChildProcess } from "node:child_process";
import type { Operator } from "../../model/operator.ts";
import { MemoryWorkQueue } from "../../queue/memory-work-queue.ts";
import { Relay, type RelayState } from "../../relay/relay.ts";
import { HeartbeatLease } from "../../worker/heartbeat-lease.ts";
import { connectCluster } from "../connect.ts";
import { type SupervisedWorker, superviseWorker, type WorkerEvents } from "../serve/worker.ts";
import type { Environment } from "../settings/settings.ts";
import { startTracing } from "../telemetry/tracing.ts";
import { serveQueue } from "./channel.ts";
import { Election } from "./election.ts";
import { LeasedKeys } from "./leased-keys.ts";
import { msLeftOf, type Term } from "./term.ts";
import { whatNeedsSqs } from "./without-sqs.ts";

/** How long a leader that stops lets runs finish. Nobody reconciles meanwhile, and any run may be cut short. */
const FINISH_WITHIN_MS = 3000;

const NO_RELAY: RelayState = {
  started: false,
  watches: [],
  handled: 0,
  objects: [],
  pending: 0,
  sent: 0,
  spinning: [],
  problems: [],
};

export interface Replica extends SupervisedWorker {
  /** Empty until this replica leads. */
  relayState(): RelayState;
}

/**
 * One replica of a standalone operator. Once elected it runs the relay and the queue, and a worker as its child. It ends
 * this process when its Lease could have expired.
 */
export async function startReplica(operator: Operator, env: Environment, events: WorkerEvents): Promise<Replica> {
  const cluster = connectCluster(operator, env);
  const { client, log, settings } = cluster;
  const tracing = await startTracing(`${operator.name}-relay`, env, log);
  const lacking = whatNeedsSqs(operator);
  if (lacking) log.error(lacking);
  const children = new Set<ChildProcess>();
  let leading: { relay: Relay; worker: ReturnType<typeof superviseWorker> } | undefined;
  let term: Term | undefined;
  let expiry: NodeJS.Timeout | undefined;
  let isStopping = false;

  function stepDown(why: string): never {
    leading?.worker.kill();
    log.error(`${why}, so this replica exits.`);
    process.exit(1);
  }

  function lead(): NonNullable<typeof leading> {
    log.info("This replica leads.");
    const workQueue = new MemoryWorkQueue();
    const relay = new Relay({ ...cluster, workQueue, startTrace: tracing?.startTrace });
    const isSweeping = () => relay.state().pending > 0;
    const leased = election.followsCrash ? new LeasedKeys(new HeartbeatLease(cluster), isSweeping) : undefined;
    function started(child: ChildProcess): void {
      children.add(child.once("exit", () => children.delete(child)));
      serveQueue(child, workQueue, (progress) => relay.hear(progress), leased);
      child.send({ term }, () => {});
    }
    return { relay, worker: superviseWorker({ ...events, started }) };
  }

  const expired = () => stepDown("The leader's Lease could not be renewed in time");
  const election = new Election(client, operator, settings.operatorNamespace, log, {
    lost: () => stepDown("Another replica holds the leader's Lease"),
    renewed(next) {
      if (term && msLeftOf(term) <= 0) expired();
      term = next;
      clearTimeout(expiry);
      expiry = setTimeout(expired, msLeftOf(term));
      for (const child of children) child.send({ term }, () => {});
      if (!isStopping) leading ??= lead();
    },
  });

  return {
    // Every replica answers webhooks, and the relay's first lists may need one of them.
    hasStarted: () => true,
    relayState: () => leading?.relay.state() ?? NO_RELAY,
    problems: () => [lacking ?? [], election.problem ?? [], leading?.relay.state().problems ?? []].flat(),
    async stop() {
      isStopping = true;
      const cut = setTimeout(() => leading?.worker.kill(), FINISH_WITHIN_MS);
      await Promise.all([leading?.worker.stop(), leading?.relay.stop()]);
      clearTimeout(cut);
      await election.release();
      clearTimeout(expiry);
      await tracing?.flush();
      cluster.close();
    },
  };
}
