import {
  conditionOf,
  type Kind,
  type Labels,
  met,
  missing,
  type OpenKind,
  pending,
  type ReadContext,
  Service,
  type Stored,
  type Uses,
  unmet,
  type Verdict,
} from "levelset";
import * as z from "zod";
import { Broker } from "../kinds/broker.ts";
import { Channel, InMemoryChannel } from "../kinds/channels.ts";
import { address } from "../kinds/common.ts";
import { type Destination, isHttpUrl, isPem, type Reference, type ResolvedAddress } from "../kinds/destination.ts";
import { Subscription } from "../kinds/subscription.ts";
import { Trigger } from "../kinds/trigger.ts";
import { urlRefusal } from "../refusals.ts";
import { type Settings, settings } from "../settings.ts";

export type Reader<Reads extends Kind = typeof Service> = Omit<
  ReadContext<Uses<Kind, Reads, never, never, Settings>>,
  "mark"
>;

/** What a controller needs in order to follow references. The labels are those of Knative's own aggregated roles. */
export const readsReferences = {
  settings,
  // `follow` refuses other namespaces unless KNATIVE_CROSS_NAMESPACE_REFERENCES is set.
  crossNamespace: true,
  openReferences: {
    kinds: [Service, Broker, Trigger, Channel, InMemoryChannel, Subscription],
    readRoles: [{ "duck.knative.dev/addressable": "true" }, { "duck.knative.dev/source": "true" }] as Labels[],
  },
};

/** The same, for a controller that also writes to channels of other kinds. */
export const followsReferences = {
  ...readsReferences,
  openReferences: { ...readsReferences.openReferences, writeRoles: [{ "duck.knative.dev/channelable": "true" }] },
};

export interface Resolution extends ResolvedAddress {
  verdict: Verdict;
}

export function describe({ kind, name, namespace }: Pick<Reference, "kind" | "name" | "namespace">): string {
  return `${kind} ${name}${namespace ? ` in namespace ${namespace}` : ""}`;
}

/** The kind of a reference, or why there is none. */
export async function kindOf(
  ctx: Pick<Reader, "discover">,
  ref: Reference,
  reason: string,
): Promise<OpenKind | Verdict> {
  const { apiVersion } = ref;
  if (!apiVersion)
    return unmet(reason, `${describe(ref)} is named by its group, which is not supported. Set apiVersion.`);
  const ifRefused = (cause: string) => unmet(reason, `${describe(ref)}: ${cause}`);
  const kind = await ctx.discover({ apiVersion, kind: ref.kind }, { namespace: ref.namespace, ifRefused });
  return kind ?? missing(reason, `${describe(ref)} does not exist: the cluster has no such kind in ${apiVersion}.`);
}

function isInForbiddenNamespace(
  { settings }: Reader,
  ownNamespace: string | undefined,
  { namespace }: Reference,
): boolean {
  return Boolean(namespace) && namespace !== ownNamespace && !settings.KNATIVE_CROSS_NAMESPACE_REFERENCES;
}

/** The object that a reference names, or why there is none. */
export async function follow(
  ctx: Reader,
  ownNamespace: string | undefined,
  ref: Reference,
  reason: string,
): Promise<{ found: Stored<OpenKind> } | Verdict> {
  // Refuse before reading: the author may not be allowed to know whether the target exists.
  if (isInForbiddenNamespace(ctx, ownNamespace, ref)) {
    const wayOut = "Give its URL as uri, or set KNATIVE_CROSS_NAMESPACE_REFERENCES=true on the operator.";
    return unmet(reason, `${describe(ref)} is outside this namespace. ${wayOut}`);
  }
  const kind = await kindOf(ctx, ref, reason);
  if ("status" in kind) return kind;
  const found = await ctx.get(kind, ref.name, ref);
  return found ? { found } : missing(reason, `${describe(ref)} does not exist.`);
}

const addressable = z.object({
  address: address.optional().catch(undefined),
  addresses: z.array(address).catch([]),
});

type Address = z.output<typeof address>;

