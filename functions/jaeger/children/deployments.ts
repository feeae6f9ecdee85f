import type { Deployment, Desired, HorizontalPodAutoscaler, Labels } from "levelset";
import { asText } from "../../kubernetes/as-text.ts";
import { defaultImage } from "../images.ts";
import type { Instance, Spec } from "../kind.ts";
import { argsOf, type Flags, withDefaults } from "../options.ts";
import { DEFAULT_MAX_REPLICAS } from "../schema/spec.ts";
import { INJECT, INJECTED, sidecarFor, withSidecar } from "../sidecar/sidecar.ts";
import { backendOf, type Component, flagsFor, strategyOf } from "../topology.ts";
import { CONFIGURATION, checksumOf, filesFor } from "./configuration.ts";
import { metadataOf, selectorOf, truncateName } from "./names.ts";
import { envFromSecrets, envOf, meshAnnotations, podTemplate, type SecretKeys, settingsOf } from "./pod.ts";
import {
  AGENT_PORTS,
  adminPort,
  collectorPorts,
  containerPorts,
  listenPort,
  probesOn,
  QUERY_PORTS,
  takesOtlp,
} from "./ports.ts";

/** The fields of any component. Each has only some. */
type Section = NonNullable<Spec["allInOne"] & Spec["collector"] & Spec["query"]>;

const PLUGIN_MOUNT = { name: "plugin-volume", mountPath: "/plugin" };

const runsCollector = (component: Component) => component === "allInOne" || component === "collector";
const runsQuery = (component: Component) => component === "allInOne" || component === "query";

function nameOf({ metadata }: Instance, component: Component): string {
  return component === "allInOne" ? metadata.name : `${metadata.name}-${component}`;
}

function environmentOf(spec: Spec, component: Component, own: Section, flags: Flags) {
  return envOf({
    SPAN_STORAGE_TYPE: backendOf(spec, component),
    METRICS_STORAGE_TYPE: own.metricsStorage?.type,
    PROMETHEUS_SERVER_URL: own.metricsStorage?.["server-url"],
    JAEGER_DISABLED: runsQuery(component) ? own.tracingEnabled === false : undefined,
    COLLECTOR_ZIPKIN_HOST_PORT: runsCollector(component) ? ":9411" : undefined,
    // Set as variables, because releases without OTLP exit on unknown flags.
    ...(runsCollector(component) &&
      takesOtlp(flags) && {
        COLLECTOR_OTLP_ENABLED: true,
        COLLECTOR_OTLP_GRPC_HOST_PORT: "0.0.0.0:4317",
        COLLECTOR_OTLP_HTTP_HOST_PORT: "0.0.0.0:4318",
      }),
  });
}

function rolloutOf({ strategy = { type: "Recreate" } }: Section) {
  if (strategy.type === "Recreate") return strategy;
  // If the API server defaulted these, no field manager would own them, and they would block a change back to Recreate.
  return {
    type: "RollingUpdate",
    rollingUpdate: { maxSurge: "25%", maxUnavailable: "25%", ...strategy.rollingUpdate },
  };
}

