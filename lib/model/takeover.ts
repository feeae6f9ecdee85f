// The part of the API that is needed only to replace another operator. See docs/reference/takeover.md.
import { groupOf, type Kind, type Stored } from "./kind.ts";
import type { Labels, Metadata, RawObject } from "./object.ts";

/** Options of `controller`. */
export interface TakeoverOptions {
  /** For a takeover: the other operator's finalizer, which this controller then uses in place of its own. */
  finalizer?: string;
  /**
   * For a takeover: labels that every child has, whichever operator made it. Levelset finds children by them, to prune
   * the other operator's and to adopt restored ones. It does not add them, so put them on each child.
   */
  childLabels?(owner: Metadata): Labels;
  /** For a takeover: the other operator's pause annotation, and the condition to set in place of `Paused`. */
  pause?: { annotation: string; condition?: string };
  /** For a takeover: another product installs the kind's CRD and webhook, so the manifests leave both out. */
  externalCrd?: boolean;
  /** For a takeover: warnings that `levelset check` and `levelset doctor` print before the other operator is stopped. */
  takeover?: readonly TakeoverRule[];
}

/** Options of `ctx.claim`. */
export interface TakeoverClaimOptions<K extends Kind> {
  /** For a takeover: whether the other operator gave this object the thing. It is elected first, even paused or invalid. */
  incumbent?(object: Stored<K>): boolean;
}

/** Part of `ctx` in `reconcile` and `finalize`. */
export interface TakeoverContext {
  /** For a takeover: whether this operator added the finalizer. False if another did, or it came with a restored copy. */
  readonly addedFinalizer: boolean;
}

/** Part of `ctx` in `finalize`. */
export interface TakeoverFinalizeContext extends TakeoverContext {
  /** For a takeover: ends the run and keeps the finalizer, so that the other operator that uses it can clean up. */
  leave(): never;
}

/** Finds objects that would stop working when a controller takes the place of another operator. */
export interface TakeoverRule {
  /** Any version of the group matches. */
  apiVersion: string;
  kind: string;
  /** Looks in this namespace alone. */
  namespace?: string;
  /** What would happen to the object, and the way out. Undefined if nothing. The object is not validated first. */
  warn(object: RawObject): string | undefined;
}

export function takeoverRulesOf(operator: { controllers: readonly { takeover?: readonly TakeoverRule[] }[] }) {
  return operator.controllers.flatMap(({ takeover = [] }) => takeover);
}

export function takeoverWarnings(rules: readonly TakeoverRule[], object: RawObject): string[] {
  return rules
    .filter(({ apiVersion, kind }) => kind === object.kind && groupOf(apiVersion) === groupOf(object.apiVersion))
    .filter(({ namespace }) => namespace === undefined || namespace === object.metadata.namespace)
    .flatMap((rule) => rule.warn(object) ?? []);
}
