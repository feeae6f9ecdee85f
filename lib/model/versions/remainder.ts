import { canonicalJson } from "../json.ts";
import { isJsonObject } from "../object.ts";
import { valueAt } from "../schema/path.ts";

/** What a round trip through another version loses: the parts that come back changed, and what they were. */
export interface Remainder {
  returned?: unknown;
  original?: unknown;
}

const isSame = (one: unknown, other: unknown) => canonicalJson(one) === canonicalJson(other);
const keysOf = (...objects: object[]) => [...new Set(objects.flatMap((each) => Object.keys(each)))];

function objectOf(keys: readonly string[], valueFor: (key: string) => unknown) {
  return Object.fromEntries(keys.map((key) => [key, valueFor(key)]).filter(([, value]) => value !== undefined));
}

/** Undefined if nothing is lost. Lists are kept whole, since an edit may move their items. */
export function remainderOf(returned: unknown, original: unknown): Remainder | undefined {
  if (!isJsonObject(returned) || !isJsonObject(original))
    return isSame(returned, original) ? undefined : { returned, original };
  const keys = keysOf(returned, original);
  const parts = new Map(keys.map((key) => [key, remainderOf(valueAt(returned, [key]), valueAt(original, [key]))]));
  if (!parts.values().some(Boolean)) return undefined;
  return {
    returned: objectOf(keys, (key) => parts.get(key)?.returned),
    original: objectOf(keys, (key) => parts.get(key)?.original),
  };
}

function nameOf(item: unknown): string | undefined {
  const name = valueAt(item, ["name"]);
  return typeof name === "string" ? name : undefined;
}

/**
 * For each item, the index of its match in `others`: an equal item, else one of the same name, else the next unnamed
 * one.
 */
function pair(items: unknown[], others: unknown[]): (number | undefined)[] {
  const found: (number | undefined)[] = items.map(() => undefined);
  const free = new Set(others.keys());
  const pairBy = (keyOf: (item: unknown) => string | undefined) => {
    const candidates = Map.groupBy(free, (index) => keyOf(others[index]));
    for (const [index, item] of items.entries()) {
      const key = found[index] === undefined ? keyOf(item) : undefined;
      const other = key === undefined ? undefined : candidates.get(key)?.shift();
      if (other !== undefined && free.delete(other)) found[index] = other;
    }
  };
  pairBy(canonicalJson);
  pairBy(nameOf);
  // An item with another name is another item, and must not inherit the fields of the one that it replaces.
  pairBy((item) => (nameOf(item) === undefined ? "" : undefined));
  return found;
}

function restoredList(returned: unknown[], original: unknown[], now: unknown[]): unknown[] {
  const origins = pair(returned, original);
  const edited = pair(now, returned).map((at, index) => {
    const origin = at === undefined ? undefined : origins[at];
    if (at === undefined || origin === undefined) return now[index];
    return restored({ returned: returned[at], original: original[origin] }, now[index]);
  });
  const shown = new Set(origins);
  return [...edited, ...original.filter((_, index) => !shown.has(index))];
}

/** Puts back what was lost, wherever nobody has edited it since. */
export function restored({ returned, original }: Remainder, now: unknown): unknown {
  if (isSame(returned, now)) return original;
  if (Array.isArray(returned) && Array.isArray(original) && Array.isArray(now))
    return restoredList(returned, original, now);
  const before = returned ?? {};
  if (!isJsonObject(before) || !isJsonObject(original) || !isJsonObject(now)) return now;
  return objectOf(keysOf(now, original), (key) =>
    restored({ returned: valueAt(before, [key]), original: valueAt(original, [key]) }, valueAt(now, [key])),
  );
}
