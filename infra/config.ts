import * as z from "zod";
import { clusterUrl } from "../lib/hosts/settings/cluster-access.ts";
import { storedSecretArn } from "../lib/hosts/settings/secret-store.ts";

const text = (pattern: RegExp, what: string) => z.string().regex(pattern, `expected ${what}`);

/** Secrets Manager would find a secret by its ARN without the random ending, but IAM would not match the right to it. */
const storedArn = storedSecretArn.refine(
  (arn) => !/^arn:[\w-]+:secretsmanager:/.test(arn) || /-[A-Za-z0-9]{6}$/.test(arn),
  "expected the secret's full ARN, which ends in a dash and six characters",
);

const schema = z.strictObject({
  /** The name of an EKS cluster. */
  cluster: text(/^[0-9A-Za-z][\w-]{0,99}$/, "the name of an EKS cluster").optional(),
  /** For any other cluster: a kubeconfig, or a token with the address. */
  kubeconfigFrom: storedArn.optional(),
  tokenFrom: storedArn.optional(),
  clusterUrl: clusterUrl.optional(),
  clusterCa: z.string().optional(),
  /** IRSA in place of Pod Identity. */
  oidcProvider: text(/^arn:[\w-]+:iam::\d{12}:oidc-provider\/\S+$/, "the ARN of an IAM OIDC provider").optional(),
  vpc: z
    .strictObject({
      id: text(/^vpc-\w+$/, "the id of a VPC"),
      subnetIds: z.array(text(/^subnet-\w+$/, "the id of a subnet")).min(1),
      endpoints: z.boolean().default(true),
    })
    .optional(),
  /** Where the functions run. In the cluster, under `levelset serve`, the stack holds only queues, roles and alarms. */
  runIn: z.enum(["lambda", "cluster"]).default("lambda"),
  admission: z.boolean().default(true),
  /** The endpoints whose function URLs anyone may call. The others take only requests signed with IAM credentials. */
  openEndpoints: z.array(z.string()).default([]),
  concurrency: z.int().min(2).max(1000).default(10),
  alarmTopic: text(/^arn:[\w-]+:sns:\S+$/, "the ARN of an SNS topic").optional(),
  kmsKey: text(/^arn:[\w-]+:kms:[\w-]+:\d{12}:key\/[\w-]+$/, "the ARN of a KMS key, not of an alias").optional(),
  /** For `deploy --apply`: the image that holds Node. */
  baseImage: z.string().optional(),
  settings: z
    .record(
      text(/^[A-Za-z]\w+$/, "the name of an environment variable"),
      z.json().transform((value) => (typeof value === "string" ? value : (JSON.stringify(value ?? undefined) ?? ""))),
    )
    .default({}),
  settingsFrom: storedArn.optional(),
});

export type Config = z.output<typeof schema>;

export function isEks(config: Config): boolean {
  return !config.kubeconfigFrom && !config.tokenFrom;
}

/** Identifies the cluster. The stack records it in an output. */
export function clusterOf({ cluster, clusterUrl, kubeconfigFrom }: Config): string | undefined {
  return cluster ?? clusterUrl ?? kubeconfigFrom;
}

function conflictIn(config: Config): string | undefined {
  const sources = (["cluster", "kubeconfigFrom", "tokenFrom"] as const).filter((field) => config[field]);
  if (sources.length > 1) return `${sources.join(" and ")} each name a cluster. Keep one.`;
  if (config.tokenFrom && !config.clusterUrl) return "tokenFrom needs clusterUrl, the address of the API server.";
  if (!config.tokenFrom && (config.clusterUrl || config.clusterCa))
    return "clusterUrl and clusterCa go with tokenFrom.";
  const lambdaOnly = (["vpc", "settingsFrom"] as const).find((field) => config[field]);
  if (config.runIn === "cluster" && lambdaOnly) return `${lambdaOnly} is for Lambda, so not for runIn: cluster.`;
  return undefined;
}

/** Reads the `levelset` block of serverless.yml, in which an empty key counts as absent. */
export function readConfig(block: object | null | undefined): Config {
  const given = Object.entries(block ?? {}).filter(([, value]) => value !== null);
  const parsed = schema.safeParse(Object.fromEntries(given));
  if (!parsed.success) {
    const faults = parsed.error.issues.map(({ path, message }) => `${["levelset", ...path].join(".")}: ${message}`);
    throw new Error(`Bad serverless.yml. ${faults.join("; ")}.`);
  }
  const conflict = conflictIn(parsed.data);
  if (conflict) throw new Error(`Bad serverless.yml. Under levelset, ${conflict}`);
  return parsed.data;
}
