import * as z from "zod";
import { MOST_FAULTS, type PlacedFault, sentences } from "./faults.ts";
import { movedHint, nearest, type Subject, unknownFieldHint, valueHint } from "./hints.ts";
import { formatPath, type Path, valueAt } from "./path.ts";
import { choicesOf, fieldOf, optionsOf, type Schema, shapeOf } from "./shape.ts";
import { optionFor, schemaAt, survey, type UnknownField } from "./survey.ts";
import { describeIssue, describeSchema, describeValue, either, literal } from "./wording.ts";

/** Replaces zod's default messages, so that they can be told from messages that the schema's author wrote. */
const NO_CUSTOM_MESSAGE = "\0";

function parse(schema: Schema, value: unknown) {
  return z.safeParse(schema, value, { error: () => NO_CUSTOM_MESSAGE });
}

export function faultAt(steps: Path, ...clauses: (string | undefined)[]): PlacedFault {
  return { path: formatPath(steps), steps, message: sentences(...clauses) };
}

function explainUnknownField(field: UnknownField, subject: Subject): PlacedFault {
  const what = field.parent.form === "object" && !field.parent.rest ? "unknown field" : "this key is not allowed";
  return faultAt(field.path, what, unknownFieldHint(field, subject));
}

function explainTag(union: Schema, path: Path, tag: unknown): PlacedFault {
  const tags = optionsOf(union).flatMap((option) => {
    const field = fieldOf(shapeOf(option), String(path.at(-1)));
    return field ? choicesOf(field) : [];
  });
  const expected = either([...new Set(tags)].map(literal));
  if (tag === undefined || tag === null) return faultAt(path, `is required. Set it to ${expected}`);
  const meant = typeof tag === "string" && nearest(tag, tags.map(String));
  return faultAt(
    path,
    `expected ${expected}, got ${describeValue(tag)}`,
    meant ? `Did you mean ${literal(meant)}?` : "",
  );
}

function explainKey(issue: z.core.$ZodIssue, map: Schema | undefined, path: Path): PlacedFault {
  const shape = map && shapeOf(map);
  const keys = shape?.form === "map" ? shape.key : undefined;
  const key = path.at(-1);
  const [cause = issue] = issue.code === "invalid_key" ? issue.issues : [];
  const why = cause.message === NO_CUSTOM_MESSAGE ? describeIssue(cause, keys, key) : cause.message;
  return faultAt(path, `this key is not allowed: ${why}`, keys && valueHint(keys, key));
}

function withFound(message: string, value: unknown): string {
  const isEvident =
    typeof value === "object" || value === undefined || (value !== "" && message.includes(literal(value)));
  if (isEvident) return message;
  return /[.?!](\s|$)/.test(message)
    ? sentences(message, `Got ${describeValue(value)}`)
    : `${message}, got ${describeValue(value)}`;
}

/** Puts one of zod's issues into words: the path, what was expected, what was found, and the way out. */
function explainIssue(issue: z.core.$ZodIssue, subject: Subject): PlacedFault[] {
  const within = issue.path as Path;
  const path = [...subject.root, ...within];
  const at = (place: Path) => schemaAt(subject.schema, subject.value, place);
  const [schema, value] = [at(within), valueAt(subject.value, within)];
  const shape = schema && shapeOf(schema);

  if (issue.code === "unrecognized_keys")
    return issue.keys.slice(0, 20).map((key) => explainKey(issue, schema, [...path, key]));
  if (issue.code === "invalid_key") return [explainKey(issue, at(within.slice(0, -1)), path)];
  if (issue.code === "invalid_union" && issue.message === NO_CUSTOM_MESSAGE) {
    const tagged = issue.discriminator && at(within.slice(0, -1));
    if (tagged) return [explainTag(tagged, path, value)];
    if (issue.errors.length === 0) return [faultAt(path, "fits more than one of its forms. Keep the fields of one")];
    const option = shape?.form === "union" ? optionFor(shape, value) : undefined;
    const causes = option && shape?.form === "union" ? issue.errors[shape.options.indexOf(option)] : undefined;
    if (causes?.length) {
      const placed = causes.slice(0, 50).map((cause) => ({ ...cause, path: [...within, ...cause.path] }));
      return placed.flatMap((cause) => explainIssue(cause, subject));
    }
  }

  const isMistyped = issue.code === "invalid_type" || issue.code === "invalid_union";
  const hint = (isMistyped && value !== undefined && movedHint(subject, path)) || (schema && valueHint(schema, value));
  if (issue.message !== NO_CUSTOM_MESSAGE) return [faultAt(path, withFound(issue.message, value), hint)];
  if (value === undefined) return [faultAt(path, "is required", schema && `Set it to ${describeSchema(schema)}`)];
  return [faultAt(path, describeIssue(issue, schema, value), hint)];
}

/** Parses a value, and explains every error. `output` is set if the value is valid apart from unknown fields. */
export function examine(given: Subject) {
  const { value, unknownFields, deprecations } = survey(given.schema, given.value, given.root);
  const subject = { ...given, value };
  const parsed = parse(subject.schema, value);
  const issues = parsed.error?.issues ?? [];
  return {
    output: parsed.data,
    faults: [
      ...unknownFields.slice(0, MOST_FAULTS).map((field) => explainUnknownField(field, subject)),
      ...issues.slice(0, MOST_FAULTS).flatMap((issue) => explainIssue(issue, subject)),
    ],
    unexplained: Math.max(0, unknownFields.length - MOST_FAULTS) + Math.max(0, issues.length - MOST_FAULTS),
    warnings: deprecations.slice(0, MOST_FAULTS).map(({ path, message }) => faultAt(path, "is deprecated", message)),
  };
}
