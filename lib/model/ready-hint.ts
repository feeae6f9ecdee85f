import type { Controller } from "./controller.ts";

/** Whether the relay counts this controller's objects by Ready. One with a `guestCondition` would count them twice. */
export function isCounted({ kind, guestCondition }: Controller): boolean {
  return kind.definition !== undefined && !guestCondition;
}

/** Whether managed fields show `Stalled` and `Reconciling`. Another product's CRD may keep conditions as one list. */
export function showsKstatus({ kind, externalCrd }: Controller): boolean {
  return kind.definition?.kstatus !== false && !externalCrd;
}
