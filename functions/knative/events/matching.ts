import { compile } from "../cesql/compile.ts";
import { CesqlError } from "../cesql/values.ts";
import type { Attributes, Filter } from "../kinds/filter.ts";
import { attributeValuesOf, type CloudEvent } from "./event.ts";

export type Matcher = (event: CloudEvent) => boolean;

function comparing(attributes: Attributes, holds: (actual: string, wanted: string) => boolean): Matcher {
  return (event) =>
    Object.entries(attributes).every(([name, wanted]) =>
      attributeValuesOf(event, name).some((actual) => holds(String(actual), String(wanted))),
    );
}

function satisfying(text: string): Matcher {
  const expression = compile(text);
  /** An expression that spells out one of a value's escapes, as in `source = '/a%20b'`, means the value as it was sent. */
  function attributeOf(event: CloudEvent, name: string) {
    const [sent, decoded = sent] = attributeValuesOf(event, name);
    const escapes = String(sent).match(/%[0-9a-f]{2}/gi);
    return escapes?.some((each) => text.includes(each)) ? sent : decoded;
  }
  return (event) => {
    try {
      return expression((name) => attributeOf(event, name)) === true;
    } catch (error) {
      if (error instanceof CesqlError) return false;
      throw error;
    }
  };
}

/** Undefined for an empty filter, which an enclosing `all`, `any` or `not` then ignores. */
function matcherOf({ exact, prefix, suffix, all, any, not, cesql }: Filter): Matcher | undefined {
  if (exact) return comparing(exact, (actual, wanted) => actual === wanted);
  if (prefix) return comparing(prefix, (actual, wanted) => actual.startsWith(wanted));
  if (suffix) return comparing(suffix, (actual, wanted) => actual.endsWith(wanted));
  if (cesql) return satisfying(cesql);
  const parts = (all ?? any ?? (not ? [not] : [])).flatMap((each) => matcherOf(each) ?? []);
  if (parts.length === 0) return undefined;
  if (all) return (event) => parts.every((matches) => matches(event));
  return (event) => parts.some((matches) => matches(event)) === !not;
}

/** Which events a Trigger wants. */
export function matcherFor(spec: { filter?: { attributes?: Attributes }; filters?: Filter[] }): Matcher {
  if (spec.filters?.length) return matcherOf({ all: spec.filters }) ?? (() => true);
  return comparing(spec.filter?.attributes ?? {}, (actual, wanted) => wanted === "" || actual === wanted);
}
