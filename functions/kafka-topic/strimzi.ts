import { foreignKind, type Kind, type KubeObject, type ReadContext, type Uses } from "levelset";
import { CLUSTER_LABEL } from "./kind.ts";
import type { Cluster } from "./settings.ts";

export const Kafka = foreignKind<
  { spec?: { entityOperator?: { topicOperator?: { watchedNamespace?: string } } } },
  "Kafka"
>("kafka.strimzi.io/v1", "Kafka", { optional: true });

export type IsHandledByStrimzi = (topic: KubeObject) => boolean;

/**
 * Returns a test for objects that a Strimzi topic operator handles. Its Kafka may be a different cluster with the same
 * name, so "*" excludes them. A namespace that the settings list by name is always ours.
 */
export async function handledByStrimzi(
  ctx: Pick<ReadContext<Uses<Kind, typeof Kafka>>, "list">,
  { label, namespaces }: Cluster,
): Promise<IsHandledByStrimzi> {
  const kafkas = namespaces.includes("*") ? await ctx.list(Kafka, { allNamespaces: true }) : [];
  const watched = kafkas.flatMap(({ metadata, spec }) => {
    const operator = metadata.name === label && spec?.entityOperator?.topicOperator;
    return operator ? [operator.watchedNamespace || metadata.namespace] : [];
  });
  return ({ metadata: { labels, namespace = "" } }) =>
    labels?.[CLUSTER_LABEL] === label && watched.includes(namespace) && !namespaces.includes(namespace);
}
