import { storeOf } from "../lib/hosts/settings/secret-store.ts";
import { identitiesOf } from "../lib/manifests/rbac.ts";
import { type Config, isEks } from "./config.ts";
import { configOf } from "./environment.ts";
import type { FunctionPlan } from "./plan-types.ts";
import { deadLettersId, queueArn } from "./queues.ts";
import type { FunctionConfig, Provider } from "./serverless-yml.ts";
import {
  allow,
  attribute,
  idOf,
  join,
  policy,
  type Resource,
  type Resources,
  ref,
  type Statement,
} from "./template.ts";

export const roleId = (name: string) => `${idOf(name)}Role`;

const CLUSTER_ARN = join(
  ...["arn:", ref("AWS::Partition"), ":eks:", ref("AWS::Region"), ":", ref("AWS::AccountId")],
  ...[":cluster/", ref("ClusterName")],
);

const INTERFACE_ACTIONS = [
  "ec2:CreateNetworkInterface",
  "ec2:DescribeNetworkInterfaces",
  "ec2:DescribeSubnets",
  "ec2:DeleteNetworkInterface",
  "ec2:AssignPrivateIpAddresses",
  "ec2:UnassignPrivateIpAddresses",
];

/** Lambda needs these to join a VPC. The second statement keeps them from the function's own code. */
const JOIN_VPC: Statement[] = [
  { Effect: "Allow", Action: INTERFACE_ACTIONS, Resource: "*" },
  {
    Effect: "Deny",
    Action: INTERFACE_ACTIONS,
    Resource: "*",
    Condition: { Null: { "lambda:SourceFunctionArn": "false" } },
  },
];

/** The ARNs of what a function that reaches the cluster reads from Secrets Manager or SSM. */
export function storedSecrets({ kubeconfigFrom, tokenFrom, settingsFrom }: Config): string[] {
  return [kubeconfigFrom, tokenFrom, settingsFrom].filter((arn) => arn !== undefined);
}

/** The customer's key, for use only by way of one service, since it may guard other data too. */
function keyRights({ kmsKey }: Config, service: string, actions: string[]): Statement[] {
  const Condition = { StringEquals: { "kms:ViaService": { "Fn::Sub": `${service}.\${AWS::Region}.amazonaws.com` } } };
  return kmsKey ? [{ Effect: "Allow", Action: actions, Resource: [kmsKey], Condition }] : [];
}

/** What a function's code does, wherever it runs. A batch call needs the right of its single form. */
export function rightsOf(plan: Partial<FunctionPlan>, config: Config): Statement[] {
  const { consumes, sendsTo = [], sendsToDeadLettersOf = [], rights = [] } = plan;
  const consumed = consumes ? [queueArn(consumes.queue)] : [];
  const deadLetters = sendsToDeadLettersOf.map((name) => attribute(deadLettersId(name), "Arn"));
  const usesQueues = consumed.length + sendsTo.length > 0;
  return [
    ...allow(
      ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:ChangeMessageVisibility", "sqs:GetQueueAttributes"],
      consumed,
    ),
    ...allow(["sqs:SendMessage"], [...sendsTo.map(queueArn), ...deadLetters]),
    ...(usesQueues ? keyRights(config, "sqs", ["kms:Decrypt", "kms:GenerateDataKey"]) : []),
    ...rights,
  ];
}

function role(trust: object, statements: readonly Statement[]): Resource {
  const Properties = {
    AssumeRolePolicyDocument: policy([{ Effect: "Allow", ...trust }]),
    // IAM refuses a policy with no statement.
    ...(statements.length > 0 && { Policies: [{ PolicyName: "rights", PolicyDocument: policy(statements) }] }),
  };
  return { Type: "AWS::IAM::Role", Properties };
}

