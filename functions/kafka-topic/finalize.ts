import { CustomResourceDefinition, type Stored } from "levelset";
import { type TopicFinalizeContext, UndecodedTopic } from "./context.ts";
import { FINALIZER, type KafkaTopic, MANAGED_ANNOTATION } from "./kind.ts";
import {
  boundName,
  claimNameOf,
  clusterOf,
  handledFor,
  nameInSpec,
  refusalOf,
  rivalsFor,
  wantedTopic,
} from "./ownership.ts";
import { withTopic } from "./session.ts";
import type { Cluster } from "./settings.ts";
import { handledByStrimzi } from "./strimzi.ts";

type Topic = Stored<typeof KafkaTopic>;

const RETRY_REFUSED_SECONDS = 120;

/** Why the topic must not be deleted with this object, or undefined. It makes no call to Kafka. */
async function reasonToKeep(topic: Topic, cluster: Cluster, ctx: TopicFinalizeContext): Promise<string | undefined> {
  const name = boundName(topic);
  const thing = claimNameOf(cluster, name);
  if (refusalOf(topic, cluster)) return "the object may not use it";
  if (!ctx.claims.includes(thing)) return "the object is not its owner";
  if (!topic.status?.topicId) return "the object neither created nor adopted it";
  const live = await ctx.get(UndecodedTopic, topic.metadata.name);
  if (live?.metadata.uid !== topic.metadata.uid || !live.metadata.finalizers?.includes(FINALIZER)) {
    return "the object's finalizer was removed";
  }
  // Any value but "true" keeps the topic, so that a typo such as "False" or "no" does not delete data.
  if ((live.metadata.annotations?.[MANAGED_ANNOTATION] ?? "true") !== "true") return "the object is unmanaged";
  if (clusterOf(live, ctx.settings.KAFKA_CLUSTERS) !== cluster) return "the object's label names another cluster";
  if (nameInSpec(live) !== name) return "the spec names another topic";
  // Uninstalling Strimzi deletes its CRDs, and with them every object.
  const crd = await ctx.get(CustomResourceDefinition, "kafkatopics.kafka.strimzi.io");
  if (crd?.metadata.deletionTimestamp) return "the CRD is being deleted";
  const wants = wantedTopic(ctx.settings.KAFKA_CLUSTERS, undefined, await handledByStrimzi(ctx, cluster));
  const successor = await ctx.successor(thing, wants, rivalsFor(name));
  return successor && `KafkaTopic ${successor.namespace}/${successor.name} wants it`;
}

export async function finalize(topic: Topic, ctx: TopicFinalizeContext): Promise<void> {
  const cluster = handledFor(topic, ctx.settings.KAFKA_CLUSTERS);
  // Strimzi uses the same finalizer, so leave it to Strimzi, unless we added it: then nobody else may remove it.
  if (!cluster) return ctx.addedFinalizer ? undefined : ctx.leave();
  if ((await handledByStrimzi(ctx, cluster))(topic)) return ctx.leave();
  const name = boundName(topic);
  const keep = (why: string) => ctx.log.info(`Topic ${name} in cluster ${cluster.name} is not deleted: ${why}.`);

  const why = await reasonToKeep(topic, cluster, ctx);
  if (why) return keep(why);
  const refusal = await withTopic(ctx, cluster, name, async (admin) => {
    const id = await admin.id();
    if (id === undefined) return admin.confirmAbsent();
    // Kafka may have taken many seconds to answer, so repeat all the checks.
    const whyNow =
      id === topic.status?.topicId
        ? await reasonToKeep(topic, cluster, ctx)
        : `it has id ${id}, and the object's topic had ${topic.status?.topicId}`;
    if (whyNow) {
      keep(whyNow);
    } else {
      await ctx.effect(`delete ${admin.title}`, () => admin.delete(id));
      ctx.log.info(`Deleted ${admin.title}.`);
      ctx.event("Normal", "TopicDeleted", `Deleted ${admin.title}.`);
    }
    return undefined;
  });
  if (!refusal) return;
  ctx.requeueAfter(RETRY_REFUSED_SECONDS);
  ctx.reject(refusal.reason, `${refusal.message} To leave the topic in Kafka, annotate ${MANAGED_ANNOTATION}=false.`);
}
