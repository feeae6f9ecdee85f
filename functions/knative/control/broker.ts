import { controller, type Decoded, Namespace, type ReconcileContext, Service, type Uses } from "levelset";
import { brokerUrl } from "../addresses.ts";
import { Broker, classOf, DEFAULT_CONFIG, isServed } from "../kinds/broker.ts";
import { InMemoryChannel } from "../kinds/channels.ts";
import { isSame } from "../kinds/common.ts";
import { withSinkOrRef } from "../kinds/destination.ts";
import { BROKER_LABEL, KNATIVE_CLASS, LEVELSET_CLASS, shortened, triggerChannelName } from "../names.ts";
import type { Settings } from "../settings.ts";
import { takeoverRules } from "../takeover.ts";
import { authenticationWanted, EventPolicy, READ_FEATURES } from "./authentication.ts";
import { describe, followsReferences, readsReferences, resolveSink } from "./resolve.ts";
import { addressFields, lastReadiness, lastSink, NO_INGRESS, sinkFields } from "./status.ts";
import { takeoverBlockerOf, unauthenticatedAnnotationOf } from "./takeover-blockers.ts";
import { markUnsupported } from "./unsupported.ts";

type Context = Omit<ReconcileContext<Uses<typeof Broker, typeof Service, never, never, Settings>>, "apply">;

/** The steps common to both Broker classes. Resolves to the delivery settings, with the sink resolved if possible. */
async function serve(broker: Decoded<typeof Broker>, ctx: Context) {
  const { metadata, spec, status } = broker;
  const { name, namespace } = metadata;
  const blocker = takeoverBlockerOf(broker);
  if (blocker) ctx.stop("Addressable", blocker);
  const { config = DEFAULT_CONFIG, delivery } = spec;
  const unread = `spec.config: ${describe(config)} is not read, as every Broker keeps its events in SQS.`;
  markUnsupported(ctx, spec, !isSame(config, DEFAULT_CONFIG) && unread);

  const ingress = ctx.settings.LEVELSET_INGRESS_URL;
  for (const condition of ["IngressReady", "Addressable"] as const) ctx.mark(condition, ingress ? true : NO_INGRESS);
  ctx.setStatus(addressFields(ingress && brokerUrl(ingress, namespace, name)));
  const sink = await resolveSink(ctx, namespace, delivery?.deadLetterSink, lastSink(status));
  ctx.mark("DeadLetterSinkResolved", sink.verdict);
  ctx.setStatus(sinkFields(sink));
  // This class uses the queue directly, and has no channel.
  if (classOf(broker) === LEVELSET_CLASS) ctx.mark("TriggerChannelReady", true);
  return withSinkOrRef(delivery, sink.uri, sink.CACerts);
}

const labelsFor = ({ name }: { name: string }) => ({ [BROKER_LABEL]: shortened(name) });

export const broker = controller(Broker, {
  ...followsReferences,
  reads: [Service, EventPolicy],
  rbac: [READ_FEATURES],
  owns: [InMemoryChannel],
  childLabels: labelsFor,
  takeover: takeoverRules,
  isMine: (object) => isServed(object, false),
  whyNotMine: (object) =>
    `Its class is ${JSON.stringify(classOf(object))}, and this operator serves: ${KNATIVE_CLASS}, ${LEVELSET_CLASS}.`,
  async reconcile(object, ctx) {
    const refusal = classOf(object) === KNATIVE_CLASS && (await authenticationWanted(ctx, object));
    if (refusal) ctx.stop("Addressable", refusal);
    const delivery = await serve(object, ctx);
    if (classOf(object) === LEVELSET_CLASS) return;
    const { metadata } = object;
    const channel = await ctx.apply(InMemoryChannel, {
      metadata: {
        name: triggerChannelName(metadata.name),
        labels: labelsFor(metadata),
        annotations: unauthenticatedAnnotationOf(metadata),
      },
      spec: { delivery },
    });
    ctx.mark("TriggerChannelReady", lastReadiness(channel, "ChannelNotReady"));
  },
});

export const brokerBeside = controller(Broker, {
  ...readsReferences,
  externalCrd: true,
  reads: [Service],
  isMine: (object) => isServed(object, true),
  whyNotMine: (object) =>
    `Its class is ${JSON.stringify(classOf(object))}, and this operator serves: ${LEVELSET_CLASS}.`,
  async reconcile(object, ctx) {
    await serve(object, ctx);
  },
});

export const injection = controller(Namespace, {
  name: "broker-injection",
  select: { labels: { "knative-eventing-injection": "enabled" } },
  owns: [Broker],
  async reconcile(_namespace, ctx) {
    const metadata = { name: "default", labels: { "eventing.knative.dev/namespaceInjected": "true" } };
    await ctx.ensure(Broker, { metadata }, { retain: true });
  },
});
