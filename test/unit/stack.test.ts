import assert from "node:assert/strict";
import { test } from "node:test";
import { consumer, controller, kind, operator, queue } from "levelset";
import * as z from "zod";
import shipped from "../../functions/operator.ts";
import { readConfig } from "../../infra/config.ts";
import { deployerPolicy } from "../../infra/deploy/policy.ts";
import { stackFor } from "../../infra/stack.ts";
import { chosenOf } from "../../lib/hosts/settings/settings.ts";
import platform from "../support/platform/functions/operator.ts";

const Site = kind("example.com/v1", "Site", { spec: z.strictObject({}) });
const settings = z.object({ API_KEY: z.string(), EXTRA: z.string().optional() });
const sites = operator({ name: "sites", controllers: [controller(Site, { settings, reconcile() {} })] });
const SECRET = "arn:aws:secretsmanager:us-east-1:000000000000:secret:sites-abcdef";

const stackOf = (config, functions = {}, more = {}) =>
  stackFor(sites, {
    stack: "sites-dev",
    region: "us-east-1",
    config: readConfig(config),
    provider: {},
    functions,
    ...more,
  });

const statementsOf = (role) => role.Properties.Policies[0].PolicyDocument.Statement;

test("a controller's settings reach the reconcile function alone, and never the stack's outputs", () => {
  const { functions, template } = stackOf({
    settings: { API_KEY: "hunter2", EXTRA: { a: [1] }, LEVELSET_DEADLINE_SECONDS: 60 },
  });
  assert.partialDeepStrictEqual(functions.reconcile.environment, { API_KEY: "hunter2", EXTRA: '{"a":[1]}' });
  assert.equal(functions.reconcile.timeout, 80);
  assert.doesNotMatch(JSON.stringify([functions.timer, functions.http, template]), /hunter2/);
  assert.match(JSON.stringify(template.Outputs), /LEVELSET_DEADLINE_SECONDS/);
});

test("what would fail on AWS fails at packaging, with its cause", () => {
  const valid = { API_KEY: "a" };
  const mistakes = [
    [{}, /API_KEY is not set/],
    [{ settings: { ...valid, EXTRA: "x".repeat(4000) } }, /Lambda allows 4096\. Move EXTRA .*settingsFrom/],
    [{ settings: { ...valid, LEVELSET_NAMESPACE: "a" } }, /LEVELSET_NAMESPACE is not a setting/],
    [{ settings: { ...valid, LEVELSET_SWEEP_RATE: "fast" } }, /LEVELSET_SWEEP_RATE: expected a number/],
    [{ settings: valid, runIn: "cluster" }, /API_KEY would not reach the pods.*Secret sites-settings/],
    [{ cluster: "a", kubeconfigFrom: SECRET }, /cluster and kubeconfigFrom each name a cluster/],
    [{ tokenFrom: SECRET }, /tokenFrom needs clusterUrl/],
    [{ settingsFrom: "my-secret" }, /levelset\.settingsFrom: expected the full ARN/],
    [{ settingsFrom: SECRET.replace("-abcdef", "") }, /settingsFrom: .*ends in a dash and six characters/],
    [{ settings: { ...valid, AWS_REGION: "eu-west-1" } }, /Lambda sets AWS_REGION itself/],
  ];
  for (const [config, message] of mistakes) assert.throws(() => stackOf(config), message);
  assert.throws(() => stackOf({ settings: valid }, { reconcile: { timeout: 30 } }), /timeout: expected at least 45/);
  assert.throws(() => stackOf({ settings: valid }, { reconcil: {} }), /reconcil needs a handler/);
  const direct = (environment) => stackOf({}, { reconcile: { environment } });
  assert.throws(() => direct({ ...valid, LEVELSET_NAMESPACES: "a" }), /Move LEVELSET_NAMESPACES to levelset\.settings/);
  for (const API_KEY of ["a", { Ref: "Key" }]) direct({ API_KEY });
  stackOf({ settingsFrom: SECRET, vpc: null });
});

