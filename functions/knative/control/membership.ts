import { hash } from "node:crypto";
import { type Decoded, type OpenKind, unmet, type Verdict } from "levelset";
import { Channel, Crd, InMemoryChannel, type Subscriber } from "../kinds/channels.ts";
import { type Reference, withSink } from "../kinds/destination.ts";
import type { Physical, Subscription } from "../kinds/subscription.ts";
import { isOfKind } from "../names.ts";
import { describe, kindOf, type Reader } from "./resolve.ts";

/**
 * An annotation on a channel's Service: a digest of the channel's state that Subscriptions depend on. They watch the
 * Service instead of the channel, which changes whenever a Subscription is added.
 */
export const CHANNEL_DIGEST_ANNOTATION = "levelset.dev/channel-terms";

export function digest(...parts: unknown[]): string {
  return hash("sha256", JSON.stringify(parts)).slice(0, 32);
}

export function channelDigestOf(channelUid: string, isReady: boolean, sinkUri?: string, sinkCACerts?: string): string {
  return digest(channelUid, isReady, sinkUri, sinkCACerts);
}

/** A Subscription's entry in its channel's `spec.subscribers`. */
export function subscriberFor({ metadata, spec }: Decoded<typeof Subscription>, physical: Physical): Subscriber {
  const { deadLetterSinkUri, deadLetterSinkCACerts, subscriberUri, subscriberCACerts, replyUri, replyCACerts } =
    physical;
  return {
    uid: metadata.uid,
    name: metadata.name,
    generation: metadata.generation,
    subscriberUri,
    subscriberCACerts,
    replyUri,
    replyCACerts,
    delivery: withSink(spec.delivery, deadLetterSinkUri, deadLetterSinkCACerts),
  };
}

/** The kind that a channel reference names, or a verdict that says why it is not a channel. */
export async function channelKindOf(
  ctx: Reader<typeof Crd>,
  ref: Reference,
  reason: string,
): Promise<OpenKind | Verdict> {
  const kind = await kindOf(ctx, ref, reason);
  if ("status" in kind || isOfKind(kind, InMemoryChannel)) return kind;
  const crd = isOfKind(kind, Channel) ? undefined : await ctx.get(Crd, `${kind.plural}.${kind.group}`);
  const isChannel =
    crd?.metadata.labels?.["messaging.knative.dev/subscribable"] === "true" ||
    crd?.spec.versions.some(({ schema }) => schema?.openAPIV3Schema?.properties?.spec?.properties?.subscribers);
  const rule =
    "that takes a kind other than Channel, whose CRD has spec.subscribers or the label messaging.knative.dev/subscribable=true";
  return isChannel ? kind : unmet(reason, `${describe(ref)} cannot carry events: ${rule}.`);
}
