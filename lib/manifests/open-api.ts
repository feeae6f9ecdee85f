import { isDeepStrictEqual } from "node:util";
import { INT_OR_STRING, PRESERVED } from "../model/schema/helpers.ts";
import { type Check, optionsOf, type Schema, type Shape, shapeOf } from "../model/schema/shape.ts";

export interface CelRule {
  rule: string;
  message: string;
  fieldPath?: string;
  optionalOldSelf?: boolean;
}

/** The key of a node's CEL rules. JSON omits it, and `specRules` moves the rules to the root. */
export const RULES = Symbol("rules");

/** A structural schema, as a CRD holds it. */
export interface OpenApi {
  type?: string;
  description?: string;
  properties?: Record<string, OpenApi>;
  additionalProperties?: OpenApi;
  items?: OpenApi;
  required?: string[];
  enum?: unknown[];
  [RULES]?: CelRule[];
  [keyword: string]: unknown;
}

interface Place {
  /** A spec lets unknown fields through and has defaults. Status does neither. */
  part: "spec" | "status";
  ancestors: readonly object[];
  /** Within a union, where a default or rule of one option would apply to all. */
  shared?: boolean;
}

/** What Go's regular expressions lack or read differently. Such a pattern is left to admission. */
const NOT_RE2 = /\(\?[=!<]|\\[1-9kucpPs0]|\[\^?\]|\[:|\{[0-9,]*[0-9]{4}|\}[^{]*\)\{/;

function keywordsOf(check: Check, type: string | undefined): OpenApi {
  const size = type === "array" ? "Items" : "Length";
  switch (check.check) {
    case "greater_than":
      return { minimum: check.value, exclusiveMinimum: !check.inclusive || undefined };
    case "less_than":
      return { maximum: check.value, exclusiveMaximum: !check.inclusive || undefined };
    case "multiple_of":
      return Number.isInteger(check.value) ? { multipleOf: check.value } : {};
    case "number_format":
      if (check.format === "uint32") return { minimum: 0, maximum: 2 ** 32 - 1 };
      return check.format === "int32" ? { format: "int32" } : {};
    case "min_length":
      return { [`min${size}`]: check.minimum };
    case "max_length":
      return { [`max${size}`]: check.maximum };
    case "length_equals":
      return { [`min${size}`]: check.length, [`max${size}`]: check.length };
    case "string_format": {
      const { pattern, format } = check;
      const isPlain = pattern && ["regex", "starts_with", "ends_with"].includes(format) && /^u?$/.test(pattern.flags);
      return isPlain && !NOT_RE2.test(pattern.source) ? { pattern: pattern.source } : {};
    }
    default:
      return {};
  }
}

function limitsOf({ checks }: Shape, type: string | undefined): OpenApi {
  // Checks after a transform such as .trim() apply to the transformed value, which the API server may never see.
  const rewrite = checks.findIndex(({ check }) => check === "overwrite");
  return Object.assign({}, ...checks.slice(0, rewrite < 0 ? undefined : rewrite).map((each) => keywordsOf(each, type)));
}

function rulesOf({ checks }: Shape): CelRule[] {
  return checks.flatMap((check) =>
    check.check === "custom" && check.params?.cel
      ? [{ rule: check.params.cel, message: check.params.message.replace(/\s+/g, " ") }]
      : [],
  );
}

/** The narrowest structural schema that admits all of these. */
function merge(options: OpenApi[]): OpenApi {
  const [first = PRESERVED] = options;
  if (options.every((option) => isDeepStrictEqual(option, first))) return first;
  const types = [...new Set(options.map(({ type }) => type))].sort();
  if (types.join() === "integer,string") return INT_OR_STRING;
  const [type] = types;
  if (types.length > 1 || !type) return PRESERVED;
  if (type === "array") return { type, items: merge(options.map(({ items }) => items ?? PRESERVED)) };
  if (type !== "object") {
    const values = options.every((option) => option.enum) ? options.flatMap((option) => option.enum) : undefined;
    return { type, enum: values && [...new Set(values)] };
  }
  if (!options.every(({ properties }) => properties)) return { type, ...PRESERVED };
  const fields = Map.groupBy(
    options.flatMap(({ properties = {} }) => Object.entries(properties)),
    ([name]) => name,
  );
  const properties = Object.fromEntries([...fields].map(([name, all]) => [name, merge(all.map(([, field]) => field))]));
  const required = [...fields.keys()].filter((name) => options.every((option) => option.required?.includes(name)));
  return { type, properties, required: required.length > 0 ? required : undefined, ...PRESERVED };
}

function structureOf(shape: Shape, place: Place): OpenApi {
  const inner = { ...place, ancestors: [...place.ancestors, shape.identity] };
  switch (shape.form) {
    case "scalar":
      return { type: shape.type, enum: shape.values };
    case "list":
      return { type: "array", items: convert(shape.item, inner) };
    case "map":
      return { type: "object", additionalProperties: convert(shape.value, inner) };
    case "union":
      return merge(shape.options.flatMap(optionsOf).map((option) => convert(option, { ...inner, shared: true })));
    case "object": {
      const fields = Object.entries(shape.fields);
      const required = fields.filter(([, field]) => !shapeOf(field).optional).map(([name]) => name);
      return {
        type: "object",
        properties: Object.fromEntries(fields.map(([name, field]) => [name, convert(field, inner)])),
        required: required.length > 0 ? required : undefined,
        // The API server would drop an unknown field before admission or reconcile could say what is wrong with it.
        ...((place.part === "spec" || shape.rest) && PRESERVED),
      };
    }
    default:
      return PRESERVED;
  }
}

function convert(schema: Schema, place: Place): OpenApi {
  const shape = shapeOf(schema);
  const description = [shape.description, shape.deprecation && `Deprecated: ${shape.deprecation}`].filter(Boolean);
  const common = { description: description.join(" ") || undefined, nullable: shape.nullable || undefined };
  // A CRD cannot refer to itself, so it leaves the deeper levels of a recursive schema to Levelset.
  if (place.ancestors.includes(shape.identity)) {
    return { ...common, type: shape.form === "object" || shape.form === "map" ? "object" : undefined, ...PRESERVED };
  }
  const structure: OpenApi = shape.openApi ?? structureOf(shape, place);
  const rules = place.shared || place.part === "status" ? [] : rulesOf(shape);
  return {
    ...common,
    ...structure,
    ...limitsOf(shape, structure.type),
    default: place.part === "spec" && !place.shared ? shape.fallback?.value : undefined,
    [RULES]: rules.length > 0 ? rules : undefined,
  };
}

export function openApiOf(schema: Schema, part: Place["part"]): OpenApi {
  return convert(schema, { part, ancestors: [] });
}
