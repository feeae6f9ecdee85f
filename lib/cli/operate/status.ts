import { setTimeout as sleep } from "node:timers/promises";
import { createLogUpdate } from "log-update";
import wrapAnsi from "wrap-ansi";
import { onChanges } from "../../dev/changes.ts";
import { describeError } from "../../model/text.ts";
import { HEARTBEAT_INTERVAL } from "../../relay/heartbeat.ts";
import type { SelectionFlags } from "../cluster/flags.ts";
import { type Health, healthOf, isPaused, rankOf, warningEvents } from "../cluster/health.ts";
import { handledKinds, handlersOf, heartbeatWarnings, requireOperators } from "../cluster/operators.ts";
import type { Session } from "../cluster/session.ts";
import { findTargets, type Identity, identityOf } from "../cluster/targets.ts";
import { age, count, paint, paintStatus, render, show, table, warn, widthOf, wrap } from "../cluster/terminal.ts";

interface Row extends Identity, Health {
  paused: boolean;
  terminating: boolean;
}

interface StatusTable {
  items: Row[];
  warnings: string[];
}

export interface StatusFlags extends SelectionFlags {
  watch?: boolean;
}

/** Objects without status sort before the ready ones if they have a warning, and otherwise last. */
function orderOf(row: Row): number {
  if (rankOf(row) < 2) return rankOf(row);
  if (!row.status && row.reason) return 2;
  return row.paused ? 3 : row.status ? 4 : 5;
}

const sortKey = ({ namespace = "", kind, name }: Row) => `${namespace} ${kind} ${name}`;

async function readStatus(session: Session, args: readonly string[], flags: SelectionFlags): Promise<StatusTable> {
  const operators = await requireOperators(session);
  const { targets, areNamed } = await findTargets(session, { operators, args, flags, reach: "cluster" });
  const handled = targets
    .map(({ object }) => ({ object, handlers: handlersOf(operators, object) }))
    .filter(({ handlers }) => areNamed || handlers.length > 0);
  const mute = handled.flatMap(({ handlers }) => handlers.filter(({ controller }) => !controller.kind.definition));
  const sources = new Set(mute.map(({ installed }) => installed.operator.name));
  const events = await Promise.all([...sources].map((source) => warningEvents(session, flags.namespace, { source })));
  const eventsByUid = Map.groupBy(events.flat(), ({ uid }) => uid);

  const items = handled.map(({ object, handlers }): Row => {
    // If a controller only annotates a Deployment, the Deployment's rollout is not that controller's status.
    const isOwnKind = handlers.some(({ controller }) => controller.kind.definition);
    const own =
      isOwnKind || handlers.length === 0 || object.metadata.deletionTimestamp ? healthOf(object, handlers) : {};
    const [event] = (!own.status && eventsByUid.get(object.metadata.uid)) || [];
    const health = event ? { reason: event.reason, message: `Last warning: ${event.message}`, since: event.at } : own;
    const terminating = object.metadata.deletionTimestamp !== undefined;
    return { ...identityOf(object), ...health, paused: isPaused(object, handlers), terminating };
  });
  items.sort((a, b) => orderOf(a) - orderOf(b) || sortKey(a).localeCompare(sortKey(b)));
  return { items, warnings: heartbeatWarnings(operators) };
}

function totals(items: readonly Row[]): string {
  const part = (words: string, test: (row: Row) => boolean) =>
    items.some(test) ? `${items.filter(test).length} ${words}` : [];
  const parts = [
    part("failing", ({ status }) => status === "False"),
    part("in progress", ({ status }) => status === "Unknown"),
    part("ready", ({ status }) => status === "True"),
    part("without status", ({ status }) => !status),
    part("paused", ({ paused }) => paused),
  ];
  return `${count(items.length, "object")}: ${parts.flat().join(", ")}.`;
}

/** Narrower than this, a column of messages would be useless. */
const MESSAGE_WIDTH = 50;

