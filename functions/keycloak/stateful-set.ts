import { hash } from "node:crypto";
import type { Desired, Labels, StatefulSet } from "levelset";
import { annotationOf, type Baseline } from "./baseline.ts";
import type { Server } from "./kinds.ts";
import { isMigrating, type LiveSet, MIGRATING, RECREATED, REVISION, TEMPLATE, wasRecreated } from "./live-set.ts";
import { discoveryName, instanceLabels, statefulSetName } from "./names.ts";
import type { PodTemplate } from "./pod.ts";
import { SHARED_OPTIONS } from "./recreate.ts";

const INPUTS = "keycloak.levelset.dev/inputs";
/** The end time of the last import that needed a restart. Changing it on the pod template causes that restart. */
const IMPORTED = "keycloak.levelset.dev/imported-at";

export interface Plan {
  baseline: Baseline;
  pod: PodTemplate;
  sharedDigest: string;
  inputsDigest?: string | undefined;
  importedAt?: string | undefined;
  needsRecreate?: boolean;
}

/** The desired StatefulSet. Given the live one, it keeps the immutable fields and moves a recreate to its next step. */
export function statefulSetOf(keycloak: Server, plan: Plan, live?: LiveSet): Desired<typeof StatefulSet> {
  const { baseline, pod, inputsDigest } = plan;
  // The time never goes back, so deleting an import restarts nothing.
  const importedAt = [plan.importedAt, live?.spec?.template.metadata?.annotations?.[IMPORTED]]
    .filter(Boolean)
    .sort()
    .at(-1);
  const labels = instanceLabels(keycloak);
  const { selector, serviceName, podManagementPolicy, volumeClaimTemplates } = live?.spec ?? {
    selector: { matchLabels: labels },
    serviceName: discoveryName(keycloak),
    podManagementPolicy: "OrderedReady",
  };
  const template = {
    metadata: {
      labels: { ...pod.metadata.labels, ...selector.matchLabels },
      annotations: {
        ...pod.metadata.annotations,
        ...(inputsDigest && { [INPUTS]: inputsDigest }),
        ...(importedAt && { [IMPORTED]: importedAt }),
      },
    },
    spec: pod.spec,
  };
  const digest = hash("sha256", JSON.stringify(template)).slice(0, 32);
  const isRecreate = live !== undefined && (isMigrating(live) || plan.needsRecreate === true);
  const isUpdate = live !== undefined && live.metadata.annotations?.[TEMPLATE] !== digest;
  const recreated = isRecreate || isUpdate ? isRecreate : live && wasRecreated(live);
  const mustStop = isRecreate && (live.status?.replicas ?? 0) > 0;
  const { update } = keycloak.spec;
  return {
    metadata: {
      name: statefulSetName(keycloak.metadata.name),
      labels,
      annotations: {
        ...annotationOf(baseline),
        [SHARED_OPTIONS]: plan.sharedDigest,
        [TEMPLATE]: digest,
        [MIGRATING]: String(mustStop),
        ...(recreated !== undefined && { [RECREATED]: String(recreated) }),
        ...(update?.revision !== undefined && { [REVISION]: update.revision }),
      },
    },
    spec: {
      replicas: mustStop ? 0 : baseline.instances,
      selector,
      serviceName,
      podManagementPolicy,
      volumeClaimTemplates,
      template,
    },
  };
}

/** The labels that find this Keycloak's pods, and no others. An adopted selector may lack the instance. */
export function podLabelsOf(keycloak: Server, live: LiveSet | undefined): Labels {
  return { ...instanceLabels(keycloak), ...live?.spec?.selector.matchLabels };
}
