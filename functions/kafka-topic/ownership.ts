import { conditionOf, type Decoded, type KubeObject, type Stored } from "levelset";
import { CLUSTER_LABEL, type KafkaTopic, MANAGED_ANNOTATION } from "./kind.ts";
import type { Cluster, Clusters } from "./settings.ts";
import type { IsHandledByStrimzi } from "./strimzi.ts";

type Topic = Stored<typeof KafkaTopic>;

export interface Refusal {
  reason: string;
  message: string;
}

const INTERNAL_TOPICS = [
  "__consumer_offsets",
  "__transaction_state",
  "__share_group_state",
  "__cluster_metadata",
  "__remote_log_metadata",
];

export const ID_MISMATCH = "TopicIdMismatch";
export const CONFLICT = "ResourceConflict";

export function admits({ namespaces }: Cluster, { metadata }: Pick<KubeObject, "metadata">): boolean {
  return namespaces.includes("*") || namespaces.includes(metadata.namespace ?? "");
}

/** Of the clusters with the object's label, the one that names its namespace, else one that admits it, else any. */
export function clusterOf(topic: KubeObject, clusters: Clusters): Cluster | undefined {
  const { labels, namespace = "" } = topic.metadata;
  const labelled = clusters.filter(({ label }) => label === labels?.[CLUSTER_LABEL]);
  return (
    labelled.find(({ namespaces }) => namespaces.includes(namespace)) ??
    labelled.find((cluster) => admits(cluster, topic)) ??
    labelled[0]
  );
}

/** The managed fields entries for status, split into Levelset's and other managers'. */
function statusWrites({ metadata }: KubeObject) {
  const writes = (metadata.managedFields ?? []).filter(({ subresource }) => subresource === "status");
  const { ours = [], others = [] } = Object.groupBy(writes, ({ manager }) =>
    /^levelset[-.]/.test(manager ?? "") ? "ours" : "others",
  );
  return { ours, others };
}

/** Whether the stored id was written by another operator. */
export function isIdFromOtherOperator(topic: KubeObject): boolean {
  return statusWrites(topic).others.some(({ fieldsV1 }) => JSON.stringify(fieldsV1).includes('"f:topicId"'));
}

/**
 * The object's cluster, or undefined if the object is not ours. Strimzi's cluster names are unique only within a
 * namespace, so an object in a namespace that we do not allow is ours to refuse only until another operator writes its
 * status.
 */
export function handledFor(topic: KubeObject, clusters: Clusters): Cluster | undefined {
  const cluster = clusterOf(topic, clusters);
  if (!cluster || admits(cluster, topic)) return cluster;
  const { ours, others } = statusWrites(topic);
  const belongsElsewhere = others.some(({ time = "" }) => ours.every((write) => (write.time ?? "") <= time));
  return belongsElsewhere ? undefined : cluster;
}

export function isManaged({ metadata }: KubeObject): boolean {
  return metadata.annotations?.[MANAGED_ANNOTATION] !== "false";
}

export function nameInSpec({ metadata, spec }: { metadata: { name: string }; spec?: { topicName?: string } }): string {
  return spec?.topicName ?? metadata.name;
}

/** The topic that the object created or adopted, even if its spec has changed since. Otherwise the name in its spec. */
export function boundName(topic: Topic): string {
  return topic.status?.topicName ?? nameInSpec(topic);
}

/** Why this object may not use its topic, regardless of the claim. */
export function refusalOf(topic: Topic, cluster: Cluster): Refusal | undefined {
  const { namespace = "" } = topic.metadata;
  const name = boundName(topic);
  if (!admits(cluster, topic)) {
    const message = `Namespace ${namespace} may not use Kafka cluster ${cluster.name}. Add it to that cluster's namespaces in the operator's KAFKA_CLUSTERS.`;
    return { reason: "NamespaceNotAllowed", message };
  }
  if (!/^(?!\.\.?$)[\w.-]{1,249}$/.test(name)) {
    const message = `The topic name ${JSON.stringify(name)} is illegal: Kafka takes 1 to 249 ASCII letters, digits, ".", "_" and "-", except for "." and "..". Set spec.topicName to such a name.`;
    return { reason: "KafkaError", message };
  }
  // A name that collides with an internal topic would keep Kafka from creating that one.
  const internal = INTERNAL_TOPICS.find((each) => each === name.replaceAll(".", "_"));
  if (!internal) return undefined;
  const relation = internal === name ? "is" : `collides with ${internal}, which is`;
  return { reason: "NotSupported", message: `Topic ${name} ${relation} internal to Kafka. Choose another name.` };
}

/** The name of the claim on a topic. Lease names derive from it, so it must never change. */
export function claimNameOf(cluster: Cluster, name: string): string {
  return `kafka-topic/${cluster.name}/${name}`;
}

/**
 * The `wants` function for `ctx.claim`. It excludes rivals that belong to another Kafka or to Strimzi. `self` is
 * exempt: the current run has just checked it, and its status may be out of date.
 */
export function wantedTopic(clusters: Clusters, self?: KubeObject, isHandledByStrimzi?: IsHandledByStrimzi) {
  return (topic: Decoded<typeof KafkaTopic>): string | undefined => {
    const cluster = clusterOf(topic, clusters);
    const belongsElsewhere = conditionOf(topic, "Ready")?.reason === ID_MISMATCH || isHandledByStrimzi?.(topic);
    const isExcludedRival = topic.metadata.uid !== self?.metadata.uid && belongsElsewhere;
    if (!cluster || !isManaged(topic) || isExcludedRival || refusalOf(topic, cluster)) return undefined;
    return claimNameOf(cluster, boundName(topic));
  };
}

/**
 * Whether Strimzi made this object the owner. A paused owner has no Ready and no id, so look for a topic name without a
 * conflict.
 */
export function isIncumbent(topic: Topic): boolean {
  return topic.status?.topicName !== undefined && conditionOf(topic, "Ready")?.reason !== CONFLICT;
}

export function rivalsFor(name: string) {
  const fields = ["metadata.name", "spec.topicName", "status.topicName"];
  return { among: fields.map((field) => ({ [field]: name })) };
}
