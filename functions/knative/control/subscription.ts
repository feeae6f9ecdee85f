import {
  conditionOf,
  controller,
  type Decoded,
  met,
  missing,
  type OpenKind,
  pending,
  type ReconcileContext,
  Service,
  type Uses,
  unmet,
  type Verdict,
} from "levelset";
import { Channel, Crd, InMemoryChannel } from "../kinds/channels.ts";
import { isSame } from "../kinds/common.ts";
import type { Reference } from "../kinds/destination.ts";
import { isOrphaned, type Physical, Subscription } from "../kinds/subscription.ts";
import { channelServiceName, isOfKind, ownerName, TRIGGER_LABEL } from "../names.ts";
import type { Settings } from "../settings.ts";
import { joinedChannel, joinForeign, leaveForeign } from "./foreign-channel.ts";
import { CHANNEL_DIGEST_ANNOTATION, channelDigestOf, channelKindOf, digest, subscriberFor } from "./membership.ts";
import { describe, followsReferences, type Reader, resolve, resolveSink } from "./resolve.ts";
import { lastReadiness, lastSink, sinkFields } from "./status.ts";
import { markUnsupported } from "./unsupported.ts";

type Reads = typeof Channel | typeof InMemoryChannel | typeof Service | typeof Crd;
type Context = ReconcileContext<Uses<typeof Subscription, Reads, never, never, Settings>>;
type Self = Decoded<typeof Subscription>;

/** In status.annotations, which Knative's own CRD keeps too: a digest of what the channel accepted. */
const ACCEPTED = "levelset.dev/accepted";
const NO_CHANNEL = "ChannelReferenceFailed";
const ORPHANED = unmet(
  "TriggerDoesNotExist",
  `It has the label ${TRIGGER_LABEL} but belongs to no Trigger, as after a restore, so it gets no events. Delete it.`,
);

/** The kind that implements a channel. For a Channel, that is the kind in its template. */
async function backingKindOf(ctx: Reader<Reads>, ref: Reference): Promise<OpenKind | Verdict> {
  if (!isOfKind(ref, Channel)) return channelKindOf(ctx, ref, NO_CHANNEL);
  const channel = await ctx.get(Channel, ref.name);
  if (!channel) return missing(NO_CHANNEL, `${describe(ref)} does not exist.`);
  if (!channel.spec || !channel.status?.channel) {
    const verdict = lastReadiness(channel, NO_CHANNEL);
    return verdict.status === "True" ? pending(NO_CHANNEL, `${describe(ref)} has no backing channel yet.`) : verdict;
  }
  return channelKindOf(ctx, { ...channel.spec.channelTemplate, name: ref.name }, NO_CHANNEL);
}

/** The addresses that resolve, and the first problem with the others. */
async function resolveAll(ctx: Context, { metadata: { namespace }, spec, status }: Self) {
  const last = status?.physicalSubscription;
  const lastSubscriber = { uri: last?.subscriberUri, CACerts: last?.subscriberCACerts };
  const lastReply = { uri: last?.replyUri, CACerts: last?.replyCACerts };
  const subscriber = await resolve(ctx, namespace, spec.subscriber, "SubscriberResolveFailed", lastSubscriber);
  const reply = spec.reply && (await resolve(ctx, namespace, spec.reply, "ReplyResolveFailed", lastReply));
  const ownSink = spec.delivery?.deadLetterSink;
  const sink = await resolveSink(ctx, namespace, ownSink, lastSink(last), "DeadLetterSinkResolveFailed");
  const physical: Physical = {
    subscriberUri: subscriber.uri,
    subscriberCACerts: subscriber.CACerts,
    replyUri: reply?.uri,
    replyCACerts: reply?.CACerts,
    ...sinkFields(sink),
  };
  return {
    physical,
    problem: [subscriber, reply, sink].find((each) => each && each.verdict.status !== "True")?.verdict,
  };
}

/**
 * Whether an InMemoryChannel has already accepted this exact entry. It reads nothing that other Subscriptions change.
 */
