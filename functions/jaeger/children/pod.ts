import type { V1Container, V1PodSpec } from "@kubernetes/client-node";
import type { Labels, Wire } from "levelset";
import { asText } from "../../kubernetes/as-text.ts";
import type { Instance } from "../kind.ts";
import type { Common } from "../schema/common.ts";

export type Container = Wire<V1Container>;
export type PodSpec = Wire<V1PodSpec>;
export type Volume = NonNullable<PodSpec["volumes"]>[number];
/** The keys of the storage Secret. They are variables of every pod, unless `env` hides them. */
export type SecretKeys = ReadonlySet<string>;

/** Concatenates lists, and keeps only the first item with each identity. */
function distinct<T>(identity: (item: T) => unknown, ...lists: (readonly T[] | undefined)[]): T[] {
  const all = lists.flatMap((list) => list ?? []);
  return [...Map.groupBy(all, identity).values()].flatMap((same) => same.slice(0, 1));
}

const byName = ({ name }: { name?: string }) => name;

/** Leaves out the variables that have no value. */
export function envOf(variables: Record<string, string | number | boolean | undefined>) {
  return Object.entries(variables).flatMap(([name, value = ""]) =>
    value === "" ? [] : { name, value: String(value) },
  );
}

export function envFromSecrets(...names: (string | undefined)[]) {
  return names.flatMap((name) => (name ? { secretRef: { name } } : []));
}

/** A component's settings over the instance's. Maps and lists are merged. */
export function settingsOf({ spec }: Instance, own: Common = {}) {
  return {
    labels: asText({ ...spec.labels, ...own.labels }),
    annotations: asText({ ...spec.annotations, ...own.annotations }),
    container: {
      resources: {
        limits: { ...spec.resources?.limits, ...own.resources?.limits },
        requests: { ...spec.resources?.requests, ...own.resources?.requests },
      },
      volumeMounts: distinct(({ mountPath }) => mountPath, own.volumeMounts, spec.volumeMounts),
      imagePullPolicy: own.imagePullPolicy || spec.imagePullPolicy || undefined,
      securityContext: own.containerSecurityContext ?? spec.containerSecurityContext,
    },
    pod: {
      affinity: own.affinity ?? spec.affinity,
      tolerations: [...(own.tolerations ?? []), ...(spec.tolerations ?? [])],
      securityContext: own.securityContext ?? spec.securityContext,
      serviceAccountName: own.serviceAccount || spec.serviceAccount,
      imagePullSecrets: distinct(byName, own.imagePullSecrets, spec.imagePullSecrets),
      volumes: distinct(byName, own.volumes, spec.volumes),
    },
  };
}

/** An empty list or map is not stored, so applying one would count as a change each time. */
export function withoutEmpty<T extends object>(fields: T): T {
  const isEmpty = (value: unknown) => typeof value === "object" && value !== null && Object.keys(value).length === 0;
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== "" && !isEmpty(value))) as T;
}

export interface PodParts {
  labels: Labels;
  /** Where Prometheus finds metrics. A job has none. */
  metricsPort?: number;
  annotations?: Labels;
  /** Whether the pod leaves out the volumes of the whole instance. */
  ownVolumesOnly?: boolean;
  container: Container;
  pod?: Partial<PodSpec>;
}

export function meshAnnotations(metricsPort: number | undefined): Labels {
  return {
    "linkerd.io/inject": "disabled",
    "prometheus.io/scrape": String(metricsPort !== undefined),
    ...(metricsPort !== undefined && { "prometheus.io/port": String(metricsPort) }),
  };
}

/** The pod of one Jaeger program, with the user's settings. */
export function podTemplate(jaeger: Instance, own: Common | undefined, parts: PodParts) {
  const shared = parts.ownVolumesOnly ? { ...jaeger.spec, volumes: [], volumeMounts: [] } : jaeger.spec;
  const settings = settingsOf({ ...jaeger, spec: shared }, own);
  const container = withoutEmpty<Container>({
    ...settings.container,
    ...parts.container,
    resources: withoutEmpty(settings.container.resources),
    volumeMounts: [...settings.container.volumeMounts, ...(parts.container.volumeMounts ?? [])],
  });
  const annotations = {
    ...meshAnnotations(parts.metricsPort),
    "sidecar.istio.io/inject": "false",
    ...settings.annotations,
    ...parts.annotations,
  };
  const spec = withoutEmpty<PodSpec>({
    ...settings.pod,
    ...parts.pod,
    serviceAccountName: settings.pod.serviceAccountName || jaeger.metadata.name,
    // A Service named jaeger-agent would set JAEGER_AGENT_PORT to a URL, which Jaeger's own tracer cannot read.
    enableServiceLinks: false,
    volumes: [...settings.pod.volumes, ...(parts.pod?.volumes ?? [])],
    containers: [container],
  });
  return { metadata: { labels: parts.labels, annotations }, spec };
}
