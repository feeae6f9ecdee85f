import { isJsonObject } from "../../model/object.ts";

function parse(line: string): unknown {
  try {
    return JSON.parse(line);
  } catch {
    return undefined;
  }
}

/** Formats a log line for the terminal. Undefined for one that only repeats the table or the start-up message. */
export function formatLogLine(role: string, line: string): string | undefined {
  const entry = parse(line);
  if (!isJsonObject(entry) || typeof entry.message !== "string") return line.trim() ? `${role} | ${line}` : undefined;
  const {
    time: _time,
    uid: _uid,
    requestId: _requestId,
    attempt: _attempt,
    level,
    key,
    message,
    error,
    ...rest
  } = entry;
  // An author may log the same words, and use the same names for fields.
  const isSummary = "outcome" in rest && "ms" in rest;
  const isStart = (message === "started" && rest.role === role) || (message.startsWith("Serving ") && "port" in rest);
  if (isStart || (isSummary && message === "reconciled")) return undefined;
  const head = `${role} | ${level}${key ? ` ${key}` : ""}: ${message}`;
  const frames = String(error).match(/^ +at (?!.*(node:internal|\/lib\/(reconcile|hosts)\/)).*$/gm) ?? [];
  const fields = isSummary || Object.keys(rest).length === 0 ? "" : ` ${JSON.stringify(rest)}`;
  return [head + fields, ...frames.slice(0, 3)].join("\n");
}
