import { type CelRule, type OpenApi, RULES } from "./open-api.ts";

// Every rule stands at the root of the CRD. The API server excuses a stored object that fails a rule, but not one on
// which a rule cannot be evaluated, as with a mistyped or missing field. Such an object could neither take a status
// nor lose its finalizer, and only from the root can a rule see that the spec is not what a write is about.

const RESERVED =
  /^(true|false|null|in|as|break|const|continue|else|for|function|if|import|let|loop|package|namespace|return|var|void|while)$/;
const ESCAPES: Readonly<Record<string, string>> = { __: "__underscores__", "-": "__dash__", "/": "__slash__" };

export function celName(field: string): string {
  return RESERVED.test(field) ? `__${field}__` : field.replace(/__|[-/]/g, (text) => ESCAPES[text] ?? text);
}

/** CEL sees only fields that have a type, and a name that it can spell. */
export function isVisible(name: string, node: OpenApi | undefined): node is OpenApi {
  const member = node?.items ?? node?.additionalProperties;
  if (member) return isVisible(name, member);
  return /^[A-Za-z_][\w/-]*$/.test(name) && Boolean(node?.type ?? node?.["x-kubernetes-int-or-string"]);
}

/** In CEL, a spec is unequal to itself only if it has a field of the wrong type. */
export const isMistyped = (spec: string) => `${spec} != ${spec}`;

interface FieldContext {
  /** The expression that stands for `self` here. */
  access: string;
  /** Turns a CEL test of this field into a test of the whole object. */
  wrap(test: string): string;
  /** The path up to the first list or map, since a rule's `fieldPath` cannot go deeper. */
  fieldPath: string;
  /** The size limit of each list and map on the way. */
  bounds: unknown[];
}

const SELF_OR_STRING = /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(?<![.\w])self\b/g;

function gather(node: OpenApi, { access, wrap, fieldPath, bounds }: FieldContext): CelRule[] {
  // The API server refuses a CRD whose rules could run that long.
  if (bounds.length > 1 && bounds.includes(undefined)) return [];
  const own = (node[RULES] ?? []).map(({ rule, message }) => {
    const test = rule.replace(SELF_OR_STRING, (token) => (token === "self" ? access : token));
    return { rule: wrap(`(${test})`), message, fieldPath };
  });
  const fields = Object.entries(node.properties ?? {}).flatMap(([name, field]) => {
    const inner = `${access}.${celName(name)}`;
    const within = {
      access: inner,
      wrap: (test: string) => wrap(`!has(${inner}) || ${test}`),
      fieldPath: bounds.length > 0 ? fieldPath : `${fieldPath}.${name}`,
      bounds,
    };
    return isVisible(name, field) ? gather(field, within) : [];
  });
  const member = node.items ?? node.additionalProperties;
  const each = `each${bounds.length}`;
  const members =
    member &&
    gather(member, {
      access: node.items ? each : `${access}[${each}]`,
      wrap: (test) => wrap(`${access}.all(${each}, ${test})`),
      fieldPath,
      bounds: [...bounds, node.maxItems],
    });
  return [...own, ...fields, ...(members ?? [])];
}

const SPEC_IS_AS_STORED = `has(oldSelf.spec) && (${isMistyped("self.spec")} || self.spec == oldSelf.spec)`;

/**
 * The rules of `rule()` from anywhere in the spec. Each is written once for a creation and once for a change, because
 * an optional oldSelf cannot be compared with self.
 */
export function specRules(spec: OpenApi): CelRule[] {
  const wrap = (test: string) => `!has(self.spec) || ${test}`;
  return gather(spec, { access: "self.spec", wrap, fieldPath: ".spec", bounds: [] }).flatMap(({ rule, ...rest }) => [
    { rule: `oldSelf.hasValue() || ${rule}`, optionalOldSelf: true, ...rest },
    { rule: `(${SPEC_IS_AS_STORED}) || ${rule}`, ...rest },
  ]);
}

/**
 * Turns `required` into a rule. The API server takes an object with unknown or free-form fields for changed on every
 * write, so after a field is renamed, `required` would block its finalizer. Lists it compares whole, so they keep it.
 */
export function requireByRule(node: OpenApi): OpenApi {
  const { properties, additionalProperties, required = [] } = node;
  const visible = required.filter((name) => isVisible(name, properties?.[name]));
  const rule = {
    rule: visible.map((name) => `has(self.${celName(name)})`).join(" && "),
    message: `must have ${visible.join(", ")}`,
  };
  const fields = Object.entries(properties ?? {}).map(([name, field]) => {
    const description = required.includes(name) ? `${field.description ?? ""} Required.`.trim() : field.description;
    return [name, { ...requireByRule(field), description }];
  });
  return {
    ...node,
    required: undefined,
    properties: properties && Object.fromEntries(fields),
    additionalProperties: additionalProperties && requireByRule(additionalProperties),
    [RULES]: [...(visible.length > 0 ? [rule] : []), ...(node[RULES] ?? [])],
  };
}

/** `required: [spec]` would refuse every write to an object that is already stored without one. */
export const SPEC_REQUIRED: CelRule = {
  rule: "has(self.spec) || (oldSelf.hasValue() && !has(oldSelf.value().spec))",
  optionalOldSelf: true,
  message: "spec is required",
};
