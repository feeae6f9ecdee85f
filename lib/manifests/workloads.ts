import { longestDeadline } from "../model/controller.ts";
import type { Group } from "../model/groups.ts";
import { defaultPortOf, type Endpoint, variableOf } from "../model/handlers.ts";
import { STANDALONE_NODE_FLAGS } from "../model/node-flags.ts";
import type { Seconds } from "../model/object.ts";
import type { Operator } from "../model/operator.ts";
import { serviceName } from "../model/webhooks.ts";
import { GRACE, PUBLISH_WITHIN } from "../reconcile/reconcile.ts";
import { certificateName, type Issuer } from "./certificates.ts";
import type { Manifest } from "./manifest.ts";
import { deploymentOf, labelsOf, type Volume, type Workload } from "./pods.ts";
import { identitiesOf } from "./rbac.ts";

export interface WorkloadOptions {
  namespace: string;
  image: string;
  /** The pods' variables. They go into the manifests, so none may be secret. */
  settings: Readonly<Record<string, string>>;
}

interface ServeOptions extends WorkloadOptions {
  standalone: boolean;
  /** Absent where the API server does not call the operator. */
  issuer: Issuer | undefined;
  /** LEVELSET_DEADLINE_SECONDS. */
  deadline: Seconds;
  /** The operator before any choice of controllers. */
  whole: Operator;
}

const ADMISSION_PORT = 8443;
const TLS_DIR = "/var/run/levelset/tls";
/** The root filesystem is read-only, and controllers can write to /tmp on every other host. */
const TMP: Volume = { name: "tmp", mount: { mountPath: "/tmp" }, source: { emptyDir: {} } };
/** A Service goes on sending requests to a pod for a moment after it is told to stop. */
const LINGER: Seconds = 5;

/**
 * The relay mostly waits, so a small heap, no optimising compiler and early garbage collection suit it. They save
 * over two thirds of its growth.
 */
export const RELAY_NODE_FLAGS = ["--optimize-for-size", "--max-opt=1", "--incremental-marking-soft-trigger=20"];

export function relayFor(operator: { name: string }, { namespace, image, settings }: WorkloadOptions): Manifest {
  return deploymentOf({
    ...{ operator, component: "relay", namespace, image, replicas: 1 },
    serviceAccount: identitiesOf(operator).relayAccount,
    settings: { LEVELSET_PULSE_SECONDS: "60", ...settings },
    secret: `${operator.name}-relay`,
    nodeFlags: RELAY_NODE_FLAGS,
    memory: { request: "128Mi", limit: "512Mi" },
    drain: 15,
  });
}

/** A stopping pod gets `PER_DEADLINE * deadline + BESIDES` seconds: a run that hangs waits for one other batch. */
export const DRAIN = { PER_DEADLINE: 2, BESIDES: 2 * (GRACE + PUBLISH_WITHIN + LINGER) };

/** The same for every choice of controllers, as the ports are, so that a chart need not work them out. */
function drainOf(groups: readonly Group[], { deadline, standalone }: ServeOptions): Seconds {
  const controllers = groups.flatMap((group) => group.controllers);
  const consumers = standalone ? [] : groups.flatMap((group) => group.consumers ?? []);
  const ofRuns = DRAIN.PER_DEADLINE * longestDeadline(controllers, { deadline }) + DRAIN.BESIDES;
  return Math.max(ofRuns, ...consumers.map(({ timeout }) => timeout + 2 * LINGER));
}

function portOf(groups: readonly Group[], { name }: Endpoint): number {
  const endpoints = [...new Set(groups.flatMap((group) => group.endpoints ?? []))];
  return defaultPortOf({ endpoints }, endpoints.find((each) => each.name === name) as Endpoint);
}

/** The objects that provide the pods' certificate. */
function tlsOf(
  operator: { name: string },
  issuer: Issuer | undefined,
): Partial<Pick<Workload, "settings" | "volumes">> {
  if (!issuer) return {};
  const secretName = certificateName(operator, issuer);
  if (issuer === "operator") return { settings: { LEVELSET_TLS_SECRET: secretName } };
  return {
    settings: { LEVELSET_TLS_DIR: TLS_DIR },
    volumes: [{ name: "tls", mount: { mountPath: TLS_DIR, readOnly: true }, source: { secret: { secretName } } }],
  };
}

/** The functions in the cluster, under `levelset serve`. Each endpoint has a Service, and so have the webhooks. */
export function serveFor(operator: Operator, options: ServeOptions): Manifest[] {
  const { namespace, image, settings, standalone, issuer, whole } = options;
  const groups = [whole, ...Object.values(whole.groups ?? {})];
  const labels = labelsOf(operator, "serve");
  const metadata = { name: serviceName(operator), namespace, labels };
  const serviceOf = (name: string, port: object): Manifest => ({
    ...{ apiVersion: "v1", kind: "Service", metadata: { ...metadata, name } },
    spec: { selector: labels, ports: [port] },
  });
  const ports: Record<string, number> = issuer ? { admission: ADMISSION_PORT } : {};
  const services = issuer ? [serviceOf(metadata.name, { name: "admission", port: 443, targetPort: "admission" })] : [];
  const addresses: Record<string, string> = {};
  // Without SQS, an endpoint that sends could keep nothing that it accepted.
  for (const each of (operator.endpoints ?? []).filter(({ sends }) => !standalone || sends.length === 0)) {
    const name = `${operator.name}-${each.name}`;
    ports[each.name] = portOf(groups, each);
    addresses[variableOf(each, "URL")] = `http://${name}.${namespace}.svc.cluster.local`;
    addresses[variableOf(each, "PORT")] = String(ports[each.name]);
    services.push(serviceOf(name, { name: "http", port: 80, targetPort: each.name }));
  }
  const tls = tlsOf(operator, issuer);
  const deployment = deploymentOf({
    ...{ operator, component: "serve", namespace, image, replicas: 2, ports },
    serviceAccount: identitiesOf(operator).functionsAccount,
    settings: { ...addresses, ...settings, ...tls.settings, ...(standalone && { LEVELSET_STANDALONE: "true" }) },
    secret: `${operator.name}-settings`,
    nodeFlags: standalone ? STANDALONE_NODE_FLAGS : [],
    memory: { request: "256Mi", limit: "1Gi" },
    drain: drainOf(groups, options),
    container: { lifecycle: { preStop: { sleep: { seconds: LINGER } } } },
    volumes: [TMP, ...(tls.volumes ?? [])],
  });
  const budget = {
    ...{ apiVersion: "policy/v1", kind: "PodDisruptionBudget", metadata },
    // Otherwise pods that cannot start would hold up the draining of their node.
    spec: { maxUnavailable: 1, unhealthyPodEvictionPolicy: "AlwaysAllow", selector: { matchLabels: labels } },
  };
  return [deployment, budget, ...services];
}
