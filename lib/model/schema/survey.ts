import * as z from "zod";
import { isJsonObject, type JsonObject } from "../object.ts";
import { type Path, valueAt } from "./path.ts";
import { accepts, fieldOf, type Schema, type Shape, shapeOf } from "./shape.ts";

/** A field that the schema does not define. */
export interface UnknownField {
  path: Path;
  parent: Shape;
}

interface Survey {
  /** The value without its empty keys and unknown fields. */
  value: unknown;
  unknownFields: UnknownField[];
  deprecations: { path: Path; message: string }[];
}

function isOfForm(schema: Schema, value: unknown): boolean {
  const shape = shapeOf(schema);
  switch (shape.form) {
    case "scalar":
      return typeof value === (shape.type === "integer" ? "number" : shape.type);
    case "object":
    case "map":
      return isJsonObject(value);
    case "list":
      return Array.isArray(value);
    case "union":
      return shape.options.some((option) => isOfForm(option, value));
    default:
      return accepts(schema, value);
  }
}

function countFaults(schema: Schema, given: unknown): number {
  const { value, unknownFields } = survey(schema, given, []);
  // An unknown field weighs more than a wrong value, since it suggests that the user meant another option.
  return 100 * unknownFields.length + (z.safeParse(schema, value).error?.issues.length ?? 0);
}

function isTagged(schema: Schema, discriminator: string, tag: unknown): boolean {
  const shape = shapeOf(schema);
  if (shape.form === "union") return shape.options.some((option) => isTagged(option, discriminator, tag));
  const field = fieldOf(shape, discriminator);
  return field !== undefined && accepts(field, tag);
}

/** The option of a union that the user meant, if that can be told. */
export function optionFor({ options, discriminator }: Shape & { form: "union" }, value: unknown): Schema | undefined {
  const candidates = options.filter((option) => isOfForm(option, value));
  if (discriminator) {
    const tag = valueAt(value, [discriminator]) ?? undefined;
    return candidates.find((option) => isTagged(option, discriminator, tag));
  }
  if (candidates.length === 1) return candidates[0];
  if (typeof value !== "object") return undefined;
  const counts = candidates.map((option) => countFaults(option, value));
  return candidates[counts.indexOf(Math.min(...counts))];
}

function memberOf(shape: Shape, step: string | number): Schema | undefined {
  if (shape.form === "list") return shape.item;
  // zod silently drops this key, so report it as unknown.
  if (step === "__proto__") return undefined;
  if (shape.form === "map") return shape.value;
  return shape.form === "object" ? (fieldOf(shape, String(step)) ?? shape.rest) : undefined;
}

function walk(schema: Schema, value: unknown, path: Path, found: Omit<Survey, "value">): unknown {
  const shape = shapeOf(schema);
  // The API server fills in defaults, and nobody should be warned of those.
  if (shape.deprecation && value !== shape.fallback?.value)
    found.deprecations.push({ path, message: shape.deprecation });
  if (shape.form === "union") {
    const option = optionFor(shape, value);
    return option ? walk(option, value, path, found) : value;
  }
  if (shape.form === "list" && Array.isArray(value)) {
    return value.map((item, index) => walk(shape.item, item, [...path, index], found));
  }
  if ((shape.form !== "object" && shape.form !== "map") || !isJsonObject(value)) return value;
  // Without a prototype, so that an absent field named "constructor" is absent to zod too.
  const kept: JsonObject = Object.create(null);
  for (const [name, inner] of Object.entries(value)) {
    const member = memberOf(shape, name);
    if (inner === undefined || (inner === null && !(member && keepsNull(shape, name, member)))) continue;
    if (member) kept[name] = walk(member, inner, [...path, name], found);
    else found.unknownFields.push({ path: [...path, name], parent: shape });
  }
  return kept;
}

/** As the API server does: in a nullable field, and in the free-form rest of a loose object. */
function keepsNull(parent: Shape, name: string, member: Schema): boolean {
  const isRest = parent.form === "object" && !fieldOf(parent, name);
  return shapeOf(member).nullable || (isRest && accepts(member, null));
}

/** Finds what zod would pass over: unknown fields of any object, strict or not, and deprecated ones. */
export function survey(schema: Schema, given: unknown, path: Path): Survey {
  const found = { unknownFields: [], deprecations: [] };
  return { value: walk(schema, given, path, found), ...found };
}

/** The schema that governs a place within a value. */
export function schemaAt(schema: Schema | undefined, value: unknown, path: Path): Schema | undefined {
  const [step, ...rest] = path;
  if (!schema || step === undefined) return schema;
  const shape = shapeOf(schema);
  if (shape.form === "union") return schemaAt(optionFor(shape, value), value, path);
  return schemaAt(memberOf(shape, step), valueAt(value, [step]), rest);
}
