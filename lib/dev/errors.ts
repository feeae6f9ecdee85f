import { inspect } from "node:util";
import { describeError } from "../model/text.ts";

/** Built-in errors such as TypeError are bugs, so they are shown with a stack. Others are shown as their message. */
export function errorForUser(error: unknown): string {
  const isFault = [TypeError, ReferenceError, SyntaxError, RangeError].some((type) => error instanceof type);
  if (process.env.LEVELSET_DEBUG) return inspect(error);
  if (!isFault) return describeError(error);
  return ((error as Error).stack ?? String(error)).replace(/\n +at .*node:internal.*/g, "");
}

export function exitWithError(error: unknown): never {
  console.error(errorForUser(error));
  process.exit(1);
}