export function addressOf({ status = {} }: { status?: object }, name?: string): Address | undefined {
  const { address, addresses } = addressable.parse(status);
  const chosen = name ? addresses.find((each) => each.name === name) : (address ?? addresses[0]);
  return chosen && isHttpUrl(chosen.url) ? chosen : undefined;
}

function withoutAddress(target: Stored<OpenKind>, ref: Reference, reason: string): Verdict {
  const lack = `${describe(ref)} has no ${ref.address ? `address named ${ref.address}` : "status.address.url"}`;
  const ready = conditionOf(target, "Ready");
  const cause = ready?.message ? `: ${ready.message}` : ".";
  if (!ready) return missing(reason, `${lack}.`);
  return ready.status === "Unknown" ? pending(reason, `${lack} yet${cause}`) : unmet(reason, lack + cause);
}

/** Whether a URL in status was resolved from this reference, judged by the target's name in its host or path. */
function wasFoundFor(known: string, { name, namespace }: Reference, relative: string | undefined): boolean {
  const { hostname = "", pathname = "" } = URL.parse(known) ?? {};
  const isInHost = [name, `${name}-kn-channel`].some((each) => hostname.startsWith(`${each}.${namespace}.`));
  if (relative) return isInHost && known.endsWith(relative);
  return (isInHost && pathname === "/") || pathname.endsWith(`/${namespace}/${name}`);
}

async function locate(
  ctx: Reader,
  ownNamespace: string | undefined,
  { ref, uri, CACerts }: Destination,
  reason: string,
  last: ResolvedAddress,
): Promise<Resolution> {
  if (!ref) return { verdict: met(), uri, CACerts };
  // Knative resolves some references that we do not. Keep the address that it found, so that a takeover stops no
  // delivery.
  if ((!ref.apiVersion || isInForbiddenNamespace(ctx, ownNamespace, ref)) && wasFoundFor(last.uri ?? "", ref, uri)) {
    const message = `${describe(ref)} is not looked up, so the address that was last found for it is kept.`;
    return { verdict: met("AddressKept", message), uri: last.uri, CACerts: CACerts ?? last.CACerts };
  }
  const target = await follow(ctx, ownNamespace, ref, reason);
  if (!("found" in target)) return { verdict: target };
  const base: Address | undefined =
    ref.apiVersion === Service.apiVersion
      ? { url: `http://${ref.name}.${ref.namespace ?? ownNamespace}.svc.${ctx.settings.KNATIVE_CLUSTER_DOMAIN}` }
      : addressOf(target.found, ref.address);
  if (!base) return { verdict: withoutAddress(target.found, ref, reason) };
  if (!CACerts && base.CACerts && !isPem(base.CACerts))
    return { verdict: unmet(reason, `${describe(ref)} has CACerts in its address that are not in PEM.`) };
  return { verdict: met(), uri: uri ? new URL(uri, base.url).href : base.url, CACerts: CACerts ?? base.CACerts };
}

/**
 * Resolves a destination to a URL. A literal `uri` is used as it is, with no DNS look-up. `last` is the address in
 * status.
 */
export async function resolve(
  ctx: Reader,
  ownNamespace: string | undefined,
  to: Destination,
  reason: string,
  last: ResolvedAddress,
): Promise<Resolution> {
  const located = await locate(ctx, ownNamespace, to, reason, last);
  const refusal = located.uri && urlRefusal(located.uri, ownNamespace, ctx.settings);
  return refusal
    ? { verdict: unmet("DestinationUnreachable", to.ref ? `${describe(to.ref)}: ${refusal}` : refusal) }
    : located;
}

export async function resolveSink(
  ctx: Reader,
  ownNamespace: string | undefined,
  sink: Destination | undefined,
  last: ResolvedAddress,
  reason = "UnableToGetTheDeadLetterSinksURI",
): Promise<Resolution> {
  if (sink) return resolve(ctx, ownNamespace, sink, reason, last);
  return {
    verdict: met(
      "DeadLetterSinkNotConfigured",
      "No dead-letter sink is set, so events that fail go to the operator's dead-letter queue.",
    ),
  };
}
