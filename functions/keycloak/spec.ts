import { deprecated, rule, stringMap } from "levelset";
import * as z from "zod";
import {
  affinity,
  configMapKeySelector,
  fields,
  flag,
  localObjectReference,
  networkPolicyPeer,
  podTemplate,
  port,
  resourceRequirements,
  secretKeySelector,
  text,
  texts,
  toleration,
  topologySpreadConstraint,
} from "../kubernetes/schemas.ts";

const freeMap = stringMap();
const count = z.int32().min(0);
const peers = z.array(networkPolicyPeer);
const probeTiming = fields({ periodSeconds: z.int32().min(1), failureThreshold: z.int32().min(1) });
const truststoreSource = fields({ optional: flag }, { name: text.min(1) });
const signalExport = { endpoint: text, protocol: text, serviceName: text, resourceAttributes: freeMap };
const REMOVED_IN_26 = "Keycloak 26 no longer reads it.";

const valuesOrSecrets = z.array(fields({ value: text, secret: secretKeySelector }, { name: text.min(1) }));

const scheduling = fields({
  affinity,
  priorityClassName: text,
  tolerations: z.array(toleration),
  topologySpreadConstraints: z.array(topologySpreadConstraint),
});

/** Release 18 had a magic value, which would now be taken for the name of a host or a Secret. */
function withoutMagicValue(wayOut: string) {
  return text.refine((value) => value !== "INSECURE-DISABLE", `"INSECURE-DISABLE" ended with release 18. ${wayOut}`);
}

const http = fields({
  tlsSecret: withoutMagicValue("Remove it, and set `http.httpEnabled: true`").describe(
    "A Secret with tls.crt and tls.key. It turns HTTPS on.",
  ),
  httpEnabled: flag.describe("Serves plain HTTP, for instance behind a proxy that ends TLS."),
  httpPort: port,
  httpsPort: port,
  serviceName: text.describe("The name of the Service, in place of NAME-service."),
  serviceHttpPort: port,
  serviceHttpsPort: port,
  annotations: freeMap.describe("For the Service."),
  labels: freeMap.describe("For the Service."),
});

const hostname = fields({
  hostname: withoutMagicValue("Remove it, and set `hostname.strict: false`").describe("The public host name or URL."),
  admin: text.describe("The URL of the admin console, if it differs."),
  strict: flag.describe("False takes the host name from each request."),
  backchannelDynamic: flag,
  adminUrl: deprecated(text, `${REMOVED_IN_26} Use hostname.admin.`),
  strictBackchannel: deprecated(flag, `${REMOVED_IN_26} Use hostname.backchannelDynamic.`),
});

const db = rule(
  fields({
    vendor: text.describe("Such as postgres, mysql, mariadb, mssql or oracle."),
    url: text.describe("A whole JDBC URL. It overrides host, port and database."),
    host: text,
    port,
    database: text,
    schema: text,
    usernameSecret: secretKeySelector,
    passwordSecret: secretKeySelector,
    poolInitialSize: count,
    poolMinSize: count,
    poolMaxSize: count,
  }),
  {
    cel: "!has(self.poolMinSize) || !has(self.poolMaxSize) || self.poolMinSize <= self.poolMaxSize",
    check: ({ poolMinSize = 0, poolMaxSize = Infinity }) => poolMinSize <= poolMaxSize,
    message: "poolMinSize may not exceed poolMaxSize. Lower the one or raise the other",
  },
);

const update = rule(
  fields({
    strategy: z.enum(["RecreateOnImageChange", "Auto", "Explicit"]),
    revision: text.describe("With Explicit, a new value stops all pods before any new one starts."),
    scheduling,
    labels: freeMap,
  }),
  {
    cel: "!has(self.strategy) || self.strategy != 'Explicit' || has(self.revision)",
    check: ({ strategy, revision }) => strategy !== "Explicit" || revision !== undefined,
    message: "the strategy Explicit needs a revision. Set update.revision to any text",
  },
);

export const keycloakSpec = fields({
  instances: count.describe("How many pods run. Without it, a new server has one and a running one keeps its number."),
  image: text.describe(
    "It is taken to be built already, unless startOptimized is false. Without it, a running server keeps its image.",
  ),
  startOptimized: flag.describe("Whether the server starts with --optimized."),
  imagePullSecrets: z.array(localObjectReference),
  http: http.describe("The listeners and their Service."),
  httpManagement: fields({ port }).describe("The listener for health and metrics."),
  hostname: hostname.describe("The addresses under which the server is reached."),
  proxy: fields({ headers: z.enum(["forwarded", "xforwarded", ""]) }).describe("Which proxy headers to trust."),
  db: db.describe("The database. Without one, each pod keeps its own data and loses it when it ends."),
  transaction: fields({ xaEnabled: flag }),
  features: fields({ enabled: texts, disabled: texts }),
  cache: fields({ configMapFile: configMapKeySelector }).describe("An Infinispan configuration file."),
  truststores: z
    .record(text, fields({ name: text, secret: truststoreSource, configMap: truststoreSource }))
    .describe("Secrets and ConfigMaps that hold certificates to trust."),
  bootstrapAdmin: fields({
    user: fields({ secret: text }).describe("A Secret with username and password, in place of NAME-initial-admin."),
    service: fields({ secret: text }).describe("A Secret with client-id and client-secret."),
  }).describe("The first administrator. It counts only while the database is empty."),
  additionalOptions: valuesOrSecrets.describe("Server options by name, such as log-level."),
  env: valuesOrSecrets.describe("Environment variables."),
  tracing: fields({
    ...signalExport,
    enabled: flag,
    samplerType: text,
    samplerRatio: z.number().min(0).max(1),
    compression: text,
  }),
  telemetry: fields(signalExport).describe("What traces, logs and metrics share."),
  resources: resourceRequirements,
  scheduling,
  readinessProbe: probeTiming,
  livenessProbe: probeTiming,
  startupProbe: probeTiming,
  automountServiceAccountToken: flag,
  ingress: fields({
    enabled: flag,
    className: text,
    tlsSecret: text,
    annotations: freeMap,
    labels: freeMap,
  }).describe("An Ingress, made unless enabled is false."),
  networkPolicy: fields({ enabled: flag, http: peers, https: peers, management: peers }).describe(
    "Who may reach each port. A NetworkPolicy is made unless enabled is false.",
  ),
  serviceMonitor: fields({
    enabled: flag,
    interval: text,
    scrapeTimeout: text,
    annotations: freeMap,
    labels: freeMap,
  }).describe("A ServiceMonitor, made when the option metrics-enabled is true."),
  update: update.describe("When all pods stop for an update, in place of one at a time."),
  import: fields({ scheduling }).describe("For the Jobs that import realms."),
  admin: fields({ tlsSecret: text }).describe("Accepted, and not acted on."),
  unsupported: fields({ podTemplate }).describe("The pod template to start from. Its first container is the server."),
});

export const realmImportSpec = fields(
  {
    placeholders: z
      .record(text, fields({}, { secret: secretKeySelector }))
      .describe("Secret values by the name that the realm uses for them."),
    resources: resourceRequirements,
    labels: freeMap.describe("For the Job."),
  },
  {
    keycloakCRName: text.min(1).describe("The Keycloak in this namespace that gets the realm."),
    // Each release of Keycloak adds realm fields, so the server validates the rest.
    realm: z
      .looseObject({ realm: text.min(1), id: text.optional(), enabled: flag.optional() })
      .describe("The realm, as Keycloak exports it."),
  },
);
