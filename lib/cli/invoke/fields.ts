import { isDeepStrictEqual } from "node:util";
import { isJsonObject, type JsonObject } from "../../model/object.ts";

// A field set is the API server's record of which fields a manager owns: `f:NAME` is a field, `k:{…}` the list item
// with those keys, `v:…` the list item of that value, and `.` the thing itself. So it also tells how each list merges.

const entriesOf = (set: JsonObject) => Object.entries(set).filter(([key]) => key !== ".") as [string, JsonObject][];

function isItem(key: string, item: unknown): boolean {
  const wanted: unknown = JSON.parse(key.slice(2));
  if (key.startsWith("v:") || !isJsonObject(wanted) || !isJsonObject(item)) return isDeepStrictEqual(item, wanted);
  return Object.entries(wanted).every(([field, value]) => isDeepStrictEqual(item[field], value));
}

/** A copy of `base`, with the fields in `set` taken from `source`. */
export function copyFields(base: unknown, source: unknown, set: JsonObject): unknown {
  const owned = entriesOf(set);
  if (owned.length === 0 || base === undefined) return source;
  if (Array.isArray(base) && Array.isArray(source)) {
    const keyOf = (item: unknown) => owned.find(([key]) => isItem(key, item));
    const ordered = source.flatMap((item) => {
      const [key, below] = keyOf(item) ?? [];
      return key && below
        ? [
            copyFields(
              base.find((each) => isItem(key, each)),
              item,
              below,
            ),
          ]
        : [];
    });
    // Items of other managers keep their positions. Ours fill the other positions, in the order of `source`.
    return [...base.flatMap((item) => (keyOf(item) ? ordered.splice(0, 1) : [item])), ...ordered];
  }
  if (!isJsonObject(base) || !isJsonObject(source)) return source;
  const fields = owned.map(([key, below]) => [
    key.slice(2),
    copyFields(base[key.slice(2)], source[key.slice(2)], below),
  ]);
  return { ...base, ...Object.fromEntries(fields.filter(([, value]) => value !== undefined)) };
}

/** `value` without the fields in `dropped` that none of `kept` holds. Undefined if nothing is left. */
export function prune(value: unknown, dropped: JsonObject, kept: readonly JsonObject[]): unknown {
  const owned = entriesOf(dropped);
  if (kept.length === 0 && (owned.length === 0 || "." in dropped)) return undefined;
  const within = (part: unknown, entry: [string, JsonObject] | undefined) =>
    entry ? prune(part, entry[1], kept.map((set) => set[entry[0]]).filter(isJsonObject)) : part;
  if (Array.isArray(value)) {
    const items = value
      .map((item) =>
        within(
          item,
          owned.find(([key]) => isItem(key, item)),
        ),
      )
      .filter((item) => item !== undefined);
    return items.length > 0 || kept.length > 0 ? items : undefined;
  }
  if (!isJsonObject(value)) return value;
  const fields = Object.entries(value)
    .map(([name, part]) => [
      name,
      within(
        part,
        owned.find(([key]) => key === `f:${name}`),
      ),
    ])
    .filter(([, part]) => part !== undefined);
  return fields.length > 0 || kept.length > 0 ? Object.fromEntries(fields) : undefined;
}
