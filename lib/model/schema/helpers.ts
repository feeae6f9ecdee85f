import * as z from "zod";
import { isJsonObject, type JsonObject } from "../object.ts";
import { GO_DURATION, ISO_DURATION, isCronSchedule, parseGoDuration, parseIsoDuration, QUANTITY } from "./formats.ts";
import { annotate } from "./shape.ts";

export const INT_OR_STRING = { "x-kubernetes-int-or-string": true, anyOf: [{ type: "integer" }, { type: "string" }] };
export const PRESERVED = { "x-kubernetes-preserve-unknown-fields": true };

function checked<T>(expected: string, openApi: JsonObject, test: (value: unknown) => boolean) {
  return annotate(z.custom<T>(test, { params: { expected } }), { expected, openApi });
}

function formatted(expected: string, test: (text: string) => boolean, pattern?: RegExp): z.ZodString {
  const openApi = { type: "string", ...(pattern && { pattern: pattern.source }) };
  return annotate(z.string().refine(test, { abort: true, params: { expected } }), { expected, openApi });
}

/**
 * A whole number or a string, such as a port or its name, or `maxUnavailable: 25%`.
 *
 * @example
 * targetPort: intOrString().default(80)
 */
export function intOrString(): z.ZodType<number | string, number | string> {
  const test = (value: unknown) => typeof value === "string" || Number.isSafeInteger(value);
  return checked("a whole number or a string", INT_OR_STRING, test);
}

/**
 * A Kubernetes quantity: `500m`, `2Gi` or `2`. Controllers get it as a string, as in Kubernetes' own types.
 *
 * @example
 * memory: quantity().default("256Mi")
 */
export function quantity(): z.ZodType<string, number | string> {
  const test = (value: unknown) => (typeof value === "string" ? QUANTITY.test(value) : Number.isFinite(value));
  const openApi = { ...INT_OR_STRING, pattern: QUANTITY.source };
  return checked<string>("a quantity such as 500m or 2Gi", openApi, test).overwrite((value) =>
    typeof value === "number" ? String(value) : value,
  );
}

/**
 * A 64-bit integer. It is a bigint beyond 2^53, where a number would lose digits.
 *
 * @example
 * maxBytes: int64().optional()
 */
export function int64(): z.ZodType<number | bigint, number | bigint> {
  const test = (value: unknown) =>
    typeof value === "bigint" ? BigInt.asIntN(64, value) === value : Number.isSafeInteger(value);
  return checked("a whole number of up to 64 bits", { type: "integer", format: "int64" }, test);
}

/**
 * An ISO 8601 duration, such as `PT0.2S`. `parseIsoDuration` gives its seconds.
 *
 * @example
 * backoff: isoDuration().default("PT1S")
 */
export function isoDuration(): z.ZodString {
  const test = (text: string) => parseIsoDuration(text) !== undefined;
  return formatted("an ISO 8601 duration such as PT30S or P1DT12H", test, ISO_DURATION);
}

/**
 * A duration as Go writes it, such as `1h30m`. `parseGoDuration` gives its seconds.
 *
 * @example
 * timeout: goDuration().default("30s")
 */
export function goDuration(): z.ZodString {
  const test = (text: string) => parseGoDuration(text) !== undefined;
  return formatted("a duration in h, m, s or ms, such as 30s or 1h30m", test, GO_DURATION);
}

/**
 * A schedule that a CronJob accepts.
 *
 * @example
 * schedule: cronSchedule().default("0 3 * * *")
 */
export function cronSchedule(): z.ZodString {
  return formatted('a cron schedule of five fields such as "55 23 * * *", or @daily', isCronSchedule);
}

/**
 * Any JSON object, kept exactly as it was written.
 *
 * @example
 * config: freeForm().optional()
 */
export function freeForm(): z.ZodType<JsonObject, JsonObject> {
  return checked("an object", { type: "object", ...PRESERVED }, isJsonObject);
}

type Setting = string | number | bigint | boolean;

/**
 * A map of settings, whose values need no quotes. They keep their types: `String(value)` gives the text.
 *
 * @example
 * options: stringMap().optional()
 */
export function stringMap(): z.ZodRecord<z.ZodString, z.ZodType<Setting, Setting>> {
  const test = (value: unknown) => ["string", "bigint", "boolean"].includes(typeof value) || Number.isFinite(value);
  return z.record(z.string(), checked<Setting>("a string, a number or a boolean", PRESERVED, test));
}

/**
 * A field that still works. Whoever sets it gets `message` as a warning.
 *
 * @example
 * size: deprecated(z.int().optional(), "Use replicas.")
 */
export function deprecated<S extends z.ZodType>(schema: S, message: string): S {
  return annotate(schema, { deprecation: message });
}

/**
 * A rule that both the API server (`cel`) and Levelset (`check`) enforce. Both must be true for a valid value.
 *
 * @example
 * rule(z.strictObject({ min: z.int(), max: z.int() }), {
 *   cel: "self.min <= self.max",
 *   check: ({ min, max }) => min <= max,
 *   message: "min may not exceed max",
 * });
 */
export function rule<S extends z.ZodType>(
  schema: S,
  { cel, message, check }: { cel: string; message: string; check(value: NonNullable<z.output<S>>): boolean },
): S {
  // Like CEL, a rule says nothing of an absent value.
  const holds = (value: z.output<S>) => value === undefined || value === null || check(value);
  return schema.refine(holds, { error: message, params: { cel, message } }) as S;
}
