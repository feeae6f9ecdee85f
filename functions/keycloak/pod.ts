import type { V1Container, V1PodSpec, V1ResourceRequirements, V1Volume } from "@kubernetes/client-node";
import { childName, type Labels, type Wire } from "levelset";
import type { Configuration } from "./configuration.ts";
import { CERTIFICATES } from "./environment.ts";
import type { Server } from "./kinds.ts";
import { discoveryName, instanceLabels, sortedEntries } from "./names.ts";
import { CONF } from "./options.ts";

export interface PodTemplate {
  metadata: { labels: Labels; annotations?: Labels };
  spec: Wire<V1PodSpec>;
}

type Mount = { volume: Wire<V1Volume>; mountPath: string };

const MEBIBYTE = 2 ** 20;

function bytesOf(quantity: string): number {
  const [, amount, prefix = "", binary] = /^(.*?)(?:([kKMGTPE])(i)?)?$/.exec(String(quantity)) ?? [];
  return Number(amount) * (binary ? 1024 : 1000) ** (prefix ? "KMGTPE".indexOf(prefix.toUpperCase()) + 1 : 0);
}

/** The JVM sizes its heap by the memory limit. Upstream's defaults apply, unless the user's figure contradicts them. */
export function withMemory(resources: Wire<V1ResourceRequirements> = {}): Wire<V1ResourceRequirements> {
  const { requests, limits } = resources;
  const isSmall = limits?.memory !== undefined && bytesOf(limits.memory) < 1700 * MEBIBYTE;
  const isLarge = requests?.memory !== undefined && bytesOf(requests.memory) > 2048 * MEBIBYTE;
  return {
    ...resources,
    requests: { memory: (isSmall && limits.memory) || "1700Mi", ...requests },
    limits: { memory: (isLarge && requests.memory) || "2Gi", ...limits },
  };
}

function mountsOf({ spec: { http, cache, truststores } }: Server): Mount[] {
  const mounts: Mount[] = [];
  const add = (mountPath: string, volume: Wire<V1Volume>) => {
    if (!mounts.some((each) => each.mountPath === mountPath)) mounts.push({ volume, mountPath });
  };
  if (http?.tlsSecret) {
    add(CERTIFICATES, { name: "keycloak-tls-certificates", secret: { secretName: http.tlsSecret, optional: false } });
  }
  if (cache?.configMapFile) {
    const { name, optional } = cache.configMapFile;
    add(`${CONF}/cache`, { name: "cache-config-file-configmap", configMap: { name, optional } });
  }
  for (const [, { secret, configMap }] of sortedEntries(truststores)) {
    if (secret) {
      add(`${CONF}/truststores/secret-${secret.name}`, {
        name: childName(`truststore-secret-${secret.name}`),
        secret: { secretName: secret.name, optional: secret.optional },
      });
    }
    if (configMap) {
      add(`${CONF}/truststores/configmap-${configMap.name}`, {
        name: childName(`truststore-configmap-${configMap.name}`),
        configMap,
      });
    }
  }
  return mounts;
}

function argumentsOf(keycloak: Server, isOptimized: boolean, given: string[] = []): string[] {
  const command = given.length > 0 ? given : ["--verbose", "start"];
  return [
    "-Djgroups.bind.address=$(POD_IP)",
    `-Djgroups.dns.query=${discoveryName(keycloak)}.${keycloak.metadata.namespace}`,
    ...command,
    ...(isOptimized && !command.includes("--optimized") ? ["--optimized"] : []),
  ];
}

function serverContainer(keycloak: Server, configuration: Configuration, mounts: Mount[]): Wire<V1Container> {
  const { spec } = keycloak;
  const given = spec.unsupported?.podTemplate?.spec?.containers?.[0] ?? {};
  const { baseline, health, main } = configuration;
  const resources = spec.resources ?? given.resources;
  const probe = (path: string, periodSeconds: number, failureThreshold: number, timing: object | undefined) => ({
    ...(typeof health === "string"
      ? { tcpSocket: { port: main.port } }
      : { httpGet: { scheme: health.scheme, port: health.port, path: `${health.root}health/${path}` } }),
    periodSeconds,
    failureThreshold,
    ...timing,
  });
  const ports = [
    ...(given.ports ?? []),
    ...configuration.ports.map(({ name, port }) => ({ name, containerPort: port, protocol: "TCP" })),
  ];
  return {
    imagePullPolicy: "Always",
    readinessProbe: probe("ready", 10, 3, spec.readinessProbe),
    livenessProbe: probe("live", 10, 3, spec.livenessProbe),
    // Not every release before 25 has health/started.
    startupProbe: probe(baseline.health === "main" ? "live" : "started", 1, 600, spec.startupProbe),
    ...given,
    name: "keycloak",
    image: baseline.image,
    args: argumentsOf(keycloak, baseline.optimized, given.args),
    env: configuration.env,
    ports: ports.filter(
      ({ name, containerPort }, index) =>
        index === ports.findIndex((each) => each.containerPort === containerPort || (name && each.name === name)),
    ),
    resources: baseline.defaultMemory ? withMemory(resources) : resources,
    volumeMounts: [
      ...mounts.map(({ volume, mountPath }) => ({ name: volume.name, mountPath })),
      ...(given.volumeMounts ?? []),
    ],
  };
}

/**
 * The server's pod template. It starts from `unsupported.podTemplate`, which wins where another field sets the same
 * thing.
 */
export function podTemplateOf(keycloak: Server, configuration: Configuration): PodTemplate {
  const { scheduling, imagePullSecrets, automountServiceAccountToken, unsupported } = keycloak.spec;
  const { metadata, spec: given = {} } = unsupported?.podTemplate ?? {};
  const labels = { ...instanceLabels(keycloak), "app.kubernetes.io/component": "server" };
  const mounts = mountsOf(keycloak);
  const sidecars = (given.containers ?? []).slice(1);
  return {
    metadata: { labels: { ...metadata?.labels, ...labels }, annotations: metadata?.annotations },
    spec: {
      automountServiceAccountToken,
      topologySpreadConstraints: ["topology.kubernetes.io/zone", "kubernetes.io/hostname"].map((topologyKey) => ({
        maxSkew: 1,
        topologyKey,
        whenUnsatisfiable: "ScheduleAnyway",
        labelSelector: { matchLabels: labels },
      })),
      ...scheduling,
      ...given,
      imagePullSecrets,
      resourceClaims: given.resourceClaims?.map(({ source, ...claim }) => ({ ...source, ...claim })),
      containers: [
        serverContainer(keycloak, configuration, mounts),
        ...sidecars.map((sidecar, index) => ({ ...sidecar, name: sidecar.name ?? `sidecar-${index + 1}` })),
      ],
      volumes: [...mounts.map(({ volume }) => volume), ...(given.volumes ?? [])],
    },
  };
}
