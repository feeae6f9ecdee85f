import { inspect } from "node:util";

/** Cuts text to a length without splitting a character. */
export function truncate(text: string, limit: number): string {
  if (text.length <= limit) return text.toWellFormed();
  return `${text.slice(0, limit - 1).replace(/[\ud800-\udbff]$/, "")}…`.toWellFormed();
}

/** Any value as text. It never throws, whatever getters or proxies the value has. */
export function show(value: unknown): string {
  try {
    // A cut string could keep a few characters of a Secret, too few for blanking to find.
    return inspect(value, { maxStringLength: null, breakLength: Infinity });
  } catch {
    return "a value that cannot be printed";
  }
}

/** An error's message, followed by those of its causes, where fetch and sockets put the details. It never throws. */
export function describeError(error: unknown, depth = 0): string {
  try {
    if (typeof error === "string" && error) return error;
    const { message, name, cause, errors } = Object(error) as Partial<AggregateError>;
    const own = message || (error instanceof Error && name);
    if (typeof own !== "string") return show(error instanceof Error ? own : error);
    const next = cause ?? (error instanceof AggregateError ? errors?.[0] : undefined);
    const more = next === undefined || depth >= 3 ? "" : describeError(next, depth + 1);
    return own.includes(more) ? own : `${own}: ${more}`;
  } catch {
    return show(error);
  }
}
