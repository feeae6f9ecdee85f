import type * as z from "zod";
import { quote } from "./path.ts";
import { optionsOf, type Schema, shapeOf } from "./shape.ts";

const TYPES = {
  string: "a string",
  integer: "a whole number",
  number: "a number",
  boolean: "true or false",
  object: "an object",
  array: "a list",
};

const FORMATS: Readonly<Record<string, string>> = {
  url: "a URL such as https://example.com",
  email: "an email address",
  datetime: "a time such as 2030-01-31T12:00:00Z",
  date: "a date such as 2030-01-31",
  uuid: "a UUID",
  ipv4: "an IPv4 address",
  ipv6: "an IPv6 address",
  lowercase: "no capital letters",
  uppercase: "no small letters",
};

const MOST_CHOICES = 12;

export function either(choices: readonly string[]): string {
  if (choices.length > MOST_CHOICES) {
    return `${choices.slice(0, MOST_CHOICES).join(", ")} or ${choices.length - MOST_CHOICES} more`;
  }
  return choices.length < 2 ? choices.join("") : `${choices.slice(0, -1).join(", ")} or ${choices.at(-1)}`;
}

export function literal(value: unknown): string {
  return typeof value === "string" ? quote(value) : String(value);
}

export function describeValue(value: unknown): string {
  if (value === null || value === undefined) return "nothing";
  if (Array.isArray(value)) return "a list";
  if (typeof value === "object") return "an object";
  return `the ${typeof value === "bigint" ? "number" : typeof value} ${literal(value)}`;
}

/** Describes what a schema accepts. For a quoted integer it says "a number", since only the quotes are wrong. */
export function describeSchema(schema: Schema, found?: unknown): string {
  const { expected } = shapeOf(schema);
  if (expected) return expected;
  const choices = optionsOf(schema).flatMap((option) => {
    const shape = shapeOf(option);
    if (shape.expected) return shape.expected;
    if (shape.form === "list") return TYPES.array;
    if (shape.form !== "scalar") return shape.form === "opaque" ? "a value" : TYPES.object;
    const isQuotedInteger = shape.type === "integer" && typeof found === "string" && /^-?[0-9]+$/.test(found);
    return shape.values?.map(literal) ?? (isQuotedInteger ? TYPES.number : TYPES[shape.type]);
  });
  return either([...new Set(choices)]);
}

function describeBound(issue: z.core.$ZodIssueTooSmall | z.core.$ZodIssueTooBig, value: unknown): string {
  const [limit, within, beyond] =
    issue.code === "too_small" ? [issue.minimum, "at least", "more than"] : [issue.maximum, "at most", "less than"];
  const bound = `${issue.exact ? "exactly" : issue.inclusive === false ? beyond : within} ${limit}`;
  const plural = limit === 1 ? "" : "s";
  if (Array.isArray(value)) return `expected ${bound} item${plural}, got ${value.length}`;
  const unit = typeof value === "string" ? ` character${plural}` : "";
  return `expected ${bound}${unit}, got ${describeValue(value)}`;
}

function describeFormat(issue: z.core.$ZodStringFormatIssues): string {
  if (issue.format === "regex") return `a string that matches ${issue.pattern}`;
  if (issue.format === "starts_with") return `a string that starts with ${quote(issue.prefix)}`;
  if (issue.format === "ends_with") return `a string that ends with ${quote(issue.suffix)}`;
  if (issue.format === "includes") return `a string that contains ${quote(issue.includes)}`;
  return FORMATS[issue.format] ?? `a string in the format ${issue.format}`;
}

/** "expected …, got …", for an issue that has no custom message. */
export function describeIssue(issue: z.core.$ZodIssue, schema: Schema | undefined, value: unknown): string {
  const got = `got ${describeValue(value)}`;
  switch (issue.code) {
    case "too_small":
    case "too_big":
      return describeBound(issue, value);
    case "not_multiple_of":
      return `expected a multiple of ${issue.divisor}, ${got}`;
    case "invalid_format":
      return `expected ${describeFormat(issue as z.core.$ZodStringFormatIssues)}, ${got}`;
    case "custom":
      return issue.params?.expected
        ? `expected ${issue.params.expected}, ${got}`
        : `${describeValue(value)} is not allowed here`;
    default:
      if (typeof value === "bigint" && schema && /number/.test(describeSchema(schema))) {
        return `expected a number between -2^53 and 2^53, ${got}`;
      }
      return schema
        ? `expected ${describeSchema(schema, value)}, ${got}`
        : `${describeValue(value)} is not allowed here`;
  }
}