/** Cuts a line to the terminal's width. */
function fit(line: string, columns: number): string {
  const [first = "", rest] = wrapAnsi(line, columns - 1, { hard: true, wordWrap: false, trim: false }).split("\n");
  return rest ? `${first}…` : first;
}

/** The last cell of each row is its message, which on a narrow terminal goes on a line of its own. */
function layOut(rows: readonly string[][]): string[] {
  const { columns } = process.stdout;
  if (!columns) return table(rows);
  const short = table(rows.map((row) => row.slice(0, -1)));
  const isWide = short.every((line) => widthOf(line) + MESSAGE_WIDTH <= columns);
  const below = (at: number, message = rows[at]?.at(-1)) => (at > 0 && message ? [paint("dim", `  ${message}`)] : []);
  return (isWide ? table(rows) : short.flatMap((line, at) => [line, ...below(at)])).map((line) => fit(line, columns));
}

function formatStatus({ items }: StatusTable, room = Infinity): string[] {
  const [worst] = items;
  if (!worst) return ["No handled objects found."];
  const rows = items
    .slice(0, room)
    .map(({ namespace = "", kind, name, status, reason, message = "", since, paused, terminating }) => {
      const flags = [
        terminating && reason !== "Terminating" && "terminating",
        paused && reason !== "Paused" && "paused",
      ];
      const reasons = [reason, ...flags.map((flag) => flag && paint("cyan", `(${flag})`))].filter(Boolean).join(" ");
      return [namespace, `${kind}/${name}`, status ? paintStatus(status) : "-", reasons, age(since), message];
    });
  const head = ["NAMESPACE", "NAME", "READY", "REASON", "SINCE", "MESSAGE"].map((title) => paint("bold", title));
  const next = `levelset why ${worst.kind.toLowerCase()}/${worst.name}${worst.namespace ? ` -n ${worst.namespace}` : ""}`;
  const hint = rankOf(worst) < 2 ? paint("dim", ` Try: ${next}`) : "";
  return [...layOut([head, ...rows]).slice(0, room + 1), "", totals(items) + hint];
}

/** Changes this close together are shown as one. */
const FOLD_MS = 500;

/** Calls `refresh` after each change to a handled kind, and often enough to notice a heartbeat that stops. */
async function follow(session: Session, flags: SelectionFlags, refresh: () => Promise<void>): Promise<never> {
  let changed = Promise.withResolvers<void>();
  const wake = () => changed.resolve();
  const { signal } = new AbortController();
  for (const resource of handledKinds(await requireOperators(session))) {
    onChanges(session.client, { resource, namespace: flags.namespace, signal }, wake);
  }
  setInterval(wake, HEARTBEAT_INTERVAL * 1000);
  for (;;) {
    await changed.promise;
    await sleep(FOLD_MS);
    changed = Promise.withResolvers();
    await refresh();
  }
}

export async function status(session: Session, args: readonly string[], flags: StatusFlags): Promise<void> {
  let last = await readStatus(session, args, flags);
  const isLive = flags.watch && process.stdout.isTTY && !flags.output;
  // Ctrl-C arrives twice, from the terminal and from the launcher, and the second could leave a hidden cursor hidden.
  const redraw = createLogUpdate(process.stdout, { showCursor: true });
  function print(result: StatusTable): void {
    if (!isLive) {
      show(flags, result, formatStatus);
      if (!flags.output) result.warnings.forEach(warn);
      return;
    }
    const screen = render(flags, result, (escaped) => {
      const warnings = escaped.warnings.flatMap((text) => wrap("", `${paint("yellow", "warning:")} ${text}`));
      return [...formatStatus(escaped, Math.max(1, process.stdout.rows - warnings.length - 5)), ...warnings];
    });
    redraw(screen);
  }
  print(last);
  if (!flags.watch) return;
  await follow(session, flags, async () => {
    const next = await readStatus(session, args, flags).catch((error: unknown) => ({
      items: last.items,
      warnings: [`This is out of date, and is being retried. ${describeError(error)}`],
    }));
    if (isLive || JSON.stringify(next) !== JSON.stringify(last)) print(next);
    last = next;
  });
}