test("names, regions and roles that AWS would refuse or ignore fail at packaging", () => {
  const stored = { settingsFrom: SECRET };
  const named = (config, length) => stackOf(config, {}, { stack: "s".repeat(length) });
  named(stored, 54);
  assert.throws(() => named(stored, 55), /Lambda allows 64 characters in the name s+-reconcile/);
  named({ runIn: "cluster" }, 65);
  assert.throws(() => named({ runIn: "cluster" }, 66), /SQS allows 80 characters in the name s+-work-dead\.fifo/);

  const inIreland = (endpoints) =>
    stackOf({ ...stored, vpc: { id: "vpc-1", subnetIds: ["subnet-1"], endpoints } }, {}, { region: "eu-west-1" });
  inIreland(false);
  assert.throws(() => inIreland(true), /A VPC endpoint in eu-west-1 cannot reach arn:/);

  assert.throws(() => stackOf(stored, { relay: { handler: "a.handler" } }), /has a RelayRole already/);
  assert.throws(() => stackOf(stored, { reconcile: { role: "Mine" } }), /role would have no access entry/);
  for (const provider of [{ iam: { role: { statements: [] } } }, { iam: { role: "Mine" } }, { iamRoleStatements: [] }])
    assert.throws(() => stackOf(stored, {}, { provider }), /would be ignored.*functions\.NAME\.rights/);
});

test("every role has the permissions boundary, and none names a log group that is left out", () => {
  const permissionsBoundary = "arn:aws:iam::000000000000:policy/boundary";
  const provider = { iam: { role: { permissionsBoundary } } };
  const { Resources } = stackOf({ settingsFrom: SECRET }, { http: { disableLogs: true } }, { provider }).template;
  const roles = Object.values(Resources).filter(({ Type }) => Type === "AWS::IAM::Role");
  assert.deepEqual(
    roles.map(({ Properties }) => Properties.PermissionsBoundary),
    Array(4).fill(permissionsBoundary),
  );
  assert.equal(Resources.HttpRole.Properties.Policies, undefined);
});

test("the functions' security group is an output, so that a database or broker can let it in", () => {
  const { Outputs } = stackOf({ settingsFrom: SECRET, vpc: { id: "vpc-0abc", subnetIds: ["subnet-0abc"] } }).template;
  assert.deepEqual(Outputs.FunctionsSecurityGroup, { Value: { Ref: "FunctionsSecurityGroup" } });
});

test("the relay may only send to the work queue, and a user's function only if it wakes", () => {
  const own = { hook: { handler: "hook.handler", wakes: true }, other: { handler: "other.handler" } };
  const { Resources } = stackOf({ settingsFrom: SECRET }, own).template;
  const rightsOf = (id) =>
    Resources[id].Properties.Policies[0].PolicyDocument.Statement.filter(({ Action }) => !/logs:/.test(Action));
  const send = { Effect: "Allow", Action: ["sqs:SendMessage"], Resource: [{ "Fn::GetAtt": ["WorkQueue", "Arn"] }] };
  assert.deepEqual(["RelayRole", "HookRole", "OtherRole", "HttpRole"].map(rightsOf), [[send], [send], [], []]);
  assert.deepEqual(Resources.ReconcileAccessEntry.Properties.KubernetesGroups, ["sites-functions"]);
  assert.partialDeepStrictEqual(Resources.RelayPodIdentity.Properties, {
    Namespace: "sites-system",
    ServiceAccount: "sites-relay",
  });
});

test("each role of the shipped operator has exactly these rights, besides writing its log", () => {
  const config = readConfig({ settingsFrom: SECRET });
  const service = { stack: "levelset-dev", region: "us-east-1", config, provider: {}, functions: {} };
  const roles = Object.entries(stackFor(chosenOf(shipped, {}), service).template.Resources)
    .filter(([, { Type }]) => Type === "AWS::IAM::Role")
    .map(([id, role]) => {
      const rights = statementsOf(role).filter(({ Action }) => !/logs:/.test(Action));
      const nameOf = (arn) => arn["Fn::GetAtt"]?.[0] ?? arn["Fn::Join"]?.[1].at(-1).Ref ?? arn;
      return [id, rights.map(({ Action, Resource }) => `${Action} ${Resource.map(nameOf)}`)];
    });
  const consume = (id) =>
    `sqs:ReceiveMessage,sqs:DeleteMessage,sqs:ChangeMessageVisibility,sqs:GetQueueAttributes ${id}`;
  const [settings, ca] = [`secretsmanager:GetSecretValue ${SECRET}`, "eks:DescribeCluster ClusterName"];
  assert.deepEqual(Object.fromEntries(roles), {
    RelayRole: ["sqs:SendMessage WorkQueue"],
    // A redelivered batch goes back to the work queue, and a long timer to the timer queue.
    ReconcileRole: [consume("WorkQueue"), "sqs:SendMessage WorkQueue,TimerQueue", settings, ca],
    TimerRole: [consume("TimerQueue"), "sqs:SendMessage WorkQueue,TimerQueue"],
    HttpRole: [],
    IngressRole: ["sqs:SendMessage EventsQueue", ca],
    EventsRole: [
      consume("EventsQueue"),
      "sqs:SendMessage EventsQueue,RetriesQueue,EventsDeadLetterQueue,RetriesDeadLetterQueue",
      ...[settings, ca],
    ],
    RetriesRole: [
      consume("RetriesQueue"),
      "sqs:SendMessage RetriesQueue,EventsQueue,EventsDeadLetterQueue,RetriesDeadLetterQueue",
      settings,
      ca,
    ],
  });
});

