import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, test } from "node:test";
import { readConfig } from "../../infra/config.ts";
import { checkChanges, checkOtherInstallation } from "../../infra/deploy/changes.ts";
import { reserveConcurrency } from "../../infra/deploy/concurrency.ts";
import { contextFor } from "../../infra/deploy/context.ts";
import { lookUpCluster } from "../../infra/deploy/eks.ts";
import { retainDroppedQueues } from "../../infra/deploy/retained-queues.ts";
import { parseAllowances } from "../../infra/deploy/target.ts";
import { keepRights, keepStoredFields } from "../../infra/deploy/widen.ts";
import { serve } from "../support/aws/serve.ts";
import { scratchDirectory } from "../support/processes.ts";

/** What AWS answers, by path, or for EC2 by action. Any other call is denied. */
let answers = {};
const endpoint = await serve({ after }, async (request, response) => {
  const query = new URLSearchParams(await text(request));
  if (query.has("Action")) {
    const xml = answers[query.get("Action")]?.(query);
    const denial = "<Errors><Error><Code>UnauthorizedOperation</Code></Error></Errors>";
    return response.writeHead(xml ? 200 : 403).end(`<Response>${xml ?? denial}</Response>`);
  }
  const answer = answers[request.url.replace(/\/?(\?.*)?$/, "")];
  response.writeHead(answer ? 200 : 403, answer ? {} : { "x-amzn-errortype": "AccessDeniedException" });
  response.end(JSON.stringify(answer ?? {}));
});

function targetOf(config = {}, more = {}) {
  const said = [];
  return {
    ...{ operator: { name: "sites" }, stack: "sites-prod", hasWebhookUrl: true, allowed: [], said },
    config: readConfig({ cluster: "shop", ...config }),
    aws: { endpoint, region: "us-east-1", credentials: { accessKeyId: "local", secretAccessKey: "local" } },
    log: { notice: (text) => said.push(text), warning: (text) => said.push(text) },
    ...more,
  };
}

const running = { cluster: "shop", deployment: { runIn: "lambda", admissionUrl: "https://url.invalid/" } };

function lookUp(
  { network, cluster, addons = ["eks-pod-identity-agent"], selectors = [], ec2 = {} },
  target = targetOf(),
  deployed = undefined,
) {
  const resourcesVpcConfig = {
    vpcId: "vpc-1",
    endpointPublicAccess: true,
    publicAccessCidrs: ["0.0.0.0/0"],
    ...network,
  };
  const accessConfig = { authenticationMode: "API" };
  answers = {
    "/clusters/shop": {
      cluster: { name: "shop", endpoint: "https://eks.invalid", accessConfig, resourcesVpcConfig, ...cluster },
    },
    "/clusters/shop/addons": addons && { addons },
    "/clusters/shop/fargate-profiles": { fargateProfileNames: ["all"] },
    "/clusters/shop/fargate-profiles/all": { fargateProfile: { selectors } },
    ...ec2,
  };
  return lookUpCluster(target, deployed);
}

const vpc = { id: "vpc-1", subnetIds: ["subnet-1"] };
const oidcProvider = "arn:aws:iam::000000000000:oidc-provider/oidc.invalid/id/A";

