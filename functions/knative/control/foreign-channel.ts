import {
  type Decoded,
  met,
  missing,
  type OpenKind,
  pending,
  type ReconcileContext,
  type Stored,
  type Uses,
  unmet,
  type Verdict,
} from "levelset";
import * as z from "zod";
import { subscriberStatus } from "../kinds/channels.ts";
import { isSame } from "../kinds/common.ts";
import { delivery, effectiveDelivery, type Reference, withSink } from "../kinds/destination.ts";
import type { Physical, Subscription } from "../kinds/subscription.ts";
import { subscriberFor } from "./membership.ts";
import { describe } from "./resolve.ts";
import { lastReadiness } from "./status.ts";

type Foreign = Stored<OpenKind>;

/** In status.annotations, so that a Subscription can leave its channel even with a spec that no longer decodes. */
const JOINED = "levelset.dev/channel";
const NOT_MARKED = "SubscriptionNotMarkedReadyByChannel";

const channelStatus = z.object({
  subscribers: z.array(subscriberStatus).catch([]),
  deadLetterSinkUri: z.string().optional().catch(undefined),
  deadLetterSinkCACerts: z.string().optional().catch(undefined),
});

function subscribersOf({ spec }: Foreign): { uid?: unknown }[] {
  return Array.isArray(spec?.subscribers) ? spec.subscribers : [];
}

function inheritedDelivery(channel: Foreign) {
  const { deadLetterSinkUri, deadLetterSinkCACerts } = channelStatus.parse(channel.status ?? {});
  return withSink(delivery.safeParse(channel.spec?.delivery).data, deadLetterSinkUri, deadLetterSinkCACerts);
}

function acceptance(channel: Foreign, { metadata }: Decoded<typeof Subscription>): Verdict {
  const subject = `${channel.kind} ${channel.metadata.name}`;
  const ready = lastReadiness(channel, NOT_MARKED);
  const mark = channelStatus
    .parse(channel.status ?? {})
    .subscribers.find(
      ({ uid, observedGeneration }) => uid === metadata.uid && observedGeneration === metadata.generation,
    );
  if (ready.status === "False") return ready;
  if (mark?.ready === "False")
    return unmet(NOT_MARKED, `${subject} refuses this Subscription: ${mark.message || "it gives no cause."}`);
  return mark?.ready === "True" ? ready : pending(NOT_MARKED, `${subject} has yet to mark this Subscription ready.`);
}

/**
 * Adds a Subscription to a channel of another kind, such as a KafkaChannel. Resolves to a verdict if the channel is
 * absent.
 */
export async function joinForeign(
  ctx: Pick<ReconcileContext<Uses<typeof Subscription>>, "patch" | "mark" | "setStatus">,
  kind: OpenKind,
  self: Decoded<typeof Subscription>,
  physical: Physical,
): Promise<Verdict | undefined> {
  const { uid, namespace } = self.metadata;
  const { name } = self.spec.channel;
  const own = subscriberFor(self, physical);
  const channel = await ctx.patch(kind, name, (live) => {
    const entry = { ...own, delivery: effectiveDelivery(own.delivery, inheritedDelivery(live)) };
    const before = subscribersOf(live);
    const at = before.findIndex((each) => each?.uid === uid);
    if (isSame(before[at], entry)) return undefined;
    return { spec: { subscribers: at < 0 ? [...before, entry] : before.with(at, entry) } };
  });
  if (!channel)
    return missing("ChannelReferenceFailed", `${describe({ kind: kind.kind, name, namespace })} does not exist.`);

  ctx.setStatus({ annotations: { [JOINED]: [kind.apiVersion, kind.kind, name].join(" ") } });
  const sink = effectiveDelivery(own.delivery, inheritedDelivery(channel))?.deadLetterSink;
  ctx.setStatus({
    physicalSubscription: { ...physical, deadLetterSinkUri: sink?.uri, deadLetterSinkCACerts: sink?.CACerts },
  });
  const isAdded = subscribersOf(channel).some((each) => each?.uid === uid);
  const dropped = unmet(
    "PhysicalChannelSyncFailed",
    `${kind.kind} ${name} does not keep what is written to spec.subscribers.`,
  );
  ctx.mark("AddedToChannel", isAdded ? met() : dropped);
  ctx.mark("ChannelReady", acceptance(channel, self));
  return undefined;
}

export function joinedChannel(status: Stored<typeof Subscription>["status"]): Reference | undefined {
  const [apiVersion, kind, name] = status?.annotations?.[JOINED]?.split(" ") ?? [];
  return kind && name ? { apiVersion, kind, name } : undefined;
}

/** The patch that takes a Subscription out of a channel, if it is in it. */
export function leaveForeign(channel: Foreign, uid: string) {
  const subscribers = subscribersOf(channel).filter((each) => each?.uid !== uid);
  return subscribers.length < subscribersOf(channel).length ? { spec: { subscribers } } : undefined;
}