async function isStillAccepted(ctx: Context, self: Self, physical: Physical): Promise<boolean> {
  const { channel } = self.spec;
  const accepted = self.status?.annotations?.[ACCEPTED];
  if (!accepted || !self.status?.physicalSubscription) return false;
  const named = await ctx.exists(isOfKind(channel, Channel) ? Channel : InMemoryChannel, channel.name);
  const service = await ctx.get(Service, channelServiceName(channel.name));
  const channelDigest = service?.metadata.annotations?.[CHANNEL_DIGEST_ANNOTATION];
  return accepted === digest(subscriberFor(self, physical), named?.uid, channelDigest);
}

/** An InMemoryChannel lists its Subscriptions itself, so this only checks whether it has added this one. */
async function joinOurs(ctx: Context, self: Self, physical: Physical): Promise<Verdict | undefined> {
  const ref = self.spec.channel;
  const channel = await ctx.get(InMemoryChannel, ref.name);
  if (!channel)
    return missing(
      NO_CHANNEL,
      `${describe({ ...ref, kind: "InMemoryChannel", namespace: self.metadata.namespace })} does not exist.`,
    );
  const { deadLetterSinkUri, deadLetterSinkCACerts } = channel.status ?? {};
  if (!self.spec.delivery?.deadLetterSink)
    ctx.setStatus({ physicalSubscription: { ...physical, deadLetterSinkUri, deadLetterSinkCACerts } });

  const entry = subscriberFor(self, physical);
  const isAdded = channel.spec?.subscribers?.some((each) => isSame(each, entry));
  const ready = lastReadiness(channel, "SubscriptionNotMarkedReadyByChannel");
  const waiting = pending(
    "SubscriptionNotMarkedReadyByChannel",
    `${describe(ref)} has yet to take this Subscription in.`,
  );
  ctx.mark("AddedToChannel", isAdded ? true : waiting);
  ctx.mark("ChannelReady", ready);
  if (!isAdded || ready.status !== "True") return undefined;
  const { uid, ownerReferences } = channel.metadata;
  const isWrapped = isOfKind(ref, Channel) && ownerName(channel, Channel);
  const namedUid = isWrapped ? ownerReferences?.find((each) => each.controller)?.uid : uid;
  const accepted = digest(entry, namedUid, channelDigestOf(uid, true, deadLetterSinkUri, deadLetterSinkCACerts));
  ctx.setStatus({ annotations: { [ACCEPTED]: accepted } });
  return undefined;
}

export const subscription = controller(Subscription, {
  ...followsReferences,
  finalizer: "subscriptions.messaging.knative.dev",
  reads: [Channel, InMemoryChannel, Service, Crd],

  async reconcile(self, ctx) {
    markUnsupported(ctx, self.spec);
    if (isOrphaned(self)) return ctx.mark("AddedToChannel", ORPHANED);
    const { physical, problem } = await resolveAll(ctx, self);
    if (!problem && (await isStillAccepted(ctx, self, physical))) {
      for (const condition of ["ReferencesResolved", "AddedToChannel", "ChannelReady"] as const)
        ctx.mark(condition, true);
      return;
    }
    const { [ACCEPTED]: _outdated, ...annotations } = self.status?.annotations ?? {};
    ctx.setStatus({
      physicalSubscription: physical,
      annotations: Object.keys(annotations).length > 0 ? annotations : undefined,
    });
    const ref = { ...self.spec.channel, namespace: self.metadata.namespace };
    const kind = await backingKindOf(ctx, ref);
    if ("status" in kind) return ctx.mark("ReferencesResolved", kind);
    // An InMemoryChannel queues events for an unresolved address. In other channels, keep the old entry, which may
    // still work.
    const absence = isOfKind(kind, InMemoryChannel)
      ? await joinOurs(ctx, self, physical)
      : problem
        ? undefined
        : await joinForeign(ctx, kind, self, physical);
    ctx.mark("ReferencesResolved", absence ?? problem ?? met());
  },

  async finalize({ metadata, spec, status }, ctx) {
    // RBAC never let us add it to the channel, and trying to remove it would block its deletion for ever.
    if (!joinedChannel(status) && conditionOf({ status }, "Ready")?.reason === "Forbidden") return;
    const ref = spec?.channel ?? joinedChannel(status);
    const kind = ref && (await backingKindOf(ctx, ref));
    if (!ref || !kind || "status" in kind || isOfKind(kind, InMemoryChannel)) return;
    await ctx.patch(kind, ref.name, (live) => leaveForeign(live, metadata.uid));
  },
});
