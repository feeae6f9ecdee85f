import { isJsonObject, type ManagedFields, type Metadata } from "./object.ts";

// Who wrote an object's Ready, from its managed fields. A writer owns only the fields whose value it changed.

const CONDITION_FIELDS = ["f:status", "f:reason", "f:message", "f:observedGeneration"];

/** A list that the CRD does not make a map is owned whole, and shows no keys. */
function ownsCondition({ fieldsV1 }: ManagedFields, type: string): boolean {
  const status = fieldsV1?.["f:status"];
  const conditions = isJsonObject(status) ? status["f:conditions"] : undefined;
  if (!isJsonObject(conditions)) return false;
  const condition = conditions[`k:${JSON.stringify({ type })}`];
  return (
    Object.keys(conditions).length === 0 ||
    (isJsonObject(condition) && CONDITION_FIELDS.some((key) => key in condition))
  );
}

export function statusWritesOf({ managedFields = [] }: Metadata, manager: string): ManagedFields[] {
  return managedFields.filter((entry) => entry.manager === manager && entry.fieldsV1?.["f:status"]);
}

/** Whether someone else has written the condition since `manager` last wrote status. Times are whole seconds. */
export function isOverwritten(metadata: Metadata, manager: string, type: string): boolean {
  const ours = statusWritesOf(metadata, manager);
  return (metadata.managedFields ?? []).some(
    (entry) =>
      entry.manager !== manager &&
      ownsCondition(entry, type) &&
      ours.every(({ time = "" }) => time <= (entry.time ?? "")),
  );
}

/** Whether `manager` is the last that wrote the condition. */
export function wroteCondition(metadata: Metadata, manager: string, type: string): boolean {
  const hasWritten = statusWritesOf(metadata, manager).some((entry) => ownsCondition(entry, type));
  return hasWritten && !isOverwritten(metadata, manager, type);
}
