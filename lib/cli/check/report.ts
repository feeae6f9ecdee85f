import type { Kind } from "../../model/kind.ts";
import { isJsonObject, type RawObject } from "../../model/object.ts";
import { type PlacedFault, sentences } from "../../model/schema/faults.ts";
import { type Path, printable, valueAt } from "../../model/schema/path.ts";
import { type TakeoverRule, takeoverWarnings } from "../../model/takeover.ts";
import { count } from "../cluster/terminal.ts";
import { readDocuments } from "./documents.ts";
import { checkObject } from "./objects.ts";
import type { Source } from "./sources.ts";

export interface Finding {
  severity: "error" | "warning";
  file: string;
  line?: number;
  column?: number;
  /** As `Kind/name`. */
  object?: string;
  path?: string;
  message: string;
}

export interface Report {
  checked: number;
  /** Documents that are of other kinds. */
  skipped: number;
  skippedKinds: string[];
  findings: Finding[];
}

/** A document's objects and where they are: itself, or the items of a List. */
export function objectsIn(value: unknown, at: Path = []): { object: unknown; at: Path }[] {
  if (!isJsonObject(value) || !String(value.kind).endsWith("List") || !Array.isArray(value.items))
    return [{ object: value, at }];
  // The items of a typed list, as the API server sends it, may leave their type to the list.
  const implied = value.kind === "List" ? {} : { apiVersion: value.apiVersion, kind: String(value.kind).slice(0, -4) };
  return value.items.flatMap((item, index) =>
    objectsIn(isJsonObject(item) ? { ...implied, ...item } : item, [...at, "items", index]),
  );
}

function isObject(value: unknown): value is RawObject {
  return isJsonObject(value) && typeof value.apiVersion === "string" && isJsonObject(value.metadata);
}

function titleOf(object: unknown): string | undefined {
  const parts = [valueAt(object, ["kind"]), valueAt(object, ["metadata", "name"])];
  return (
    parts
      .filter((part) => typeof part === "string")
      .join("/")
      .slice(0, 300) || undefined
  );
}

export function positionsIn(text: string) {
  const starts = [0, ...Array.from(text.matchAll(/\r\n?|\n/g), (match) => match.index + match[0].length)];
  return (offset: number) => {
    const index = starts.findLastIndex((start) => start <= offset);
    return { line: index + 1, column: offset - (starts[index] ?? 0) + 1 };
  };
}

export function checkSource(kinds: Kind[], source: Source, rules: readonly TakeoverRule[] = []): Report {
  const { file, named } = source;
  if ("problem" in source)
    return {
      checked: 0,
      skipped: 0,
      skippedKinds: [],
      findings: [{ severity: "error", file, message: source.problem }],
    };
  const report: Report = { checked: 0, skipped: 0, skippedKinds: [], findings: [] };
  const positionOf = positionsIn(source.text);
  for (const reading of readDocuments(source.text)) {
    const add = (severity: Finding["severity"], offset: number, what: Pick<Finding, "object" | "path" | "message">) =>
      report.findings.push({ severity, file, ...positionOf(reading.start + offset), ...what });
    if ("problem" in reading) {
      add("error", reading.problem.offset, { message: reading.problem.message });
      continue;
    }
    const { tree } = reading;
    const checkedBefore = report.checked;
    for (const { object, at } of objectsIn(tree.value)) {
      const isManifest = named || ["apiVersion", "kind"].some((field) => valueAt(object, [field]) !== undefined);
      const found = isManifest ? checkObject(kinds, object) : undefined;
      report[found ? "checked" : "skipped"]++;
      const kind = valueAt(object, ["kind"]);
      if (!found && typeof kind === "string") report.skippedKinds.push(kind);
      const place = (severity: Finding["severity"], { path, steps = path.split("."), message }: PlacedFault) =>
        add(severity, tree.locate([...at, ...steps]), {
          object: titleOf(object),
          path: path || undefined,
          message: sentences(message),
        });
      for (const fault of found?.faults ?? []) place("error", fault);
      for (const warning of found?.warnings ?? []) place("warning", warning);
      for (const message of isObject(object) && !found?.faults.length ? takeoverWarnings(rules, object) : [])
        place("warning", { path: "", steps: [], message });
    }
    if (report.checked > checkedBefore)
      for (const { offset, message } of tree.repeats.values()) add("warning", offset, { message });
  }
  report.findings.sort((a, b) => (a.line ?? 0) - (b.line ?? 0));
  return report;
}

/** One line for each finding, in the form that editors and CI logs link, and then the totals. */
export function formatReport({ checked, skipped, skippedKinds, findings }: Report): string {
  const lines = findings.map(({ file, line, column, severity, object, path, message }) =>
    printable([line ? `${file}:${line}:${column}` : file, severity, object, path, message].filter(Boolean).join(": ")),
  );
  const errors = findings.filter(({ severity }) => severity === "error").length;
  const totals = `Checked ${count(checked, "object")}: ${count(errors, "error")}, ${count(findings.length - errors, "warning")}.`;
  const kinds = skippedKinds.length > 0 ? `: ${printable(skippedKinds.join(", "))}` : "";
  return [...lines, skipped > 0 ? `${totals} Skipped ${skipped} of other kinds${kinds}.` : totals].join("\n");
}
