import { parseGoDuration } from "levelset";
import type { Spec } from "../kind.ts";
import { type Flags, flagsOf, flagValue } from "../options.ts";
import { storageOf, writerFlags } from "../topology.ts";
import type { SecretKeys } from "./pod.ts";

const DEFAULT_KEYSPACE = "jaeger_v1_test";

/** Looks up a Jaeger option for a job. */
export type Setting = (flag: string) => string | undefined;

/** If `es.server-urls` is unset, refers to the storage Secret's key, which Kubernetes expands. */
function settingFrom(flags: Flags, secretKeys: SecretKeys): Setting {
  const fromSecret = secretKeys.has("ES_SERVER_URLS") ? "$(ES_SERVER_URLS)" : undefined;
  return (flag) => flagValue(flags, flag) || (flag === "es.server-urls" ? fromSecret : undefined);
}

/** Options for CronJobs. As upstream, these come from `storage.options` only, and never from a component. */
export const storageSetting = (spec: Spec, keys: SecretKeys) => settingFrom(flagsOf(spec.storage.options), keys);

/** Options for the setup Job, which must prepare the storage that spans are written to. It deletes nothing. */
export const writerSetting = (spec: Spec, keys: SecretKeys) => settingFrom(writerFlags(spec), keys);

export function secondsOf(duration: string | undefined): number | undefined {
  return duration ? Math.round(parseGoDuration(duration) ?? 0) : undefined;
}

export function firstElasticsearchUrl(setting: Setting): string {
  return setting("es.server-urls")?.replace(/,.*/, "") ?? "";
}

/** For the index cleaner and the rollover program. */
export function indexEnvironment(spec: Spec, setting: Setting) {
  return {
    INDEX_PREFIX: setting("es.index-prefix"),
    INDEX_DATE_SEPARATOR: setting("es.index-date-separator"),
    ES_USERNAME: setting("es.username"),
    ES_PASSWORD: setting("es.password"),
    ES_TLS_ENABLED: setting("es.tls.enabled"),
    ES_TLS_CA: setting("es.tls.ca"),
    ES_TLS_CERT: setting("es.tls.cert"),
    ES_TLS_KEY: setting("es.tls.key"),
    ES_TLS_SKIP_HOST_VERIFY: setting("es.tls.skip-host-verify"),
    SKIP_DEPENDENCIES: spec.storage.options?.["skip-dependencies"]?.toString(),
  };
}

export function mappingEnvironment(spec: Spec, setting: Setting) {
  return { ...indexEnvironment(spec, setting), SHARDS: setting("es.num-shards"), REPLICAS: setting("es.num-replicas") };
}

/** The lookback program takes a whole number of some unit. */
export function lookbackEnvironment(spec: Spec, setting: Setting) {
  const seconds = secondsOf(spec.storage.esRollover?.readTTL);
  if (seconds === undefined) return indexEnvironment(spec, setting);
  const [unit, size] = seconds % 3600 === 0 ? ["hours", 3600] : seconds % 60 === 0 ? ["minutes", 60] : ["seconds", 1];
  return { ...indexEnvironment(spec, setting), UNIT: unit, UNIT_COUNT: seconds / size };
}

export function schemaEnvironment(spec: Spec, setting: Setting) {
  const { mode, datacenter, traceTTL } = spec.storage.cassandraCreateSchema ?? {};
  return {
    MODE: mode || "prod",
    DATACENTER: datacenter || "test",
    CQLSH_HOST: setting("cassandra.servers")?.split(",")[0] || "cassandra",
    CQLSH_PORT: setting("cassandra.port") || 9042,
    KEYSPACE: setting("cassandra.keyspace") || DEFAULT_KEYSPACE,
    CASSANDRA_USERNAME: setting("cassandra.username"),
    CASSANDRA_PASSWORD: setting("cassandra.password"),
    TRACE_TTL: secondsOf(traceTTL || "48h"),
  };
}

export function sparkEnvironment(spec: Spec, setting: Setting, secretKeys: SecretKeys) {
  const { dependencies: own = {} } = spec.storage;
  const shared = { STORAGE: storageOf(spec), SPARK_MASTER: own.sparkMaster, JAVA_OPTS: own.javaOpts };
  if (storageOf(spec) === "cassandra") {
    return {
      ...shared,
      CASSANDRA_CONTACT_POINTS: setting("cassandra.servers"),
      CASSANDRA_KEYSPACE: setting("cassandra.keyspace") || DEFAULT_KEYSPACE,
      CASSANDRA_USERNAME: setting("cassandra.username"),
      CASSANDRA_PASSWORD: setting("cassandra.password"),
      CASSANDRA_USE_SSL: setting("cassandra.tls.enabled") ?? setting("cassandra.tls"),
      CASSANDRA_LOCAL_DC: setting("cassandra.local-dc"),
      CASSANDRA_CLIENT_AUTH_ENABLED: own.cassandraClientAuthEnabled ?? false,
    };
  }
  return {
    ...shared,
    ES_NODES: secretKeys.has("ES_NODES")
      ? storageSetting(spec, new Set())("es.server-urls")
      : setting("es.server-urls"),
    ES_INDEX_PREFIX: setting("es.index-prefix"),
    ES_INDEX_DATE_SEPARATOR: setting("es.index-date-separator"),
    ES_USERNAME: setting("es.username"),
    ES_PASSWORD: setting("es.password"),
    ES_TIME_RANGE: own.elasticsearchTimeRange,
    ES_USE_ALIASES: setting("es.use-aliases"),
    ES_NODES_WAN_ONLY: own.elasticsearchNodesWanOnly,
    ES_CLIENT_NODE_ONLY: own.elasticsearchClientNodeOnly,
  };
}