test("the dashboard is JSON once CloudFormation has filled it in", () => {
  const { DashboardBody } = stackOf({ settingsFrom: SECRET }).template.Resources.Dashboard.Properties;
  const { widgets } = JSON.parse(
    DashboardBody["Fn::Join"][1].map((part) => (typeof part === "string" ? part : "X")).join(""),
  );
  assert.deepEqual(widgets[1].properties.metrics[0], [
    "AWS/SQS",
    "NumberOfMessagesSent",
    "QueueName",
    "X",
    { stat: "Sum" },
  ]);
});

test("the reconcile function is told how many keys can run at once, and may put messages back", () => {
  const { functions, template } = stackOf({ settingsFrom: SECRET, concurrency: 7 });
  assert.equal(functions.reconcile.environment.LEVELSET_CAPACITY, "70");
  const work = { "Fn::GetAtt": ["WorkQueue", "Arn"] };
  assert.partialDeepStrictEqual(statementsOf(template.Resources.ReconcileRole), [
    { Action: ["sqs:ChangeMessageVisibility"], Resource: [work] },
    { Action: ["sqs:SendMessage"], Resource: [work] },
  ]);
});

test("a consumer's queues outlive the stack and keep messages for 14 days; the work queues do not", () => {
  const consumers = [consumer(queue("jobs", z.string()), { start: () => () => {} })];
  const service = { stack: "s", config: readConfig({ settingsFrom: SECRET }), provider: {}, functions: {} };
  const { Resources } = stackFor(
    operator({ name: "sites", controllers: sites.controllers, consumers }),
    service,
  ).template;
  const retained = Object.keys(Resources).filter((id) => Resources[id].DeletionPolicy);
  assert.deepEqual(retained, ["JobsQueue", "JobsDeadLetterQueue"]);
  for (const id of retained) {
    assert.partialDeepStrictEqual(Resources[id], {
      ...{ DeletionPolicy: "RetainExceptOnCreate", UpdateReplacePolicy: "Retain" },
      Properties: { MessageRetentionPeriod: 1_209_600 },
    });
  }
});

test("alarms watch each function's errors, each URL's 5xx, reconciles that all fail, and silence by the minute", () => {
  const { Resources } = stackOf({ settingsFrom: SECRET }).template;
  const watching = (metric) => Object.keys(Resources).filter((id) => Resources[id].Properties.MetricName === metric);
  assert.deepEqual(watching("Errors"), ["ReconcileErrorsAlarm", "TimerErrorsAlarm", "HttpErrorsAlarm"]);
  assert.deepEqual(watching("Url5xxCount"), ["HttpUrlErrorsAlarm"]);
  assert.partialDeepStrictEqual(Resources.FailingReconcilesAlarm.Properties.Metrics, [
    { Id: "runs", MetricStat: { Metric: { MetricName: "Reconciles" } } },
    { Id: "failed", MetricStat: { Metric: { MetricName: "FailedReconciles" } } },
    { Expression: "IF(runs >= 3 AND failed >= runs, 1, 0)", ReturnData: true },
  ]);
  assert.partialDeepStrictEqual(Resources.SilentRelayAlarm.Properties, {
    Metrics: [{ Id: "pulses", MetricStat: { Period: 60 }, ReturnData: false }, { Expression: "FILL(pulses, 0)" }],
    EvaluationPeriods: 5,
  });
  // A pulse may wait behind a run that takes all of its ten minutes.
  const patient = stackOf({ settingsFrom: SECRET, settings: { LEVELSET_DEADLINE_SECONDS: 600 } }).template.Resources;
  assert.ok(patient.SilentRelayAlarm.Properties.EvaluationPeriods > 12);
});