function templateOf(jaeger: Instance, component: Component, own: Section, labels: Labels) {
  const { spec } = jaeger;
  const files = filesFor(jaeger, component);
  const flags = withDefaults(
    flagsFor(spec, component),
    Object.fromEntries(files.map(({ flag, path }) => [flag, path])),
  );
  const admin = listenPort(adminPort(component), flags);
  const probes = probesOn(admin);
  const plugin = backendOf(spec, component) === "grpc-plugin" ? spec.storage.grpcPlugin?.image : undefined;
  const ports = [
    ...(component === "allInOne" ? AGENT_PORTS : []),
    ...(runsCollector(component) ? collectorPorts(flags) : []),
    ...(runsQuery(component) ? QUERY_PORTS : []),
    adminPort(component),
  ];
  const { volumeMounts, securityContext } = settingsOf(jaeger, own).container;
  return podTemplate(jaeger, own, {
    labels,
    metricsPort: admin,
    // Jaeger reads these files when it starts, so a change to them must roll its pods.
    annotations: files.length > 0 ? { [CONFIGURATION]: checksumOf(files.map(({ configMap }) => configMap.data)) } : {},
    container: {
      name: component === "allInOne" ? "jaeger" : `jaeger-${component}`,
      image: own.image || defaultImage(spec, component === "allInOne" ? "all-in-one" : `jaeger-${component}`),
      args: argsOf(flags),
      env: environmentOf(spec, component, own, flags),
      envFrom: envFromSecrets(spec.storage.secretName, strategyOf(spec) === "streaming" ? own.kafkaSecretName : ""),
      ports: containerPorts(ports, flags),
      ...probes,
      livenessProbe: own.livenessProbe ?? probes.livenessProbe,
      lifecycle: own.lifecycle,
      volumeMounts: [...files.map(({ mount }) => mount), ...(plugin ? [PLUGIN_MOUNT] : [])],
    },
    pod: {
      nodeSelector: asText(own.nodeSelector),
      priorityClassName: own.priorityClassName,
      terminationGracePeriodSeconds: own.terminationGracePeriodSeconds,
      volumes: [...files.map(({ volume }) => volume), ...(plugin ? [{ name: PLUGIN_MOUNT.name, emptyDir: {} }] : [])],
      initContainers: plugin
        ? [{ name: "install-plugin", image: plugin, securityContext, volumeMounts: [...volumeMounts, PLUGIN_MOUNT] }]
        : [],
    },
  });
}

export function deploymentFor(
  jaeger: Instance,
  component: Component,
  secretKeys: SecretKeys,
): Desired<typeof Deployment> {
  const own: Section = jaeger.spec[component] ?? {};
  const name = nameOf(jaeger, component);
  const role = component === "allInOne" ? "all-in-one" : component;
  const { labels } = metadataOf(jaeger, name, role, settingsOf(jaeger, own).labels);
  const template = templateOf(jaeger, component, own, labels);
  const annotations = meshAnnotations(listenPort(adminPort(component), flagsFor(jaeger.spec, component)));
  const spec = {
    replicas: own.replicas,
    selector: { matchLabels: selectorOf(jaeger, name, role) },
    strategy: rolloutOf(own),
    template,
  };
  if (component !== "query" || own.tracingEnabled === false) return { metadata: { name, labels, annotations }, spec };

  // The query service traces itself. Adding its agent here avoids the second rollout that injection causes.
  const sidecar = sidecarFor(jaeger, { name, namespace: jaeger.metadata.namespace }, template);
  const { pod } = withSidecar(template.spec, sidecar, { inherits: (_, variable) => secretKeys.has(variable) });
  return {
    metadata: {
      name,
      labels: { ...labels, [INJECTED]: truncateName(jaeger.metadata.name) },
      annotations: { ...annotations, [INJECT]: jaeger.metadata.name },
    },
    spec: { ...spec, template: { ...template, spec: pod } },
  };
}

export function autoscalerFor(
  jaeger: Instance,
  component: "collector" | "ingester",
): Desired<typeof HorizontalPodAutoscaler> {
  const name = nameOf(jaeger, component);
  const { minReplicas, maxReplicas = DEFAULT_MAX_REPLICAS } = jaeger.spec[component] ?? {};
  const { labels, annotations } = settingsOf(jaeger, jaeger.spec[component]);
  const metrics = ["cpu", "memory"].map((resource) => ({
    type: "Resource",
    resource: { name: resource, target: { type: "Utilization", averageUtilization: 90 } },
  }));
  return {
    metadata: { ...metadataOf(jaeger, name, `hpa-${component}`, labels), annotations },
    spec: { scaleTargetRef: { apiVersion: "apps/v1", kind: "Deployment", name }, minReplicas, maxReplicas, metrics },
  };
}
