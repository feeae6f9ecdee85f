import { deriveReady, mergeConditions, notChecked } from "../model/conditions.ts";
import { readyTypeOf } from "../model/controller.ts";
import { present } from "../model/decode.ts";
import { mergePatchFor } from "../model/json.ts";
import type { Condition, JsonObject, RawObject } from "../model/object.ts";
import { type Outcome, withdrawalOf } from "../model/outcome.ts";
import { conditionOf, conditionsOf } from "../model/readiness.ts";
import { isOverwritten, statusWritesOf, wroteCondition } from "../model/ready-writers.ts";
import { describeError } from "../model/text.ts";
import { met, pending, unmet, type Verdict } from "../model/verdict.ts";
import { statusFieldsOf } from "./arguments.ts";
import { failureVerdict } from "./failure.ts";
import type { Result } from "./result.ts";
import type { Run } from "./run.ts";

type Verdicts = Map<string, Verdict | undefined>;

/** An API server that has just started refuses everyone until it has read its roles. */
export const FORBIDDEN_FROM_ATTEMPT = 3;

const PAUSED = "Reconciling is paused.";

export function rolesOf({ controller }: Run) {
  return (!controller.guestCondition && controller.kind.definition?.conditions) || {};
}

/** Ready as the object had it, if it is of a kind that gets status. */
export function shownReady({ controller }: Run, object: RawObject | undefined): Condition | undefined {
  return object && controller.kind.definition && conditionOf(object, readyTypeOf(controller));
}

/** False only once the refusal has lasted, and Unknown until then. */
function forbiddenVerdict(run: Run, verdict: Verdict, shown: Condition | undefined): Verdict {
  const wasShown = shown?.reason === verdict.reason;
  const hasLasted = run.request.attempt >= FORBIDDEN_FROM_ATTEMPT && (wasShown || !run.controller.kind.definition);
  return hasLasted || (wasShown && shown?.status === "False") ? verdict : { ...verdict, status: "Unknown" };
}

/** What the API server says of a write can quote what was written. */
const blanked = ({ secrets }: Run, verdict: Verdict) => ({ ...verdict, message: secrets.blank(verdict.message ?? "") });

/** Whether Ready is ours or, at a takeover, the previous operator's. One that was edited or restored is neither. */
function isOperatorsReady({ controller, names, object }: Run): boolean {
  const { metadata } = object;
  if (statusWritesOf(metadata, names.fieldManager).length > 0) {
    return !isOverwritten(metadata, names.fieldManager, readyTypeOf(controller));
  }
  const wasOurs =
    metadata.annotations?.[names.readSetAnnotation(controller)] !== undefined ||
    conditionOf(object, controller.pause?.condition ?? "Paused")?.message?.startsWith(PAUSED);
  return !wasOurs;
}

function verdictOf(run: Run, outcome: Outcome, marks: Result["marks"]): Verdict | undefined {
  const roles = rolesOf(run);
  const shown = conditionOf(run.object, readyTypeOf(run.controller));
  switch (outcome.kind) {
    case "done":
      return deriveReady(roles, marks);
    case "waiting":
      return deriveReady(roles, marks, outcome.verdict);
    case "rejected":
      return outcome.verdict;
    case "refused":
      return blanked(run, outcome.verdict);
    case "forbidden":
      return forbiddenVerdict(run, blanked(run, outcome.verdict), shown);
    case "failed":
      return deriveReady(roles, marks, failureVerdict(run, outcome.error, shown));
    case "crashed":
      return unmet(
        "ReconcileCrashed",
        "Reconciling this object ended its process three times in a row. See the operator's log. It is tried again when it changes, and within 30 minutes (later, if it ended the whole container).",
      );
    case "paused": {
      const observed = shown?.observedGeneration ?? run.object.status?.observedGeneration;
      // What was true of this same spec stays, so that pausing an object does not take down those that depend on it.
      return shown && observed === run.object.metadata.generation && isOperatorsReady(run)
        ? shown
        : pending("Paused", pauseMessage(outcome.annotation));
    }
    case "queued":
      // The status that it has still says truly which spec it speaks of.
      return shown || run.object.metadata.deletionTimestamp
        ? undefined
        : pending(
            "Queued",
            `Waiting for its turn: controller ${run.controller.name} limits how many objects run at once.`,
          );
    case "foreign":
      return marks.size > 0 ? deriveReady(roles, marks) : undefined;
    case "gone":
    case "unselected":
    case "terminating":
    case "superseded":
    case "deferred":
    case "finalized":
      return undefined;
  }
}

/** What a run says of Ready, or undefined if it has nothing to say. It is never True over a write that failed. */
export function readyOf(run: Run, { outcome, marks, failedWrite }: Result): Verdict | undefined {
  const own = verdictOf(run, outcome, marks);
  const isOverruled = failedWrite && own?.status !== "False" && (outcome.kind === "done" || outcome.kind === "waiting");
  const ready = isOverruled ? verdictOf(run, failedWrite.outcome, marks) : own;
  return ready && withoutSecrets(run, ready);
}

