import type { JsonObject } from "../../model/object.ts";
import type { Manifest } from "../manifest.ts";
import { DRAIN } from "../workloads.ts";
import { computed, lines, only } from "./template.ts";

// Applies the chart's values to the objects of `installationFor`.

/** What `installationFor` is given in place of the values that are known only to Helm. */
export const STAND_IN = {
  namespace: "helm-release-namespace",
  namespaces: "helm-handled-namespaces",
  selector: "helm-label-selector",
  host: "helm-webhook-host",
  secret: "helm-webhook-secret",
  caBundle: "helm-ca-bundle",
};

export const PIPELINES = {
  [STAND_IN.namespace]: "$.Release.Namespace",
  [STAND_IN.namespaces]: 'join "," $.Values.namespaces',
  [`https://${STAND_IN.host}`]: 'required "mode relay needs webhook.url." $.Values.webhook.url | trimSuffix "/"',
  [STAND_IN.secret]: 'required "mode relay needs webhook.secret." $.Values.webhook.secret',
  [STAND_IN.caBundle]: 'required "Your own certificate needs webhook.caBundle." $.Values.webhook.caBundle | b64enc',
};

export const MODE_ANNOTATION = "levelset.dev/mode";

/** The settings that must agree with the rights and webhooks, and the value that sets each. */
export const RESERVED_SETTINGS = {
  LEVELSET_NAMESPACES: "the value namespaces",
  LEVELSET_LABEL_SELECTOR: "the value labelSelector",
  LEVELSET_CONTROLLERS: "the value controllers",
  LEVELSET_STANDALONE: "the value mode",
  LEVELSET_OPERATOR_NAMESPACE: "helm's --namespace",
  LEVELSET_TLS_SECRET: "the value webhook.certificates",
  LEVELSET_TLS_DIR: "the value webhook.certificates",
};

const SCHEDULING = [
  ...["imagePullSecrets", "nodeSelector", "tolerations"],
  ...["affinity", "topologySpreadConstraints", "priorityClassName"],
];

const valueAt = (path: string) => computed(`toJson $.Values.${path}`);
const ifSet = (path: string) => only(`$.Values.${path}`, valueAt(path));
const moreFrom = (path: string) => only(`$.Values.${path}`, lines(`toYaml $.Values.${path}`));

export interface DeploymentSpec {
  replicas: number;
  strategy: object;
  template: {
    metadata: { labels: object; annotations?: object };
    spec: {
      terminationGracePeriodSeconds: number;
      securityContext: JsonObject;
      containers: [{ name: string; env: { name: string }[]; resources: JsonObject; volumeMounts?: object[] }];
      volumes?: object[];
    };
  };
}

function deployment(manifest: Manifest, chart: string): object {
  const spec = manifest.spec as DeploymentSpec;
  const { metadata, spec: pod } = spec.template;
  const [container] = pod.containers;
  const isRelay = container.name === "relay";
  const defaults = container.env
    .filter(({ name }) => name !== "LEVELSET_CONTROLLERS" && name !== "LEVELSET_LABEL_SELECTOR")
    .map((each) => (each.name in RESERVED_SETTINGS ? each : only(`(not (hasKey $settings "${each.name}"))`, each)));
  const deadline = "($settings.LEVELSET_DEADLINE_SECONDS | default 0 | float64 | ceil | int)";
  const drain = `max ${pod.terminationGracePeriodSeconds} (add (mul ${DRAIN.PER_DEADLINE} ${deadline}) ${DRAIN.BESIDES})`;
  const template = {
    metadata: {
      labels: { ...metadata.labels, more: moreFrom("podLabels") },
      annotations: isRelay ? ifSet("podAnnotations") : { ...metadata.annotations, more: moreFrom("podAnnotations") },
    },
    spec: {
      ...pod,
      ...(!isRelay && { terminationGracePeriodSeconds: computed(drain) }),
      ...Object.fromEntries(SCHEDULING.map((field) => [field, ifSet(field)])),
      securityContext: ifSet("podSecurityContext"),
      volumes: pod.volumes && [...pod.volumes, moreFrom("extraVolumes")],
      containers: [
        {
          ...container,
          image: computed(`include "${chart}.image" $ | toJson`),
          imagePullPolicy: ifSet("image.pullPolicy"),
          env: [...defaults, lines(`include "${chart}.env" $`)],
          resources: ifSet(isRelay ? "relay.resources" : "resources"),
          volumeMounts: container.volumeMounts && [...container.volumeMounts, moreFrom("extraVolumeMounts")],
        },
      ],
    },
  };
  if (isRelay) return { spec: { ...spec, template } };
  const strategy = computed(`include "${chart}.strategy" $ | default ${JSON.stringify(JSON.stringify(spec.strategy))}`);
  return { spec: { ...spec, replicas: valueAt("replicas"), strategy, template } };
}

interface Webhook {
  objectSelector?: object;
  namespaceSelector: { matchExpressions: { values?: string[] }[] };
}

function webhook(hook: Webhook): object {
  const matchExpressions = hook.namespaceSelector.matchExpressions.map((each) =>
    each.values?.includes(STAND_IN.namespaces) ? { ...each, values: valueAt("namespaces") } : each,
  );
  const isSelected = JSON.stringify(hook.objectSelector ?? "").includes(STAND_IN.selector);
  return {
    ...hook,
    namespaceSelector: { ...hook.namespaceSelector, matchExpressions },
    ...(isSelected && { objectSelector: ifSet("labelSelector") }),
  };
}

/** `chart` is the chart's name, which is the operator's. */
export function overlaid(manifest: Manifest, chart: string): object {
  const { name, labels, annotations } = manifest.metadata;
  const object = (fields: object, added?: object) => ({
    ...manifest,
    metadata: {
      ...manifest.metadata,
      labels: { "app.kubernetes.io/name": chart, ...labels, more: lines(`include "${chart}.labels" $`) },
      annotations: added ? { ...annotations, ...added } : annotations,
    },
    ...fields,
  });
  switch (manifest.kind) {
    case "CustomResourceDefinition": {
      // Deleting a CRD deletes every object of its kind.
      const kept = { "helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Prune=false,Delete=false" };
      return only("$.Values.crds.install", object({}, kept));
    }
    case "ServiceAccount":
      return object({}, ifSet(`${name === `${chart}-relay` ? "relay." : ""}serviceAccount.annotations`));
    case "Deployment":
      return object(deployment(manifest, chart), { [MODE_ANNOTATION]: valueAt("mode") });
    case "PodDisruptionBudget": {
      const spec = { ...(manifest.spec as object), maxUnavailable: valueAt("podDisruptionBudget.maxUnavailable") };
      return only("$.Values.podDisruptionBudget.enabled", object({ spec }));
    }
    default:
      return object({ webhooks: (manifest.webhooks as Webhook[] | undefined)?.map(webhook) });
  }
}
