import { isDeepStrictEqual } from "node:util";
import type { DaemonSet, Deployment, Stored } from "levelset";
import { FILES } from "./children/configuration.ts";
import { DAYS_KEPT, MIDNIGHT, NIGHTLY } from "./children/jobs.ts";
import type { Instance, Spec } from "./kind.ts";
import { flagsOf, isObject, leavesOf } from "./options.ts";
import { common } from "./schema/common.ts";
import {
  componentFor,
  componentsOf,
  flagsFor,
  hasAgentDaemonSet,
  isAutoscaled,
  jobsOf,
  requestedStrategy,
  storageOf,
  strategyOf,
} from "./topology.ts";

/** Fields of one section of the spec, and why they have no effect. */
type Rule = [section: string, fields: string[] | { except: string[] }, why: string];

const ALL = { except: [] };

/** Upstream's operator writes these defaults into every spec, so they are not reported as ignored. */
const UPSTREAM_DEFAULTS: Record<string, unknown[]> = {
  "storage.dependencies.schedule": [NIGHTLY],
  "storage.esIndexCleaner.schedule": [NIGHTLY],
  "storage.esIndexCleaner.numberOfDays": [DAYS_KEPT],
  "storage.esRollover.schedule": [MIDNIGHT],
  "storage.elasticsearch.name": ["elasticsearch"],
  "storage.elasticsearch.nodeCount": [3],
  "storage.elasticsearch.redundancyPolicy": ["SingleRedundancy"],
  "storage.elasticsearch.resources": [{ limits: { memory: "16Gi" }, requests: { cpu: "1", memory: "16Gi" } }],
  "storage.dependencies.enabled": [false],
  "storage.esIndexCleaner.enabled": [false],
  "storage.cassandraCreateSchema.enabled": [false],
  "ingress.security": ["none"],
};

const SIDECAR_FIELDS = [
  "strategy",
  "image",
  "options",
  "resources",
  "volumes",
  "volumeMounts",
  "imagePullSecrets",
  "imagePullPolicy",
  "sidecarSecurityContext",
];
/** These fields configure the Services, which the all-in-one strategy has too. */
const SERVICE_FIELDS = ["serviceType", "annotations", "nodePort", "grpcNodePort"];
const SECTIONS = ["allInOne", "collector", "query", "ingester"] as const;
const JOBS = ["storage.dependencies", "storage.esIndexCleaner", "storage.esRollover"];
const SPARK_ELASTICSEARCH_FIELDS = [
  "elasticsearchClientNodeOnly",
  "elasticsearchNodesWanOnly",
  "elasticsearchTimeRange",
];
const RESERVED_LABELS = ["name", "instance", "component", "managed-by"].map((key) => `app.kubernetes.io/${key}`);

function componentRules(spec: Spec): (Rule | false)[] {
  const strategy = strategyOf(spec);
  return [
    strategy !== requestedStrategy(spec) && ["", ["strategy"], `${storageOf(spec)} storage works only with allInOne`],
    ...[...SECTIONS, "agent"].map((section): Rule => [section, ["config"], "use options"]),
    ["", ["livenessProbe"], "set it on a component"],
    ...SECTIONS.filter((section) => !componentsOf(spec).includes(section)).map((section): Rule => {
      const except = section === "collector" || section === "query" ? SERVICE_FIELDS : [];
      return [section, { except }, `the strategy ${strategy} runs no ${section}`];
    }),
    ...(["collector", "ingester"] as const).map(
      (section): Rule | false =>
        !isAutoscaled(spec, section) && [
          section,
          ["minReplicas", "maxReplicas"],
          "replicas or autoscale turns the autoscaler off",
        ],
    ),
    strategy !== "streaming" && ["collector", ["kafkaSecretName"], "only streaming uses it"],
    (spec.query?.serviceType || "ClusterIP") === "ClusterIP" && [
      "query",
      ["nodePort", "grpcNodePort"],
      "the serviceType is ClusterIP",
    ],
    !hasAgentDaemonSet(spec) && ["agent", { except: SIDECAR_FIELDS }, "only the agent's DaemonSet uses it"],
    ...FILES.map(
      ({ key, role, flag }): Rule | false =>
        flagsFor(spec, componentFor(spec, role)).has(flag) && [key, ALL, `the option ${flag} names another file`],
    ),
    ...["", ...SECTIONS, "agent", "ingress", ...JOBS].flatMap((section): Rule[] => [
      [`${section}.labels`, RESERVED_LABELS, "pods are selected by it"],
      [`${section}.resources`, ["claims"], "the pods have no resource claims"],
    ]),
  ];
}

