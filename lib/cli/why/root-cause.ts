import { rankOf } from "../cluster/health.ts";
import type { Node } from "./node.ts";

/** With these reasons, the cause is in the object's own reconcile, not in what it reads or owns. */
const OWN_FAULTS = [
  ...["InvalidSpec", "Forbidden", "Paused", "NotReconciled", "ReconcileFailed", "ReconcileCrashed", "TimedOut"],
  ...["CleanupFailed", "ChildConflict", "ChildRefused", "PatchRefused", "ImmutableField", "NamespaceNotAllowed"],
];

/** Lists and ReplicaSets have no health of their own, so their items are considered instead. */
function candidatesIn({ children }: Node): Node[] {
  return children.flatMap((child) => (child.absent || rankOf(child) < 2 ? child : candidatesIn(child)));
}

/** The candidates that a message names, best match first: by kind and name, by name, then missing objects by kind. */
function namedIn(text: string, candidates: readonly Node[]): Node[][] {
  const words: string[] =
    text
      .toLowerCase()
      .replace(/\bnamespace "?[\w-]+/g, "")
      .match(/[\w.-]*\w/g) ?? [];
  const byName = candidates.filter(({ name, kind }) => words.includes(name || kind.toLowerCase()));
  const hasKind = ({ kind }: Node) => words.includes(kind.toLowerCase());
  return [byName.filter(hasKind), byName, candidates.filter((each) => each.absent && hasKind(each))];
}

/** The children that cause a node's problem. The node's own messages decide first, since many reads are optional. */
function directCausesOf(node: Node): Node[] {
  if (node.terminating) return candidatesIn(node);
  if (OWN_FAULTS.includes(node.reason ?? "")) return [];
  if (node.relation === "finalizer" && node.status === "False") return [];
  const candidates = candidatesIn(node);
  // A child that is only progressing cannot be the cause of a failure.
  const badEnough = candidates.filter((each) => each.absent || rankOf(each) <= rankOf(node));
  const troubles = node.conditions?.filter(({ good }) => !good).map(({ message }) => message) ?? [];
  const guesses = [
    candidates.filter(({ relation }) => relation === "waits for"),
    ...namedIn([node.message, ...troubles].join(" "), badEnough),
    ...namedIn(node.message ?? "", candidates),
    badEnough.filter(({ relation }) => relation === "owns"),
  ];
  return guesses.find((guess) => guess.length > 0) ?? [];
}

/** Marks and returns the root causes in a tree. */
export function markRootCauses(top: Node): Node[] {
  const opened = new Map<string, Node>();
  const idOf = ({ kind, namespace, name }: Node) => `${kind}/${namespace}/${name}`;
  const index = (node: Node) => {
    if (!node.repeated) opened.set(idOf(node), node);
    node.children.forEach(index);
  };
  index(top);

  const visited = new Set<Node>();
  function causesOf(node: Node, path: readonly Node[]): Node[] {
    if (visited.has(node)) return [];
    visited.add(node);
    const direct = directCausesOf(node).map((child) => (child.repeated && opened.get(idOf(child))) || child);
    // Two objects that wait for each other must not leave the tree without a cause.
    const further = direct.filter((child) => child !== node && !path.includes(child));
    if (further.length > 0) return further.flatMap((child) => causesOf(child, [...path, node]));
    node.rootCause = true;
    return [node];
  }
  return rankOf(top) < 2 ? causesOf(top, []) : [];
}
