import { type KubeObject, kind } from "levelset";
import * as z from "zod";
import { isOfKind, MESSAGING, ownerName, TRIGGER_LABEL } from "../names.ts";
import { Channel, InMemoryChannel } from "./channels.ts";
import { AGE_COLUMN, annotations, authorAnnotations, knativeOnlyConditions, noteAuthor, sinkStatus } from "./common.ts";
import { defaultNamespaces, delivery, destination, type Reference, reference } from "./destination.ts";
import { Trigger } from "./trigger.ts";

const text = z.string().optional();

const physicalSubscription = z.object({
  subscriberUri: text,
  subscriberCACerts: text,
  replyUri: text,
  replyCACerts: text,
  ...sinkStatus,
});

export type Physical = z.output<typeof physicalSubscription>;

export const Subscription = kind(MESSAGING, "Subscription", {
  description: "Sends a subscriber every event of a channel, and passes on its replies.",
  categories: ["all", "knative", "messaging"],
  shortNames: ["sub"],
  kstatus: false,
  spec: z.strictObject({
    channel: reference.describe("A channel in this namespace."),
    subscriber: destination,
    reply: destination.optional().describe("Gets the events that the subscriber answers with."),
    delivery: delivery.optional(),
  }),
  status: z.object({ physicalSubscription, annotations }),
  conditions: {
    ReferencesResolved: "required",
    AddedToChannel: "required",
    ChannelReady: "required",
    UnsupportedFields: "informational",
    ...knativeOnlyConditions("OIDCIdentityCreated"),
  },
  columns: [AGE_COLUMN],
  immutable: { fields: ["spec.channel"] },
  defaulted: { annotations: authorAnnotations(MESSAGING) },
  defaults(draft, submission) {
    const { metadata, spec } = draft;
    defaultNamespaces(metadata.namespace, spec.subscriber, spec.reply, spec.delivery?.deadLetterSink);
    noteAuthor(MESSAGING, draft, submission);
  },
  validate: ({ metadata, spec: { channel } }) =>
    channel.namespace && channel.namespace !== metadata.namespace
      ? [{ path: "spec.channel.namespace", message: "a channel must be in its Subscription's namespace. Remove it." }]
      : [],
});

/** Whether it was made for a Trigger. A restore strips its owner, and leaves its label. */
export function isForTrigger(subscription: KubeObject): boolean {
  return (subscription.metadata.labels?.[TRIGGER_LABEL] ?? ownerName(subscription, Trigger)) !== undefined;
}

/** Whether it was made for a Trigger, and has lost its owner reference. */
export function isOrphaned(subscription: KubeObject): boolean {
  return isForTrigger(subscription) && ownerName(subscription, Trigger) === undefined;
}

/** Whether a Subscription's `spec.channel` names this InMemoryChannel, or the Channel in front of it. */
export function isMemberOf(channel: KubeObject, ref: Reference): boolean {
  return isOfKind(ref, Channel)
    ? ref.name === ownerName(channel, Channel)
    : isOfKind(ref, InMemoryChannel) && ref.name === channel.metadata.name;
}
