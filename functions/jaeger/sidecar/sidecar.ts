import type { Labels } from "levelset";
import { fromField } from "../../kubernetes/from-field.ts";
import { agentProgram } from "../children/agent.ts";
import { type Container, envOf, type PodSpec, settingsOf, type Volume, withoutEmpty } from "../children/pod.ts";
import { probesOn } from "../children/ports.ts";
import type { Instance } from "../kind.ts";

/** The annotation that asks for an agent. */
export const INJECT = "sidecar.jaegertracing.io/inject";
/** The label that names the instance whose agent a Deployment has. */
export const INJECTED = "sidecar.jaegertracing.io/injected";
export const AGENT = "jaeger-agent";

export interface Sidecar {
  container: Container;
  volumes: Volume[];
  pullSecrets: { name: string }[];
  /** For the tracers in the other containers. */
  env: { name: string; value: string }[];
}

/** The agent fills in a tag of this form from its environment. */
const variable = (name: string) => `\${${name}:}`;

export function sidecarFor(
  jaeger: Instance,
  { name, namespace }: { name: string; namespace?: string },
  template: { metadata?: { labels?: Labels }; spec?: PodSpec },
): Sidecar {
  const { agent = {} } = jaeger.spec;
  const others = template.spec?.containers.filter((container) => container.name !== AGENT) ?? [];
  const tags = envOf({
    cluster: "undefined",
    "container.name": others.length === 1 ? others[0]?.name : undefined,
    "deployment.name": name,
    "host.ip": variable("HOST_IP"),
    "pod.name": variable("POD_NAME"),
    "pod.namespace": namespace,
  });
  const { admin, ...program } = agentProgram(jaeger, tags.map((tag) => `${tag.name}=${tag.value}`).join(","));
  const isAdminPortTaken = others.some(({ ports = [] }) => ports.some(({ containerPort }) => containerPort === admin));
  const { resources, imagePullPolicy } = settingsOf(jaeger, agent).container;
  const labels = template.metadata?.labels ?? {};
  const app = labels["app.kubernetes.io/instance"] ?? labels["app.kubernetes.io/name"] ?? labels.app;
  return {
    container: withoutEmpty({
      name: AGENT,
      ...program,
      ...(!isAdminPortTaken && probesOn(admin)),
      env: [fromField("POD_NAME", "metadata.name"), fromField("HOST_IP", "status.hostIP")],
      resources: withoutEmpty(resources),
      imagePullPolicy,
      securityContext: agent.sidecarSecurityContext,
      volumeMounts: agent.volumeMounts,
    }),
    volumes: agent.volumes ?? [],
    pullSecrets: agent.imagePullSecrets ?? [],
    env: app ? envOf({ JAEGER_SERVICE_NAME: `${app}.${namespace}`, JAEGER_PROPAGATION: "jaeger,b3,w3c" }) : [],
  };
}

export interface History {
  /** What the previous call added. Nothing else may be changed or removed. */
  added?: readonly string[];
  /** Whether a container gets a variable from elsewhere than `env`. */
  inherits?(container: Container, variable: string): boolean;
}

/** Adds, updates or removes the sidecar. Existing items keep their order, so repeating it causes no rollout. */
export function withSidecar(pod: PodSpec, sidecar: Sidecar | undefined, history: History = {}) {
  const before = new Set(history.added);
  const added: string[] = [];

  function merge<T extends { name?: string }>(live: T[] = [], wanted: T[] = [], idOf: (item: T) => string) {
    const usersOwn = live.filter((item) => !before.has(idOf(item)));
    const ours = new Map(wanted.map((item) => [item.name, item]));
    for (const { name } of usersOwn) ours.delete(name);
    added.push(...[...ours.values()].map(idOf));
    const kept = live.flatMap((item) => (usersOwn.includes(item) ? item : (ours.get(item.name) ?? [])));
    const merged = [...kept, ...[...ours.values()].filter((item) => !kept.includes(item))];
    return merged.length > 0 ? merged : undefined;
  }

  const containers = pod.containers.flatMap((container) => {
    if (container.name === AGENT) return sidecar?.container ?? [];
    const wanted = sidecar?.env.filter(({ name }) => !history.inherits?.(container, name));
    // The id includes the value, so that a variable that the user has edited is left alone.
    const env = merge(container.env, wanted, ({ name, value }) => `env/${container.name}/${name}=${value}`);
    return { ...container, env };
  });
  if (sidecar && !containers.includes(sidecar.container)) containers.push(sidecar.container);
  const volumes = merge(pod.volumes, sidecar?.volumes, ({ name }) => `volume/${name}`);
  const imagePullSecrets = merge(pod.imagePullSecrets, sidecar?.pullSecrets, ({ name }) => `pullSecret/${name}`);
  return { pod: { ...pod, containers, volumes, imagePullSecrets }, added };
}
