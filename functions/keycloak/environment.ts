import type * as z from "zod";
import { fromField } from "../kubernetes/from-field.ts";
import type { envVar, secretKeySelector } from "../kubernetes/schemas.ts";
import { type Baseline, releaseIn } from "./baseline.ts";
import { isBefore } from "./image.ts";
import type { Server } from "./kinds.ts";
import { asPairs, initialAdminName, sortedEntries } from "./names.ts";
import { variableName } from "./options.ts";

export type Variable = z.output<typeof envVar>;
type SecretKey = z.output<typeof secretKeySelector>;
type Options = Record<string, string | number | boolean | SecretKey | undefined>;

export const CERTIFICATES = "/mnt/certificates";
const CLUSTER_CA = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt";

function variable(name: string, value: string | SecretKey | undefined): Variable {
  return typeof value === "object" ? { name, valueFrom: { secretKeyRef: value } } : { name, value };
}

function variablesOf(options: Options): Variable[] {
  return Object.entries(options)
    .filter(([, value]) => value !== undefined && value !== "")
    .map(([option, value]) => variable(variableName(option), typeof value === "object" ? value : String(value)));
}

const adminSecretName = (keycloak: Server) => keycloak.spec.bootstrapAdmin?.user?.secret || initialAdminName(keycloak);

function bootstrapOptions(keycloak: Server): Options {
  const { service } = keycloak.spec.bootstrapAdmin ?? {};
  const admin = adminSecretName(keycloak);
  return {
    "bootstrap-admin-username": { name: admin, key: "username" },
    "bootstrap-admin-password": { name: admin, key: "password" },
    "bootstrap-admin-client-id": service?.secret && { name: service.secret, key: "client-id" },
    "bootstrap-admin-client-secret": service?.secret && { name: service.secret, key: "client-secret" },
  };
}

function telemetryOptions({ metadata, spec: { tracing, telemetry } }: Server): Options {
  const attributes = (given: object | undefined) =>
    given && asPairs({ "k8s.namespace.name": metadata.namespace, ...given });
  // Releases before 26.5 know no telemetry options, so tracing is given those values directly.
  const traces = { ...(tracing?.enabled && telemetry), ...tracing };
  return {
    "telemetry-endpoint": telemetry?.endpoint,
    "telemetry-protocol": telemetry?.protocol,
    "telemetry-service-name": telemetry?.serviceName,
    "telemetry-resource-attributes": attributes(telemetry?.resourceAttributes),
    "tracing-enabled": traces.enabled,
    "tracing-endpoint": traces.endpoint,
    "tracing-protocol": traces.protocol,
    "tracing-service-name": traces.serviceName,
    "tracing-resource-attributes": attributes(traces.resourceAttributes),
    "tracing-sampler-type": traces.samplerType,
    "tracing-sampler-ratio": traces.samplerRatio,
    "tracing-compression": traces.compression,
  };
}

function fieldOptions(keycloak: Server): Options {
  const { hostname, http, httpManagement, proxy, db, transaction, features, cache } = keycloak.spec;
  return {
    hostname: hostname?.hostname,
    "hostname-admin": hostname?.admin,
    "hostname-admin-url": hostname?.adminUrl,
    "hostname-strict": hostname?.strict,
    "hostname-strict-backchannel": hostname?.strictBackchannel,
    "hostname-backchannel-dynamic": hostname?.backchannelDynamic,
    "http-enabled": http?.httpEnabled,
    "http-port": http?.httpPort,
    "https-port": http?.httpsPort,
    "https-certificate-file": http?.tlsSecret && `${CERTIFICATES}/tls.crt`,
    "https-certificate-key-file": http?.tlsSecret && `${CERTIFICATES}/tls.key`,
    "http-management-port": httpManagement?.port,
    "proxy-headers": proxy?.headers,
    db: db?.vendor,
    "db-url": db?.url,
    "db-url-host": db?.host,
    "db-url-port": db?.port,
    "db-url-database": db?.database,
    "db-schema": db?.schema,
    "db-username": db?.usernameSecret,
    "db-password": db?.passwordSecret,
    "db-pool-initial-size": db?.poolInitialSize,
    "db-pool-min-size": db?.poolMinSize,
    "db-pool-max-size": db?.poolMaxSize,
    "transaction-xa-enabled": transaction?.xaEnabled,
    features: features?.enabled?.join(","),
    "features-disabled": features?.disabled?.join(","),
    "cache-config-file": cache?.configMapFile && `cache/${cache.configMapFile.key}`,
    ...telemetryOptions(keycloak),
    ...bootstrapOptions(keycloak),
  };
}

