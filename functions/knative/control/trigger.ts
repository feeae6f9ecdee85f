import {
  conditionOf,
  controller,
  type Decoded,
  type Desired,
  met,
  missing,
  pending,
  type ReconcileContext,
  readiness,
  Service,
  type Stored,
  type Uses,
  unmet,
  type Verdict,
} from "levelset";
import { ownTarget, triggerUrl } from "../addresses.ts";
import { Broker, classOf, isServed } from "../kinds/broker.ts";
import { Subscription } from "../kinds/subscription.ts";
import { DEPENDENCY_ANNOTATION, parseDependency, Trigger } from "../kinds/trigger.ts";
import {
  BROKER_LABEL,
  LEVELSET_CLASS,
  MESSAGING,
  shortened,
  subscriptionName,
  TRIGGER_LABEL,
  triggerChannelName,
} from "../names.ts";
import type { Settings } from "../settings.ts";
import { describe, follow, followsReferences, type Reader, readsReferences, resolve, resolveSink } from "./resolve.ts";
import { lastSink, sinkFields } from "./status.ts";
import { markUnsupported } from "./unsupported.ts";

type Self = Decoded<typeof Trigger>;
type Reads = typeof Broker | typeof Service;
type Context = Omit<ReconcileContext<Uses<typeof Trigger, Reads, never, never, Settings>>, "apply">;

/**
 * In status.annotations. When running beside Knative, it shows that the Trigger is ours even after its Broker is
 * deleted.
 */
const LAST_CLASS = "levelset.dev/broker.class";

function absentBroker(name: string, namespace: string | undefined): Verdict {
  const message = `${describe({ kind: "Broker", name, namespace })} does not exist. Create it, and this Trigger will follow.`;
  return missing("BrokerDoesNotExist", message);
}

/** Gives another object's readiness the reason that Knative's users know. */
function renamed(verdict: Verdict, reasons: { unreconciled: string; otherwise?: string }): Verdict {
  if (verdict.status === "True") return verdict;
  const reason = verdict.reason === "NotReconciled" ? reasons.unreconciled : (reasons.otherwise ?? verdict.reason);
  return { ...verdict, reason };
}

async function dependencyVerdict(ctx: Reader, { metadata }: Self): Promise<Verdict> {
  const ref = parseDependency(metadata.annotations?.[DEPENDENCY_ANNOTATION] ?? "");
  if (!ref) return met();
  const target = await follow(ctx, metadata.namespace, ref, "DependencyDoesNotExist");
  if (!("found" in target)) return target.missing ? target : { ...target, reason: "ReferenceError" };
  const unreconciled = conditionOf(target.found, "Ready") ? "GenerationNotEqual" : "DependencyNotConfigured";
  return renamed(readiness(target.found), { unreconciled });
}

const labelsFor = ({ name }: { name: string }) => ({ [TRIGGER_LABEL]: shortened(name) });

function subscriptionFor(trigger: Self, brokerUrl: string): Desired<typeof Subscription> {
  const { metadata, spec } = trigger;
  const name = subscriptionName(spec.broker, trigger);
  return {
    metadata: { name, labels: { [BROKER_LABEL]: shortened(spec.broker), ...labelsFor(metadata) } },
    spec: {
      channel: { apiVersion: MESSAGING, kind: "InMemoryChannel", name: triggerChannelName(spec.broker) },
      subscriber: { uri: triggerUrl(brokerUrl, metadata.uid) },
    },
  };
}

/** A Trigger belongs to the operator that serves its Broker's class. */
async function isMine(
  object: Stored<typeof Trigger>,
  ctx: Pick<Context, "get" | "mark">,
  isBeside: boolean,
): Promise<boolean> {
  const { metadata, spec, status } = object;
  const name = spec?.broker ?? metadata.labels?.[BROKER_LABEL];
  if (!name || spec?.brokerRef) return !isBeside;
  const broker = await ctx.get(Broker, name);
  const ready = conditionOf(object, "Ready");
  // Compare the message to tell whether we or another operator wrote the condition.
  const saysAbsent = ready?.message === absentBroker(name, metadata.namespace).message;
  if (!broker) return !isBeside || !ready || saysAbsent || status?.annotations?.[LAST_CLASS] === LEVELSET_CLASS;
  if (isServed(broker, isBeside)) return true;
  if (saysAbsent) {
    const message = `Broker ${name} is of class ${classOf(broker)}, so this Trigger is left to the operator of that class.`;
    ctx.mark("BrokerReady", pending("BrokerOfAnotherClass", message));
  }
  return false;
}

