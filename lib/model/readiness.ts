import type { DaemonSet, Deployment, StatefulSet } from "./builtins.ts";
import type { Stored } from "./kind.ts";
import { type Condition, isJsonObject, type KubeObject } from "./object.ts";
import { met, pending, unmet, type Verdict } from "./verdict.ts";

/** The conditions of any object, however little its status resembles the convention. */
export function conditionsOf(object: { status?: unknown }): Condition[] {
  const listed = isJsonObject(object.status) ? object.status.conditions : undefined;
  return Array.isArray(listed) ? listed.filter((each) => typeof each?.type === "string") : [];
}

/**
 * One condition of an object, by type.
 *
 * @example
 * const isDone = conditionOf(job, "Complete")?.status === "True";
 */
export function conditionOf(object: { status?: unknown }, type: string): Condition | undefined {
  return conditionsOf(object).find((condition) => condition.type === type);
}

/**
 * Another object's Ready as a verdict. It is pending while that status is from an older generation.
 *
 * @example
 * ctx.mark("DatabaseReady", readiness(await ctx.apply(Database, database)));
 */
export function readiness(object: KubeObject & { status?: { observedGeneration?: number } }): Verdict {
  const subject = `${object.kind} ${object.metadata.name}`;
  const ready = conditionOf(object, "Ready");
  const observed = object.status?.observedGeneration ?? ready?.observedGeneration ?? object.metadata.generation;
  if (!ready || observed !== object.metadata.generation) {
    return pending("NotReconciled", `${subject} has not been reconciled since it last changed.`);
  }
  if (ready.status === "True") return met();
  const message = `${subject} is not ready${ready.message ? `: ${ready.message}` : "."}`;
  return (ready.status === "False" ? unmet : pending)(ready.reason || "NotReady", message);
}

type Workload = Stored<typeof Deployment | typeof StatefulSet | typeof DaemonSet>;

function replicaCounts(workload: Workload) {
  if (workload.kind === "DaemonSet") {
    const { status } = workload as Stored<typeof DaemonSet>;
    const wanted = status?.desiredNumberScheduled ?? 0;
    return { wanted, total: wanted, updated: status?.updatedNumberScheduled ?? 0, ready: status?.numberAvailable ?? 0 };
  }
  const { spec, status } = workload as Stored<typeof Deployment | typeof StatefulSet>;
  return {
    wanted: spec?.replicas ?? 1,
    total: status?.replicas ?? 0,
    updated: status?.updatedReplicas ?? 0,
    ready: status?.availableReplicas ?? 0,
  };
}

/**
 * Whether a Deployment, StatefulSet or DaemonSet runs its current spec on all its replicas.
 *
 * @example
 * ctx.mark("Available", rolledOut(await ctx.apply(Deployment, deployment)));
 */
export function rolledOut(workload: Workload): Verdict {
  const subject = `${workload.kind} ${workload.metadata.name}`;
  if ((workload.status?.observedGeneration ?? 0) < (workload.metadata.generation ?? 1)) {
    return pending("RollingOut", `${subject} has yet to start its rollout.`);
  }
  const progress = conditionOf(workload, "Progressing");
  if (progress?.reason === "ProgressDeadlineExceeded") {
    const cause = conditionOf(workload, "ReplicaFailure") ?? progress;
    return unmet("RolloutStalled", `${subject} has stopped making progress: ${cause.message}`);
  }
  const { wanted, total, updated, ready } = replicaCounts(workload);
  if (updated >= wanted && ready >= wanted && total <= updated) return met();
  return pending(
    "RollingOut",
    `${subject} wants ${wanted} replicas: ${updated} are up to date and ${ready} available.`,
  );
}