test("on EKS no CA is frozen into a function, which may ask for it instead, from a VPC too", () => {
  const { functions, template } = stackOf({ settingsFrom: SECRET, vpc: { id: "vpc-1", subnetIds: ["subnet-1"] } });
  assert.equal(functions.reconcile.environment.LEVELSET_CLUSTER_CA, undefined);
  assert.match(JSON.stringify(functions.reconcile.environment.AWS_ENDPOINT_URL_EKS), /EksEndpoint/);
  const callers = Object.keys(template.Resources).filter((id) =>
    /eks:DescribeCluster/.test(JSON.stringify(template.Resources[id])),
  );
  assert.deepEqual(callers, ["ReconcileRole"]);
});

test("a customer's key encrypts queues, variables, logs and the secret, and roles use it only through a service", () => {
  const kmsKey = "arn:aws:kms:us-east-1:000000000000:key/1234-abcd";
  const { functions, template } = stackOf({ settingsFrom: SECRET, kmsKey });
  const { Resources } = template;
  const queues = Object.values(Resources).filter(({ Type }) => Type === "AWS::SQS::Queue");
  const keys = [
    ...queues.map(({ Properties }) => !Properties.SqsManagedSseEnabled && Properties.KmsMasterKeyId),
    ...Object.values(functions).map(({ kmsKeyArn }) => kmsKeyArn),
    ...["AdmissionSecret", "ReconcileLogGroup", "HttpLogGroup"].map((id) => Resources[id].Properties.KmsKeyId),
  ];
  assert.deepEqual(keys, Array(10).fill(kmsKey));
  const servicesOf = (id) =>
    statementsOf(Resources[id]).flatMap(({ Resource, Condition }) =>
      Resource.includes(kmsKey) ? Condition.StringEquals["kms:ViaService"]["Fn::Sub"].split(".")[0] : [],
    );
  assert.deepEqual(["RelayRole", "ReconcileRole", "HttpRole"].map(servicesOf), [
    ["sqs"],
    ["sqs", "secretsmanager"],
    [],
  ]);
  assert.throws(() => stackOf({ settingsFrom: SECRET, kmsKey }, {}, { region: "eu-west-1" }), /a key in eu-west-1/);
  assert.throws(() => stackOf({ kmsKey: "alias/mine" }), /kmsKey: expected the ARN of a KMS key/);
});

test("conversion and policies keep the webhook's function with admission off, and it may only read the cluster", () => {
  const service = { stack: "s", config: readConfig({ admission: false }), provider: {}, functions: {} };
  const { functions, template } = stackFor(platform, service);
  assert.equal(functions.http.url, true);
  assert.deepEqual(template.Resources.HttpAccessEntry.Properties.KubernetesGroups, [`${platform.name}-readers`]);
  assert.equal(stackOf({ settingsFrom: SECRET, admission: false }).functions.http, undefined);
});

test("the deployer's policy fits IAM's limit, is scoped to the stage, and has only what the stack uses", () => {
  function policyOf(block, prefix = "sites-dev") {
    const { functions, template } = stackOf(block);
    const target = {
      stack: prefix,
      prefix,
      repository: `serverless-${prefix}`,
      config: readConfig(block),
      aws: { region: "ap-southeast-2" },
    };
    return deployerPolicy(target, { resources: template.Resources, hasFunctions: "timer" in functions });
  }
  const kmsKey = "arn:aws:kms:us-east-1:000000000000:key/12345678-1234-1234-1234-123456789012";
  const largest = {
    settingsFrom: SECRET,
    cluster: "c".repeat(30),
    kmsKey,
    vpc: { id: "vpc-1", subnetIds: ["subnet-1"] },
  };
  assert.ok(JSON.stringify(policyOf(largest, "s".repeat(30))).length <= 6144);
  const unscoped = policyOf({ settingsFrom: SECRET }).Statement.filter(
    ({ Resource, Condition }) => Resource.includes("*") && !Condition,
  );
  assert.deepEqual(
    unscoped.flatMap(({ Action }) => Action).filter((action) => !/:(Get|Describe|Validate)/.test(action)),
    [],
  );
  assert.doesNotMatch(
    JSON.stringify(policyOf({ runIn: "cluster" })),
    /"(lambda|ec2|kms|secretsmanager):(?!Describe)[A-Z*]/,
  );
});
