import type { Manifest } from "../../lib/manifests/manifest.ts";
import { WEBHOOK_KINDS, webhookName } from "../../lib/manifests/webhook.ts";
import { clusterOf, isEks } from "../config.ts";
import type { DeployedStack } from "./deployed-stack.ts";
import { refuse, type Target } from "./target.ts";

export function changesCluster({ config }: Target, { deployment, cluster }: DeployedStack): boolean {
  if (cluster) return cluster !== clusterOf(config);
  // A stack that names no cluster, and has functions, is for one outside EKS.
  return deployment?.runIn === "lambda" && isEks(config);
}

export function removesWebhookUrl({ hasWebhookUrl }: Target, deployed: DeployedStack | undefined): boolean {
  return Boolean(deployed?.deployment?.admissionUrl) && !hasWebhookUrl;
}

/** Refuses what would break a running operator. With `applies`, the deployment removes the webhook itself. */
export function checkChanges(target: Target, deployed: DeployedStack | undefined, applies: boolean): void {
  const { stack, config, operator } = target;
  if (deployed && changesCluster(target, deployed)) {
    const from = deployed.cluster ? `the cluster ${deployed.cluster}` : "a cluster outside EKS";
    const problem = `The stack ${stack} serves ${from}, and this would move it to ${clusterOf(config)}. For a second cluster, choose another --stage.`;
    refuse(target, "cluster-change", problem, "To move it, or if only the way to the cluster has changed");
  }
  if (removesWebhookUrl(target, deployed) && !applies) {
    const problem = `This deletes the webhook's function, and a webhook that nothing answers blocks every write. Add --apply, or first take the webhook out of Git and run:\n  kubectl delete --ignore-not-found ${WEBHOOK_KINDS} ${webhookName(operator)}`;
    refuse(target, "webhook-removal", problem, "Once it is gone");
  }
}

interface DeploymentSpec {
  replicas?: number;
  template: { spec: { containers: { env?: { name: string; value?: string }[] }[] } };
}

/** Refuses a cluster in which the operator already runs on other queues, or on none: nothing would lock its keys. */
export function checkOtherInstallation(
  { operator, prefix, aws }: Target,
  account: string,
  deployments: readonly Manifest[],
): void {
  for (const { metadata, spec } of deployments) {
    const { replicas, template } = spec as DeploymentSpec;
    const url = template.spec.containers[0]?.env?.find(({ name }) => name === "LEVELSET_WORK_QUEUE_URL")?.value;
    const isInRegion = url?.includes(`.${aws.region}.`) || !url?.includes("amazonaws.com");
    if (replicas === 0 || (isInRegion && url?.endsWith(`/${account}/${prefix}-work.fifo`))) continue;
    const how = url ? `for another stage, with the queue ${url}. Check --stage and --region` : "standalone";
    throw new Error(
      `The cluster already runs ${operator.name} ${how}. To replace it, first run:\n  kubectl -n ${metadata.namespace} scale deployment ${metadata.name} --replicas=0`,
    );
  }
}
