import type { V1Container, V1PodSpec } from "@kubernetes/client-node";
import { type Desired, type Job, type Secret, type Stored, stringifyJson, type Wire } from "levelset";
import { asText } from "../kubernetes/as-text.ts";
import type { RealmImport, Server } from "./kinds.ts";
import type { LiveSet } from "./live-set.ts";
import { instanceLabels, jobName, realmFileName, realmSecretName, sortedEntries } from "./names.ts";
import { argumentOptions, variableName } from "./options.ts";
import { withMemory } from "./pod.ts";

const MOUNT = { name: "realm-import", mountPath: "/mnt/realm-import", readOnly: true };
/** The generation of the import for which a Job was made. */
export const GENERATION = "keycloak.levelset.dev/generation";

export function realmSecretOf(realmImport: RealmImport): Desired<typeof Secret> {
  return {
    metadata: { name: realmSecretName(realmImport), labels: instanceLabels(realmImport) },
    data: { [realmFileName(realmImport)]: Buffer.from(stringifyJson(realmImport.spec.realm)).toString("base64") },
  };
}

/** The server's pod spec, changed to run the import and exit. */
export function importPodOf(realmImport: RealmImport, keycloak: Server, live: LiveSet): Wire<V1PodSpec> {
  const { containers = [], initContainers = [], volumes = [], ...pod } = live.spec?.template.spec ?? {};
  const [server = { name: "keycloak" }, ...sidecars] = containers;
  const { placeholders, resources } = realmImport.spec;
  const secrets = sortedEntries(placeholders).map(([name, { secret }]) => ({
    name,
    valueFrom: { secretKeyRef: secret },
  }));
  const added = [
    // An import must not join the servers' cluster.
    { name: "KC_CACHE", value: "local" },
    // It opens the management port, which a server on the same host network already holds. Zero is any free port.
    { name: "KC_HTTP_MANAGEMENT_PORT", value: "0" },
    { name: "KC_HTTP_MANAGEMENT_HOST", value: "127.0.0.1" },
    ...secrets,
  ];
  // The import command refuses most of the server's arguments, but must reach the database that they name.
  const fromArguments = argumentOptions(server.args).map(([option, value]) => ({ name: variableName(option), value }));
  const env = [...(server.env ?? []), ...fromArguments].filter(
    ({ name }, index, all) => index === all.findLastIndex((each) => each.name === name),
  );
  const dropped = ["KC_CACHE_STACK", "KC_CACHE_CONFIG_FILE", ...added.map(({ name }) => name)];
  const { readinessProbe: _ready, livenessProbe: _live, startupProbe: _started, ports: _ports, ...kept } = server;
  const container = {
    ...kept,
    command: ["/opt/keycloak/bin/kc.sh"],
    args: [
      ...(secrets.length > 0 ? ["-Dkeycloak.migration.replace-placeholders=true"] : []),
      "--verbose",
      "import",
      ...(server.args?.includes("--optimized") ? ["--optimized"] : []),
      `--file=${MOUNT.mountPath}/${realmFileName(realmImport)}`,
      "--override=false",
    ],
    env: [...env.filter(({ name }) => !dropped.includes(name)), ...added],
    resources: resources ? withMemory(resources) : server.resources,
    volumeMounts: [...(server.volumeMounts ?? []), MOUNT],
  };
  const scheduling = keycloak.spec.import?.scheduling;
  return {
    ...pod,
    ...(scheduling && {
      affinity: scheduling.affinity,
      tolerations: scheduling.tolerations,
      priorityClassName: scheduling.priorityClassName,
      topologySpreadConstraints: scheduling.topologySpreadConstraints,
    }),
    restartPolicy: "Never",
    // As an ordinary container, a sidecar such as a database proxy would keep the Job from ever ending.
    initContainers: [...initContainers, ...sidecars.map((sidecar) => ({ ...sidecar, restartPolicy: "Always" }))],
    containers: [container],
    volumes: [...volumes, { name: MOUNT.name, secret: { secretName: realmSecretName(realmImport) } }],
  };
}

export function importJobOf(realmImport: RealmImport, live: LiveSet, pod: Wire<V1PodSpec>): Desired<typeof Job> {
  const { labels, annotations } = live.spec?.template.metadata ?? {};
  return {
    metadata: {
      name: jobName(realmImport),
      labels: { ...asText(realmImport.spec.labels), ...instanceLabels(realmImport) },
      annotations: { [GENERATION]: String(realmImport.metadata.generation) },
    },
    // Another `app` keeps the pod out of the server's Services.
    spec: { template: { metadata: { labels: { ...labels, app: "keycloak-realm-import" }, annotations }, spec: pod } },
  };
}

/**
 * False only if each pod certainly has its own database. An image, a file or `envFrom` may set one that we cannot see.
 */
export function mayShareDatabase({ env = [], envFrom, args = [], volumeMounts = [] }: Partial<Wire<V1Container>> = {}) {
  const vendor = env.find(({ name }) => name === "KC_DB");
  if (vendor) return !vendor.value?.startsWith("dev-");
  const hasFile =
    env.some(({ name }) => name === "KC_CONFIG_FILE") ||
    volumeMounts.some(({ mountPath }) => /\/conf(\/|\/keycloak\.conf)?$/.test(mountPath));
  return envFrom !== undefined || hasFile || args.some((arg) => arg.includes("--optimized"));
}

/**
 * When the last import into this Keycloak's database ended. Upstream's Jobs are skipped: they predate all of our pods.
 */
export function lastImportAmong(jobs: Stored<typeof Job>[], keycloak: Server): string | undefined {
  const INSTANCE = "app.kubernetes.io/instance";
  return jobs
    .filter(({ metadata }) => metadata.annotations?.[GENERATION] !== undefined)
    .filter(({ spec }) => spec?.template.metadata?.labels?.[INSTANCE] === instanceLabels(keycloak)[INSTANCE])
    .filter(({ spec }) => mayShareDatabase(spec?.template.spec?.containers[0]))
    .flatMap(({ status }) => status?.completionTime ?? [])
    .sort()
    .at(-1);
}
