import { matchesGlob } from "node:path";
import { type Cluster, EKS, paginateListFargateProfiles } from "@aws-sdk/client-eks";
import { withPackages } from "../../lib/dev/on-demand.ts";
import { readTuning } from "../../lib/hosts/settings/settings.ts";
import { labelsOf } from "../../lib/manifests/pods.ts";
import { describeError } from "../../lib/model/text.ts";
import type { Config } from "../config.ts";
import { changesCluster } from "./changes.ts";
import type { DeployedStack } from "./deployed-stack.ts";
import { refuse, type Target, unlessDenied } from "./target.ts";

const AGENT = "eks-pod-identity-agent";

/** Why Lambda could not reach this cluster. It is checked first, so that the stack does not fail and roll back. */
function obstacleIn({ name, accessConfig, resourcesVpcConfig: network }: Cluster, config: Config): string | undefined {
  const mode = accessConfig?.authenticationMode ?? "CONFIG_MAP";
  if (mode === "CONFIG_MAP") {
    return `takes no access entries, since its authentication mode is ${mode}. This changes that, for good:\n  aws eks update-cluster-config --name ${name} --access-config authenticationMode=API_AND_CONFIG_MAP`;
  }
  if (config.vpc) {
    if (config.vpc.id !== network?.vpcId) return `is in ${network?.vpcId}, but levelset.vpc.id is ${config.vpc.id}.`;
    if (network.endpointPrivateAccess || !config.vpc.endpoints) return undefined;
    return "has no private endpoint. Turn that on, or remove levelset.vpc from serverless.yml.";
  }
  const isOpen = network?.endpointPublicAccess && (network.publicAccessCidrs?.includes("0.0.0.0/0") ?? true);
  if (isOpen) return undefined;
  return `cannot be reached from Lambda's own addresses. In serverless.yml, set levelset.vpc to { id: ${network?.vpcId}, subnetIds: [...] }.`;
}

/** The Fargate profile that would take one of the operator's pods. */
async function fargateProfileFor({ operator, config }: Target, client: EKS, clusterName: string) {
  const { operatorNamespace } = readTuning(operator, config.settings);
  const pods = ["relay", ...(config.runIn === "cluster" ? ["serve"] : [])].map((each) => labelsOf(operator, each));
  // Selectors take * and ?, and a label's slash is an ordinary character to them.
  const matches = (text: string, pattern: string) => matchesGlob(text.replace("/", ":"), pattern.replace("/", ":"));
  const has = (pod: object, [key, value]: [string, string]) =>
    Object.entries(pod).some((label) => matches(label[0], key) && matches(label[1], value));
  for await (const { fargateProfileNames = [] } of paginateListFargateProfiles({ client }, { clusterName })) {
    for (const fargateProfileName of fargateProfileNames) {
      const { fargateProfile } = await client.describeFargateProfile({ clusterName, fargateProfileName });
      const takes = fargateProfile?.selectors?.some(
        ({ namespace = "", labels = {} }) =>
          matches(operatorNamespace, namespace) &&
          pods.some((pod) => Object.entries(labels).every((each) => has(pod, each))),
      );
      if (takes) return fargateProfileName;
    }
  }
  return undefined;
}

async function checkPodIdentity(target: Target, client: EKS, { name = "", computeConfig }: Cluster): Promise<void> {
  const profile = await unlessDenied(target, "eks:ListFargateProfiles", fargateProfileFor(target, client, name));
  if (profile) {
    const problem = `The Fargate profile ${profile} would run the operator's pods, and Fargate has no Pod Identity. Set levelset.oidcProvider in serverless.yml.`;
    refuse(target, "pod-identity", problem, "If you give the pods keys yourself");
  }
  // Auto Mode has the agent built in.
  if (computeConfig?.enabled) return;
  const listed = await unlessDenied(
    target,
    "eks:ListAddons",
    client.listAddons({ clusterName: name, maxResults: 100 }),
  );
  if (!listed || listed.addons?.includes(AGENT)) return;
  const problem = `The cluster ${name} lacks the Pod Identity agent, so the relay would have no AWS credentials. Set levelset.oidcProvider, or run:\n  aws eks create-addon --cluster-name ${name} --addon-name ${AGENT}`;
  refuse(target, "pod-identity", problem, "If you have installed the agent another way");
}

/** Whether the API server can call a function URL depends on this mode, and not on which endpoints the cluster has. */
function checkEgress(target: Target, { name, resourcesVpcConfig }: Cluster): void {
  const mode = resourcesVpcConfig?.controlPlaneEgressMode ?? "AWS_MANAGED";
  if (mode === "AWS_MANAGED") return;
  const problem = `The cluster ${name} has controlPlaneEgressMode ${mode}, so its API server may have no way to the webhook's public URL, which would block every write. Set levelset.runIn to cluster, or levelset.admission to false.`;
  refuse(target, "webhook-egress", problem, "If the cluster's subnets have a route to the internet");
}

/** Checks the cluster, and resolves to the values of the template's parameters. */
export async function lookUpCluster(target: Target, deployed: DeployedStack | undefined) {
  const { config, aws } = target;
  const { cluster: name } = config;
  if (!name) throw new Error("Name the EKS cluster: add --cluster NAME, or set levelset.cluster in serverless.yml.");
  const client = new EKS(aws);
  const { cluster = {} } = await client.describeCluster({ name }).catch((error: unknown) => {
    throw new Error(`Cannot describe the EKS cluster ${name} in ${aws.region}: ${describeError(error)}`);
  });
  const obstacle = config.runIn === "lambda" && obstacleIn(cluster, config);
  if (obstacle) throw new Error(`The cluster ${name} ${obstacle}`);
  // Checks are skipped for the parts that already run on this cluster.
  const running = deployed && !changesCluster(target, deployed) ? deployed.deployment : undefined;
  if (!config.oidcProvider && (!running || running.relayRole)) await checkPodIdentity(target, client, cluster);
  if (target.hasWebhookUrl && !running?.admissionUrl) checkEgress(target, cluster);
  const { endpointPrivateAccess, vpcId = "" } = cluster.resourcesVpcConfig ?? {};
  // Nodes that join by the public endpoint have a route. EC2's client is large, so it loads only here.
  if (!running && endpointPrivateAccess) {
    const { checkNodeNetwork } = await withPackages("aws", () => import("./node-network.ts"));
    await checkNodeNetwork(target, name, vpcId);
  }
  return {
    ClusterName: name,
    ClusterUrl: cluster.endpoint,
    ClusterSecurityGroup: cluster.resourcesVpcConfig?.clusterSecurityGroupId,
  };
}
