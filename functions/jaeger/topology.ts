import type { Spec } from "./kind.ts";
import { type Flags, flagsOf, flagValue, isOn, only } from "./options.ts";

export type Strategy = "allInOne" | "production" | "streaming";
export type Component = "allInOne" | "collector" | "query" | "ingester";

const COMPONENTS: Record<Strategy, Component[]> = {
  allInOne: ["allInOne"],
  production: ["collector", "query"],
  streaming: ["collector", "query", "ingester"],
};

const STORAGE_FLAGS = {
  memory: /^memory\./,
  badger: /^badger\./,
  cassandra: /^cassandra(-archive)?\./,
  elasticsearch: /^es(-archive)?\./,
  kafka: /^kafka\.producer\./,
  grpc: /^grpc-storage\./,
  "grpc-plugin": /^grpc-storage(-plugin)?\./,
};

export function storageOf(spec: Spec): keyof typeof STORAGE_FLAGS {
  return spec.storage.type || "memory";
}

export function requestedStrategy(spec: Spec): Strategy {
  const strategy = spec.strategy.toLowerCase();
  return strategy === "production" || strategy === "streaming" ? strategy : "allInOne";
}

/** Separate processes cannot share memory or Badger's files. */
export function strategyOf(spec: Spec): Strategy {
  return ["memory", "badger"].includes(storageOf(spec)) ? "allInOne" : requestedStrategy(spec);
}

export function componentsOf(spec: Spec): Component[] {
  return COMPONENTS[strategyOf(spec)];
}

/** The component that runs the collector or the query service: that component itself, or the all-in-one. */
export function componentFor(spec: Spec, role: "collector" | "query"): Component {
  return strategyOf(spec) === "allInOne" ? "allInOne" : role;
}

/** Where a component sends or finds spans. */
export function backendOf(spec: Spec, component: Component): keyof typeof STORAGE_FLAGS {
  return component === "collector" && strategyOf(spec) === "streaming" ? "kafka" : storageOf(spec);
}

/** A component's options, merged over the `storage.options` that it accepts. Jaeger exits on an unknown flag. */
export function flagsFor(spec: Spec, component: Component): Flags {
  const applies = (name: string) =>
    STORAGE_FLAGS[backendOf(spec, component)].test(name) ||
    (component === "ingester" && name.startsWith("kafka.consumer."));
  return new Map([...only(flagsOf(spec.storage.options), applies), ...flagsOf(spec[component]?.options)]);
}

/** The flags with which spans reach storage. */
export function writerFlags(spec: Spec): Flags {
  return flagsFor(spec, strategyOf(spec) === "streaming" ? "ingester" : componentFor(spec, "collector"));
}

export function isAutoscaled(spec: Spec, component: Component): component is "collector" | "ingester" {
  if (component !== "collector" && component !== "ingester") return false;
  return spec[component]?.replicas === undefined && spec[component]?.autoscale !== false;
}

export function hasAgentDaemonSet(spec: Spec): boolean {
  return spec.agent?.strategy?.toLowerCase() === "daemonset";
}

/**
 * The OAuth proxy is not supported. If the spec asks for it, make no Ingress, which would expose the UI without a
 * login.
 */
export function hasIngress({ ingress }: Spec): boolean {
  return ingress?.enabled !== false && ingress?.security !== "oauth-proxy";
}

/**
 * Which maintenance jobs run, keyed by their section of `storage`. Component options are ignored: users put
 * `es.use-aliases` there when Elasticsearch does its own rollover.
 */
export function jobsOf(spec: Spec) {
  const { cassandraCreateSchema, dependencies, esIndexCleaner } = spec.storage;
  const flags = flagsOf(spec.storage.options);
  const [isElasticsearch, isCassandra] = [storageOf(spec) === "elasticsearch", storageOf(spec) === "cassandra"];
  // The Spark job cannot be given a CA or a client certificate.
  const needsTlsSettings =
    isOn(flags, "es.tls") || isOn(flags, "es.tls.skip-host-verify") || flagValue(flags, "es.tls.ca");
  return {
    cassandraCreateSchema: isCassandra && cassandraCreateSchema?.enabled !== false,
    dependencies: (isElasticsearch || isCassandra) && (dependencies?.enabled ?? !needsTlsSettings),
    esIndexCleaner: isElasticsearch && esIndexCleaner?.enabled !== false,
    esRollover: isElasticsearch && flagValue(flags, "es.use-aliases")?.toLowerCase() === "true",
  };
}
