import { canonicalJson } from "../json.ts";
import { digest } from "../names.ts";
import { isJsonObject } from "../object.ts";
import { isDeeperThan, valueAt } from "../schema/path.ts";
import { accepts, fieldOf, type Schema, shapeOf } from "../schema/shape.ts";
import type { Carried } from "./carried.ts";
import { remainderOf, restored } from "./remainder.ts";

export const DEEPEST_SPEC = 100;

/**
 * The part of any value that the API server keeps as it is under a schema. It would add defaults, drop nulls, and empty
 * an object that stands where none belongs, after which it would refuse even the removal of a finalizer.
 */
export function storable(schema: Schema, value: unknown): unknown {
  const shape = shapeOf(schema);
  if (value === null || typeof value !== "object") return value ?? undefined;
  if (Array.isArray(value) && shape.form === "list")
    return value.map((item) => storable(shape.item, item)).filter((item) => item !== undefined);
  if (!isJsonObject(value) || (shape.form !== "object" && shape.form !== "map"))
    return !isDeeperThan(DEEPEST_SPEC, value) && accepts(schema, value) ? value : undefined;
  const entries = Object.entries(value).map(([name, inner]) => {
    const member = shape.form === "map" ? shape.value : fieldOf(shape, name);
    if (!member) return [name, inner];
    const [kept, fallback] = [inner, shapeOf(member).fallback?.value].map((each) => storable(member, each));
    return [name, canonicalJson(kept) === canonicalJson(fallback) ? undefined : kept];
  });
  return Object.fromEntries(entries.filter(([, inner]) => inner !== undefined));
}

/** The API server adds these to a write, which its rules would otherwise take for an edit of the invalid spec. */
function withDefaults(schema: Schema, value: unknown): unknown {
  const shape = shapeOf(schema);
  const given = value ?? shape.fallback?.value;
  if (Array.isArray(given) && shape.form === "list") return given.map((item) => withDefaults(shape.item, item));
  if (!isJsonObject(given) || (shape.form !== "object" && shape.form !== "map")) return given;
  const members =
    shape.form === "map"
      ? Object.keys(given).map((name) => [name, shape.value] as const)
      : Object.entries(shape.fields);
  const entries = members.map(([name, member]) => [name, withDefaults(member, valueAt(given, [name]))]);
  return { ...given, ...Object.fromEntries(entries.filter(([, inner]) => inner !== undefined)) };
}

const digestOf = (spec: unknown) => digest(canonicalJson(spec ?? {}));

/** A spec as it was written, and in which version. */
export interface Unconverted {
  from: string;
  spec: unknown;
}

/** Passes on a spec that cannot be converted, with a mark from which the original can be restored. */
export function passOn({ from, spec }: Unconverted, target: Schema): { spec: unknown; mark: Carried["unconverted"] } {
  const passed = storable(target, spec) ?? {};
  return {
    spec: withDefaults(target, passed),
    mark: { from, digest: digestOf(passed), lost: remainderOf(passed, spec) },
  };
}

/** Undoes `passOn`. Undefined if the spec was converted, or has been edited since. */
export function unconvertedOf(schema: Schema, spec: unknown, { unconverted: mark }: Carried): Unconverted | undefined {
  if (!mark) return undefined;
  const passed = storable(schema, spec) ?? {};
  if (digestOf(passed) !== mark.digest) return undefined;
  return { from: mark.from, spec: mark.lost ? restored(mark.lost, passed) : passed };
}