/** An author may pass on the message of an error that quotes a password. */
export function withoutSecrets<T extends { message?: string | undefined }>({ secrets, object }: Run, said: T): T {
  return secrets.touched && said.message ? { ...said, message: secrets.blankWhole(said.message, object) } : said;
}

function pauseMessage(annotation: string): string {
  return `${PAUSED} Remove the annotation ${annotation} to resume.`;
}

function verdictsOf(run: Run, { outcome, marks }: Result, ready: Verdict): Verdicts {
  const { controller, object } = run;
  const verdicts: Verdicts = new Map([[readyTypeOf(run.controller), ready]]);
  if (controller.guestCondition) return verdicts;
  const ranReconcile = outcome.kind !== "paused" && outcome.kind !== "foreign" && !object.metadata.deletionTimestamp;
  const isAmiss = ready.status === "False" || outcome.kind === "failed";
  for (const [type, role] of ranReconcile ? Object.entries(rolesOf(run)) : []) {
    if (role === "required") verdicts.set(type, notChecked(type));
    else if (role === "negative")
      verdicts.set(type, isAmiss ? met(ready.reason, ready.message) : unmet("AsExpected", ""));
    else verdicts.set(type, undefined);
  }
  for (const [type, verdict] of marks) verdicts.set(type, withoutSecrets(run, verdict));
  if (outcome.kind === "foreign") return verdicts;
  const paused = outcome.kind === "paused" ? met("Paused", pauseMessage(outcome.annotation)) : undefined;
  verdicts.set(controller.pause?.condition ?? "Paused", paused);
  if (controller.kind.definition?.kstatus !== false) {
    verdicts.set("Stalled", ready.status === "False" ? met(ready.reason, ready.message) : undefined);
    verdicts.set("Reconciling", ready.status === "Unknown" ? met(ready.reason, ready.message) : undefined);
  }
  return verdicts;
}

function summaryOf(run: Run, ready: Verdict): object | undefined {
  const { controller, object } = run;
  const { status, reason, message } = ready;
  try {
    const summary = controller.summarize?.(
      { type: readyTypeOf(run.controller), status, reason, message },
      present(controller.kind, object),
    );
    return summary && statusFieldsOf(summary);
  } catch (error) {
    run.log.error(`summarize failed: ${describeError(error)}`);
    return undefined;
  }
}

function wroteReady({ controller, names }: Run, { metadata }: RawObject): boolean {
  return wroteCondition(metadata, names.fieldManager, readyTypeOf(controller));
}

/** Another operator may take the object, so `observedGeneration` is left for that one to write. */
function withdrawalPatch(run: Run, withdrawal: Verdict, live: RawObject, now: number) {
  if (!wroteReady(run, live)) return undefined;
  const ready = withoutSecrets(run, withdrawal);
  const verdicts: Verdicts = new Map([[readyTypeOf(run.controller), ready]]);
  if (run.controller.kind.definition?.kstatus !== false) {
    verdicts.set("Stalled", undefined).set("Reconciling", met(ready.reason, ready.message));
  }
  return mergePatchFor(live.status ?? {}, {
    ...summaryOf(run, ready),
    conditions: mergeConditions(conditionsOf(live), verdicts, { now, generation: run.object.metadata.generation }),
  });
}

/** How much of status to write. Each is tried when the one before is refused. */
export type Extent = "whole" | "withoutFields" | "conditionsOnly";

/** The patch that brings a live object's status in line with a result, or undefined if nothing differs. */
export function statusPatch(run: Run, result: Result, live: RawObject, extent: Extent, now: number) {
  const withdrawal = withdrawalOf(result.outcome);
  if (withdrawal) return withdrawalPatch(run, withdrawal, live, now);
  const ready = readyOf(run, result);
  if (!ready || !run.controller.kind.definition) return undefined;
  // isMine failed, so this Ready may be another operator's.
  if (result.isUndecided && shownReady(run, run.object) && !wroteReady(run, run.object)) return undefined;
  const fields: JsonObject = extent === "whole" ? result.fields : {};
  const { generation } = run.object.metadata;
  const stored = live.status ?? {};
  // A newer spec gets its own run. Only the author's fields, which may hold an outside id, are still worth saving.
  if (live.metadata.generation !== generation) return mergePatchFor(stored, fields);
  return mergePatchFor(stored, {
    ...fields,
    ...(extent !== "conditionsOnly" && result.outcome.kind !== "foreign" && summaryOf(run, ready)),
    ...(!run.controller.guestCondition && { observedGeneration: generation }),
    conditions: mergeConditions(conditionsOf(live), verdictsOf(run, result, ready), { now, generation }),
  });
}
