import { stringifyJson } from "../../model/json.ts";
import { isJsonObject } from "../../model/object.ts";
import { conditionFor, type Dimensions, joined, type Variant } from "./conditions.ts";

// Makes one Helm template of what each variant's objects are. What they all have is written once, and the rest under
// `if`. So the chart has no description of its own, and carries whatever `installationFor` learns to make.

/** Stands for a value that the template computes, as JSON. */
export const computed = (pipeline: string) => ({ $computed: pipeline });
/** Stands for further items of a list or, under any key, for further entries of a map, as lines of YAML. */
export const lines = (pipeline: string) => ({ $lines: pipeline });
/** Renders a map or a computed value only if the template condition `test` is true. */
export const only = <T extends object>(test: string, value: T) => ({ ...value, $if: test });

export interface TemplateOptions {
  dimensions: Dimensions;
  /** Each variant's objects. */
  objects: ReadonlyMap<Variant, readonly object[]>;
  /** Placeholders in strings, and the Helm pipeline that replaces each. Its output must need no escaping. */
  placeholders: Readonly<Record<string, string>>;
}

/** Each variant's value at one path. */
type Values = Map<Variant, unknown>;

const BARE = /^(?!(y|n|yes|no|on|off|true|false|null)$)[a-z][\w./-]*$/i;
/** `{{`, which starts a template action, and characters that YAML needs escaped. */
const UNSAFE = /\{(?=\{)|[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;

const indented = (text: readonly string[]) => text.map((line) => (line.startsWith("{{-") ? line : `  ${line}`));
const bare = (test: string) => test.replace(/^\((.*)\)$/, "$1");

/** Objects and named items are the same if their names are, and all else only if it is equal. */
function identityOf(item: unknown): string {
  if (!isJsonObject(item)) return stringifyJson(item);
  if (isJsonObject(item.metadata) && item.kind) return `${item.kind}/${item.metadata.name}`;
  return typeof item.name === "string" ? `${item.kind}/${item.name}` : stringifyJson(item);
}

/** The parts of each variant's value, by their names. A part that is new goes after the one that it followed. */
function partsOf(values: Values, entriesOf: (value: unknown) => [string, unknown][]): [string, Values][] {
  const parts = new Map<string, Values>();
  const order: string[] = [];
  for (const [variant, value] of values) {
    const entries = entriesOf(value);
    for (const [at, [name, part]] of entries.entries()) {
      if (!parts.has(name)) order.splice(order.indexOf(entries[at - 1]?.[0] as string) + 1, 0, name);
      parts.set(name, (parts.get(name) ?? new Map()).set(variant, part));
    }
  }
  return order.map((name) => [name, parts.get(name) as Values]);
}

const fieldsOf = (map: unknown) =>
  Object.entries(map as object).filter(([name, value]) => value !== undefined && name !== "$if");

function itemsOf(list: unknown): [string, unknown][] {
  const seen = new Map<string, number>();
  return (list as unknown[]).map((item) => {
    const identity = identityOf(item);
    seen.set(identity, (seen.get(identity) ?? 0) + 1);
    return [`${seen.get(identity)} ${identity}`, item];
  });
}

/** Values of one shape can be written as one. */
function shapeOf(value: unknown): string {
  if (Array.isArray(value) && value.length > 0) return "list";
  const isMap = isJsonObject(value) && fieldsOf(value).length > 0 && !value.$computed && !value.$lines;
  return isMap ? `map ${value.$if}` : stringifyJson(value);
}

export function templateOf({ dimensions, objects, placeholders }: TemplateOptions): string {
  const all = [...objects.keys()];

  function scalar(value: unknown): string {
    if (isJsonObject(value) && value.$computed) return `{{ ${value.$computed} }}`;
    if (typeof value !== "string") return stringifyJson(value);
    let text = JSON.stringify(value).replace(UNSAFE, (it) => `\\u${it.charCodeAt(0).toString(16).padStart(4, "0")}`);
    for (const [word, pipeline] of Object.entries(placeholders))
      text = text.replaceAll(word, () => `{{ ${pipeline} }}`);
    return BARE.test(value) && !text.includes("{{") ? value : text;
  }

  /** Each shape of one part, under the test for the variants that have it. */
  function guarded(part: Values, within: Values, write: (values: Values, first: unknown) => string[]): string[] {
    return [...Map.groupBy(part, ([, value]) => shapeOf(value)).values()].flatMap((entries) => {
      const values = new Map(entries);
      const [first] = values.values();
      const own = isJsonObject(first) ? (first.$if as string | undefined) : undefined;
      const tests = [conditionFor(dimensions, all, [...values.keys()], [...within.keys()]), own].filter(Boolean);
      const text = write(values, first);
      return tests.length > 0 ? [`{{- if ${bare(joined("and", tests as string[]))} }}`, ...text, "{{- end }}"] : text;
    });
  }

  /** The lines of a map or a list, for `depth` spaces of indentation. */
  function block(values: Values, depth: number): string[] {
    const isList = Array.isArray(values.values().next().value);
    return partsOf(values, isList ? itemsOf : fieldsOf).flatMap(([name, part]) =>
      guarded(part, values, (same, first) => {
        if (isJsonObject(first) && first.$lines) {
          return [`{{- with ${first.$lines} }}{{ . | trim | nindent ${depth} }}{{ end }}`];
        }
        const head = isList ? "-" : `${scalar(name)}:`;
        if (!/^(list|map )/.test(shapeOf(first))) return [`${head} ${scalar(first)}`];
        const [top = "", ...rest] = block(same, depth + 2);
        const fitsOnHead = isList && !top.startsWith("{{-");
        return fitsOnHead ? [`- ${top}`, ...indented(rest)] : [head, ...indented([top, ...rest])];
      }),
    );
  }

  const documents: Values = new Map(objects);
  return partsOf(documents, itemsOf)
    .flatMap(([, part]) => guarded(part, documents, (same) => ["---", ...block(same, 0)]))
    .map((line) => `${line}\n`)
    .join("");
}
