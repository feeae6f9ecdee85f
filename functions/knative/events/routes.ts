import type { Stored } from "levelset";
import { Broker, isServed } from "../kinds/broker.ts";
import { InMemoryChannel, type Subscriber } from "../kinds/channels.ts";
import { type Delivery, effectiveDelivery, withSinkOrRef } from "../kinds/destination.ts";
import { isForTrigger, isMemberOf, Subscription } from "../kinds/subscription.ts";
import { Trigger } from "../kinds/trigger.ts";
import { BROKER_LABEL, ownerName, shortened, subscriptionName } from "../names.ts";
import { type Matcher, matcherFor } from "./matching.ts";
import type { Context, Route } from "./messages.ts";

export interface Recipient {
  route: Route;
  /** Absent if the Trigger's spec is invalid, since its filter is then unknown. */
  wants?: Matcher;
}

type StoredChannel = Stored<typeof InMemoryChannel>;

const everything = () => true;

function ofTrigger({ metadata, spec, status }: Stored<typeof Trigger>, inherited: Delivery | undefined): Recipient {
  const own = withSinkOrRef(spec?.delivery, status?.deadLetterSinkUri, status?.deadLetterSinkCACerts);
  const subscriber = { uri: status?.subscriberUri, CACerts: status?.subscriberCACerts };
  const { name, uid } = metadata;
  return {
    route: { kind: "Trigger", name, uid, subscriber, delivery: effectiveDelivery(own, inherited) },
    wants: spec && matcherFor(spec),
  };
}

async function triggersOf(ctx: Context, namespace: string, broker: string): Promise<Stored<typeof Trigger>[]> {
  return (await ctx.list(Trigger, namespace)).filter(({ metadata, spec, status }) =>
    spec
      ? spec.broker === broker && !spec.brokerRef
      : status?.subscriberUri && metadata.labels?.[BROKER_LABEL] === shortened(broker),
  );
}

/**
 * A Subscription's addresses and delivery settings. If its spec is invalid, they come from its last entry in the
 * channel.
 */
function subscriberEntryOf(subscription: Stored<typeof Subscription>, channel: StoredChannel) {
  const { metadata, spec, status } = subscription;
  if (!spec) {
    const entry = channel.spec?.subscribers?.find(({ uid }) => uid === metadata.uid);
    return entry && { ...entry, hasReply: entry.replyUri !== undefined };
  }
  if (!isMemberOf(channel, spec.channel)) return undefined;
  const { deadLetterSinkUri, deadLetterSinkCACerts, ...addresses } = status?.physicalSubscription ?? {};
  const entry: Subscriber = {
    ...addresses,
    delivery: withSinkOrRef(spec.delivery, deadLetterSinkUri, deadLetterSinkCACerts),
  };
  return { ...entry, hasReply: spec.reply !== undefined };
}

async function subscribersOf(ctx: Context, channel: StoredChannel, inherited: Delivery | undefined) {
  return (await ctx.list(Subscription, channel.metadata.namespace)).flatMap((subscription): Recipient[] => {
    const { name, uid, deletionTimestamp } = subscription.metadata;
    // Skip a Trigger's Subscription, which has no filter. Its events are routed by the Trigger itself.
    const subscriber = !deletionTimestamp && !isForTrigger(subscription) && subscriberEntryOf(subscription, channel);
    if (!subscriber) return [];
    const route: Route = {
      kind: "Subscription",
      name,
      uid,
      subscriber: { uri: subscriber.subscriberUri, CACerts: subscriber.subscriberCACerts },
      reply: subscriber.hasReply ? { uri: subscriber.replyUri, CACerts: subscriber.replyCACerts } : undefined,
      delivery: effectiveDelivery(subscriber.delivery, inherited),
    };
    return [{ route, wants: everything }];
  });
}

async function ofChannel(ctx: Context, namespace: string, channel: StoredChannel): Promise<Recipient[]> {
  const { metadata, spec, status } = channel;
  if (!spec) throw new Error(`The spec of InMemoryChannel ${metadata.name} in namespace ${namespace} is invalid.`);
  const { subscribers = [], delivery } = spec;
  // Prefer a URL in the spec: a Broker resolves the sink for its channel, and is Ready before the channel's status
  // shows it.
  const inherited = delivery?.deadLetterSink?.ref
    ? withSinkOrRef(delivery, status?.deadLetterSinkUri, status?.deadLetterSinkCACerts)
    : delivery;
  const broker = ownerName(channel, Broker);
  if (broker === undefined) return subscribersOf(ctx, channel, inherited);

  const triggers = await triggersOf(ctx, namespace, broker);
  const triggerSubscriptions = new Set(triggers.map((trigger) => subscriptionName(broker, trigger)));
  const hasOthers = subscribers.some(({ name = "" }) => !triggerSubscriptions.has(name));
  return [
    ...triggers.map((trigger) => ofTrigger(trigger, inherited)),
    ...(hasOthers ? await subscribersOf(ctx, channel, inherited) : []),
  ];
}

/** The current recipients of a channel or Broker, with or without an address. Undefined if it is gone. */
export async function recipientsOf(
  ctx: Context,
  { namespace, channel: name, broker: brokerName }: { namespace: string; channel: string; broker?: string | undefined },
  isBeside: boolean,
): Promise<Recipient[] | undefined> {
  const channel = isBeside ? undefined : await ctx.get(InMemoryChannel, name, namespace);
  if (channel && (brokerName === undefined || brokerName === ownerName(channel, Broker)))
    return ofChannel(ctx, namespace, channel);

  // A Broker of the class Levelset has no channel, and another Broker's channel may be missing while it is re-created.
  const broker = brokerName === undefined ? undefined : await ctx.get(Broker, brokerName, namespace);
  if (!broker || !isServed(broker, isBeside)) return undefined;
  const { metadata, spec, status } = broker;
  const inherited = withSinkOrRef(spec?.delivery, status?.deadLetterSinkUri, status?.deadLetterSinkCACerts);
  return (await triggersOf(ctx, namespace, metadata.name)).map((trigger) => ofTrigger(trigger, inherited));
}
