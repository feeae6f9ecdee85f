import type { Labels, Seconds } from "../model/object.ts";
import type { Manifest } from "./manifest.ts";

const PROBES_PORT = 8080;

/** The fields in which the Deployments of the relay and of `serve` differ. */
export interface Workload {
  operator: { name: string };
  /** Also the folder of its bundle in the image. */
  component: "relay" | "serve";
  namespace: string;
  serviceAccount: string;
  image: string;
  replicas: number;
  settings: Readonly<Record<string, string>>;
  /** The name of a Secret with further variables, which need not exist. */
  secret: string;
  nodeFlags?: readonly string[];
  memory: { request: string; limit: string };
  drain: Seconds;
  /** By name, beside the port of the probes. */
  ports?: Readonly<Record<string, number>>;
  volumes?: readonly Volume[];
  container?: object;
}

export interface Volume {
  name: string;
  mount: { mountPath: string; readOnly?: boolean };
  source: { emptyDir: object } | { secret: object };
}

export function labelsOf(operator: { name: string }, component: string): Labels {
  return { "app.kubernetes.io/name": operator.name, "app.kubernetes.io/component": component };
}

function containerOf(workload: Workload) {
  const { component, image, settings, secret, nodeFlags = [], memory, ports, volumes, container } = workload;
  const probe = (path: string) => ({ httpGet: { path, port: "metrics" }, timeoutSeconds: 5 });
  // Without Pod Identity or IRSA, the SDK would quietly borrow the node's role.
  const variables = { AWS_EC2_METADATA_DISABLED: "true", ...settings };
  return {
    name: component,
    image,
    command: ["node", ...nodeFlags, `${component}/index.mjs`],
    env: [
      { name: "LEVELSET_HOST", valueFrom: { fieldRef: { fieldPath: "status.podIP" } } },
      // The kubelet would expand $(NAME), and makes $ of $$.
      ...Object.entries(variables).map(([name, value]) => ({ name, value: value.replaceAll("$", () => "$$") })),
    ],
    envFrom: [{ secretRef: { name: secret, optional: true } }],
    ports: Object.entries({ metrics: PROBES_PORT, ...ports }).map(([name, containerPort]) => ({ name, containerPort })),
    readinessProbe: { ...probe("/readyz"), periodSeconds: 5 },
    livenessProbe: { ...probe("/healthz"), periodSeconds: 10, failureThreshold: 6 },
    resources: { requests: { cpu: "50m", memory: memory.request }, limits: { cpu: "1", memory: memory.limit } },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } },
    ...(volumes && { volumeMounts: volumes.map(({ name, mount }) => ({ name, ...mount })) }),
    ...container,
  };
}

/** A Deployment that meets the restricted Pod Security Standard. An old pod goes only once a new one is ready. */
export function deploymentOf(workload: Workload): Manifest {
  const { operator, component, namespace, replicas, volumes } = workload;
  // Otherwise the cluster autoscaler would never remove the pod's node.
  const disposable = volumes?.filter(({ source }) => "emptyDir" in source).map(({ name }) => name);
  const annotations = disposable && {
    "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": disposable.join(),
  };
  const labels = labelsOf(operator, component);
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name: `${operator.name}-${component}`, namespace, labels },
    spec: {
      replicas,
      selector: { matchLabels: labels },
      strategy: { type: "RollingUpdate", rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } },
      template: {
        metadata: { labels, ...(annotations && { annotations }) },
        spec: {
          serviceAccountName: workload.serviceAccount,
          // A Service named levelset would otherwise set LEVELSET_PORT.
          enableServiceLinks: false,
          terminationGracePeriodSeconds: Math.ceil(workload.drain),
          securityContext: {
            runAsNonRoot: true,
            runAsUser: 1000,
            runAsGroup: 1000,
            seccompProfile: { type: "RuntimeDefault" },
          },
          containers: [containerOf(workload)],
          ...(volumes && { volumes: volumes.map(({ name, source }) => ({ name, ...source })) }),
        },
      },
    },
  };
}