function defaultOptions({ metadata, spec }: Server): Options {
  const { automountServiceAccountToken = spec.automountServiceAccountToken } =
    spec.unsupported?.podTemplate?.spec ?? {};
  return {
    "health-enabled": true,
    cache: "ispn",
    "truststore-paths": automountServiceAccountToken === false ? undefined : CLUSTER_CA,
    ...(spec.tracing?.enabled && {
      "tracing-service-name": metadata.name,
      "tracing-resource-attributes": `k8s.namespace.name=${metadata.namespace}`,
    }),
  };
}

/** The variables that the spec sets, and the paths of entries that another entry of the same name overrides. */
export function givenIn(keycloak: Server): { chosen: Map<string, Variable>; overridden: string[] } {
  const { additionalOptions = [], env = [], unsupported } = keycloak.spec;
  const chosen = new Map<string, Variable>();
  const overridden: string[] = [];
  const setIfAbsent = (each: Variable, path?: string) => {
    if (!chosen.has(each.name)) chosen.set(each.name, each);
    else if (path) overridden.push(`${path} (${each.name})`);
  };
  for (const each of unsupported?.podTemplate?.spec?.containers?.[0]?.env ?? []) setIfAbsent(each);
  // It comes early, because a value can refer only to the variables before it.
  setIfAbsent(fromField("POD_IP", "status.podIP"));
  for (const each of variablesOf(fieldOptions(keycloak))) setIfAbsent(each);
  for (const [index, { name, value, secret }] of additionalOptions.entries()) {
    setIfAbsent(variable(variableName(name), secret ?? value), `spec.additionalOptions[${index}]`);
    // A variable's name loses case and punctuation, which an option such as log-level-org.hibernate needs.
    setIfAbsent({ name: variableName(name).replace("KC_", "KCKEY_"), value: name });
  }
  for (const [index, { name, value, secret }] of env.entries()) {
    setIfAbsent(variable(name, secret ?? value), `spec.env[${index}]`);
  }
  return { chosen, overridden };
}

/** The server's variables: those from the spec, then defaults for the rest. */
export function environmentOf(keycloak: Server, baseline: Baseline): { env: Variable[]; overridden: string[] } {
  const { chosen, overridden } = givenIn(keycloak);
  const name = adminSecretName(keycloak);
  const defaults = [
    // proxy-headers is the successor of proxy.
    ...sortedEntries(baseline.env)
      .filter(([each]) => each !== "KC_PROXY" || !chosen.has("KC_PROXY_HEADERS"))
      .map(([each, value]) => variable(each, value)),
    ...variablesOf(defaultOptions(keycloak)),
    fromField(variableName("spi-cache-embedded-default-machine-name"), "spec.nodeName"),
    ...(isBefore(releaseIn(keycloak, baseline.image), "26")
      ? [
          variable("KEYCLOAK_ADMIN", { name, key: "username" }),
          variable("KEYCLOAK_ADMIN_PASSWORD", { name, key: "password" }),
        ]
      : []),
  ];
  for (const each of defaults) if (!chosen.has(each.name)) chosen.set(each.name, each);
  return { env: [...chosen.values()], overridden };
}
