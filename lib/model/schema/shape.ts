import * as z from "zod";
import type { JsonObject } from "../object.ts";

export type Schema = z.core.$ZodType;
export type Check = z.core.$ZodChecks["_zod"]["def"] | z.core.$ZodCustomDef;
type JsonType = "string" | "integer" | "number" | "boolean" | "object" | "array";

/** What Levelset's helpers put in a schema's metadata. */
export interface Notes {
  description?: string;
  /** The warning for those who still set the field. */
  deprecation?: string;
  /** How a message names a good value: "a duration such as 30s". */
  expected?: string;
  /** The CRD's schema for a value that zod checks with code. */
  openApi?: JsonObject;
}

type Form =
  | { form: "scalar"; type: JsonType; values?: unknown[] }
  | { form: "object"; fields: Readonly<Record<string, Schema>>; rest?: Schema; strict: boolean }
  | { form: "map"; key: Schema; value: Schema }
  | { form: "list"; item: Schema }
  | { form: "union"; options: readonly Schema[]; discriminator?: string }
  /** Kept as it is: nothing looks inside. */
  | { form: "opaque" }
  | { form: "unsupported"; advice: string };

/** One level of a zod schema, without its wrappers. This is the only file that knows how zod stores schemas. */
export type Shape = Form &
  Notes & {
    /** The innermost definition, used to detect cycles in a recursive schema. */
    identity: object;
    optional: boolean;
    nullable: boolean;
    fallback?: { value: unknown; schema: Schema };
    checks: Check[];
  };

type Definition = z.core.$ZodTypes["_zod"]["def"];

const CHANGES_VALUE = "changes the value that was stored. Convert it in reconcile, or check it with .refine()";
const ADVICE: Readonly<Record<string, string>> = {
  bigint: "z.bigint() is not JSON. Use int64()",
  date: "z.date() is not JSON. Use z.iso.datetime()",
  map: "z.map() is not JSON. Use z.record()",
  set: "z.set() is not JSON. Use z.array()",
  tuple: "a CRD's list has one type of item. Use z.array() or an object",
  intersection: "a CRD has no intersections. Use .extend()",
  custom: "z.custom() has no type. Use .refine() on a typed schema, or freeForm()",
  catch: ".catch() would hide a mistake. Use .default()",
  pipe: `a transform or pipe ${CHANGES_VALUE}`,
  transform: `a transform ${CHANGES_VALUE}`,
};

function typeOfValues(values: unknown[]): JsonType | undefined {
  if (values.every((value) => typeof value === "string")) return "string";
  if (values.every((value) => typeof value === "boolean")) return "boolean";
  if (values.every(Number.isInteger)) return "integer";
  return values.every(Number.isFinite) ? "number" : undefined;
}

function formOf(schema: Schema, def: Definition, checks: Check[], notes: Notes): Form {
  if ("coerce" in def && def.coerce) return { form: "unsupported", advice: "z.coerce guesses at a mistyped value" };
  switch (def.type) {
    case "string":
    case "template_literal":
      return { form: "scalar", type: "string" };
    case "boolean":
      return { form: "scalar", type: "boolean" };
    case "number": {
      const whole = checks.some((check) => check.check === "number_format" && check.format.includes("int"));
      return { form: "scalar", type: whole ? "integer" : "number" };
    }
    case "enum":
    case "literal": {
      const values = [...(schema._zod.values ?? [])];
      const type = typeOfValues(values);
      if (type && values.length > 0) return { form: "scalar", type, values };
      return { form: "unsupported", advice: "its values must be all strings, all numbers or all booleans" };
    }
    case "object": {
      const strict = def.catchall?._zod.def.type === "never";
      return { form: "object", fields: def.shape, rest: strict ? undefined : def.catchall, strict };
    }
    case "record":
      return { form: "map", key: def.keyType, value: def.valueType };
    case "array":
      return { form: "list", item: def.element };
    case "union":
      return { form: "union", options: def.options, discriminator: (def as { discriminator?: string }).discriminator };
    case "any":
    case "unknown":
      return { form: "opaque" };
    default:
      if (def.type === "custom" && notes.openApi) return { form: "opaque" };
      return { form: "unsupported", advice: ADVICE[def.type] ?? `z.${def.type}() has no counterpart in a CRD` };
  }
}

function unwrap(outer: Schema): Shape {
  let notes: Notes = {};
  let checks: Check[] = [];
  let nullable = false;
  let fallback: Shape["fallback"];
  for (let schema = outer; ; ) {
    const def = schema._zod.def as Definition;
    notes = { ...(z.globalRegistry.get(schema) as Notes | undefined), ...notes };
    const own = [...("check" in def ? [def] : []), ...(def.checks ?? []).map((check) => check._zod.def)];
    checks = [...(own as Check[]), ...checks];
    if (def.type === "nullable") nullable = true;
    if (def.type === "default" || def.type === "prefault")
      fallback ??= { value: def.defaultValue, schema: def.innerType };
    if (def.type === "lazy") schema = (schema as z.core.$ZodLazy)._zod.innerType;
    else if ("innerType" in def && !["catch", "promise", "success"].includes(def.type)) schema = def.innerType;
    else {
      const { description, deprecation, expected, openApi } = notes;
      const optional = outer._zod.optin !== undefined;
      const common = {
        description,
        deprecation,
        expected,
        openApi,
        identity: def,
        optional,
        nullable,
        fallback,
        checks,
      };
      return Object.assign(formOf(schema, def, checks, notes), common);
    }
  }
}

const shapes = new WeakMap<Schema, Shape>();

export function shapeOf(schema: Schema): Shape {
  const shape = shapes.get(schema) ?? unwrap(schema);
  shapes.set(schema, shape);
  return shape;
}

export function annotate<S extends z.ZodType>(schema: S, notes: Notes): S {
  return schema.meta({ ...notes });
}

/** The schema of a declared field. Users choose `name`, so it may be "constructor". */
export function fieldOf(shape: Shape, name: string): Schema | undefined {
  return shape.form === "object" && Object.hasOwn(shape.fields, name) ? shape.fields[name] : undefined;
}

/** The options of a union, with those of nested unions. Any other schema is its own only option. */
export function optionsOf(schema: Schema): Schema[] {
  const shape = shapeOf(schema);
  return shape.form === "union" ? shape.options.flatMap(optionsOf) : [schema];
}

/** The values that a schema names, in enums and literals. */
export function choicesOf(schema: Schema): unknown[] {
  return optionsOf(schema)
    .map(shapeOf)
    .flatMap((shape) => (shape.form === "scalar" && shape.values) || []);
}

export function accepts(schema: Schema, value: unknown): boolean {
  return z.safeParse(schema, value, { jitless: true }).success;
}
