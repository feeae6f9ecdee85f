import { setMaxListeners } from "node:events";
import type { Client } from "../kube/client.ts";
import { type Controller, deadlineOf } from "../model/controller.ts";
import { formatKey, type Key } from "../model/key.ts";
import type { Sample } from "../model/metric.ts";
import type { Seconds } from "../model/object.ts";
import type { Outcome } from "../model/outcome.ts";
import type { Read } from "../model/read-set.ts";
import type { Waiter } from "../model/semaphore.ts";
import { describeError, show } from "../model/text.ts";
import type { Verdict } from "../model/verdict.ts";
import { inspectedBy, inspectLine } from "./concurrency/inspection.ts";
import { DeadlineError, isOutage, outcomeOf, RUN_IS_OVER } from "./failure.ts";
import { type Parts, partsFor, resultOf } from "./parts.ts";
import { nextTimer, type Plan, type Timer } from "./plan.ts";
import { publish } from "./publish.ts";
import type { Result } from "./result.ts";
import { type Run, runFor } from "./run.ts";
import type { Request, Runtime } from "./runtime.ts";
import { act } from "./steps.ts";

export type { Request };

/** How long a run may take to notice that its deadline has passed. */
export const GRACE: Seconds = 2;
/** For status, the read set and Events, which are written even after the deadline. */
export const PUBLISH_WITHIN: Seconds = 8;

export interface Report {
  key: Key;
  /** Undefined if the object is gone, or could not be read. */
  uid: string | undefined;
  outcome: Outcome["kind"];
  ready: Verdict | undefined;
  /** The objects and lists that the controller asked for. */
  reads: readonly Read[];
  /** The timer to send. */
  next: Timer | undefined;
  /** Other keys that should run soon. */
  wakes: readonly Key[];
  /** Other keys whose turn under a concurrency limit has come. They must run at once. */
  called: readonly Waiter[];
  /** What the controller recorded for its metrics. */
  samples: readonly Sample[];
  /** Its code is still running, so the process must end. */
  hung: boolean;
  ms: number;
}

const NO_RUN = {
  uid: undefined,
  outcome: "queued",
  ready: undefined,
  reads: [],
  wakes: [],
  samples: [],
  hung: false,
  ms: 0,
} as const;

/** Reconciles one key: get, act, publish. It never rejects, and takes no longer than the deadline allows. */
export async function reconcileKey(runtime: Runtime, controller: Controller, request: Request): Promise<Report> {
  const started = performance.now();
  const line = inspectedBy(request.key);
  if (line !== undefined) return { ...NO_RUN, key: request.key, ...(await inspectLine(runtime, controller, line)) };
  const published = Promise.withResolvers<void>();
  let parts: Parts | undefined;

  const outcome = await withinDeadline(deadlineOf(controller, runtime.settings), async (signal) => {
    const object = await getObject(runtime.client.until(signal), controller, request);
    request.onFetched?.();
    if (!object) return { kind: "gone" };
    parts = partsFor(runFor(runtime, request, controller, object, signal), published.promise);
    return act(parts);
  });
  const result = parts && resultOf(parts, outcome);
  const { ready, next } = parts && result ? await publishInTime(parts, result) : planWithoutObject(outcome, request);
  published.resolve();

  const report: Report = {
    key: request.key,
    uid: parts?.run.object.metadata.uid,
    outcome: outcome.kind,
    ready,
    reads: parts?.reads.asked() ?? [],
    next,
    wakes: result?.wakes ?? [],
    called: (await parts?.place.called()) ?? [],
    samples: parts?.findings.samples() ?? [],
    hung: outcome.kind === "failed" && outcome.hung === true,
    ms: Math.round(performance.now() - started),
  };
  logRun(runtime, request, parts?.run, outcome, report);
  return report;
}

function getObject(client: Client, { kind }: Controller, { key, watchCache, receivedAt }: Request) {
  // An aggregated API server may give versions another meaning, and it serves no CRD.
  const mayUseCache = watchCache && receivedAt !== undefined && kind.definition;
  return mayUseCache ? watchCache.get(client, kind, key, receivedAt) : client.get(kind, key);
}

function withinDeadline(deadline: Seconds, work: (signal: AbortSignal) => Promise<Outcome>): Promise<Outcome> {
  const revoked = new AbortController();
  setMaxListeners(0, revoked.signal);
  return new Promise((resolve) => {
    let error: DeadlineError | undefined;
    let timer = setTimeout(() => {
      error = new DeadlineError(deadline);
      revoked.abort(error);
      timer = setTimeout(() => resolve({ kind: "failed", error, hung: true }), GRACE * 1000);
    }, deadline * 1000);
    void work(revoked.signal)
      .catch(outcomeOf)
      .then((outcome) => {
        clearTimeout(timer);
        revoked.abort(RUN_IS_OVER);
        resolve(error ? { kind: "failed", error } : outcome);
      });
  });
}

function publishInTime({ run, self }: Parts, result: Result): Promise<Plan> {
  const late = new AbortController();
  setMaxListeners(0, late.signal);
  const timer = setTimeout(() => late.abort(), PUBLISH_WITHIN * 1000);
  return publish(run, self, run.runtime.client.until(late.signal), result).finally(() => clearTimeout(timer));
}

function planWithoutObject(outcome: Outcome, { attempt }: Request): Pick<Plan, "ready" | "next"> {
  const failedWrite = outcome.kind === "failed" ? { outcome, isOutage: isOutage(outcome.error) } : undefined;
  return { ready: undefined, next: nextTimer({ outcome, failedWrite, requeueAfter: undefined }, attempt) };
}

function logRun(runtime: Runtime, request: Request, run: Run | undefined, outcome: Outcome, report: Report): void {
  const blank = (text: string) => run?.secrets.blank(text) ?? text;
  const { uid, ready, next, ms } = report;
  const fields = {
    key: formatKey(request.key),
    uid,
    attempt: request.attempt,
    outcome: outcome.kind,
    ready: ready?.status,
    reason: ready?.reason,
    nextRunSeconds: next?.after,
    ms,
    requestId: request.requestId,
  };
  if (outcome.kind === "failed") {
    const error = blank(show(outcome.error));
    runtime.log.error(blank(describeError(outcome.error)), { ...fields, error });
  } else if (outcome.kind === "forbidden" || outcome.kind === "crashed") {
    runtime.log.error(blank((outcome.kind === "forbidden" ? outcome.verdict : ready)?.message ?? ""), fields);
  } else {
    runtime.log.info("reconciled", fields);
  }
}
