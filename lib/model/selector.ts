import type { Controller, Match } from "./controller.ts";
import { effectiveNamespaceOf, type Labels, type Metadata } from "./object.ts";
import { valueAt } from "./schema/path.ts";

interface Requirement {
  key: string;
  /** Absent when only the key's presence counts. */
  values?: string[];
  negated: boolean;
}

export type Selector = readonly Requirement[];

/** Which objects an operator handles. */
export interface Scope {
  namespaces?: readonly string[] | undefined;
  selector?: Selector | undefined;
}

const KEY = "((?:[a-z0-9.-]+/)?[A-Za-z0-9][\\w.-]*)";
const PRESENCE = new RegExp(`^(!?)\\s*${KEY}$`);
const EQUALITY = new RegExp(`^${KEY}\\s*(!=|==?)\\s*([\\w.-]*)$`);
const MEMBERSHIP = new RegExp(`^${KEY}\\s+(in|notin)\\s*\\(([\\w.,\\s-]+)\\)$`);

function parseRequirement(text: string): Requirement | undefined {
  const [, bang, present] = PRESENCE.exec(text) ?? [];
  if (present) return { key: present, negated: bang === "!" };
  const [, key, operator, values = ""] = EQUALITY.exec(text) ?? MEMBERSHIP.exec(text) ?? [];
  if (!key) return undefined;
  return {
    key,
    values: values.split(",").map((value) => value.trim()),
    negated: operator === "!=" || operator === "notin",
  };
}

/** Reads kubectl's `-l` syntax. Undefined if the text is not a selector. */
export function parseSelector(text: string): Selector | undefined {
  const requirements = text.split(/,(?![^()]*\))/).map((part) => parseRequirement(part.trim()));
  return requirements.every((each) => each !== undefined) ? requirements : undefined;
}

function lookUp(entries: Labels | undefined, key: string): string | undefined {
  return entries && Object.hasOwn(entries, key) ? entries[key] : undefined;
}

function satisfies(labels: Labels | undefined, { key, values, negated }: Requirement): boolean {
  const value = lookUp(labels, key);
  return (value !== undefined && (values?.includes(value) ?? true)) !== negated;
}

export function matchesSelector(selector: Selector, labels: Labels | undefined): boolean {
  return selector.every((requirement) => satisfies(labels, requirement));
}

function matches(entries: Labels | undefined, match: Match = {}): boolean {
  return Object.entries(match).every(([key, wanted]) =>
    wanted === true ? lookUp(entries, key) !== undefined : lookUp(entries, key) === wanted,
  );
}

/** Whether an object is within the operator's scope and the controller's selection. */
export function isSelected(controller: Controller, scope: Scope, metadata: Metadata): boolean {
  const { apiVersion, kind } = controller.kind;
  const namespace = effectiveNamespaceOf({ apiVersion, kind, metadata });
  return (
    (namespace === undefined || (scope.namespaces?.includes(namespace) ?? true)) &&
    matchesSelector(scope.selector ?? [], metadata.labels) &&
    matches(metadata.labels, controller.select?.labels) &&
    matches(metadata.annotations, controller.select?.annotations)
  );
}

/** Whether an object matches a field selector of equalities, as the client writes one. */
export function matchesFields(selector: string | undefined, object: object): boolean {
  const terms = selector?.split(/(?<!\\),/).map((term) => term.split(/(?<!\\)=/)) ?? [];
  return terms.every(
    ([field = "", value = ""]) => String(valueAt(object, field.split(".")) ?? "") === value.replace(/\\(.)/g, "$1"),
  );
}
