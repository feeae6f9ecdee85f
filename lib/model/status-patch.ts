import { isDeepStrictEqual } from "node:util";
import { mergeConditions } from "./conditions.ts";
import { merged, mergePatchFor, parseJson, stringifyJson } from "./json.ts";
import { type Condition, isJsonObject, type JsonObject, type MergePatch } from "./object.ts";

type WithPlainConditions<T> = T extends readonly (infer Item)[]
  ? WithPlainConditions<Item>[]
  : T extends object
    ? { [Field in keyof T]: Field extends "conditions" ? GivenConditions<T[Field]> : WithPlainConditions<T[Field]> }
    : T;

type GivenConditions<Stored> =
  NonNullable<Stored> extends readonly (infer Item)[] ? (Item | (Partial<Item> & Condition))[] : Stored;

/** TypeScript types a callback's result before it knows the kind, and without this branch would widen "True" to string. */
interface KeepsLiterals {
  [field: string]: KeepsLiterals | KeepsLiterals[] | "True";
}

/** A merge patch of an object's status, in which a condition needs only its type and status. */
export type StatusPatch<Stored> = "status" extends keyof Stored
  ? MergePatch<WithPlainConditions<NonNullable<Stored["status"]>>>
  : KeepsLiterals;

interface Stamp {
  now: number;
  generation: number | undefined;
}

const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

function isCondition(value: unknown): value is Condition {
  return isJsonObject(value) && typeof value.type === "string" && /^(True|False|Unknown)$/.test(String(value.status));
}

function withConditions(given: unknown, stored: unknown, stamp: Stamp): Condition[] {
  let conditions = listOf(stored) as Condition[];
  for (const each of Array.isArray(given) ? given : [given]) {
    // Another writer's unchanged condition keeps its own observedGeneration.
    if (conditions.some((old) => isDeepStrictEqual(old, each))) continue;
    if (!isCondition(each))
      throw new TypeError('conditions takes a list, each with a type and the status "True", "False" or "Unknown".');
    conditions = mergeConditions(conditions, new Map([[each.type, each]]), stamp).map((condition) =>
      condition.type === each.type ? { ...each, ...condition } : condition,
    );
  }
  return conditions;
}

/** The API server may have added defaults to what is stored. */
function isWithin(given: unknown, stored: unknown): boolean {
  if (Array.isArray(given)) return given.every((item, index) => isWithin(item, listOf(stored)[index]));
  if (!isJsonObject(given) || !isJsonObject(stored)) return given === stored;
  return Object.entries(given).every(([field, value]) => field === "conditions" || isWithin(value, stored[field]));
}

/**
 * The stored item that matches a given one: an equal item, else one equal but for its conditions, else one of the same
 * name.
 */
function counterpartOf(item: unknown, stored: unknown[]): unknown {
  const name = isJsonObject(item) ? item.name : undefined;
  return (
    stored.find((old) => isDeepStrictEqual(old, item)) ??
    stored.find((old) => isWithin(item, old)) ??
    stored.find((old) => name !== undefined && isJsonObject(old) && old.name === name)
  );
}

function completed(given: unknown, stored: unknown, stamp: Stamp): unknown {
  if (Array.isArray(given)) return given.map((item) => completed(item, counterpartOf(item, listOf(stored)), stamp));
  if (!isJsonObject(given)) return given;
  const old = isJsonObject(stored) ? stored : {};
  const fields = Object.entries(given).map(([field, value]) => [
    field,
    (field === "conditions" ? withConditions : completed)(value, old[field], stamp),
  ]);
  return Object.fromEntries(fields);
}

/**
 * The merge patch that gives a status the `wanted` fields, or undefined if it has them. Every list named `conditions`,
 * at any depth, is merged by type, so that other writers' stay and a repeated write changes nothing.
 */
export function statusPatchFor(stored: JsonObject, wanted: object, stamp: Stamp): JsonObject | undefined {
  const status = merged(stored, completed(parseJson(stringifyJson(wanted)), stored, stamp));
  return mergePatchFor({ status: stored }, { status });
}
