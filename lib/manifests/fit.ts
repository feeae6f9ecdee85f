import { PRESERVED } from "../model/schema/helpers.ts";
import { type OpenApi, RULES } from "./open-api.ts";

/** How many levels of fields keep their descriptions, and how many their types. */
interface Detail {
  described: number;
  typed: number;
}

const DEPTHS = [12, 10, 8, 7, 6, 5, 4, 3, 2];

/** Levels of detail, from most to least. Descriptions are dropped before types, and deep fields before shallow ones. */
const DETAILS: readonly Detail[] = [
  { described: Infinity, typed: Infinity },
  ...DEPTHS.map((described) => ({ described, typed: Infinity })),
  ...DEPTHS.map((typed) => ({ described: 2, typed })),
];

function hasRules({ [RULES]: rules, properties = {}, items, additionalProperties }: OpenApi): boolean {
  return (
    rules !== undefined ||
    [...Object.values(properties), items, additionalProperties].some((inner) => inner && hasRules(inner))
  );
}

/** Omits descriptions and types below the given depth. Admission and reconcile still validate those fields. */
function limitDepth(node: OpenApi, detail: Detail, depth = 1, rulesAbove = ""): OpenApi {
  const rules = [rulesAbove, ...(node[RULES] ?? []).map(({ rule }) => rule)].join(" ");
  const { properties, items, additionalProperties } = node;
  const kept = { ...node, description: depth > detail.described ? undefined : node.description };
  // A rule that names a field does not compile without it.
  const isNamed = (field: string) => field.split(/\W/).every((word) => rules.includes(word));
  if (properties && depth >= detail.typed && !hasRules(node) && !Object.keys(properties).some(isNamed)) {
    return { ...kept, properties: undefined, required: undefined, ...PRESERVED };
  }
  const fields = Object.entries(properties ?? {}).map(([name, field]) => [
    name,
    limitDepth(field, detail, depth + 1, rules),
  ]);
  return {
    ...kept,
    properties: properties && Object.fromEntries(fields),
    items: items && limitDepth(items, detail, depth, rules),
    additionalProperties: additionalProperties && limitDepth(additionalProperties, detail, depth, rules),
  };
}

/** The annotations of an object take 256 KiB in all. The rest is for those of Helm, Argo CD or Flux. */
const LIMIT = 250 * 1024;

/** Whether `kubectl apply` can keep its copy of the object. Go writes <, > and & in six bytes each. */
function fitsAnnotation(json: string): boolean {
  return Buffer.byteLength(json) + 5 * (json.match(/[<>&]/g)?.length ?? 0) <= LIMIT;
}

/** The JSON that `render` makes of the fullest specs that fit, or undefined if none does. */
export function fitted(render: (abridged: (spec: OpenApi) => OpenApi) => string): string | undefined {
  const search = (details: readonly Detail[], at = details.length >> 1): string | undefined => {
    const detail = details[at];
    if (!detail) return undefined;
    const json = render((spec) => limitDepth(spec, detail));
    return fitsAnnotation(json) ? (search(details.slice(0, at)) ?? json) : search(details.slice(at + 1));
  };
  // Most schemas fit whole, so that is tried first.
  return search(DETAILS, 0);
}