function storageRules(spec: Spec): (Rule | false)[] {
  const type = storageOf(spec);
  const unused = `the storage type is ${type}`;
  return [
    ["storage.elasticsearch", ALL, "this operator provisions no Elasticsearch"],
    type !== "grpc-plugin" && ["storage.grpcPlugin", ALL, unused],
    type !== "cassandra" && ["storage.cassandraCreateSchema", ALL, unused],
    type !== "elasticsearch" && ["storage.esIndexCleaner", ALL, unused],
    type !== "elasticsearch" && type !== "cassandra" && ["storage.dependencies", ALL, unused],
    !jobsOf(spec).esRollover && [
      "storage.esRollover",
      ALL,
      "rollover needs elasticsearch with es.use-aliases in storage.options",
    ],
    ["storage.cassandraCreateSchema", ["ttlSecondsAfterFinished"], "the Job stays as the record that it ran"],
    ...JOBS.map((job): Rule => [job, ["livenessProbe"], "jobs have no probes"]),
    [
      "storage.dependencies",
      type === "cassandra" ? SPARK_ELASTICSEARCH_FIELDS : ["cassandraClientAuthEnabled"],
      unused,
    ],
  ];
}

function ingressRules({ ingress }: Spec): (Rule | false)[] {
  const podFields = Object.keys(common).filter((field) => field !== "labels" && field !== "annotations");
  return [
    ["ingress", ["security"], "OpenShift's OAuth proxy is not supported, and no Ingress is made without it"],
    ["ingress", ["openshift", "options", ...podFields], "OpenShift's OAuth proxy is not supported"],
    Boolean(ingress?.tls?.length) && ["ingress", ["secretName"], "tls replaces it"],
  ];
}

function isSet(value: unknown): boolean {
  if (Array.isArray(value)) return value.length > 0;
  return isObject(value) ? Object.values(value).some(isSet) : value !== "" && value !== null && value !== undefined;
}

function matchesOf(spec: Spec, [section, fields, why]: Rule): [path: string, why: string][] {
  const steps = section.split(".").filter(Boolean);
  const object = steps.reduce<unknown>((inner, step) => (isObject(inner) ? inner[step] : undefined), spec);
  return Object.entries(isObject(object) ? object : {}).flatMap(([field, value]) => {
    const path = [...steps, field].join(".");
    const isCovered = Array.isArray(fields) ? fields.includes(field) : !fields.except.includes(field);
    const isDefault = UPSTREAM_DEFAULTS[path]?.some((usual) => isDeepStrictEqual(usual, value));
    return isCovered && isSet(value) && !isDefault ? [[`spec.${path}`, why]] : [];
  });
}

function unusedStorageOptions(spec: Spec): [path: string, why: string][] {
  const withoutOwn = { ...spec, allInOne: {}, collector: {}, query: {}, ingester: {} };
  const used = componentsOf(spec).map((component) => flagsFor(withoutOwn, component));
  if (storageOf(spec) === "elasticsearch") used.push(flagsOf({ "skip-dependencies": true }));
  return leavesOf(spec.storage.options)
    .map(([path]) => path.join("."))
    .filter((name) => !used.some((flags) => flags.has(name)))
    .map((name) => [`spec.storage.options.${name}`, `it is no option of ${storageOf(spec)} storage`]);
}

/** One sentence for each reason why valid fields have no effect. */
export function ignoredFields({ metadata, spec }: Instance): string[] {
  const rules = [...componentRules(spec), ...storageRules(spec), ...ingressRules(spec)].filter(
    (rule) => rule !== false,
  );
  const found = [...rules.flatMap((rule) => matchesOf(spec, rule)), ...unusedStorageOptions(spec)];
  if (metadata.annotations?.["jaegertracing.io/kafka-provisioned"] === "true") {
    found.push(["The annotation jaegertracing.io/kafka-provisioned", "that Kafka is left as it is, and not managed"]);
  }
  // A field that several rules cover gets the first one's reason.
  const reasons = new Map(found.toReversed());
  const paths = [...reasons.keys()].sort();
  const byReason = Map.groupBy(paths, (path) => reasons.get(path));
  return [...byReason].map(([why, same]) => `${same.join(", ")}: ignored (${why}).`);
}

/** Reports labels that the spec changed but the pods must keep, because an adopted selector includes them. */
export function labelsHeldBySelector({ kind, metadata, spec }: Stored<typeof Deployment | typeof DaemonSet>): string[] {
  return Object.entries(spec?.selector.matchLabels ?? {})
    .filter(([key, value]) => metadata.labels?.[key] !== value)
    .map(
      ([key, value]) =>
        `The label ${key} stays ${value} on the pods of ${kind} ${metadata.name}, which selects by it: delete that ${kind} to free it.`,
    );
}
