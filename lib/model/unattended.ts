import { type Controller, readyTypeOf } from "./controller.ts";
import { digest, type Names } from "./names.ts";
import type { Metadata } from "./object.ts";
import { openReadSet } from "./read-set.ts";
import { wroteCondition } from "./ready-writers.ts";
import { isSelected, matchesSelector, type Scope } from "./selector.ts";

/**
 * The field manager that sets an abandoned Ready to Unknown. Relays ignore status writes by other Levelset operators,
 * but not by this manager, so an operator that has taken the object meanwhile writes its own Ready again.
 */
export const WITHDRAWAL_MANAGER = "levelset.withdrawn";

/** Whether the controller would write the object's Ready if it selected it. */
export function wouldWriteReady(controller: Controller, scope: Scope, metadata: Metadata): boolean {
  return (
    controller.kind.definition !== undefined &&
    !controller.guestCondition &&
    !metadata.deletionTimestamp &&
    isSelected({ ...controller, select: {} }, scope, metadata)
  );
}

/**
 * Whether no operator has written this object a status, though it is of one of our kinds and within our scope. Managed
 * fields tell, since the relay sees no status, and a CRD may give status a default.
 */
export function isUnattended(controller: Controller, scope: Scope, metadata: Metadata): boolean {
  const hasStatus = metadata.managedFields?.some(({ fieldsV1 }) => fieldsV1?.["f:status"]);
  return !hasStatus && wouldWriteReady(controller, scope, metadata);
}

/** Identifies a shard by its selector. Shards share a field manager, so each run records this in its memo. */
export function shardOf({ selector }: Scope): string | undefined {
  return selector?.length ? digest(JSON.stringify(selector), 8) : undefined;
}

const memoIn = ({ uid, annotations }: Metadata, key: string) => openReadSet(uid, annotations?.[key]).memo;

/**
 * The scope in which we may write the object's Ready. The selector is dropped if the object has left it and no other
 * shard has run it.
 */
export function scopeFor(scope: Scope, names: Names, metadata: Metadata): Scope {
  if (matchesSelector(scope.selector ?? [], metadata.labels)) return scope;
  const prefix = names.readSetAnnotation({ name: "" });
  const keys = Object.keys(metadata.annotations ?? {}).filter((key) => key.startsWith(prefix));
  const shards = new Set(keys.flatMap((key) => memoIn(metadata, key)?.shard ?? []));
  return shards.size === 1 && shards.has(shardOf(scope) ?? "") ? { namespaces: scope.namespaces } : scope;
}

/** The kind's other `controllers` that select the object, and so may write its Ready. */
export function othersSelecting(
  controller: Controller,
  controllers: readonly Controller[],
  scope: Scope,
  metadata: Metadata,
): Controller[] {
  return controllers.filter((each) => each !== controller && !each.guestCondition && isSelected(each, scope, metadata));
}

/** Whether the object's Ready is one that this installation wrote. */
export function hasOurReady(controller: Controller, scope: Scope, metadata: Metadata, names: Names): boolean {
  return (
    wroteCondition(metadata, names.fieldManager, readyTypeOf(controller)) &&
    wouldWriteReady(controller, scopeFor(scope, names, metadata), metadata)
  );
}

/**
 * For an object that `controller` does not take: whether we wrote its Ready, and no other of the kind's `controllers`
 * keeps that up to date. One whose `isMine` turned the object down says so in its memo.
 */
export function isAbandoned(
  controller: Controller,
  controllers: readonly Controller[],
  scope: Scope,
  metadata: Metadata,
  names: Names,
): boolean {
  return (
    hasOurReady(controller, scope, metadata, names) &&
    othersSelecting(controller, controllers, scope, metadata).every(
      (each) => memoIn(metadata, names.readSetAnnotation(each))?.declined === true,
    )
  );
}
