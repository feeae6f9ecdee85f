import { styleText } from "node:util";
import { createLogUpdate } from "log-update";
import { printable } from "../../model/schema/path.ts";
import { truncate } from "../../model/text.ts";

export interface Row {
  namespace: string;
  object: string;
  ready: string;
  reason: string;
  message: string;
}

/** Lines that scroll, above a table that stays current. All text is shown as text, whoever wrote it. */
export interface Screen {
  print(text: string): void;
  show(rows: readonly Row[]): void;
  /** In a pipe, holds back the rows of these namespaces until the next call, so that they do not interrupt a demo. */
  holdBack(namespaces: readonly string[]): void;
  close(): void;
}

type Output = NodeJS.WritableStream & { isTTY?: boolean; columns?: number; rows?: number };

const HEADINGS: Row = {
  namespace: "NAMESPACE",
  object: "OBJECT",
  ready: "READY",
  reason: "REASON",
  message: "MESSAGE",
};
const COLUMNS = ["namespace", "object", "ready", "reason"] as const;
const WIDEST_CELL = 48;
/** A pipe cannot be redrawn, so its columns start wide enough for most later rows. */
const PIPE_WIDTHS = [12, 24, 7, 20];

const asText = (text: string) => text.split("\n").map(printable).join("\n");
const idOf = (row: Row) => `${row.namespace} ${row.object}`;
const rank = (row: Row) => ({ False: 0, True: 2 })[row.ready] ?? 1;

const cell = (text: string) => truncate(printable(text), WIDEST_CELL);

function widthsOf(rows: readonly Row[], least: readonly number[] = []): number[] {
  return COLUMNS.map((column, index) =>
    rows.reduce((max, row) => Math.max(max, cell(row[column]).length), least[index] ?? 0),
  );
}

function formatRows(rows: readonly Row[], widths = widthsOf(rows)): string[] {
  return rows.map((row) => {
    const cells = COLUMNS.map((column, index) => cell(row[column]).padEnd(widths[index] ?? 0));
    return [...cells, printable(row.message.replace(/\s+/g, " "))].join("  ").trimEnd();
  });
}

/** Redraws the table in place, worst rows first. */
function terminalScreen(output: Output): Screen {
  const live = createLogUpdate(output, { showCursor: true });
  let rows: readonly Row[] = [];

  function draw(): void {
    if (rows.length === 0) {
      live.clear();
      return;
    }
    const room = Math.max(3, Math.floor((output.rows || 24) / 2));
    const shown = [HEADINGS, ...rows.slice(0, room)];
    const lines = formatRows(shown).map((line, index) => {
      const style = index === 0 ? "bold" : ((["red", "yellow", "green"] as const)[rank(shown[index] as Row)] ?? "bold");
      return styleText(style, truncate(line, output.columns || 80), { stream: output });
    });
    const more = rows.length > room ? [`… and ${rows.length - room} more`] : [];
    live(["", ...lines, ...more].join("\n"));
  }

  return {
    print(text) {
      // `persist` would wrap the text, and so break a path that the user wants to copy.
      live.clear();
      output.write(`${asText(text)}\n`);
      draw();
    },
    show(next) {
      rows = next.toSorted((a, b) => rank(a) - rank(b) || idOf(a).localeCompare(idOf(b)));
      draw();
    },
    holdBack() {},
    close() {
      live.done();
      rows = [];
    },
  };
}

/** For a file or a pipe: a line for each change of Ready or Reason. The headings come again if a column must widen. */
function plainScreen(output: Output): Screen {
  let latest: readonly Row[] = [];
  let heldBack: readonly string[] = [];
  let printed = new Map<string, Row>();
  let widths: number[] | undefined;

  function printChanges(): void {
    const rows = latest.filter((row) => !heldBack.includes(row.namespace));
    const before = printed;
    printed = new Map(rows.map((row) => [idOf(row), row]));
    const changed = rows.filter((row) => {
      const old = before.get(idOf(row));
      return old?.ready !== row.ready || old.reason !== row.reason;
    });
    const deleted = [...before.values()].filter((row) => !printed.has(idOf(row)));
    const news = [...changed, ...deleted.map((row) => ({ ...row, ready: "-", reason: "(deleted)", message: "" }))];
    if (news.length === 0) return;
    const needed = widthsOf(news, widths ?? PIPE_WIDTHS);
    const headings = String(needed) === String(widths) ? [] : [HEADINGS];
    widths = needed;
    for (const line of formatRows([...headings, ...news], widths)) output.write(`  ${line}\n`);
  }

  return {
    print(text) {
      output.write(`${asText(text)}\n`);
    },
    show(rows) {
      latest = rows.toSorted((a, b) => idOf(a).localeCompare(idOf(b)));
      printChanges();
    },
    holdBack(namespaces) {
      heldBack = namespaces;
      printChanges();
    },
    close() {
      latest = [];
      printed.clear();
    },
  };
}

export function createScreen(output: Output): Screen {
  return output.isTTY && process.env.TERM !== "dumb" ? terminalScreen(output) : plainScreen(output);
}
