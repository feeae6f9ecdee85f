import { kind } from "levelset";
import * as z from "zod";
import { BROKER_LABEL, EVENTING, shortened } from "../names.ts";
import { AGE_COLUMN, annotations, authorAnnotations, knativeOnlyConditions, noteAuthor, sinkStatus } from "./common.ts";
import { defaultNamespaces, delivery, destination, type Reference, reference } from "./destination.ts";
import { attributesFilter, filter } from "./filter.ts";

export const DEPENDENCY_ANNOTATION = "knative.dev/dependency";
const INJECTION_ANNOTATION = "eventing.knative.dev/injection";

const name = z.string().min(1);
const dependency = z.object({ apiVersion: name, kind: name, name, namespace: z.string().optional() });

export function parseDependency(annotation: string): Reference | undefined {
  try {
    return dependency.parse(JSON.parse(annotation));
  } catch {
    return undefined;
  }
}

function annotationFaults(given: Record<string, string>, namespace: string | undefined): [string, string][] {
  const { [DEPENDENCY_ANNOTATION]: needed, [INJECTION_ANNOTATION]: injection } = given;
  const target = needed === undefined ? undefined : parseDependency(needed);
  const faults: [string, string][] = [];
  if (needed !== undefined && !target)
    faults.push([DEPENDENCY_ANNOTATION, "expected a JSON object with apiVersion, kind and name."]);
  if (target?.namespace && namespace && target.namespace !== namespace)
    faults.push([DEPENDENCY_ANNOTATION, "the dependency must be in the Trigger's own namespace."]);
  if (injection !== undefined && injection !== "enabled" && injection !== "disabled")
    faults.push([INJECTION_ANNOTATION, 'expected "enabled" or "disabled".']);
  return faults;
}

export const Trigger = kind(EVENTING, "Trigger", {
  description: "Sends a subscriber those events of a Broker that match a filter.",
  categories: ["all", "knative", "eventing"],
  kstatus: false,
  spec: z.strictObject({
    broker: z
      .string()
      .max(253)
      .regex(/^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$/, "expected the name of a Broker, in lower case")
      .default("default")
      .describe("The Broker, in this namespace, whose events are filtered."),
    brokerRef: reference.optional().describe("A Broker in another namespace. Levelset does not follow it."),
    filter: attributesFilter.optional(),
    filters: z.array(filter).optional().describe("All must match. They take the place of filter."),
    subscriber: destination,
    delivery: delivery.optional(),
  }),
  status: z.object({ subscriberUri: z.string(), subscriberCACerts: z.string(), annotations, ...sinkStatus }),
  conditions: {
    BrokerReady: "required",
    SubscriberResolved: "required",
    DeadLetterSinkResolved: "required",
    DependencyReady: "required",
    SubscriptionReady: "required",
    UnsupportedFields: "informational",
    ...knativeOnlyConditions("OIDCIdentityCreated"),
  },
  columns: [
    { name: "Broker", jsonPath: ".spec.broker" },
    { name: "Subscriber_URI", jsonPath: ".status.subscriberUri" },
    AGE_COLUMN,
  ],
  immutable: { fields: ["spec.broker"] },
  defaulted: {
    labels: [BROKER_LABEL],
    annotations: [...authorAnnotations(EVENTING), DEPENDENCY_ANNOTATION, INJECTION_ANNOTATION],
  },
  defaults(draft, submission) {
    const { metadata, spec } = draft;
    spec.broker ||= "default";
    metadata.labels = { ...metadata.labels, [BROKER_LABEL]: shortened(spec.broker) };
    defaultNamespaces(metadata.namespace, spec.subscriber, spec.delivery?.deadLetterSink);
    noteAuthor(EVENTING, draft, submission);
  },
  validate: ({ metadata }) =>
    annotationFaults(metadata.annotations ?? {}, metadata.namespace).map(([key, message]) => ({
      path: `metadata.annotations["${key}"]`,
      message,
    })),
});
