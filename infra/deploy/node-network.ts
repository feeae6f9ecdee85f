import {
  EC2Client,
  type Instance,
  paginateDescribeInstances,
  paginateDescribeRouteTables,
  paginateDescribeVpcEndpoints,
  type RouteTable,
} from "@aws-sdk/client-ec2";
import { refuse, type Target, unlessDenied } from "./target.ts";

const filtered = (filters: Record<string, string>) => ({
  Filters: Object.entries(filters).map(([Name, value]) => ({ Name, Values: [value] })),
});

const defaultRouteOf = (table: RouteTable | undefined) =>
  table?.Routes?.find(({ DestinationCidrBlock, State }) => DestinationCidrBlock === "0.0.0.0/0" && State === "active");

function hasInternetRoute({ SubnetId, PublicIpAddress }: Instance, tables: readonly RouteTable[]): boolean {
  const table =
    tables.find(({ Associations }) => Associations?.some((each) => each.SubnetId === SubnetId)) ??
    tables.find(({ Associations }) => Associations?.some(({ Main }) => Main));
  const route = defaultRouteOf(table);
  // An internet gateway carries only the traffic of public addresses.
  return route?.GatewayId?.startsWith("igw-") ? Boolean(PublicIpAddress) : Boolean(route);
}

/** Names the nodes that have no route to the internet, if there are any. The relay may be placed on any node. */
async function nodesWithoutRoute(client: EC2Client, cluster: string, vpc: string): Promise<string | undefined> {
  const ofCluster = filtered({ "tag-key": `kubernetes.io/cluster/${cluster}`, "instance-state-name": "running" });
  const [instancePages, tablePages] = await Promise.all([
    Array.fromAsync(paginateDescribeInstances({ client }, ofCluster)),
    Array.fromAsync(paginateDescribeRouteTables({ client }, filtered({ "vpc-id": vpc }))),
  ]);
  const nodes = instancePages.flatMap((page) => page.Reservations ?? []).flatMap((each) => each.Instances ?? []);
  const tables = tablePages.flatMap((page) => page.RouteTables ?? []);
  // As with Fargate. The cluster's own subnets are the control plane's, and say nothing of where pods will run.
  if (nodes.length === 0) return tables.some(defaultRouteOf) ? undefined : "nodes";
  const subnets = new Set(nodes.filter((node) => !hasInternetRoute(node, tables)).map(({ SubnetId }) => SubnetId));
  return subnets.size > 0 ? `nodes in ${[...subnets].join(", ")}` : undefined;
}

/** Those of the services whose usual name leads to no endpoint in the VPC. */
async function withoutEndpoint(client: EC2Client, vpc: string, services: readonly string[]): Promise<string[]> {
  const pages = await Array.fromAsync(paginateDescribeVpcEndpoints({ client }, filtered({ "vpc-id": vpc })));
  const working = pages
    .flatMap((page) => page.VpcEndpoints ?? [])
    .filter(({ State, PrivateDnsEnabled }) => PrivateDnsEnabled && State?.toLowerCase() === "available");
  return services.filter((service) => !working.some(({ ServiceName }) => ServiceName?.endsWith(`.${service}`)));
}

/** Refuses a cluster whose nodes reach the relay's AWS services by neither a route nor a VPC endpoint. */
export async function checkNodeNetwork(target: Target, cluster: string, vpc: string): Promise<void> {
  const { aws, config } = target;
  const client = new EC2Client(aws);
  const routes = nodesWithoutRoute(client, cluster, vpc);
  const nodes = await unlessDenied(target, "ec2:DescribeInstances or ec2:DescribeRouteTables", routes);
  if (!nodes) return;
  const services = [config.oidcProvider ? "sts" : "eks-auth", "sqs"];
  const missing = await unlessDenied(target, "ec2:DescribeVpcEndpoints", withoutEndpoint(client, vpc, services));
  if (!missing?.length) return;
  const problem = `The ${nodes} of the cluster ${cluster} have no route to the internet, so the relay could not reach ${missing.join(" or ")}. Add a route, or give ${vpc} an interface endpoint with private DNS for ${missing.map((service) => `com.amazonaws.${aws.region}.${service}`).join(" and ")}.`;
  refuse(target, "node-network", problem, "If the nodes have another way there, such as a proxy or a shared endpoint");
}
