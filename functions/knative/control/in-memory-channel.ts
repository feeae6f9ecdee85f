import { controller, type Decoded, type Desired, Service, type Stored } from "levelset";
import { channelUrl } from "../addresses.ts";
import { InMemoryChannel, type Subscriber, subscriber } from "../kinds/channels.ts";
import { isSame } from "../kinds/common.ts";
import { isMemberOf, isOrphaned, Subscription } from "../kinds/subscription.ts";
import { channelServiceName } from "../names.ts";
import { authenticationWanted, EventPolicy, READ_FEATURES } from "./authentication.ts";
import { CHANNEL_DIGEST_ANNOTATION, channelDigestOf, subscriberFor } from "./membership.ts";
import { followsReferences, resolveSink } from "./resolve.ts";
import { addressFields, lastSink, NO_INGRESS, sinkFields } from "./status.ts";
import { takeoverBlockerOf } from "./takeover-blockers.ts";
import { markUnsupported } from "./unsupported.ts";

type Self = Decoded<typeof InMemoryChannel>;

const SERVICE_LABELS = { "messaging.knative.dev/role": "in-memory-channel" };

function entryFor(channel: Self, subscription: Stored<typeof Subscription>): Subscriber | undefined {
  const { metadata, spec, status } = subscription;
  if (metadata.deletionTimestamp || isOrphaned(subscription)) return undefined;
  // Keep a Subscription's old entry until its new spec is resolved.
  if (!spec || status?.observedGeneration !== metadata.generation)
    return channel.spec.subscribers?.find(({ uid }) => uid === metadata.uid);
  if (!isMemberOf(channel, spec.channel)) return undefined;
  // One bad entry would make the whole channel invalid.
  return subscriber.safeParse(subscriberFor({ ...subscription, spec }, status?.physicalSubscription ?? {})).data;
}

function serviceFor(channel: string, ingress: string, channelDigest: string): Desired<typeof Service> {
  const { hostname } = new URL(ingress);
  return {
    metadata: {
      name: channelServiceName(channel),
      labels: SERVICE_LABELS,
      annotations: { [CHANNEL_DIGEST_ANNOTATION]: channelDigest },
    },
    spec: {
      type: "ExternalName",
      // `externalName` cannot be an IPv6 address.
      externalName: hostname.startsWith("[") ? "ingress.invalid" : hostname,
      ports: [{ name: "http", protocol: "TCP", port: 80 }],
    },
  };
}

export const inMemoryChannel = controller(InMemoryChannel, {
  ...followsReferences,
  reads: [Subscription, EventPolicy],
  rbac: [READ_FEATURES],
  owns: [Service],
  childLabels: () => SERVICE_LABELS,
  patches: [InMemoryChannel],
  async reconcile(channel, ctx) {
    const { name, namespace, uid } = channel.metadata;
    const blocker = takeoverBlockerOf(channel) ?? (await authenticationWanted(ctx, channel));
    if (blocker) ctx.stop("Addressable", blocker);
    markUnsupported(ctx, channel.spec);

    const subscribers = (await ctx.list(Subscription)).flatMap((each) => entryFor(channel, each) ?? []);
    if (!isSame(subscribers, channel.spec.subscribers ?? [])) {
      await ctx.patch(InMemoryChannel, name, (live) =>
        live.metadata.uid === uid ? { spec: { subscribers: subscribers.length > 0 ? subscribers : null } } : undefined,
      );
    }
    if (channel.spec.subscribers?.some((each) => !each.uid)) {
      const message = "spec.subscribers is written from the Subscriptions, so entries without one were removed.";
      ctx.event("Warning", "SubscribersReplaced", message);
    }
    const accepted = subscribers.map((each) => ({
      uid: each.uid,
      observedGeneration: each.generation,
      ready: each.subscriberUri ? "True" : "False",
    }));
    ctx.setStatus({ subscribers: accepted.length > 0 ? accepted : undefined });

    const sink = await resolveSink(ctx, namespace, channel.spec.delivery?.deadLetterSink, lastSink(channel.status));
    ctx.mark("DeadLetterSinkResolved", sink.verdict);
    ctx.setStatus(sinkFields(sink));

    const ingress = ctx.settings.LEVELSET_INGRESS_URL;
    ctx.mark("Addressable", ingress ? true : NO_INGRESS);
    ctx.setStatus(addressFields(ingress && channelUrl(ingress, namespace, name)));
    if (!ingress) return ctx.mark("ChannelServiceReady", NO_INGRESS);
    await ctx.apply(
      Service,
      serviceFor(name, ingress, channelDigestOf(uid, sink.verdict.status === "True", sink.uri, sink.CACerts)),
    );
    ctx.mark("ChannelServiceReady", true);
  },
});
