import { deprecated, freeForm, stringMap } from "levelset";
import * as z from "zod";
import { deploymentStrategy, fields, flag, lifecycle, securityContext, text, texts } from "../../kubernetes/schemas.ts";
import { common, count, duration, options } from "./common.ts";
import { storage } from "./storage.ts";

export const DEFAULT_MAX_REPLICAS = 100;

const inAnyCase = (pattern: RegExp, expected: string) =>
  text.refine((value) => pattern.test(value), { params: { expected } });

const program = { ...common, image: text, options };
const server = { ...program, strategy: deploymentStrategy };
const config = freeForm().describe("Not acted on. Use options.");
const serviceType = z.enum(["ClusterIP", "NodePort", "LoadBalancer", ""]);
const nodePort = z.int32().min(0).max(65535);
const reader = {
  metricsStorage: fields({ type: z.enum(["prometheus", ""]), "server-url": text }),
  tracingEnabled: flag,
  priorityClassName: text,
};
const writer = {
  ...server,
  config,
  replicas: count.describe("A fixed count, in place of the autoscaler."),
  autoscale: flag,
  minReplicas: z.int32().min(1),
  maxReplicas: z.int32().min(1),
  kafkaSecretName: text,
  nodeSelector: stringMap(),
};

const isValidRange = ({ minReplicas = 1, maxReplicas = DEFAULT_MAX_REPLICAS }) => minReplicas <= maxReplicas;
const INVALID_RANGE = {
  path: ["minReplicas"],
  error: `may not exceed maxReplicas, which is ${DEFAULT_MAX_REPLICAS} unless set`,
};

const ingress = fields({
  ...common,
  enabled: flag,
  hosts: texts,
  ingressClassName: text,
  pathType: z.enum(["Exact", "Prefix", "ImplementationSpecific", ""]),
  tls: z.array(fields({ hosts: texts, secretName: text })),
  secretName: deprecated(text, "Use tls."),
  security: z.enum(["none", "oauth-proxy", ""]),
  openshift: fields({ sar: text, delegateUrls: text, htpasswdFile: text, skipLogout: flag, timeout: duration }),
  options,
});

export const spec = fields(
  {
    ...common,
    allInOne: fields({ ...server, ...reader, config }),
    collector: fields({
      ...writer,
      serviceType,
      priorityClassName: text,
      lifecycle,
      terminationGracePeriodSeconds: z.int().min(0),
    }).refine(isValidRange, INVALID_RANGE),
    ingester: fields(writer).refine(isValidRange, INVALID_RANGE),
    query: fields({
      ...server,
      ...reader,
      replicas: count,
      serviceType,
      nodePort,
      grpcNodePort: nodePort,
      nodeSelector: stringMap(),
    }),
    agent: fields({
      ...program,
      config,
      strategy: inAnyCase(/^(sidecar|daemonset|)$/i, "Sidecar or DaemonSet"),
      sidecarSecurityContext: securityContext,
      hostNetwork: flag,
      dnsPolicy: z.enum(["ClusterFirst", "ClusterFirstWithHostNet", "Default", ""]),
      priorityClassName: text,
    }),
    ui: fields({ options: freeForm() }),
    sampling: fields({ options: freeForm() }),
    ingress,
  },
  {
    strategy: inAnyCase(/^(allinone|all-in-one|production|streaming|)$/i, "allInOne, production or streaming")
      .default("allinone")
      .describe("allInOne, production or streaming, in any case."),
    storage: storage.prefault({}),
  },
);
