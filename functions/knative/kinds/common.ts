import { isDeepStrictEqual } from "node:util";
import { conditionOf, type KubeObject } from "levelset";
import * as z from "zod";

const optionalText = z.string().optional();

export const address = z.object({ name: optionalText, url: z.string(), CACerts: optionalText, audience: optionalText });

export const annotations = z.record(z.string(), z.string());

export const sinkStatus = { deadLetterSinkUri: optionalText, deadLetterSinkCACerts: optionalText };

export const addressableStatus = {
  address: address.optional().describe("Where events are accepted."),
  addresses: z.array(address).optional(),
  annotations,
  ...sinkStatus,
};

export const UNAUTHENTICATED_ANNOTATION = "levelset.dev/allow-unauthenticated";

/** Whether Knative requires an OIDC token from senders, and the allow-unauthenticated annotation is not set. */
export function isProtected(object: { metadata: { annotations?: Record<string, string> }; status?: unknown }): boolean {
  const { address } = (object.status ?? {}) as { address?: { audience?: unknown } };
  return Boolean(address?.audience) && object.metadata.annotations?.[UNAUTHENTICATED_ANNOTATION] !== "true";
}

export const NO_AUTHENTICATION = "AuthenticationNotSupported";

/**
 * Whether anyone may post to it. It gets an address only after its controller has checked for Knative's authentication.
 */
export function isOpen(object: KubeObject & { status?: { address?: unknown } }): boolean {
  const isRefused = conditionOf(object, "Addressable")?.reason === NO_AUTHENTICATION;
  return Boolean(object.status?.address) && !isRefused && !isProtected(object);
}

/** Conditions about parts that only Knative has. They are never marked, so a takeover removes them. */
export function knativeOnlyConditions<const Type extends string>(...types: Type[]) {
  return Object.fromEntries(types.map((type) => [type, "informational"])) as Record<Type, "informational">;
}

export const URL_COLUMN = { name: "URL", jsonPath: ".status.address.url" };
export const AGE_COLUMN = { name: "Age", jsonPath: ".metadata.creationTimestamp", type: "date" } as const;

export function authorAnnotations(apiVersion: string): [creator: string, lastModifier: string] {
  const [group] = apiVersion.split("/");
  return [`${group}/creator`, `${group}/lastModifier`];
}

interface Authored {
  metadata: { annotations?: Record<string, string> };
  spec: unknown;
}

/** Notes who made the object and who last changed its spec. Only admission knows that. Call it after other defaults. */
export function noteAuthor(apiVersion: string, draft: Authored, by: { user?: string; previous?: Authored }): void {
  const { user, previous } = by;
  if (!user) return;
  const [creator, lastModifier] = authorAnnotations(apiVersion);
  const before = previous?.metadata.annotations;
  const authors = {
    [creator]: previous ? before?.[creator] : user,
    [lastModifier]: previous && isSame(previous.spec, draft.spec) ? before?.[lastModifier] : user,
  };
  const entries = Object.entries({ ...draft.metadata.annotations, ...authors });
  draft.metadata.annotations = Object.fromEntries(
    entries.flatMap(([key, value]) => (value === undefined ? [] : [[key, value]])),
  );
}

/** Equal as JSON, where an undefined field is an absent one. */
export function isSame(a: unknown, b: unknown): boolean {
  const plain = (value: unknown) =>
    JSON.parse(JSON.stringify([value], (_key, each) => (typeof each === "bigint" ? `${each}n` : each)));
  return isDeepStrictEqual(plain(a), plain(b));
}