test("a cluster that Lambda could not reach is refused before anything is deployed", async () => {
  assert.partialDeepStrictEqual(await lookUp({}), { ClusterName: "shop", ClusterUrl: "https://eks.invalid" });
  await assert.rejects(lookUp({ cluster: { accessConfig: {} } }), /aws eks update-cluster-config --name shop/);
  await assert.rejects(lookUp({ network: { endpointPublicAccess: false } }), /set levelset\.vpc to \{ id: vpc-1/);
  await assert.rejects(lookUp({ network: { publicAccessCidrs: ["10.0.0.0/8"] } }), /set levelset\.vpc/);
  await assert.rejects(lookUp({}, targetOf({ vpc })), /has no private endpoint/);
  await assert.rejects(lookUp({}, targetOf({ cluster: null })), /add --cluster NAME/);
});

test("a cluster on which the relay would get no AWS credentials is refused", async () => {
  await assert.rejects(lookUp({ addons: [] }), /aws eks create-addon --cluster-name shop[\s\S]*--allow pod-identity/);
  await lookUp({ addons: [], cluster: { computeConfig: { enabled: true } } });
  await lookUp({ addons: [] }, targetOf({ oidcProvider }));
  await lookUp({ addons: [] }, targetOf({}, { allowed: ["pod-identity"] }));
  await lookUp({ addons: [] }, targetOf(), running);

  for (const selector of [{ namespace: "*" }, { namespace: "site?-*", labels: { "app.*": "relay" } }]) {
    await assert.rejects(lookUp({ selectors: [selector] }), /Fargate profile all .*levelset\.oidcProvider/);
    await lookUp({ selectors: [selector] }, targetOf({ oidcProvider }));
  }
  await lookUp({ selectors: [{ namespace: "default" }, { namespace: "*", labels: { compute: "fargate" } }] });

  const denied = targetOf();
  await lookUp({ addons: null }, denied);
  assert.match(denied.said.join(), /you lack eks:ListAddons/);
});

test("the egress mode, and not a private endpoint, decides whether the webhook can be reached", async () => {
  for (const controlPlaneEgressMode of ["CUSTOMER_ROUTED", "CUSTOMER_ISOLATED"]) {
    const network = { controlPlaneEgressMode };
    await assert.rejects(lookUp({ network }), /block every write[\s\S]*--allow webhook-egress/);
    await lookUp({ network }, targetOf({}, { hasWebhookUrl: false }));
    await lookUp({ network }, targetOf(), running);
  }
  await lookUp({ network: { endpointPublicAccess: false, endpointPrivateAccess: true } }, targetOf({ vpc }));
});

function xmlOf(value) {
  if (typeof value !== "object") return String(value);
  const entries = Array.isArray(value) ? value.map((each) => ["item", each]) : Object.entries(value);
  return entries.map(([name, each]) => `<${name}>${xmlOf(each)}</${name}>`).join("");
}

test("nodes that reach eks-auth or SQS by neither a route nor a VPC endpoint are refused", async () => {
  const table = (association, route) => ({
    associationSet: [association],
    routeSet: [
      { destinationCidrBlock: "10.0.0.0/16", gatewayId: "local", state: "active" },
      ...(route ? [{ destinationCidrBlock: "0.0.0.0/0", state: "active", ...route }] : []),
    ],
  });
  const isolated = table({ main: true });
  const all = [
    isolated,
    table({ subnetId: "nat" }, { natGatewayId: "nat-1" }),
    table({ subnetId: "deleted-nat" }, { natGatewayId: "nat-2", state: "blackhole" }),
    table({ subnetId: "public" }, { gatewayId: "igw-1" }),
  ];
  const to = (service, more) => ({
    ...{ serviceName: `com.amazonaws.us-east-1.${service}`, state: "available", privateDnsEnabled: true },
    ...more,
  });
  const network = { endpointPrivateAccess: true };
  function check({ nodes = [{ subnetId: "inner" }], tables = all, endpoints = [] }, ...rest) {
    const given = (filter, answer) => (query) => (query.get("Filter.1.Value.1") === filter ? xmlOf(answer) : "<none/>");
    const ec2 = {
      DescribeInstances: given("kubernetes.io/cluster/shop", { reservationSet: [{ instancesSet: nodes }] }),
      DescribeRouteTables: given("vpc-1", { routeTableSet: tables }),
      DescribeVpcEndpoints: given("vpc-1", { vpcEndpointSet: endpoints }),
    };
    return lookUp({ network, ec2 }, ...rest);
  }
  await assert.rejects(check({}), /nodes in inner .* reach eks-auth or sqs\. [\s\S]*--allow node-network/);
  await check({}, targetOf({}, { allowed: ["node-network"] }));
  await check({}, targetOf(), running);

  await check({ nodes: [{ subnetId: "nat" }, { subnetId: "public", ipAddress: "192.0.2.1" }] });
  await check({ tables: [table({ main: true }, { transitGatewayId: "tgw-1" })] });
  const mixed = ["nat", "deleted-nat", "public"].map((subnetId) => ({ subnetId }));
  await assert.rejects(check({ nodes: mixed }), /The nodes in deleted-nat, public of/);
  await check({ nodes: [] });
  await assert.rejects(check({ nodes: [], tables: [isolated] }), /The nodes of the cluster shop have no route/);

  const endpoints = [to("sqs"), to("eks-auth")];
  await check({ endpoints });
  await assert.rejects(check({ endpoints }, targetOf({ oidcProvider })), /could not reach sts\./);
  for (const useless of [
    to("eks"),
    to("eks-auth", { privateDnsEnabled: false }),
    to("eks-auth", { state: "failed" }),
  ]) {
    await assert.rejects(check({ endpoints: [to("sqs"), useless] }), /DNS for com\.amazonaws\.us-east-1\.eks-auth\./);
  }

  const denied = targetOf();
  await lookUp({ network }, denied);
  assert.match(denied.said.join(), /you lack ec2:DescribeInstances/);
});

test("a flag that npm kept for itself stops the deployment", (t) => {
  const launcher = join(import.meta.dirname, "../../lib/cli/launcher.js");
  const env = { ...process.env, npm_config_stage: "prod", AWS_ENDPOINT_URL: endpoint };
  const { stderr } = spawnSync(process.execPath, [launcher, "deploy"], { cwd: scratchDirectory(t), env });
  assert.match(String(stderr), /npm kept --stage for itself\. .* npm run deploy -- --stage/);
});

test("a stage does not move to another cluster, nor lose its webhook's function, unless that is asked for", () => {
  const other = { cluster: "blog" };
  checkChanges(targetOf(), running, false);
  checkChanges(targetOf(other), undefined, false);
  assert.throws(
    () => checkChanges(targetOf(other), running, true),
    /serves the cluster shop, and this would move it to blog/,
  );
  assert.throws(() => checkChanges(targetOf(), { deployment: running.deployment }, true), /a cluster outside EKS/);
  checkChanges(targetOf(other, { allowed: parseAllowances("cluster-change") }), running, false);
  assert.throws(() => parseAllowances("all"), /--allow takes cluster-change, .*Got "all"/);

  const without = targetOf({}, { hasWebhookUrl: false });
  assert.throws(() => checkChanges(without, running, false), /kubectl delete .* sites\.levelset\.dev/);
  checkChanges(without, running, true);
  checkChanges({ ...without, allowed: ["webhook-removal"] }, running, false);
});

test("--apply does not take over a cluster from another stage, or from a standalone pod", () => {
  function check(value, replicas = 1) {
    const env = value ? [{ name: "LEVELSET_WORK_QUEUE_URL", value }] : [];
    const deployment = {
      metadata: { name: "sites-serve" },
      spec: { replicas, template: { spec: { containers: [{ env }] } } },
    };
    checkOtherInstallation(targetOf({}, { prefix: "sites-prod" }), "111122223333", [deployment]);
  }
  const own = "https://sqs.us-east-1.amazonaws.com/111122223333/sites-prod-work.fifo";
  check(own);
  for (const other of [own.replace("prod", "dev"), own.replace("us-east", "eu-west"), own.replace("1111", "9999")]) {
    assert.throws(() => check(other), /already runs sites for another stage/);
  }
  assert.throws(() => check(undefined), /runs sites standalone[\s\S]*scale deployment sites-serve --replicas=0/);
  check(undefined, 0);
});

test("URLs get a reserved concurrency only where the account's quota has room", async () => {
  const templateOf = (own) => ({
    Resources: {
      A: { Properties: {} },
      B: { Properties: {} },
      Own: { Properties: { ReservedConcurrentExecutions: own } },
    },
  });
  async function reserved(free, { own = undefined, held = undefined } = {}) {
    const AccountLimit = { ConcurrentExecutions: free, UnreservedConcurrentExecutions: free };
    answers = { "/2016-08-19/account-settings": free && { AccountLimit } };
    const template = templateOf(own);
    await reserveConcurrency(targetOf(), template, { uncapped: ["A", "B"], deployed: templateOf(held) });
    return ["A", "B"].map((id) => template.Resources[id].Properties.ReservedConcurrentExecutions ?? 0);
  }
  assert.deepEqual(await reserved(10), [0, 0]);
  assert.deepEqual(await reserved(139), [20, 0]);
  assert.deepEqual(await reserved(140), [20, 20]);
  assert.deepEqual(await reserved(140, { own: 20 }), [20, 0]);
  assert.deepEqual(await reserved(100, { held: 40 }), [20, 20]);
  assert.deepEqual(await reserved(undefined), [0, 0]);
  await assert.rejects(reserved(10, { own: 5 }), /reserves a concurrency of 5, .* quota of 10 has room for 0/);
});

test("a consumer's queue that was deployed without a retention policy gets one before it leaves the stack", () => {
  const queue = (QueueName, more) => ({ Type: "AWS::SQS::Queue", Properties: { QueueName }, ...more });
  const deployed = {
    Resources: {
      ...{ JobsQueue: queue("jobs"), JobsDeadLetterQueue: queue("jobs-dead"), JobsDeadLettersAlarm: {} },
      ...{ MailQueue: queue("mail", { DeletionPolicy: "RetainExceptOnCreate" }), MailDeadLettersAlarm: {} },
      UsersOwnQueue: queue("own"),
    },
  };
  const [target, template] = [targetOf(), { Resources: {} }];
  retainDroppedQueues(target, template, deployed);
  assert.deepEqual(Object.keys(template.Resources), ["JobsQueue", "JobsDeadLetterQueue"]);
  assert.equal(template.Resources.JobsQueue.DeletionPolicy, "RetainExceptOnCreate");
  assert.deepEqual(
    target.said.map((line) => /queue (\S+)/.exec(line)[1]),
    ["jobs", "jobs-dead", "mail"],
  );
});

test("--apply changes the stack's cluster, whichever context is current", (t) => {
  const servers = {
    schemeless: "192.0.2.1:6443",
    shop: "https://a.gr7.us-east-1.eks.amazonaws.com",
    blog: "https://b.gr7.us-east-1.eks.amazonaws.com",
    tunnel: "https://tunnel.invalid",
  };
  const names = Object.keys(servers);
  process.env.KUBECONFIG = join(scratchDirectory(t), "kubeconfig");
  const kubeconfig = {
    "current-context": "blog",
    clusters: names.map((name) => ({ name, cluster: { server: servers[name] } })),
    contexts: names.map((name) => ({ name, context: { cluster: name } })),
  };
  writeFileSync(process.env.KUBECONFIG, JSON.stringify(kubeconfig));
  const context = (server, given) => contextFor(targetOf(), server, given);
  assert.equal(context(servers.shop.replace("//a", "//A")), "shop");
  assert.equal(context(servers.shop, "tunnel"), "tunnel");
  assert.throws(() => context(servers.shop, "blog"), /The context blog is for https:\/\/b\./);
  assert.throws(() => context("https://other.invalid"), /aws eks update-kubeconfig --region us-east-1 --name shop/);
  assert.throws(() => context(undefined), /needs --context/);
});

test("a rollback keeps the fields and rights that the newer code had, and refuses to drop a stored version", () => {
  const crd = (name, status) => ({
    ...{ kind: "CustomResourceDefinition", metadata: { name: "sites.example.com" } },
    spec: { versions: [{ name, schema: { openAPIV3Schema: { properties: { status: { properties: status } } } } }] },
    status: { storedVersions: [name] },
  });
  const ports = (properties) => ({ items: { properties } });
  const [string, kept] = [{ type: "string" }, { "x-kubernetes-preserve-unknown-fields": true }];
  const newer = crd("v1", { id: { ...string, default: "a" }, ports: ports({ name: string, url: string }) });
  assert.deepEqual(keepStoredFields([crd("v1", { old: string, ports: ports({ name: string }) })], [newer]), [
    crd("v1", { old: string, id: kept, ports: ports({ name: string, url: kept }) }),
  ]);
  assert.throws(() => keepStoredFields([crd("v1", {})], [crd("v2", {})]), /stores sites\.example\.com as v2/);

  const role = (...verbs) => ({
    kind: "Role",
    metadata: { name: "a" },
    rules: verbs.map((verb) => ({ verbs: [verb] })),
  });
  assert.deepEqual(keepRights([role("get", "list")], [role("get", "patch")]), [role("get", "list", "patch")]);
});
