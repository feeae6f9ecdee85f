import type { V1ContainerStatus } from "@kubernetes/client-node";
import { conditionOf, met, type Pod, pending, rolledOut, type Stored, unmet, type Verdict, type Wire } from "levelset";
import { isMigrating, type LiveSet, wasRecreated } from "./live-set.ts";

type LivePod = Stored<typeof Pod>;

const PULL_FAILURES = ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];
const START_FAILURES = ["CreateContainerConfigError", "CreateContainerError", "RunContainerError"];

/** A container's own messages are left out: they may hold secrets, and they change with every attempt. */
function containerFailure({ name, image, state, lastState, started, restartCount }: Wire<V1ContainerStatus>) {
  const reason = state?.waiting?.reason ?? "";
  if (PULL_FAILURES.includes(reason)) return `container ${name} cannot pull its image ${image}`;
  if (START_FAILURES.includes(reason)) return `container ${name} cannot start (${reason})`;
  // A crash-looping container runs briefly between back-offs, so check the restart count too.
  const isLooping =
    reason === "CrashLoopBackOff" || (restartCount >= 3 && !started && state?.terminated?.exitCode !== 0);
  const cause = lastState?.terminated?.reason === "OOMKilled" ? "it runs out of memory" : "see its log";
  return isLooping ? `container ${name} keeps crashing (CrashLoopBackOff; ${cause})` : undefined;
}

/** Why a pod will not come up unless someone acts. */
export function podFailureOf({ metadata, status }: LivePod): string | undefined {
  const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  const failure = containers.flatMap((container) => (!container.ready && containerFailure(container)) || [])[0];
  return failure && !metadata.deletionTimestamp ? `In pod ${metadata.name}, ${failure}.` : undefined;
}

function unscheduled(pod: LivePod): string | undefined {
  const { reason, message = "" } = conditionOf(pod, "PodScheduled") ?? {};
  return reason === "Unschedulable" ? `Pod ${pod.metadata.name} cannot be scheduled: ${message}` : undefined;
}

/** A StatefulSet's rollout stops while any pod is unready, and does not replace the unready pod either. */
function blockedBy(pods: LivePod[]): Verdict | undefined {
  const broken = pods.filter((pod) => podFailureOf(pod) ?? unscheduled(pod));
  const [first] = broken;
  if (!first) return undefined;
  const names = broken.map(({ metadata }) => metadata.name).join(" ");
  return unmet(
    "PodBlocksRollout",
    `A broken pod of an earlier spec holds up the update. Delete it: kubectl delete pod ${names} -n ${first.metadata.namespace}. ${podFailureOf(first) ?? unscheduled(first)}`,
  );
}

export function isSettled(live: LiveSet): boolean {
  return !isMigrating(live) && rolledOut(live).status === "True";
}

/** Why a StatefulSet has not finished its rollout. */
export function rolloutVerdictOf(live: LiveSet, pods: LivePod[]): Verdict {
  const unready = pods.filter((pod) => !pod.metadata.deletionTimestamp && conditionOf(pod, "Ready")?.status !== "True");
  if (isMigrating(live)) {
    // A StatefulSet can scale down with one unready pod, but not with two.
    const blocked = unready.length > 1 ? blockedBy(unready) : undefined;
    return blocked ?? pending("Recreating", "Scaling down for an update: all pods stop before a new one starts.");
  }
  const { observedGeneration = 0, updateRevision, readyReplicas = 0 } = live.status ?? {};
  if (observedGeneration < (live.metadata.generation ?? 1)) {
    return pending("RollingOut", `Waiting for deployment status of StatefulSet ${live.metadata.name}.`);
  }
  const outdated = unready.filter(({ metadata }) => {
    const revision = metadata.labels?.["controller-revision-hash"];
    return revision && updateRevision && revision !== updateRevision;
  });
  const failures = unready.flatMap((pod) => podFailureOf(pod) ?? []).slice(0, 5);
  const notes = [
    `Waiting for more replicas: ${readyReplicas} of ${live.spec?.replicas} are ready, and ${live.status?.updatedReplicas ?? 0} up to date.`,
    ...unready.flatMap((pod) => unscheduled(pod) ?? []).slice(0, 1),
    ...outdated
      .slice(0, 5)
      .map(({ metadata }) => `Pod ${metadata.name} runs an earlier spec. If it does not get ready, delete it.`),
  ];
  return (
    blockedBy(outdated) ??
    (failures.length > 0 ? unmet("PodFailing", failures.join(" ")) : pending("RollingOut", notes.join(" ")))
  );
}

export function rollingUpdateOf(live: LiveSet | undefined): Verdict {
  const { currentRevision, updateRevision } = live?.status ?? {};
  const isRolling = currentRevision && updateRevision && currentRevision !== updateRevision;
  return isRolling ? met("RollingUpdate", "Rolling out deployment update") : { status: "False" };
}

export function recreateUsedOf(live: LiveSet | undefined): Verdict {
  const recreated = live && wasRecreated(live);
  if (recreated === undefined) return pending("NoUpdate", "There has been no update yet.");
  return recreated
    ? met("Recreated", "The last update stopped all pods first.")
    : unmet("Rolled", "The last update replaced one pod at a time.");
}
