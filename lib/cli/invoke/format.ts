import { stringifyJson } from "../../model/json.ts";
import { titleOf } from "../cluster/targets.ts";
import { count, duration, escapeLine, paint, paintStatus, table, wrap } from "../cluster/terminal.ts";
import type { Invocation } from "./once.ts";
import type { Write } from "./trace.ts";

export interface Invocations {
  dryRun: boolean;
  runs: Invocation[];
  /** Where a dry run connected without knowing what was sent. */
  unchecked: string[];
  warnings: string[];
}

const ACTION_STYLES = {
  create: "green",
  update: "yellow",
  replace: "red",
  delete: "red",
  refused: "red",
  unchanged: "dim",
} as const;

const ENDINGS: Record<Invocation["outcome"], string> = {
  done: "ran to its end",
  waiting: "ended early, and is waiting",
  rejected: "was rejected",
  refused: "had a write refused",
  forbidden: "was refused a right",
  failed: "failed",
  crashed: "crashed",
  paused: "is paused; --ignore-pause runs it anyway",
  queued: "waits for its turn under the concurrency limit",
  foreign: "is left to another operator",
  gone: "is gone",
  unselected: "is outside the controller's selection",
  terminating: "is being deleted, and needs no cleanup",
  deferred: "left for a process of its own",
  superseded: "changed during the run",
  finalized: "finished its cleanup",
  stopped: "stopped before its first change outside Kubernetes",
};

function section(title: string, lines: readonly string[]): string[] {
  return lines.length > 0 ? ["", paint("bold", title), ...lines] : [];
}

function writeLines({ action, diff, error, ...identity }: Write, home: string | undefined): string[] {
  const style = (line: string) =>
    line.startsWith("+") ? "green" : line.startsWith("-") ? "red" : line.startsWith("@") ? "cyan" : "dim";
  return [
    `  ${paint(ACTION_STYLES[action], action.padEnd(9))} ${titleOf(identity, home)}`,
    ...(error ? wrap("    ", error) : []),
    ...diff.map((line) => `    ${paint(style(line), line)}`),
  ];
}

function logLines({ level, message, fields: { stack, ...fields } }: Invocation["log"][number]): string[] {
  const rest = Object.keys(fields).length > 0 ? ` ${paint("dim", escapeLine(stringifyJson(fields)))}` : "";
  const head = `  ${paint(level === "info" ? "dim" : level === "warn" ? "yellow" : "red", level.padEnd(5))} ${message}${rest}`;
  return [head, ...[stack ?? []].flat().map((line) => paint("dim", `    ${line}`))];
}

function nextRun({ nextRunSeconds, outcome, gone }: Invocation): string {
  if (outcome === "stopped") return "Unknown: it depends on what follows that change.";
  if (gone) return "None: the object is gone.";
  const onChange = "the object, or anything that it read, changes";
  return nextRunSeconds === undefined
    ? `When ${onChange}.`
    : `Within ${duration(nextRunSeconds)}, or when ${onChange}. This command sets no timer.`;
}

function heading(run: Invocation): string {
  const ending = run.gone ? "finished its cleanup" : ENDINGS[run.outcome];
  return `${paint("bold", titleOf(run))} ${ending} ${paint("dim", `(controller ${run.controller}, ${run.ms} ms)`)}`;
}

function outsideLines({ stoppedAt }: Invocation): string[] {
  return stoppedAt === undefined
    ? []
    : [
        `  ${paint("magenta", "outside".padEnd(9))} ${stoppedAt}`,
        paint("dim", "    What would follow depends on its result, so the preview ends here."),
      ];
}

function formatRun(run: Invocation, dryRun: boolean): string[] {
  const { namespace, reads, writes, events, ready, log } = run;
  const none = [paint("dim", "  none")];
  const readLines = reads.map(
    ({ absent, ...read }) =>
      `  ${titleOf({ ...read, name: read.name || "*" }, namespace)}${absent ? paint("dim", "  absent") : ""}`,
  );
  const changes = [...writes.flatMap((write) => writeLines(write, namespace)), ...outsideLines(run)];
  const conditions =
    run.conditions.length > 0 ? run.conditions : ready ? [{ type: "(no status on this kind)", ...ready }] : [];
  const rows = conditions.map(({ type, status = "", reason = "", message = "" }) => [
    "",
    type,
    type === "Ready" ? paintStatus(status) : status,
    reason,
    message,
  ]);
  return [
    heading(run),
    ...section("Reads", readLines.length > 0 ? readLines : none),
    ...section(dryRun ? "Would write" : "Writes", changes.length > 0 ? changes : none),
    ...section(
      "Events",
      events.flatMap(({ type, reason, message }) => wrap("  ", `${type} ${reason}: ${message}`)),
    ),
    ...section("Log", log.flatMap(logLines)),
    ...section("Conditions", table(rows, 2)),
    ...section("Next run", wrap("  ", nextRun(run))),
    "",
  ];
}

const changesOf = ({ writes }: Invocation) => writes.filter(({ action }) => action !== "unchanged");

/** The short form for many runs: only changes and problems. */
function formatBriefly(run: Invocation): string[] {
  const { ready, namespace } = run;
  const trouble =
    ready && ready.status !== "True"
      ? wrap("  ", `${paintStatus(ready.status ?? "", `Ready=${ready.status}`)} ${ready.reason}: ${ready.message}`)
      : [];
  const errors = run.log.filter(({ level, fields }) => level === "error" || fields.pruning).flatMap(logLines);
  const body = [
    ...trouble,
    ...errors,
    ...changesOf(run).flatMap((write) => writeLines(write, namespace)),
    ...outsideLines(run),
  ];
  return body.length > 0 || run.outcome === "paused" ? [heading(run), ...body, ""] : [];
}

function totals(runs: readonly Invocation[]): string {
  const actions = [...Map.groupBy(runs.flatMap(changesOf), ({ action }) => action)];
  const amount = (test: (run: Invocation) => boolean, words: string) =>
    runs.some(test) ? `${runs.filter(test).length} ${words}` : [];
  const parts = [
    ...actions.map(([action, writes]) => `${writes.length} ${action === "refused" ? action : `to ${action}`}`),
    amount(({ outcome }) => outcome === "stopped", "with a change outside Kubernetes"),
    amount(({ ready }) => ready?.status === "False", "with Ready=False"),
    amount(({ outcome }) => outcome === "failed", "failed"),
    amount(({ outcome }) => outcome === "foreign", "left to another operator"),
  ].flat();
  return `Previewed ${count(runs.length, "reconcile")}: ${parts.join(", ") || "nothing would change"}.`;
}

export function formatInvocations({ runs, dryRun, unchecked }: Invocations, briefly: boolean): string[] {
  const body = briefly ? [...runs.flatMap(formatBriefly), totals(runs)] : runs.flatMap((run) => formatRun(run, dryRun));
  if (!dryRun) return body.slice(0, -1);
  return [
    ...body,
    paint("cyan", `This was a dry run. Nothing was changed${unchecked.length > 0 ? " in Kubernetes" : ""}.`),
  ];
}
