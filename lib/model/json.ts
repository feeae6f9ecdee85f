import { isDeepStrictEqual } from "node:util";
import { isJsonObject, type JsonObject } from "./object.ts";

const { rawJSON } = JSON as unknown as { rawJSON(text: string): unknown };

function reviveInt64(_key: string, value: unknown, context?: { source?: string }): unknown {
  const source = context?.source ?? "";
  return typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
}

/** Like JSON.parse, but an integer beyond 2^53 becomes a bigint. */
export function parseJson(text: string): unknown {
  // A reviver is five times slower, so it runs only where such an integer could be.
  return /\d{16}/.test(text) ? JSON.parse(text, reviveInt64) : JSON.parse(text);
}

/**
 * Like JSON.stringify, but a bigint is written as the integer that it is.
 *
 * @example
 * stringifyJson({ bytes: 2n ** 60n }); // '{"bytes":1152921504606846976}'
 */
export function stringifyJson(value: unknown): string {
  try {
    // A replacer is several times slower, and a bigint is rare.
    return JSON.stringify(value);
  } catch {
    return JSON.stringify(value, (_key, each) => (typeof each === "bigint" ? rawJSON(String(each)) : each));
  }
}

/** Like structuredClone, and several times faster for the plain objects and arrays of JSON. */
export function deepCopy<T>(value: T): T {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(deepCopy) as T;
  if (Object.getPrototypeOf(value) !== Object.prototype) return structuredClone(value);
  // The spread defines each field first, so that one named __proto__ stays a field.
  const copy = { ...value };
  for (const field in copy) if (typeof copy[field] === "object") copy[field] = deepCopy(copy[field]);
  return copy;
}

/** The merge patch that gives `current` the fields of `wanted`, or undefined if it has them. Other fields stay. */
export function mergePatchFor(current: JsonObject, wanted: JsonObject): JsonObject | undefined {
  const changes = Object.entries(wanted).flatMap(([field, given]): [string, unknown][] => {
    const old = Object.hasOwn(current, field) ? current[field] : undefined;
    if (given === undefined || given === null) return old === undefined ? [] : [[field, null]];
    const value = parseJson(stringifyJson(given));
    if (!isJsonObject(value) || !isJsonObject(old)) return isDeepStrictEqual(old, value) ? [] : [[field, value]];
    const dropped = Object.fromEntries(Object.keys(old).map((key) => [key, undefined]));
    const nested = mergePatchFor(old, { ...dropped, ...value });
    return nested ? [[field, nested]] : [];
  });
  return changes.length > 0 ? Object.fromEntries(changes) : undefined;
}

/** JSON that is the same for equal values, whatever the order of their keys. */
export function canonicalJson(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(canonicalJson).join()}]`;
  if (!isJsonObject(value)) return String(typeof value === "string" ? JSON.stringify(value) : value);
  const keys = Object.keys(value).filter((key) => value[key] !== undefined);
  return `{${keys.sort().map((key) => `${JSON.stringify(key)}:${canonicalJson(value[key])}`)}}`;
}

/** A JSON merge patch, applied. */
export function merged(value: unknown, patch: unknown): unknown {
  if (!isJsonObject(patch)) return patch;
  const fields = new Map(Object.entries(isJsonObject(value) ? value : {}));
  for (const [name, part] of Object.entries(patch)) {
    if (part === null) fields.delete(name);
    else if (part !== undefined) fields.set(name, merged(fields.get(name), part));
  }
  return Object.fromEntries(fields);
}
