import type { ConditionRole } from "./kind.ts";
import type { Condition } from "./object.ts";
import { truncate } from "./text.ts";
import { met, pending, unmet, type Verdict } from "./verdict.ts";

type Roles = Readonly<Record<string, ConditionRole>>;
type Marks = ReadonlyMap<string, Verdict>;

/** The API server's limit is 32,768 bytes, and a character takes up to three. */
const MESSAGE_LIMIT = 10_000;
const REASON_LIMIT = 128;

const REASON = /^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$/;

/** A reason as metav1.Condition takes it: `not found` becomes `NotFound`. Undefined if nothing is left. */
export function validReason(given = ""): string | undefined {
  if (given.length <= REASON_LIMIT && REASON.test(given)) return given;
  const words = given.replaceAll("'", "").match(/[A-Za-z0-9]+/g) ?? [];
  const joined = words.map((word) => word.charAt(0).toUpperCase() + word.slice(1)).join("");
  return joined.replace(/^(?=\d)/, "Code").slice(0, REASON_LIMIT) || undefined;
}

function defaultReason(type: string, { status }: Verdict): string {
  const prefix = { True: "", False: "Not", Unknown: "Unknown" }[status];
  return validReason(prefix + type) ?? status;
}

export function notChecked(type: string): Verdict {
  return pending("NotChecked", `The last run ended without checking ${type}.`);
}

function effectOnReady(type: string, role: ConditionRole, verdict: Verdict): Verdict {
  if (role === "informational") return met();
  const { reason = type, message = `${type} is ${verdict.status}.` } = verdict;
  if (verdict.status === "Unknown") return pending(reason, message);
  return (verdict.status === "True") === (role === "required") ? met() : unmet(reason, message);
}

/**
 * False takes precedence over Unknown. Within one status the order is: how the run ended, the marked conditions in
 * declared order, then the unmarked ones.
 */
export function deriveReady(roles: Roles, marks: Marks, ending?: Verdict): Verdict {
  const found: Verdict[] = ending ? [ending] : [];
  const unreached: Verdict[] = [];
  for (const [type, role] of Object.entries(roles)) {
    const verdict = marks.get(type);
    if (verdict) found.push(effectOnReady(type, role, verdict));
    else if (role === "required") unreached.push(notChecked(type));
  }
  const verdicts = [...found, ...unreached];
  return (
    verdicts.find(({ status }) => status === "False") ?? verdicts.find(({ status }) => status === "Unknown") ?? met()
  );
}

/**
 * Puts verdicts into a list of conditions; an undefined verdict removes its type. Other writers' conditions and
 * the order stay, and `lastTransitionTime` moves only with the status value.
 */
export function mergeConditions(
  existing: readonly Condition[],
  verdicts: ReadonlyMap<string, Verdict | undefined>,
  { now, generation }: { now: number; generation: number | undefined },
): Condition[] {
  const merged = new Map(existing.map((condition) => [condition.type, condition]));
  const timestamp = () => new Date(now).toISOString().replace(/\.\d+Z$/, "Z");
  for (const [type, verdict] of verdicts) {
    if (!verdict) {
      merged.delete(type);
      continue;
    }
    const old = merged.get(type);
    merged.set(type, {
      type,
      status: verdict.status,
      // metav1.Condition requires both, and takes an empty message.
      reason: validReason(verdict.reason) ?? defaultReason(type, verdict),
      message: truncate(verdict.message ?? "", MESSAGE_LIMIT),
      lastTransitionTime: (old?.status === verdict.status && old.lastTransitionTime) || timestamp(),
      ...(generation !== undefined && { observedGeneration: generation }),
    });
  }
  return [...merged.values()];
}
