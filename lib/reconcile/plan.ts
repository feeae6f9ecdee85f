import { validReason } from "../model/conditions.ts";
import { mergePatchFor } from "../model/json.ts";
import type { JsonObject, Labels, RawObject, Seconds } from "../model/object.ts";
import { backoff, retryDelay, withdrawalOf, writesNothing } from "../model/outcome.ts";
import { nextReadSet, openReadSet, readId } from "../model/read-set.ts";
import { isCounted, showsKstatus } from "../model/ready-hint.ts";
import { isAbandoned, othersSelecting, shardOf } from "../model/unattended.ts";
import type { Verdict } from "../model/verdict.ts";
import { controllersOfKind, formerNames } from "./renames.ts";
import type { EventToRecord, Result } from "./result.ts";
import type { Run } from "./run.ts";
import { type Extent, FORBIDDEN_FROM_ATTEMPT, readyOf, shownReady, statusPatch, withoutSecrets } from "./status.ts";

export interface Timer {
  after: Seconds;
  attempt: number;
}

/** What follows from a result. Patches are made for the live object, which can change before they are written. */
export interface Plan {
  ready: Verdict | undefined;
  metadata(live: RawObject): JsonObject | undefined;
  status(live: RawObject, extent: Extent): JsonObject | undefined;
  events(live: RawObject): EventToRecord[];
  next: Timer | undefined;
}

/** Decides everything that is written after a run, and writes nothing. */
export function planOf(run: Run, result: Result, now: number): Plan {
  const ready = readyOf(run, result);
  return {
    ready,
    metadata: (live) => metadataPatch(run, result, ready, live),
    status: (live, extent) =>
      withdrawalOf(result.outcome) && isTaken(run, live) ? undefined : statusPatch(run, result, live, extent, now),
    events: (live) => eventsOf(run, result, ready, live),
    next: nextTimer(result, run.request.attempt),
  };
}

/** Asked of the live object, since another controller or shard may take it or turn it down during the run. */
function isTaken(run: Run, { metadata }: RawObject): boolean {
  return !isAbandoned(run.controller, controllersOfKind(run), run.runtime.settings.scope, metadata, run.names);
}

/** An outage does not climb the backoff, so that its end is noticed soon. */
const OUTAGE_RETRY: Timer = { after: 10, attempt: FORBIDDEN_FROM_ATTEMPT - 1 };

export function nextTimer(
  { outcome, failedWrite, requeueAfter }: Pick<Result, "outcome" | "failedWrite" | "requeueAfter">,
  attempt: number,
): Timer | undefined {
  const within = (delay: Seconds) => Math.min(delay, requeueAfter ?? delay);
  if (failedWrite?.isOutage) {
    const retry = attempt < OUTAGE_RETRY.attempt ? { after: backoff(attempt), attempt: attempt + 1 } : OUTAGE_RETRY;
    return { ...retry, after: within(retry.after) };
  }
  const retries = [outcome, failedWrite?.outcome].flatMap((each) => (each && retryDelay(each, attempt)) ?? []);
  if (retries.length > 0) return { after: within(Math.min(...retries)), attempt: attempt + 1 };
  return requeueAfter === undefined ? undefined : { after: requeueAfter, attempt: 0 };
}

/** The relay counts objects by Ready, and sees only metadata. Ready True, the usual case, costs no write. */
function withReadyHint({ controller }: Run, memo: JsonObject | undefined, ready: Verdict | undefined) {
  const isNeeded = isCounted(controller) && !showsKstatus(controller) && ready && ready.status !== "True";
  return isNeeded ? { ...memo, ready: ready.status } : memo;
}

/** Adds what `isAbandoned` needs to know of this run. With one controller and no selector, that is nothing. */
function withTaker(run: Run, memo: JsonObject | undefined, isDeclined: boolean): JsonObject | undefined {
  const { controller, object, runtime } = run;
  const { scope } = runtime.settings;
  if (!controller.kind.definition || controller.guestCondition) return memo;
  const { shard: _shard, declined: _declined, ...rest } = memo ?? {};
  const shard = isDeclined ? undefined : shardOf(scope);
  const declined = isDeclined && othersSelecting(controller, controllersOfKind(run), scope, object.metadata).length > 0;
  const next = { ...rest, ...(shard && { shard }), ...(declined && { declined }) };
  return Object.keys(next).length > 0 ? next : undefined;
}

/** Defaults were worked out when the run began, so they must not replace a value that someone has set since. */
function unedited(defaults: Labels = {}, atStart: Labels = {}, live: Labels): Labels {
  return Object.fromEntries(Object.entries(defaults).filter(([key]) => live[key] === atStart[key]));
}

function metadataPatch(run: Run, result: Result, ready: Verdict | undefined, live: RawObject): JsonObject | undefined {
  const { outcome } = result;
  const hinted = withReadyHint(run, result.memo, ready);
  if (writesNothing(outcome) || (outcome.kind === "queued" && hinted === result.memo)) return undefined;
  const memo = withTaker(run, hinted, outcome.kind === "foreign" && !ready);
  const { uid, generation, labels = {}, annotations = {} } = live.metadata;
  const key = run.names.readSetAnnotation(run.controller);
  // A run that stopped early only adds, or a flaky one would rewrite the set for ever.
  const isWhole = outcome.kind === "done" || outcome.kind === "foreign";
  const seen = new Set(isWhole ? [] : result.reads.map(readId));
  const earlier = isWhole ? [] : openReadSet(uid, annotations[key]).reads.filter((read) => !seen.has(readId(read)));
  // Until a complete run has given every child the new label, a former name is how a retained one is known.
  const former = outcome.kind === "done" && ready?.status === "True" ? formerNames(run) : [];
  const defaults = generation === run.object.metadata.generation ? result.defaults : {};
  const metadata = {
    labels: mergePatchFor(labels, unedited(defaults.labels, run.object.metadata.labels, labels)),
    annotations: mergePatchFor(annotations, {
      ...unedited(defaults.annotations, run.object.metadata.annotations, annotations),
      ...Object.fromEntries(former.map((name) => [run.names.readSetAnnotation({ name }), undefined])),
      [key]: nextReadSet(live.metadata, key, [...earlier, ...result.reads], memo),
    }),
  };
  return metadata.labels || metadata.annotations ? metadata : undefined;
}

function eventsOf(run: Run, result: Result, ready: Verdict | undefined, live: RawObject): EventToRecord[] {
  const events = result.events.map((event) => withoutSecrets(run, event));
  const { kind } = result.outcome;
  if (!ready || kind === "paused" || (ready.status !== "False" && kind !== "failed")) return events;
  const { status, reason = "NotReady", message = "" } = ready;
  const before = shownReady(run, run.object);
  const isShown = before?.status === status && before.reason === validReason(reason) && before.message === message;
  if (isShown || events.some((event) => event.reason === reason && event.message === message)) return events;
  return [...events, { type: "Warning", reason, message, occasion: shownReady(run, live)?.lastTransitionTime }];
}
