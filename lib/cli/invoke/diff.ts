import { structuredPatch } from "diff";
import { stringify } from "yaml";
import { kindId } from "../../model/kind.ts";
import { isJsonObject, type JsonObject, type RawObject } from "../../model/object.ts";
import { isReadSetKey } from "../../model/read-set.ts";
import { conditionsOf } from "../../model/readiness.ts";
import { valueAt } from "../../model/schema/path.ts";

/** kubectl's copy of the whole object, a Secret's values included. */
const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

type Redact = (text: string) => string;

/** One line for each condition, and no timestamps. */
function briefStatus(object: RawObject): JsonObject | undefined {
  const conditions = conditionsOf(object).map(({ type, status, reason, message }) =>
    [`${type}=${status}`, reason && reason !== type && `(${reason})`, message].filter(Boolean).join(" "),
  );
  return conditions.length > 0 ? { ...object.status, conditions } : object.status;
}

/** The object without server-managed metadata, and without the read set, which is shown separately. */
function comparable(object: RawObject | undefined): JsonObject | undefined {
  if (!object) return undefined;
  const { apiVersion: _apiVersion, kind: _kind, metadata, ...body } = object;
  const { labels, finalizers, ownerReferences } = metadata;
  const kept = Object.entries(metadata.annotations ?? {}).filter(([key]) => key !== LAST_APPLIED && !isReadSetKey(key));
  const annotations = kept.length > 0 ? Object.fromEntries(kept) : undefined;
  const shown = { labels, annotations, finalizers: finalizers?.length ? finalizers : undefined, ownerReferences };
  return { metadata: Object.values(shown).some(Boolean) ? shown : undefined, ...body, status: briefStatus(object) };
}

/** The new state with Secret values redacted. A value that changes is marked as changed. */
function hideNew(fresh: unknown, old: unknown, redact: Redact): unknown {
  if (typeof fresh !== "string") return descend(fresh, old, (part, other) => hideNew(part, other, redact));
  const isChanged = typeof old === "string" && old !== fresh && redact(fresh) !== fresh;
  return isChanged ? `${redact(fresh)} (changed)` : redact(fresh);
}

/**
 * Redacts the old state. Where the new state has a Secret's value, the old value is probably that Secret's previous
 * one.
 */
function hideOld(old: unknown, fresh: unknown, redact: Redact): unknown {
  if (typeof old !== "string") return descend(old, fresh, (part, other) => hideOld(part, other, redact));
  return typeof fresh === "string" && fresh !== old && redact(fresh) !== fresh ? "[secret]" : redact(old);
}

/**
 * Maps each field or item of a value, with the matching one of the other value. List items match by name, if they have
 * one.
 */
function descend(value: unknown, other: unknown, map: (part: unknown, other: unknown) => unknown): unknown {
  if (isJsonObject(value)) {
    return Object.fromEntries(Object.entries(value).map(([key, part]) => [key, map(part, valueAt(other, [key]))]));
  }
  if (!Array.isArray(value)) return value;
  const others: unknown[] = Array.isArray(other) ? other : [];
  return value.map((item, at) => {
    const name = valueAt(item, ["name"]);
    return map(item, name === undefined ? others[at] : others.find((each) => valueAt(each, ["name"]) === name));
  });
}

/** Both states, as they may be shown. A Secret's own values are hidden whatever they are. */
function hidden(
  old: JsonObject | undefined,
  fresh: JsonObject | undefined,
  isSecret: boolean,
  redact: Redact,
): unknown[] {
  const sides = [
    [hideOld, old, fresh],
    [hideNew, fresh, old],
  ] as const;
  return sides.map(([hide, side, other]) => {
    const shown = hide(side, other, redact) as JsonObject | undefined;
    const values = (field: string) => hide(side?.[field], other?.[field], () => "[secret]");
    return shown && isSecret ? { ...shown, data: values("data"), stringData: values("stringData") } : shown;
  });
}

const yamlOf = (value: unknown) =>
  value ? stringify(value, { lineWidth: 0, sortMapEntries: true, aliasDuplicateObjects: false }) : "";

/** The lines above a hunk that say where in the object it is. */
function ancestorsOf(lines: readonly string[], start: number): string {
  const names: string[] = [];
  let depth = lines[start]?.search(/\S/) ?? 0;
  for (const line of lines.slice(0, start).reverse()) {
    const [, lead, name] = /^([\s-]*)([^\s:]+):$/.exec(line) ?? [];
    if (lead === undefined || !name || lead.length >= depth) continue;
    names.unshift(name);
    depth = line.search(/\S/);
  }
  return names.join(".");
}

/** A unified diff of two states as YAML. Empty if they are the same. */
export function diffOf(before: RawObject | undefined, after: RawObject, redact: Redact): string[] {
  const [from = "", to = ""] = hidden(comparable(before), comparable(after), kindId(after) === "Secret", redact).map(
    yamlOf,
  );
  return structuredPatch("", "", from, to, "", "", { context: 2 }).hunks.flatMap(({ oldStart, newStart, lines }) => {
    const first = lines.findIndex((line) => !line.startsWith(" "));
    const [text, start] = lines[first]?.startsWith("-") ? [from, oldStart] : [to, newStart];
    const place = ancestorsOf(text.split("\n"), start - 1 + first);
    return before ? [`@@ ${place}`.trimEnd(), ...lines] : lines;
  });
}
