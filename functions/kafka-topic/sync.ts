import { type Decoded, met } from "levelset";
import type { TopicAdmin } from "./admin.ts";
import { refusalToAdopt } from "./adoption.ts";
import type { TopicReconcileContext } from "./context.ts";
import type { KafkaTopic } from "./kind.ts";
import { boundName, type Refusal } from "./ownership.ts";
import { configOf, describeChanges, type LiveTopic, type Plan, planFor, THROTTLES } from "./plan.ts";
import type { Cluster } from "./settings.ts";

type Topic = Decoded<typeof KafkaTopic>;

function bind(topic: Topic, topicId: string, admin: TopicAdmin, ctx: TopicReconcileContext): void {
  const before = topic.status?.topicId;
  if (before && before !== topicId) {
    ctx.event("Warning", "TopicReplaced", `This object had topic id ${before}, and ${admin.title} has id ${topicId}.`);
  }
  ctx.setStatus({ topicName: boundName(topic), topicId });
}

async function applyPlan(plan: Plan, live: LiveTopic, admin: TopicAdmin, ctx: TopicReconcileContext): Promise<void> {
  const { config, partitions } = plan;
  if (config.length > 0) {
    const changes = `${describeChanges(config)} on ${admin.title}`;
    await ctx.effect(`change ${changes}`, () => admin.alter(config));
    ctx.event("Normal", "ConfigChanged", `Changed ${changes}.`);
  }
  // Add partitions last: that cannot be undone if Kafka refuses the config.
  if (partitions !== undefined) {
    await ctx.effect(`grow ${admin.title} to ${partitions} partitions`, () =>
      admin.grow(live.replicas.length, partitions),
    );
  }
  if (plan.unalterable.length > 0) {
    const keys = plan.unalterable.join(", ");
    ctx.mark("Warning", met("InvalidConfig", `Not applied, since the cluster's alterableConfig lacks them: ${keys}.`));
  }
}

/** Creates the topic, or makes it match the spec. */
export async function sync(
  topic: Topic,
  cluster: Cluster,
  admin: TopicAdmin,
  ctx: TopicReconcileContext,
): Promise<Refusal | undefined> {
  const { spec } = topic;
  const live = await admin.describe(
    ({ config, replicas }) =>
      THROTTLES.some((key) => config.has(key)) || replicas.some((count) => count !== (spec.replicas ?? count)),
  );
  if (!live) {
    const wanted = { partitions: spec.partitions, replicas: spec.replicas, config: configOf(spec) };
    bind(topic, await ctx.effect(`create ${admin.title}`, () => admin.create(wanted)), admin, ctx);
    return undefined;
  }
  if (live.isInternal) return { reason: "NotSupported", message: `The ${admin.title} is internal to Kafka.` };

  const plan = planFor(spec, live, cluster.alterableConfig);
  const refusal = plan.impossible.length > 0 && { reason: "NotSupported", message: plan.impossible.join(" ") };
  // A spec that does not match may name this topic by mistake. Do not adopt it, so that it is neither changed nor
  // deleted.
  if (refusal && live.id !== topic.status?.topicId) {
    return { ...refusal, message: `${refusal.message} The existing ${admin.title} is not adopted.` };
  }
  const adoptionRefusal = live.id !== topic.status?.topicId && (await refusalToAdopt(topic, cluster, live, admin, ctx));
  if (adoptionRefusal) return adoptionRefusal;
  await applyPlan(refusal ? { ...plan, partitions: undefined } : plan, live, admin, ctx);
  bind(topic, live.id, admin, ctx);
  return refusal || undefined;
}
