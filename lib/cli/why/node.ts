import type { Condition, RawObject } from "../../model/object.ts";
import { conditionsOf } from "../../model/readiness.ts";
import { fromCondition, type Health, type Warning } from "../cluster/health.ts";
import type { Handler } from "../cluster/operators.ts";
import type { Identity } from "../cluster/targets.ts";

export type Relation = "reads" | "lists" | "owns" | "finalizer" | "waits for";

export interface ShownCondition extends Health {
  type: string;
  /** Undefined if the condition is only informational, or its polarity is unknown. */
  good: boolean | undefined;
}

/** One line of the tree: an object, a list (with no name) or a finalizer (with no kind). */
export interface Node extends Identity, Health {
  relation?: Relation | undefined;
  /** On a finalizer: the object that has it. */
  on?: Identity;
  absent?: true;
  paused?: true;
  terminating?: true;
  /** The object appears elsewhere in the tree, and is expanded there. */
  repeated?: true;
  note?: string | undefined;
  conditions?: ShownCondition[];
  events?: Omit<Warning, "uid">[];
  children: Node[];
  /** How many more children there are. */
  more?: number | undefined;
  rootCause?: true;
}

/** Stalled and Reconciling are derived from Ready, for Flux. */
const SUMMARY_CONDITIONS = ["Ready", "Stalled", "Reconciling"];

/** Every condition of the root object. Of other objects, only the unhealthy conditions. */
export function conditionsShown(object: RawObject, handlers: readonly Handler[], isTop: boolean): ShownCondition[] {
  const roles = new Map(
    handlers.flatMap(({ controller: { guestCondition, kind } }) =>
      Object.entries(guestCondition ? { [guestCondition]: "required" } : (kind.definition?.conditions ?? {})),
    ),
  );
  const isGood = ({ type, status }: Condition) => {
    const role = roles.get(type);
    if (status === "Unknown" || !role || role === "informational") return undefined;
    return (status === "True") === (role === "required");
  };
  return conditionsOf(object)
    .filter(({ type }) => !SUMMARY_CONDITIONS.includes(type))
    .map((condition) => ({ type: condition.type, ...fromCondition(condition), good: isGood(condition) }))
    .filter(({ type, good, reason }) => isTop || (roles.has(type) && !good && reason !== "NotChecked"));
}
