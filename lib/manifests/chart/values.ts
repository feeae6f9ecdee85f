import { Document, isMap, isScalar, type Node } from "yaml";
import * as z from "zod";
import { choicesOf } from "../../model/groups.ts";
import { NAMESPACE_NAME } from "../../model/names.ts";
import type { Operator } from "../../model/operator.ts";
import { ISSUERS } from "../certificates.ts";
import { parseImage } from "../image-name.ts";
import { partFor } from "../installation.ts";
import type { DeploymentSpec } from "./overlay.ts";
import { declaredSettings } from "./settings.ts";

export const MODES = ["standalone", "sqs", "relay"] as const;

// Helm removes a value that is set to null, as an empty key in a values file is.
const map = z.looseObject({}).optional();
const maps = z.array(z.looseObject({})).optional();
const strings = z.record(z.string(), z.string()).optional();
const text = (pattern: RegExp) => z.string().regex(pattern).optional();

const serviceAccount = z.strictObject({ annotations: strings.describe("Such as eks.amazonaws.com/role-arn.") });

const labelSelector = z.strictObject({
  matchLabels: strings,
  matchExpressions: z
    .array(
      z.strictObject({
        key: z.string(),
        operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist"]),
        values: z.array(z.string()).optional(),
      }),
    )
    .optional(),
});

function schemaOf(operator: Operator) {
  const choices = choicesOf(operator);
  const names = choices.flatMap((choice) => choice.names);
  const declared = declaredSettings(operator).map(
    ({ name, requiredBy }) => `\n- ${name}${requiredBy.length > 0 ? " (required)" : ""}`,
  );
  return z.strictObject({
    mode: z
      .enum(MODES)
      .describe(
        "standalone needs nothing but the cluster. sqs runs a relay, and workers that share SQS queues.\n" +
          "relay runs only the relay, for functions on Lambda. Those two need the queues' URLs under settings.",
      ),
    image: z.strictObject({
      repository: z.string().min(1),
      tag: z
        .union([z.string(), z.int()])
        .optional()
        .describe("It may end in @sha256:… If empty, the chart's appVersion."),
      pullPolicy: z.enum(["Always", "IfNotPresent", "Never"]).optional(),
    }),
    imagePullSecrets: z.array(z.strictObject({ name: z.string() })).optional(),
    controllers: z
      .array(names.length > 0 ? z.enum(names) : z.never())
      .optional()
      .describe(`Install and run only these. Choose from: ${choices.map(({ name }) => name).join(", ")}.`),
    namespaces: z
      .array(z.string().regex(NAMESPACE_NAME))
      .optional()
      .describe("Handle only these namespaces, with rights in no other. They must exist."),
    labelSelector: labelSelector.optional().describe("Handle only objects that match."),
    settings: z
      .record(z.string().regex(/^[A-Za-z_]\w*$/), z.unknown())
      .optional()
      .describe(
        "Environment variables, such as LEVELSET_LOG_LEVEL. A value that is not text is passed as JSON.\n" +
          `Put secret ones in the Secret ${operator.name}-settings, or use extraEnv.` +
          (declared.length > 0 ? `\nThe operator's own are:${declared.join("")}` : ""),
      ),
    extraEnv: maps.describe("More entries for each container's env, such as those with valueFrom."),
    extraVolumes: maps.describe("For the pods that run controllers. Without one, they can write only to /tmp."),
    extraVolumeMounts: maps,
    replicas: z.int().min(0).describe("Each answers webhooks. Standalone, one of them reconciles; with SQS, all do."),
    resources: map,
    serviceAccount,
    relay: z.strictObject({ resources: map, serviceAccount }).describe("The relay's pod, in the modes sqs and relay."),
    nodeSelector: strings,
    tolerations: maps,
    affinity: map,
    topologySpreadConstraints: maps,
    priorityClassName: z.string().optional(),
    podLabels: strings,
    podAnnotations: strings,
    podSecurityContext: map.describe("On OpenShift, set runAsUser and runAsGroup to null."),
    podDisruptionBudget: z.strictObject({
      enabled: z.boolean(),
      maxUnavailable: z.union([z.int().min(0), z.string().regex(/^\d+%$/)]),
    }),
    serviceMonitor: z
      .strictObject({ enabled: z.boolean(), interval: text(/^(\d+(ms|[smh]))*$/), labels: strings })
      .describe("For the Prometheus Operator."),
    crds: z.strictObject({
      install: z.boolean().describe("An upgrade updates them. An uninstall never deletes them."),
    }),
    webhook: z.strictObject({
      admission: z.boolean().describe("Check the operator's own kinds. Policies and conversion run either way."),
      certificates: z
        .enum(ISSUERS)
        .describe(
          `Who makes the certificate: operator, cert-manager, or secret for yours in ${operator.name}-admission-tls.`,
        ),
      caBundle: text(/^$|-----BEGIN CERTIFICATE-----/).describe("With secret: its CA, in PEM."),
      url: text(/^(https:\/\/[\w.:/-]+)?$/).describe("In mode relay: the function URL, and its secret path."),
      secret: text(/^([\w-]{16,200})?$/),
    }),
    // For a chart that has this one as a dependency.
    global: map,
    enabled: z.boolean().optional(),
  });
}

