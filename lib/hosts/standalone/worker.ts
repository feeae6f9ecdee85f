import type { Transport } from "../../kube/transport.ts";
import type { Operator } from "../../model/operator.ts";
import { HeartbeatLease } from "../../worker/heartbeat-lease.ts";
import type { WorkerRuntime } from "../../worker/runtime.ts";
import { type Supervision, Worker } from "../../worker/worker.ts";
import { connectCluster } from "../connect.ts";
import type { PollingHost } from "../polling/polling.ts";
import { type FunctionsOptions, supervise, withTracing } from "../polling/supervision.ts";
import { type Environment, readControllerSettings } from "../settings/settings.ts";
import { LeadersQueue } from "./channel.ts";
import { followTerm } from "./follow-term.ts";
import { monotonicNow } from "./term.ts";
import { withoutSqs } from "./without-sqs.ts";

/** Runs the controllers for the leader whose child this process is. As with `startFunctions`, that must replace it. */
export async function startStandaloneWorker(
  whole: Operator,
  env: Environment,
  options: FunctionsOptions = {},
): Promise<PollingHost> {
  const operator = withoutSqs(whole);
  const term = await followTerm();
  const { observe, around, wrapTransport, flush } = await withTracing(operator, env, options);
  function fenced(direct: Transport): Transport {
    const transport = wrapTransport?.(direct) ?? direct;
    async function request(call: Parameters<Transport["request"]>[0]) {
      await term.confirm();
      return transport.request(call);
    }
    return { ...transport, request };
  }
  const queue = new LeadersQueue();
  const cluster = connectCluster(operator, env, { ...options, wrapTransport: fenced });
  const runtime: WorkerRuntime = {
    ...{ ...cluster, queue, observe },
    heartbeat: new HeartbeatLease(cluster),
    async around(message, run) {
      await term.confirm();
      return around?.(message, run) ?? run();
    },
    controllerSettings: readControllerSettings(operator, env),
    tellRelay: (progress) => queue.tell(progress),
    beforeEffect: term.confirm,
  };
  const supervision = await supervise(runtime, {
    flush,
    endsWithParent: true,
    retire: (hung) => queue.acknowledgeAtExit(hung).then(() => process.exit(1)),
    retiring: () => options.retiring?.(),
    onChild: term.adopt,
  });
  const isolate: Supervision["isolate"] = async (message, mustEndBy) => {
    const startedAt = monotonicNow();
    const result = await supervision.isolate(message, mustEndBy);
    return result === "crashed" && term.hasLapsedSince(startedAt) ? "interrupted" : result;
  };
  const worker = new Worker(runtime, cluster.settings.concurrency, { ...supervision, isolate });
  return { problems: () => [], stop: () => worker.stop().then(flush) };
}
