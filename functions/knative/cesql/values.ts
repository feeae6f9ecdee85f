export type Value = string | number | boolean;

/** An expression that does not parse, or that fails on one event. */
export class CesqlError extends Error {
  override name = "CesqlError";
}

export function fail(message: string): never {
  throw new CesqlError(message);
}

export function int32(value: number): number {
  // Adding zero turns -0 into 0.
  return (value | 0) === value ? value + 0 : fail(`${value} is not an integer of 32 bits`);
}

export function asInteger(value: Value): number {
  return typeof value !== "string" || /^[+-]?[0-9]+$/.test(value)
    ? int32(Number(value))
    : fail(`"${value}" is not an integer`);
}

export function asBoolean(value: Value): boolean {
  if (typeof value !== "string") return Boolean(value);
  return /^(true|false)$/i.test(value) ? value.length === 4 : fail(`"${value}" is not a boolean`);
}

/** The specification casts any integer to a boolean, but its conformance tests make `NOT 10` an error. */
export function negated(value: Value): boolean {
  return typeof value === "number" && value !== 0 && value !== 1
    ? fail(`${value} is not a boolean`)
    : !asBoolean(value);
}

/** Whether `value`, cast to the type of `model`, equals it. */
export function equals(value: Value, model: Value): boolean {
  if (typeof model === "string") return String(value) === model;
  return (typeof model === "number" ? asInteger(value) : asBoolean(value)) === model;
}

const WILDCARDS: Readonly<Record<string, string>> = { "%": "%", _: "." };

/**
 * Compiles a LIKE pattern to one regular expression for each segment between %. A single one could backtrack
 * exponentially.
 */
export function compileLike(pattern: string): (text: string) => boolean {
  const source = pattern.replace(
    /\\([%_])|./gsu,
    (letter, escaped?: string) => WILDCARDS[letter] ?? `\\u{${(escaped ?? letter).codePointAt(0)?.toString(16)}}`,
  );
  const segments = `^${source}$`.split("%").map((segment) => new RegExp(segment, "gsu"));
  return (text) => {
    let reached = 0;
    return segments.every((segment) => {
      segment.lastIndex = reached;
      const isFound = segment.test(text);
      reached = segment.lastIndex;
      return isFound;
    });
  };
}
