import type { Key } from "./key.ts";
import type { Operator } from "./operator.ts";
import type { Scope } from "./selector.ts";

// `levelset doctor` puts an id on the heartbeat Lease. The relay sends it as a key, and the reconcile function records
// two Events: one straight away, and one after a trip through the timer queue. This needs no extra RBAC.

export const CANARY_ANNOTATION = "levelset.dev/canary";
/** The relay sets this to the id that it has seen. */
export const CANARY_SEEN_ANNOTATION = "levelset.dev/canary-seen";
/** No controller can have this name. */
export const CANARY_CONTROLLER = "_canary";

export function isCanaryId(text: string): boolean {
  return /^[0-9a-f]{16}$/.test(text);
}

/** Its namespace is one in which the functions may record Events. */
export function canaryKey(operator: Operator, place: { operatorNamespace: string; scope: Scope }, id: string): Key {
  const isNamespaced = operator.controllers.some(({ kind }) => kind.namespaced);
  const namespace = isNamespaced ? (place.scope.namespaces?.[0] ?? place.operatorNamespace) : "default";
  return { controller: CANARY_CONTROLLER, namespace, name: id };
}

/** The Event that shows that a canary passed through the work queue or the timer queue. */
export function canaryAnswer({ namespace, name }: Key, leg: "work" | "timer") {
  return { namespace, name: `levelset-canary.${name}.${leg}` };
}
