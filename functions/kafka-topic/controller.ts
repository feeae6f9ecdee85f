import { CustomResourceDefinition, controller, type Decoded, met, Secret } from "levelset";
import { checkStoredId } from "./adoption.ts";
import { type TopicReconcileContext, UndecodedTopic } from "./context.ts";
import { finalize } from "./finalize.ts";
import { CLUSTER_LABEL, FINALIZER, KafkaTopic, MANAGED_ANNOTATION } from "./kind.ts";
import {
  admits,
  boundName,
  CONFLICT,
  claimNameOf,
  clusterOf,
  handledFor,
  isIncumbent,
  isManaged,
  nameInSpec,
  refusalOf,
  rivalsFor,
  wantedTopic,
} from "./ownership.ts";
import { withTopic } from "./session.ts";
import { type Cluster, settings } from "./settings.ts";
import { handledByStrimzi, Kafka } from "./strimzi.ts";
import { sync } from "./sync.ts";

/** Kafka has no watch, so changes made outside Kubernetes are found by polling. */
const RESYNC_SECONDS = 120;

/** Before the object takes the claim, rejects it if its `status.topicId` belongs to a different topic. */
async function verifyTopicId(
  topic: Decoded<typeof KafkaTopic>,
  cluster: Cluster,
  ctx: TopicReconcileContext,
): Promise<void> {
  const name = boundName(topic);
  if (!topic.status?.topicId || (await ctx.holds(claimNameOf(cluster, name)))) return;
  // If the object moved from another cluster, release that claim first, since this cluster may be down. Otherwise
  // release nothing: a rival whose election offered us the claim would offer it again in a loop.
  const others = ctx.settings.KAFKA_CLUSTERS.filter((other) => other !== cluster);
  const held = await Promise.all(others.map((other) => ctx.holds(claimNameOf(other, name))));
  if (held.includes(true)) await ctx.releaseClaims();
  const refusal = await withTopic(ctx, cluster, name, (admin) => checkStoredId(topic, cluster, admin, ctx));
  if (!refusal) return;
  ctx.requeueAfter(RESYNC_SECONDS);
  ctx.reject(refusal.reason, refusal.message);
}

async function reconcile(topic: Decoded<typeof KafkaTopic>, ctx: TopicReconcileContext): Promise<void> {
  const clusters = ctx.settings.KAFKA_CLUSTERS;
  const cluster = clusterOf(topic, clusters);
  if (!cluster) return;
  if (!isManaged(topic)) {
    ctx.setStatus({ topicName: undefined, topicId: undefined });
    return ctx.mark("Unmanaged", met("Unmanaged", `${MANAGED_ANNOTATION} is "false", so Kafka is left alone.`));
  }

  const name = boundName(topic);
  const forbidden = refusalOf(topic, cluster);
  if (!forbidden) await verifyTopicId(topic, cluster, ctx);
  const rivals = { ...rivalsFor(name), incumbent: isIncumbent };
  const wants = wantedTopic(clusters, topic, await handledByStrimzi(ctx, cluster));
  const claim = forbidden ? undefined : await ctx.claim(wants, rivals);
  // Release any claim in another cluster now, because a run that ends early releases nothing.
  await ctx.releaseClaims();
  if (forbidden) ctx.reject(forbidden.reason, forbidden.message);
  if (nameInSpec(topic) !== name) {
    const sides = `the topic is ${name}, and the spec asks for ${JSON.stringify(nameInSpec(topic))}`;
    ctx.reject("NotSupported", `Changing spec.topicName is not supported: ${sides}.`);
  }
  if (claim?.held === false) {
    ctx.reject(CONFLICT, `Managed by Ref{namespace='${claim.holder.namespace}', name='${claim.holder.name}'}`);
  }

  ctx.requeueAfter(RESYNC_SECONDS);
  const refusal = await withTopic(ctx, cluster, name, (admin) => sync(topic, cluster, admin, ctx));
  if (refusal) ctx.reject(refusal.reason, refusal.message);
}

export default controller(KafkaTopic, {
  reads: [Secret, UndecodedTopic, CustomResourceDefinition, Kafka],
  // Only for the Secrets that the operator's own settings name, and for Strimzi's Kafkas.
  crossNamespace: true,
  claims: true,
  settings,
  finalizer: FINALIZER,
  pause: { annotation: "strimzi.io/pause-reconciliation", condition: "ReconciliationPaused" },
  async isMine(topic, ctx) {
    const cluster = handledFor(topic, ctx.settings.KAFKA_CLUSTERS);
    return cluster !== undefined && !(await handledByStrimzi(ctx, cluster))(topic);
  },
  whyNotMine({ metadata }, { KAFKA_CLUSTERS }) {
    const label = metadata.labels?.[CLUSTER_LABEL];
    const served = new Set(KAFKA_CLUSTERS.filter((cluster) => admits(cluster, { metadata })).map((each) => each.label));
    if (label !== undefined && served.has(label)) {
      return `Strimzi's Kafka ${label} has a topic operator for this namespace. Remove its spec.entityOperator.topicOperator, or name the namespace in KAFKA_CLUSTERS.`;
    }
    return `Its label ${CLUSTER_LABEL} is ${label === undefined ? "missing" : JSON.stringify(label)}, and in this namespace the operator serves: ${[...served].join(", ") || "no cluster"}.`;
  },
  needsFinalizer(topic, { KAFKA_CLUSTERS }) {
    const cluster = clusterOf(topic, KAFKA_CLUSTERS);
    return cluster !== undefined && isManaged(topic) && !refusalOf(topic, cluster);
  },
  reconcile,
  finalize,
});