function defaultsOf(operator: Operator, image: string): z.input<ReturnType<typeof schemaOf>> {
  const pods = partFor(operator, { image, settings: {}, serve: true, admission: false }, "pods");
  const [relay, serve] = pods.map(({ spec }) => spec) as [DeploymentSpec, DeploymentSpec];
  const { repository, tag, digest } = parseImage(image);
  return {
    mode: "standalone",
    // With a value of its own, the digest would outrank a tag that a user sets.
    image: { repository, tag: digest ? `${tag || "latest"}@${digest}` : tag, pullPolicy: "IfNotPresent" },
    ...{ imagePullSecrets: [], controllers: [], namespaces: [], labelSelector: {}, settings: {}, extraEnv: [] },
    ...{ extraVolumes: [], extraVolumeMounts: [] },
    replicas: serve.replicas,
    resources: serve.template.spec.containers[0].resources,
    serviceAccount: { annotations: {} },
    relay: { resources: relay.template.spec.containers[0].resources, serviceAccount: { annotations: {} } },
    ...{ nodeSelector: {}, tolerations: [], affinity: {}, topologySpreadConstraints: [], priorityClassName: "" },
    ...{ podLabels: {}, podAnnotations: {}, podSecurityContext: serve.template.spec.securityContext },
    podDisruptionBudget: { enabled: true, maxUnavailable: 1 },
    serviceMonitor: { enabled: false, interval: "", labels: {} },
    crds: { install: true },
    webhook: { admission: true, certificates: "operator", caBundle: "", url: "", secret: "" },
  };
}

function comment(node: Node | null, schema: z.ZodType | undefined, isTop: boolean): void {
  if (!isMap(node) || !(schema instanceof z.ZodObject)) return;
  for (const [at, { key, value }] of node.items.entries()) {
    if (!isScalar(key)) continue;
    const field: z.ZodType | undefined = schema.shape[String(key.value)];
    key.commentBefore = field?.description?.replace(/^/gm, " ");
    key.spaceBefore = isTop && at > 0;
    comment(value as Node, field, false);
  }
}

export function valuesFiles(operator: Operator, image: string): Record<string, string> {
  const schema = schemaOf(operator);
  const values = new Document(defaultsOf(operator, image), { compat: "yaml-1.1" });
  comment(values.contents, schema, true);
  return {
    "values.yaml": values.toString({ lineWidth: 0 }),
    "values.schema.json": `${JSON.stringify(z.toJSONSchema(schema, { target: "draft-7" }), null, 2)}\n`,
  };
}
