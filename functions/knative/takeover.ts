import type { Controller, KubeObject } from "levelset";
import * as z from "zod";
import { takeoverBlockerOf } from "./control/takeover-blockers.ts";
import { Broker, classOf } from "./kinds/broker.ts";
import { Channel, InMemoryChannel } from "./kinds/channels.ts";
import { Subscription } from "./kinds/subscription.ts";
import { Trigger } from "./kinds/trigger.ts";
import { KNATIVE_CLASS } from "./names.ts";

type Rule = NonNullable<Controller["takeover"]>[number];

const BESIDE = "To keep it, leave Knative running and choose the controllers knative-beside.";

/** What else Knative's eventing-controller and eventing-webhook run. */
const UNSERVED = {
  "sources.knative.dev/v1": ["ApiServerSource", "ContainerSource", "PingSource", "SinkBinding"],
  "sources.knative.dev/v1alpha1": ["IntegrationSource"],
  "flows.knative.dev/v1": ["Parallel", "Sequence"],
  "sinks.knative.dev/v1alpha1": ["IntegrationSink", "JobSink"],
  "eventing.knative.dev/v1beta2": ["EventType"],
  "eventing.knative.dev/v1alpha1": ["EventPolicy", "EventTransform", "RequestReply"],
};

const unserved = Object.entries(UNSERVED).flatMap(([apiVersion, kinds]) =>
  kinds.map((kind): Rule => {
    const warning = `Levelset does not serve this kind, so a takeover from Knative would strand it. ${BESIDE}`;
    return { apiVersion, kind, warn: () => warning };
  }),
);

const runningController: Rule = {
  apiVersion: "apps/v1",
  kind: "Deployment",
  namespace: "knative-eventing",
  warn: ({ metadata, spec }) =>
    ["eventing-controller", "mt-broker-controller", "imc-controller", "imc-dispatcher"].includes(metadata.name) &&
    !z.object({ replicas: z.literal(0) }).safeParse(spec).success
      ? `It writes to the same objects as Levelset, so a takeover needs it scaled to zero. ${BESIDE}`
      : undefined,
};

const target = z.object({ apiVersion: z.unknown().optional(), namespace: z.unknown().optional() });
const destination = z.object({ ref: target }).optional().catch(undefined);
const references = z
  .object({
    brokerRef: z.unknown().optional(),
    subscriber: destination,
    reply: destination,
    delivery: z.object({ deadLetterSink: destination }).optional().catch(undefined),
  })
  .catch({});

function referenceWarning({ metadata, spec }: KubeObject & { spec?: unknown }): string | undefined {
  const { brokerRef, subscriber, reply, delivery } = references.parse(spec);
  const refs = [subscriber, reply, delivery?.deadLetterSink].flatMap((each) => each?.ref ?? []);
  const consequence = "so it keeps the address that Knative last found, and has none once its status is lost.";
  if (brokerRef) return `Levelset does not follow spec.brokerRef, so it would get no events. ${BESIDE}`;
  if (refs.some(({ apiVersion }) => !apiVersion)) return `A ref has no apiVersion, ${consequence} Set apiVersion.`;
  return metadata.namespace && refs.some(({ namespace }) => namespace && namespace !== metadata.namespace)
    ? `A ref names another namespace, ${consequence} Use uri, or set KNATIVE_CROSS_NAMESPACE_REFERENCES=true.`
    : undefined;
}

const served = [Broker, Trigger, Channel, InMemoryChannel, Subscription].map(
  ({ apiVersion, kind }): Rule => ({
    apiVersion,
    kind,
    warn(object) {
      if (kind === Broker.kind && classOf(object) !== KNATIVE_CLASS) return undefined;
      const blocker = takeoverBlockerOf(object);
      return blocker ? `Levelset would not take it over. ${blocker.message}` : referenceWarning(object);
    },
  }),
);

/** What `levelset check` and `levelset doctor` say before Knative's controllers are stopped. */
export const takeoverRules = [runningController, ...unserved, ...served];
