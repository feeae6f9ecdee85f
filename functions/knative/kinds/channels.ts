import { foreignKind, freeForm, kind } from "levelset";
import * as z from "zod";
import { MESSAGING } from "../names.ts";
import {
  AGE_COLUMN,
  addressableStatus,
  authorAnnotations,
  isSame,
  knativeOnlyConditions,
  noteAuthor,
  URL_COLUMN,
} from "./common.ts";
import { defaultNamespaces, delivery } from "./destination.ts";

const text = z.string().optional();

export const subscriber = z.strictObject({
  uid: text,
  name: text,
  namespace: text,
  generation: z.int().optional(),
  subscriberUri: text,
  subscriberCACerts: text,
  subscriberAudience: text,
  replyUri: text,
  replyCACerts: text,
  replyAudience: text,
  delivery: delivery.optional(),
  auth: z.strictObject({ serviceAccountName: text, serviceAccountNames: z.array(z.string()).optional() }).optional(),
});

/** One Subscription as its channel holds it. */
export type Subscriber = z.output<typeof subscriber>;

export const subscriberStatus = z.object({
  uid: text,
  observedGeneration: z.int().optional(),
  ready: text,
  message: text,
});

const channelSpec = {
  delivery: delivery.optional(),
  subscribers: z.array(subscriber).optional().describe("Written by the operator, from the Subscriptions."),
};
const channelStatus = { ...addressableStatus, subscribers: z.array(subscriberStatus) };

const common = {
  categories: ["all", "knative", "messaging", "channel"],
  kstatus: false,
  columns: [URL_COLUMN, AGE_COLUMN],
  defaulted: { annotations: authorAnnotations(MESSAGING) },
};

export const InMemoryChannel = kind(MESSAGING, "InMemoryChannel", {
  ...common,
  description: "Passes each CloudEvent to all of its Subscriptions. Whatever its name says, it keeps them in SQS.",
  shortNames: ["imc"],
  spec: z.strictObject(channelSpec),
  status: z.object(channelStatus),
  conditions: {
    Addressable: "required",
    DeadLetterSinkResolved: "required",
    ChannelServiceReady: "required",
    UnsupportedFields: "informational",
    ...knativeOnlyConditions("ServiceReady", "EndpointsReady", "DispatcherReady", "EventPoliciesReady"),
  },
  defaults(draft, submission) {
    defaultNamespaces(draft.metadata.namespace, draft.spec.delivery?.deadLetterSink);
    noteAuthor(MESSAGING, draft, submission);
  },
  // The operator's own writes skip admission. A list that is left out is put back by the next reconcile.
  validate({ spec: { subscribers } }, { previous }) {
    const before = previous?.spec as { subscribers?: unknown } | undefined;
    return before && subscribers?.length && !isSame(subscribers, before.subscribers)
      ? [{ path: "spec.subscribers", message: "only the operator edits it. Create or delete a Subscription instead." }]
      : [];
  },
});

const type = { apiVersion: z.string().min(1), kind: z.string().min(1) };

export const Channel = kind(MESSAGING, "Channel", {
  ...common,
  description: "A channel whose implementation is chosen by a template.",
  shortNames: ["ch"],
  spec: z.strictObject({
    channelTemplate: z
      .strictObject({ ...type, spec: freeForm().optional() })
      .default({ apiVersion: MESSAGING, kind: "InMemoryChannel" })
      .describe("The kind and spec of the channel that does the work."),
    ...channelSpec,
  }),
  status: z.object({ ...channelStatus, channel: z.object({ ...type, name: z.string(), namespace: text }) }),
  conditions: {
    DeadLetterSinkResolved: "required",
    BackingChannelReady: "required",
    Addressable: "required",
    UnsupportedFields: "informational",
    ...knativeOnlyConditions("EventPoliciesReady"),
  },
  immutable: { fields: ["spec"] },
  defaults(draft, submission) {
    defaultNamespaces(draft.metadata.namespace, draft.spec.delivery?.deadLetterSink);
    noteAuthor(MESSAGING, draft, submission);
  },
});

interface Definition {
  spec: {
    versions: {
      schema?: { openAPIV3Schema?: { properties?: { spec?: { properties?: { subscribers?: object } } } } };
    }[];
  };
}

/** Read to learn whether a kind that a user named is a channel. */
export const Crd = foreignKind<Definition, "CustomResourceDefinition">(
  "apiextensions.k8s.io/v1",
  "CustomResourceDefinition",
  { scope: "Cluster" },
);
