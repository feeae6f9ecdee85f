import { controller, type KubeObject, pending, Service } from "levelset";
import * as z from "zod";
import { Channel, Crd, InMemoryChannel, subscriberStatus } from "../kinds/channels.ts";
import { withSinkOrRef } from "../kinds/destination.ts";
import { isOfKind } from "../names.ts";
import { channelKindOf } from "./membership.ts";
import { addressOf, followsReferences, resolveSink } from "./resolve.ts";
import { lastReadiness, lastSink, sinkFields } from "./status.ts";
import { RESTORED_WITHIN_MS, unauthenticatedAnnotationOf } from "./takeover-blockers.ts";
import { markUnsupported } from "./unsupported.ts";

const subscribers = z.array(subscriberStatus).optional().catch(undefined);

/** On a backing channel that was there before its Channel, and so is not deleted with it. */
const RETAINED = "levelset.dev/retained";

/** Knative does not label a backing channel, so after a restore removes its owner, it is recognised by name and age. */
function isRestored({ metadata }: KubeObject, backing: KubeObject): boolean {
  const { ownerReferences = [], creationTimestamp } = backing.metadata;
  const isOlder = Date.parse(metadata.creationTimestamp) - Date.parse(creationTimestamp) > RESTORED_WITHIN_MS;
  return ownerReferences.length === 0 && !isOlder;
}

function ownerIfRestored(self: KubeObject, backing: KubeObject) {
  const { apiVersion, kind, metadata } = self;
  const owner = { apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true };
  return isRestored(self, backing) ? { metadata: { ownerReferences: [owner] } } : undefined;
}

/**
 * A channel of another kind may store events, and its name does not prove who owns it. So it is used, but not owned.
 */
function isRetained(self: KubeObject, backing: KubeObject | undefined): boolean {
  if (!backing) return false;
  const { labels = {}, annotations = {} } = backing.metadata;
  const isOurs = Object.keys(labels).some((key) => key.endsWith(".levelset.dev/owner"));
  return isOurs ? annotations[RETAINED] === "true" : isRestored(self, backing);
}

export const channel = controller(Channel, {
  ...followsReferences,
  reads: [Service, Crd],
  owns: [InMemoryChannel],
  patches: [InMemoryChannel],
  async reconcile(self, ctx) {
    const { metadata, spec, status } = self;
    const { name, namespace } = metadata;
    markUnsupported(ctx, spec, spec.subscribers && "spec.subscribers: only Subscriptions get events.");
    const sink = await resolveSink(ctx, namespace, spec.delivery?.deadLetterSink, lastSink(status));
    ctx.mark("DeadLetterSinkResolved", sink.verdict);
    ctx.setStatus(sinkFields(sink));

    const { spec: template, ...type } = spec.channelTemplate;
    const ref = { ...type, name, namespace };
    const kind = await channelKindOf(ctx, ref, "ChannelFailure");
    if ("status" in kind) return ctx.stop("BackingChannelReady", kind);
    const delivery = withSinkOrRef(spec.delivery, sink.uri, sink.CACerts);
    // Adopt only an InMemoryChannel, which stores no events: an adopted channel is deleted with its owner.
    if (isOfKind(kind, InMemoryChannel) && !status?.channel) {
      await ctx.patch(InMemoryChannel, name, (live) => ownerIfRestored(self, live));
    }
    const retain = !isOfKind(kind, InMemoryChannel) && isRetained(self, await ctx.get(kind, name));
    const annotations = retain
      ? { ...unauthenticatedAnnotationOf(metadata), [RETAINED]: "true" }
      : unauthenticatedAnnotationOf(metadata);
    const backing = await ctx.apply(
      kind,
      { metadata: { name, annotations }, spec: { ...template, ...(delivery && { delivery }) } },
      { adopt: retain, retain },
    );
    ctx.mark(
      "BackingChannelReady",
      lastReadiness(backing, backing.status ? "ChannelFailure" : "BackingChannelNotConfigured"),
    );

    const address = addressOf(backing);
    ctx.mark("Addressable", address ? true : pending("EmptyHostname", `${type.kind} ${name} has no address yet.`));
    ctx.setStatus({
      channel: ref,
      address,
      addresses: address && [address],
      subscribers: subscribers.parse(backing.status?.subscribers),
    });
  },
});
