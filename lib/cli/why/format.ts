import { titleOf } from "../cluster/targets.ts";
import { age, BAD, GOOD, NEUTRAL, paint, paintStatus, UNSURE, wrap } from "../cluster/terminal.ts";
import type { Node, ShownCondition } from "./node.ts";

export interface Explanation {
  object: Node;
  rootCauses: Omit<Node, "children" | "conditions" | "events">[];
  warnings: string[];
}

const MAX_CAUSES = 5;

function nameOf(node: Explanation["rootCauses"][number], home: string | undefined): string {
  if (!node.kind) return node.name;
  return titleOf({ ...node, name: node.name || "*" }, home);
}

function headline(node: Node, home: string | undefined): string {
  const { relation, status, reason, since, absent, rootCause } = node;
  const sign = status === "True" ? GOOD : status === "False" || (absent && rootCause) ? BAD : status ? UNSURE : NEUTRAL;
  const parts = [
    `${sign} ${relation ? `${paint("dim", relation)} ` : ""}${paint("bold", nameOf(node, home))}`,
    absent && paint(rootCause ? "red" : "dim", "does not exist"),
    status && paintStatus(status, status === "True" ? (reason ?? "Ready") : (reason ?? "NotReady")),
    status !== "True" && age(since) && paint("dim", `for ${age(since)}`),
    node.paused && paint("cyan", "paused"),
    node.note && paint("dim", `(${node.note})`),
    rootCause && paint(["bold", "red"], "◀ root cause"),
  ];
  return parts.filter(Boolean).join("  ");
}

function conditionLines(
  indent: string,
  { type, status, reason, message, good }: ShownCondition,
  said: string | undefined,
) {
  const sign = good === undefined ? (status === "Unknown" ? UNSURE : NEUTRAL) : good ? GOOD : BAD;
  const isNews = !good && message && message !== said && reason !== "NotChecked";
  const head = `${indent}${sign} ${type}=${status}${reason ? paint("dim", `  ${reason}`) : ""}`;
  return [head, ...(isNews ? wrap(`${indent}  `, message) : [])];
}

function linesOf(node: Node, home: string | undefined, lead: string, indent: string): string[] {
  const { children, conditions = [], events = [], message, more } = node;
  const body = `${indent}${children.length > 0 ? paint("dim", "│") : " "} `;
  // The finalizers listed below it give the details.
  const isSaidBelow = node.terminating && children.length > 0;
  return [
    lead + headline(node, home),
    ...(message && node.status !== "True" && !isSaidBelow && !node.repeated ? wrap(body, message) : []),
    ...(isSaidBelow ? [] : conditions.flatMap((condition) => conditionLines(body, condition, message))),
    ...events.flatMap((event) =>
      wrap(body, `${paint("yellow", `! ${event.reason}`)} ${paint("dim", `${age(event.at)} ago`)}  ${event.message}`),
    ),
    ...children.flatMap((child, at) => {
      const isLast = at === children.length - 1 && !more;
      const within = node.kind === "Namespace" ? node.name : (node.namespace ?? home);
      return linesOf(
        child,
        within,
        indent + paint("dim", isLast ? "└─ " : "├─ "),
        indent + paint("dim", isLast ? "   " : "│  "),
      );
    }),
    ...(more ? [indent + paint("dim", `└─ and ${more} more`)] : []),
  ];
}

export function formatExplanation({ object, rootCauses }: Explanation): string[] {
  const causes = rootCauses.map((cause) => {
    const name = cause.on
      ? `finalizer ${cause.name} on ${titleOf(cause.on, object.namespace)}`
      : nameOf(cause, object.namespace);
    const what = cause.absent ? " does not exist." : `: ${cause.message ?? cause.reason ?? "it is not ready."}`;
    return `${paint(["bold", "red"], "Root cause:")} ${name}${what}`;
  });
  const distinct = [...new Set(causes)];
  const more = distinct.length > MAX_CAUSES ? [`And ${distinct.length - MAX_CAUSES} more, marked above.`] : [];
  const summary = [...distinct.slice(0, MAX_CAUSES).flatMap((line) => wrap("", line)), ...more];
  return [...linesOf(object, undefined, "", ""), ...(summary.length > 0 ? ["", ...summary] : [])];
}