const whyNotMine = () => "Its Broker is of a class that this operator does not serve.";

/**
 * The steps common to both Broker classes. Resolves to the Broker's address and readiness if a Subscription is needed
 * too.
 */
async function serve(object: Self, ctx: Context) {
  const { metadata, spec, status } = object;
  const { namespace } = metadata;
  if (spec.brokerRef) {
    ctx.setStatus({ subscriberUri: undefined });
    const message = `spec.brokerRef names ${describe(spec.brokerRef)}, but is not supported. Name a Broker of this namespace in spec.broker.`;
    return ctx.stop("BrokerReady", unmet("BrokerRefNotSupported", message));
  }
  markUnsupported(ctx, spec);
  const broker = await ctx.get(Broker, spec.broker);
  const brokerReady = broker
    ? renamed(readiness(broker), { unreconciled: "BrokerNotConfigured" })
    : absentBroker(spec.broker, namespace);
  ctx.mark("BrokerReady", brokerReady);

  const last = { uri: status?.subscriberUri, CACerts: status?.subscriberCACerts };
  const subscriber = await resolve(ctx, namespace, spec.subscriber, "UnableToGetTheSubscribersURI", last);
  ctx.mark("SubscriberResolved", subscriber.verdict);
  ctx.setStatus({ subscriberUri: subscriber.uri, subscriberCACerts: subscriber.CACerts });

  const inherited = lastSink(broker?.status);
  const wanted = spec.delivery?.deadLetterSink ?? (inherited.uri ? inherited : undefined);
  const sink = await resolveSink(ctx, namespace, wanted, lastSink(status));
  ctx.mark("DeadLetterSinkResolved", sink.verdict);
  ctx.setStatus(sinkFields(sink));
  ctx.mark("DependencyReady", await dependencyVerdict(ctx, object));

  // At a takeover, the Broker has Knative's address until it is reconciled, and Knative's Subscription must stay.
  const url = broker?.status?.address?.url;
  if (!broker || !url || !ownTarget(url, ctx.settings))
    return ctx.stop("SubscriptionReady", pending("NotSubscribed", "The Broker needs an address first."));
  if (classOf(broker) !== LEVELSET_CLASS) return { url, brokerReady };
  ctx.setStatus({ annotations: { [LAST_CLASS]: LEVELSET_CLASS } });
  ctx.mark("SubscriptionReady", true);
  return undefined;
}

export const trigger = controller(Trigger, {
  ...followsReferences,
  reads: [Broker, Service],
  owns: [Subscription],
  childLabels: labelsFor,
  isMine: (object, ctx) => isMine(object, ctx, false),
  whyNotMine,

  async reconcile(object, ctx) {
    const broker = await serve(object, ctx);
    if (!broker) return;
    const desired = subscriptionFor(object, broker.url);
    // Knative may have given the Broker a channel of another kind, and a Subscription's channel cannot change.
    const subscription = await ctx.apply(Subscription, desired, { recreate: true });
    const verdict = renamed(readiness(subscription), {
      unreconciled: "SubscriptionNotConfigured",
      otherwise: "NotSubscribed",
    });
    // While a re-created Broker starts, its Subscriptions still report the old channel as missing.
    const isStale = verdict.status === "False" && broker.brokerReady.status !== "True";
    ctx.mark("SubscriptionReady", isStale ? { ...verdict, status: "Unknown" } : verdict);
  },
});

export const triggerBeside = controller(Trigger, {
  ...readsReferences,
  externalCrd: true,
  reads: [Broker, Service],
  isMine: (object, ctx) => isMine(object, ctx, true),
  whyNotMine,
  async reconcile(object, ctx) {
    await serve(object, ctx);
  },
});
