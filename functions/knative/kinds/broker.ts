import { kind } from "levelset";
import * as z from "zod";
import { CLASS_ANNOTATION, EVENTING, KNATIVE_CLASS, LEVELSET_CLASS } from "../names.ts";
import {
  AGE_COLUMN,
  addressableStatus,
  authorAnnotations,
  knativeOnlyConditions,
  noteAuthor,
  URL_COLUMN,
} from "./common.ts";
import { defaultNamespaces, delivery, reference } from "./destination.ts";

export const DEFAULT_CONFIG = {
  apiVersion: "v1",
  kind: "ConfigMap",
  namespace: "knative-eventing",
  name: "config-br-default-channel",
} as const;

type Annotated = { metadata: { annotations?: Record<string, string> } };

export function classOf({ metadata }: Annotated): string {
  return metadata.annotations?.[CLASS_ANNOTATION] || KNATIVE_CLASS;
}

/** Whether a Broker is ours, when we run beside Knative or in its place. */
export function isServed(broker: Annotated, isBeside: boolean): boolean {
  return classOf(broker) === LEVELSET_CLASS || (!isBeside && classOf(broker) === KNATIVE_CLASS);
}

export const Broker = kind(EVENTING, "Broker", {
  description: "Accepts CloudEvents at an address, and passes them to the Triggers whose filters they match.",
  categories: ["all", "knative", "eventing"],
  kstatus: false,
  spec: z.strictObject({
    config: reference.optional().describe("Settings of the Broker's class. Levelset's class has none."),
    delivery: delivery.optional(),
  }),
  status: z.object(addressableStatus),
  conditions: {
    IngressReady: "required",
    DeadLetterSinkResolved: "required",
    TriggerChannelReady: "required",
    Addressable: "required",
    UnsupportedFields: "informational",
    ...knativeOnlyConditions("FilterReady", "EventPoliciesReady"),
  },
  columns: [
    URL_COLUMN,
    AGE_COLUMN,
    { name: "Class", jsonPath: ".metadata.annotations.eventing\\.knative\\.dev/broker\\.class", priority: 1 },
  ],
  immutable: { fields: ["spec.config"], annotations: [CLASS_ANNOTATION] },
  defaulted: { annotations: [CLASS_ANNOTATION, ...authorAnnotations(EVENTING)] },
  defaults(draft, submission) {
    const { metadata, spec } = draft;
    if (isServed(draft, false)) {
      metadata.annotations = { ...metadata.annotations, [CLASS_ANNOTATION]: classOf(draft) };
      spec.config ??= { ...DEFAULT_CONFIG };
      spec.delivery ??= { retry: 10, backoffPolicy: "exponential", backoffDelay: "PT0.2S" };
    }
    defaultNamespaces(metadata.namespace, { ref: spec.config }, spec.delivery?.deadLetterSink);
    noteAuthor(EVENTING, draft, submission);
  },
});
