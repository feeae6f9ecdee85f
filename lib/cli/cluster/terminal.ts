import { stripVTControlCharacters, styleText } from "node:util";
import { createLogUpdate } from "log-update";
import wrapAnsi from "wrap-ansi";
import { isJsonObject } from "../../model/object.ts";
import { printable } from "../../model/schema/path.ts";
import type { ClusterFlags } from "./flags.ts";

/** Plain where standard output is no terminal, or NO_COLOR is set. */
export const paint = (style: Parameters<typeof styleText>[0], text: string) => styleText(style, text);

/** Puts untrusted text on one line, and escapes its control characters. */
export const escapeLine = (text: string) => printable(text.replace(/\r?\n\s*/g, " "));

export function mapStrings<T>(value: T, change: (text: string) => string): T {
  if (typeof value === "string") return change(value) as T;
  if (Array.isArray(value)) return value.map((item) => mapStrings(item, change)) as T;
  if (!isJsonObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapStrings(item, change)])) as T;
}

/** JSON with all control characters escaped. JSON.stringify escapes only those below U+0020. */
export function escapedJson(result: unknown): string {
  const json = JSON.stringify(result, (_key, each) => (typeof each === "bigint" ? String(each) : each), 2);
  return json.replace(/[\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g, printable);
}

/** A result as text or as JSON. Every string is escaped before `format` gets it. */
export function render<T>({ output }: ClusterFlags, result: T, format: (result: T) => string[]): string {
  return output === "json" ? escapedJson(result) : format(mapStrings(result, escapeLine)).join("\n");
}

export function show<T>(flags: ClusterFlags, result: T, format: (result: T) => string[]): void {
  process.stdout.write(`${render(flags, result, format)}\n`);
}

const progressLine = createLogUpdate(process.stderr, { showCursor: true });

/** Says what is going on, on a line that the next one replaces. Without text it clears that line. */
export function progress(text?: string): void {
  if (!process.stderr.isTTY) return;
  if (text) progressLine(`${escapeLine(text)}…`);
  else progressLine.clear();
}

export function warn(text: string): void {
  progress();
  console.error(`${styleText("yellow", "warning:", { stream: process.stderr })} ${escapeLine(text)}`);
}

/** Text folded to the terminal's width, each line after `indent`. A pipe gets one line, for grep. */
export function wrap(indent: string, text: string): string[] {
  const room = Math.max(30, (process.stdout.columns || Infinity) - widthOf(indent));
  return (room === Infinity ? [text] : wrapAnsi(text, room).split("\n")).map((line) => indent + line);
}

export const widthOf = (text: string) => stripVTControlCharacters(text).length;

/** Columns as kubectl lays them out. */
export function table(rows: readonly (readonly string[])[], gap = 3): string[] {
  const widths: number[] = [];
  for (const row of rows) for (const [at, cell] of row.entries()) widths[at] = Math.max(widths[at] ?? 0, widthOf(cell));
  const pad = (cell: string, at: number) => cell + " ".repeat((widths[at] ?? 0) - widthOf(cell) + gap);
  return rows.map((row) => row.map(pad).join("").trimEnd());
}

export function duration(seconds: number): string {
  if (seconds < 120) return `${Math.max(0, Math.round(seconds))}s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)}m`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86_400)}d`;
}

export function age(timestamp: string | undefined): string {
  const since = Date.parse(timestamp ?? "");
  return Number.isNaN(since) ? "" : duration((Date.now() - since) / 1000);
}

export const count = (amount: number, noun: string) => `${amount} ${noun}${amount === 1 ? "" : "s"}`;

export const GOOD = paint("green", "✔");
export const BAD = paint("red", "✖");
export const UNSURE = paint("yellow", "…");
export const NEUTRAL = paint("dim", "·");

export function paintStatus(status: string, text = status): string {
  return paint(status === "True" ? "green" : status === "False" ? "red" : "yellow", text);
}
