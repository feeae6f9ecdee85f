import type { Decoded } from "levelset";
import type { TopicAdmin } from "./admin.ts";
import { type TopicReconcileContext, UndecodedTopic } from "./context.ts";
import { ACCEPT_ANNOTATION, type KafkaTopic } from "./kind.ts";
import { ID_MISMATCH, isIdFromOtherOperator, type Refusal, wantedTopic } from "./ownership.ts";
import { type ConfigChange, describeChanges, type LiveTopic, planFor } from "./plan.ts";
import type { Cluster } from "./settings.ts";

type Topic = Decoded<typeof KafkaTopic>;

/** The settings that decide which records Kafka keeps, for how long, and whether it may lose acknowledged ones. */
const KEEPS_DATA =
  /^((local\.|delete\.)?retention\.(ms|bytes)|cleanup\.policy|(min|max)\.compaction\.lag\.ms|remote\..*|message\.timestamp\.type|min\.insync\.replicas|unclean\.leader\.election\.enable)$/;

function dataChanges(spec: Topic["spec"], live: LiveTopic, cluster: Cluster): ConfigChange[] {
  return planFor(spec, live, cluster.alterableConfig).config.filter(({ key }) => KEEPS_DATA.test(key));
}

const isRemoval = ({ to }: ConfigChange) => to === undefined;
const accepts = ({ metadata }: Topic, id: string) => metadata.annotations?.[ACCEPT_ANNOTATION] === id;

/** For an object that has `status.topicId` but not the claim: refuses if the id does not match this cluster's topic. */
export async function checkStoredId(
  topic: Topic,
  cluster: Cluster,
  admin: TopicAdmin,
  ctx: TopicReconcileContext,
): Promise<Refusal | undefined> {
  const stored = topic.status?.topicId;
  const live = (await admin.describe(() => false)) ?? (await admin.confirmAbsent());
  const id = live?.id ?? "new";
  if (id !== stored && (live || isIdFromOtherOperator(topic)) && !accepts(topic, id)) {
    const found = live ? `has id ${id}` : "does not exist";
    const message = `This object's topic has id ${stored}, but ${admin.title} ${found}. If the object belongs to another Kafka, correct the namespaces in the operator's KAFKA_CLUSTERS. To ${live ? "adopt" : "create"} this topic, annotate ${ACCEPT_ANNOTATION}=${id}.`;
    return { reason: ID_MISMATCH, message };
  }
  // The previous operator may have been configured to ignore these overrides. Clearing the id makes the adoption checks
  // run.
  if (live && dataChanges(topic.spec, live, cluster).some(isRemoval)) {
    await ctx.checkpoint({ topicId: undefined });
    topic.status = { ...topic.status, topicId: undefined };
  }
  return undefined;
}

/** Whether the object may be a stale copy or a duplicate. A restore loses status, which recorded the topic's owner. */
async function mayBeWrongOwner(
  topic: Topic,
  cluster: Cluster,
  live: LiveTopic,
  ctx: TopicReconcileContext,
): Promise<boolean> {
  if (!ctx.addedFinalizer) return true;
  const wants = wantedTopic(ctx.settings.KAFKA_CLUSTERS, topic);
  const all = (await ctx.list(UndecodedTopic, { allNamespaces: true })) as Topic[];
  return all.some(
    (rival) =>
      rival.spec &&
      !rival.metadata.deletionTimestamp &&
      wants(rival) === wants(topic) &&
      dataChanges(rival.spec, live, cluster).length === 0,
  );
}

/** Why adopting this topic could lose records. */
export async function refusalToAdopt(
  topic: Topic,
  cluster: Cluster,
  live: LiveTopic,
  admin: TopicAdmin,
  ctx: TopicReconcileContext,
): Promise<Refusal | undefined> {
  const changes = dataChanges(topic.spec, live, cluster);
  const lacking = changes.filter(isRemoval).map(({ key, from }) => `${key}: ${JSON.stringify(from)}`);
  const refuse = (why: string) => ({
    reason: "AdoptionRefused",
    message: `The existing ${admin.title} is not adopted, since ${why}`,
  });
  if (lacking.length > 0) {
    return refuse(`the spec lacks settings that decide what data it keeps. Add to spec.config:\n${lacking.join("\n")}`);
  }
  if (changes.length === 0 || accepts(topic, live.id) || !(await mayBeWrongOwner(topic, cluster, live, ctx))) {
    return undefined;
  }
  return refuse(
    `this object may be an old copy or a duplicate, and would change ${describeChanges(changes)}. Correct the spec, or delete the object, which keeps the topic. To make the change, annotate ${ACCEPT_ANNOTATION}=${live.id}.`,
  );
}
