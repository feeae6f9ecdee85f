import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { unless } from "../../kube/errors.ts";
import { update } from "../../kube/update.ts";
import { Event, Lease } from "../../model/builtins.ts";
import { CANARY_ANNOTATION, CANARY_SEEN_ANNOTATION, canaryAnswer, canaryKey } from "../../model/canary.ts";
import { namesOf } from "../../model/names.ts";
import type { Seconds } from "../../model/object.ts";
import { heartbeatOf, runsStandalone } from "../cluster/operators.ts";
import { progress } from "../cluster/terminal.ts";
import { type CheckTarget, type Finding, failed, ok, REAPPLY, skipped } from "./finding.ts";
import { lookAtRelay, problemFinding } from "./heartbeat.ts";

const POLL_MS = 100;

/** Sends a canary from the relay's Lease through both queues and both functions, and says where it stopped. */
export async function checkCanary(installed: CheckTarget, timeout: Seconds): Promise<Finding[]> {
  const { session, operator, namespace, scope, heartbeat } = installed;
  const { client } = session;
  if (!heartbeat) return [skipped("It starts from the relay's Lease, and there is none.")];
  const id = randomBytes(8).toString("hex");
  const at = { namespace, name: namesOf(operator.name).heartbeatLease };
  const key = canaryKey(operator, { operatorNamespace: namespace, scope }, id);
  const lookAtLeader = runsStandalone(installed) ? lookAtRelay(installed) : undefined;
  const started = performance.now();
  const elapsed = () => (performance.now() - started) / 1000;
  async function answered(leg: "work" | "timer"): Promise<boolean> {
    for (; !(await client.get(Event, canaryAnswer(key, leg))); await sleep(POLL_MS)) {
      if (elapsed() > timeout) return false;
      progress(`Waiting for the canary to come through the ${leg} queue (${Math.floor(elapsed())} of ${timeout} s)`);
    }
    return true;
  }

  const marked = await client.mergePatch(Lease, at, { metadata: { annotations: { [CANARY_ANNOTATION]: id } } });
  try {
    if (await answered("work")) {
      const first = elapsed().toFixed(2);
      if (await answered("timer"))
        return [ok(`It passed relay, work queue and function in ${first} s, and then the timer.`)];
      const fix = "Check that the timer function's event source is enabled, and read the logs of both functions.";
      return [
        failed(
          `It reached the function, but its timer did not come back within ${timeout} s, so retries are not happening.`,
          lookAtLeader ?? fix,
        ),
      ];
    }
    const lease = await client.get(Lease, at);
    if (lease?.metadata.annotations?.[CANARY_SEEN_ANNOTATION] !== id) {
      return [
        failed(
          `The relay did not pick it up within ${timeout} s.`,
          `${lookAtRelay(installed)}. If it runs, it may lack the right to watch its Lease. ${REAPPLY}`,
        ),
      ];
    }
    const problem = heartbeatOf(lease).problems.find((each) => each.includes("the queue"));
    if (problem) return [problemFinding(installed, problem)];
    const fix =
      "Check that the reconcile function's event source is enabled, and read its log: it may fail to start, or to reach the cluster. Behind a long queue, raise --timeout.";
    return [failed(`The relay picked it up, but no function answered within ${timeout} s.`, lookAtLeader ?? fix)];
  } finally {
    await update(client, Lease, marked, ({ metadata }) =>
      metadata.annotations?.[CANARY_ANNOTATION] === id
        ? { metadata: { annotations: { [CANARY_ANNOTATION]: null } } }
        : undefined,
    );
    // Events expire by themselves, so a user who may not delete them loses nothing.
    for (const leg of ["work", "timer"] as const) await unless([403], client.delete(Event, canaryAnswer(key, leg)));
  }
}