/** A function's role, and on EKS the access entry that maps it to the functions' RBAC group. */
export function lambdaRole(
  operator: { name: string },
  plan: FunctionPlan,
  config: Config,
  { vpc, disableLogs }: FunctionConfig,
): Resources {
  const id = roleId(plan.name);
  const secrets = plan.reachesCluster ? storedSecrets(configOf(plan, config)) : [];
  const logGroups = disableLogs ? [] : [attribute(`${idOf(plan.name)}LogGroup`, "Arn")];
  const statements = [
    ...allow(["logs:CreateLogStream", "logs:PutLogEvents"], logGroups),
    ...rightsOf(plan, config),
    ...secrets.flatMap((arn) => allow([storeOf(arn).action], [arn])),
    ...[...new Set(secrets.map((arn) => storeOf(arn).service))].flatMap((store) =>
      keyRights(config, store, ["kms:Decrypt"]),
    ),
    // For the cluster's CA, which EKS rotates.
    ...allow(["eks:DescribeCluster"], plan.reachesCluster && isEks(config) ? [CLUSTER_ARN] : []),
    ...(vpc ? JOIN_VPC : []),
  ];
  const own = { [id]: role({ Principal: { Service: "lambda.amazonaws.com" }, Action: "sts:AssumeRole" }, statements) };
  if (!plan.reachesCluster || !isEks(config)) return own;
  const Properties = {
    ClusterName: ref("ClusterName"),
    PrincipalArn: attribute(id, "Arn"),
    KubernetesGroups: [identitiesOf(operator)[plan.ownSettings ? "readersGroup" : "functionsGroup"]],
  };
  return { ...own, [`${idOf(plan.name)}AccessEntry`]: { Type: "AWS::EKS::AccessEntry", Properties } };
}

/** The Serverless CLI's settings for its one shared role, which no function here has. Only a boundary carries over. */
export function applyRoleSettings(resources: Resources, { iam, iamRoleStatements }: Provider): void {
  const { permissionsBoundary, ...rest } = typeof iam?.role === "object" ? iam.role : {};
  if (iamRoleStatements || typeof iam?.role === "string" || Object.keys(rest).length > 0) {
    const field = iamRoleStatements ? "iamRoleStatements" : "iam.role, but for its permissionsBoundary,";
    throw new Error(
      `provider.${field} would be ignored, since each function has its own role. Use functions.NAME.rights.`,
    );
  }
  if (!permissionsBoundary) return;
  for (const { Type, Properties } of Object.values(resources)) {
    if (Type === "AWS::IAM::Role") Object.assign(Properties, { PermissionsBoundary: permissionsBoundary });
  }
}

interface PodAccount {
  /** The prefix of its logical ids. */
  name: string;
  namespace: string;
  serviceAccount: string;
}

/** Rights for a ServiceAccount: by IRSA, by Pod Identity, or else as a policy for the user to attach. */
export function podRole(account: PodAccount, statements: readonly Statement[], config: Config): Resources {
  const { name, namespace, serviceAccount } = account;
  const id = roleId(name);
  if (config.oidcProvider) {
    const issuer = config.oidcProvider.slice(config.oidcProvider.indexOf("/") + 1);
    const StringEquals = {
      [`${issuer}:sub`]: `system:serviceaccount:${namespace}:${serviceAccount}`,
      [`${issuer}:aud`]: "sts.amazonaws.com",
    };
    const trust = { Principal: { Federated: config.oidcProvider }, Action: "sts:AssumeRoleWithWebIdentity" };
    return { [id]: role({ ...trust, Condition: { StringEquals } }, statements) };
  }
  if (!isEks(config)) {
    const Properties = { PolicyDocument: policy(statements) };
    return { [`${idOf(name)}Policy`]: { Type: "AWS::IAM::ManagedPolicy", Properties } };
  }
  const trust = { Principal: { Service: "pods.eks.amazonaws.com" }, Action: ["sts:AssumeRole", "sts:TagSession"] };
  const Properties = {
    ClusterName: ref("ClusterName"),
    Namespace: namespace,
    ServiceAccount: serviceAccount,
    RoleArn: attribute(id, "Arn"),
  };
  return {
    [id]: role(trust, statements),
    [`${idOf(name)}PodIdentity`]: { Type: "AWS::EKS::PodIdentityAssociation", Properties },
  };
}
