import { hash } from "node:crypto";

export const PAUSE_ANNOTATION = "levelset.dev/paused";
/** Set to "disabled" on a namespace, it turns admission off there. */
export const ADMISSION_LABEL = "levelset.dev/admission";
/** Holds the fields that an object's present version cannot. */
export const CONVERSION_ANNOTATION = "levelset.dev/conversion";
/** The field that holds the same data in status, and on an object whose annotations are full. */
export const CONVERSION_FIELD = "levelsetConversion";

/** A short, stable digest in hex. Stored names depend on it, so it may never change. */
export function digest(text: string, length = 32): string {
  return hash("sha256", text).slice(0, length);
}

export const NAMESPACE_NAME = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;

const DNS_LABEL = /^[a-z]([-a-z0-9]*[a-z0-9])?$/;

export function requireLabel(what: string, value: unknown, limit: number): void {
  if (typeof value === "string" && DNS_LABEL.test(value) && value.length <= limit) return;
  throw new Error(
    `${what} takes up to ${limit} lower-case letters, digits and dashes, and starts with a letter. Got ${JSON.stringify(value)}.`,
  );
}

/**
 * A name that is legal for any kind, Services included: `owner + suffix` where that is legal, else a cleaned and
 * shortened form with a hash, so that different inputs stay different.
 *
 * @example
 * childName("shop", "-service"); // "shop-service"
 */
export function childName(owner: string, suffix = "", limit = 63): string {
  const plain = owner + suffix;
  if (plain.length <= limit && DNS_LABEL.test(plain)) return plain;
  const clean = (text: string) => text.toLowerCase().replace(/[^a-z0-9]+/g, "-");
  const tail = `-${digest(plain, 10)}${clean(suffix).slice(0, Math.floor(limit / 2) - 1)}`.replace(/-+$/, "");
  const head = clean(owner).replace(/^(?![a-z])/, "x");
  return head.slice(0, limit - tail.length).replace(/-+$/, "") + tail;
}

/** Whether the API server could hold an object of this name. Anything else must not reach a URL path. */
export function isObjectName(name: string): boolean {
  return (
    name !== "" && name !== "." && name !== ".." && name.length <= 253 && !/[/%]/.test(name) && name.isWellFormed()
  );
}

export const OWNER_LABEL_SUFFIX = ".levelset.dev/owner";

/** Everything that an operator stores under its name. Users' clusters hold these, so they may never change. */
export function namesOf(operator: string) {
  const domain = `${operator}.levelset.dev`;
  return {
    fieldManager: `levelset-${operator}`,
    ownerLabel: operator + OWNER_LABEL_SUFFIX,
    holderLabel: `${domain}/holder`,
    /** On a child that can hold data, whose author lets it be pruned. */
    pruneAnnotation: `${domain}/prune`,
    concurrencyAnnotation: `${domain}/concurrency`,
    claimAnnotation: `${domain}/claim`,
    /** ClusterRoles with these two labels, set to "true", give rights to the kinds that users name in references. */
    readLabel: `${domain}/aggregate-to-read`,
    writeLabel: `${domain}/aggregate-to-write`,
    heartbeatLease: `${operator}-relay`,
    leaderLease: `${operator}-leader`,
    finalizer: (controller: { name: string; finalizer?: string }) =>
      controller.finalizer ?? `${domain}/${controller.name}`,
    readSetAnnotation: (controller: { name: string }) => `${domain}/reads.${controller.name}`,
    concurrencyLease: (id: string) => `${operator}-concurrency-${id}`,
    claimLease: (thing: string) => `${operator}-claim-${digest(thing)}`,
  };
}

export type Names = ReturnType<typeof namesOf>;
