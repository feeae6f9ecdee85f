import { unless } from "../../kube/errors.ts";
import { Lease } from "../../model/builtins.ts";
import { stringifyJson } from "../../model/json.ts";
import { namesOf } from "../../model/names.ts";
import type { RawObject } from "../../model/object.ts";
import { conditionOf } from "../../model/readiness.ts";
import { isSelected } from "../../model/selector.ts";
import { truncate } from "../../model/text.ts";
import { WITHDRAWAL_MANAGER } from "../../model/unattended.ts";
import { lastWritersOfConditions, managersOfFinalizer } from "../cluster/managers.ts";
import { controllersOf, finalizerOf, type Handler, type Installed } from "../cluster/operators.ts";
import type { Session } from "../cluster/session.ts";
import { type Identity, identityOf } from "../cluster/targets.ts";

export interface Release extends Identity {
  terminating: boolean;
  removes: string[];
  /** Finalizers that stay, and why. */
  keeps: { finalizer: string; because: string }[];
  leavesBehind: string[];
}

/**
 * A stand-in's finalizer is also that of the operator it stands in for, which may own this object or have taken it
 * back. It counts as ours only where the API server's record of who wrote what says so.
 */
function isOursAlone(object: RawObject, handler: Handler): boolean {
  const { installed, controller } = handler;
  const { fieldManager } = namesOf(installed.operator.name);
  const lastWriters = lastWritersOfConditions(object.metadata);
  if (lastWriters.some((manager) => manager !== fieldManager && manager !== WITHDRAWAL_MANAGER)) return false;
  if (managersOfFinalizer(object.metadata, finalizerOf(handler)).includes(fieldManager)) return true;
  // A controller that shares a kind may write conditions on objects that are not its own, but never Ready=True.
  const hasAdopted = !controller.isMine || conditionOf(object, "Ready")?.status === "True";
  return hasAdopted && lastWriters.includes(fieldManager) && isSelected(controller, installed.scope, object.metadata);
}

/** By the holder's uid: the outside things that it has claimed. */
export async function claimsOf(
  { client }: Session,
  { operator, namespace }: Installed,
): Promise<Map<string, string[]>> {
  const { holderLabel, claimAnnotation } = namesOf(operator.name);
  const leases = operator.controllers.some(({ claims }) => claims)
    ? await unless([403], client.list(Lease, { namespace }))
    : [];
  const claims = new Map<string, string[]>();
  for (const { metadata } of leases ?? []) {
    const uid = metadata.labels?.[holderLabel];
    const thing = await Promise.try(() => JSON.parse(metadata.annotations?.[claimAnnotation] ?? "").thing).catch(
      () => "a thing",
    );
    if (uid)
      claims.set(uid, [
        ...(claims.get(uid) ?? []),
        `${thing}, which it holds by the Lease ${namespace}/${metadata.name}`,
      ]);
  }
  return claims;
}

export function planRelease(
  object: RawObject,
  installed: Installed,
  claims: ReadonlyMap<string, string[]>,
  shared: boolean,
): Release {
  const { finalizers = [], deletionTimestamp, uid } = object.metadata;
  const handlers = controllersOf([installed], object);
  // This also covers controllers that have since been renamed or removed.
  const prefix = namesOf(installed.operator.name).finalizer({ name: "" });
  const plan: Release = {
    ...identityOf(object),
    terminating: Boolean(deletionTimestamp),
    removes: [],
    keeps: [],
    leavesBehind: [],
  };
  for (const finalizer of finalizers) {
    const handler = handlers.find((each) => finalizerOf(each) === finalizer);
    if (finalizer.startsWith(prefix) || (handler && (shared || isOursAlone(object, handler)))) {
      plan.removes.push(finalizer);
      if (handler && !handler.controller.finalize) continue;
      plan.leavesBehind.push(
        `whatever controller ${handler?.controller.name ?? finalizer.slice(prefix.length)} would clean up`,
      );
    } else {
      const because = handler
        ? "another operator uses the same finalizer, and may own this object; --shared removes it"
        : "not ours";
      plan.keeps.push({ finalizer, because });
    }
  }
  if (plan.removes.length === 0) return plan;
  plan.leavesBehind.push(...(claims.get(uid) ?? []));
  // Status goes with the object, and may hold the only record of an outside id.
  const { conditions: _conditions, observedGeneration: _generation, ...fields } = object.status ?? {};
  if (Object.keys(fields).length > 0)
    plan.leavesBehind.push(`anything that its status names: ${truncate(stringifyJson(fields), 400)}`);
  return plan;
}
