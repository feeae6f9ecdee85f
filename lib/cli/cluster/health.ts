import { unless } from "../../kube/errors.ts";
import { Event } from "../../model/builtins.ts";
import { readyTypeOf } from "../../model/controller.ts";
import { kindId, type Stored } from "../../model/kind.ts";
import { PAUSE_ANNOTATION } from "../../model/names.ts";
import type { Condition, RawObject } from "../../model/object.ts";
import { conditionOf, rolledOut } from "../../model/readiness.ts";
import { met, pending, unmet, type Verdict } from "../../model/verdict.ts";
import { pausedBy } from "../../reconcile/pause.ts";
import type { Handler } from "./operators.ts";
import type { Session } from "./session.ts";

/** An object's health, from its status. `status` is absent for a kind that has none, such as a ConfigMap. */
export interface Health {
  status?: Condition["status"] | undefined;
  reason?: string | undefined;
  message?: string | undefined;
  since?: string | undefined;
}

const WORKLOADS = ["Deployment.apps", "StatefulSet.apps", "DaemonSet.apps"];

interface PodStatus {
  phase?: string;
  initContainerStatuses?: PodStatus["containerStatuses"];
  containerStatuses?: { name: string; state?: { waiting?: { reason?: string; message?: string } } }[];
}

function podHealth(pod: RawObject): Health | undefined {
  const { phase, initContainerStatuses = [], containerStatuses = [] } = (pod.status ?? {}) as PodStatus;
  if (phase === "Succeeded") return met("Completed");
  for (const { name, state } of [...initContainerStatuses, ...containerStatuses]) {
    const { reason, message = "it is waiting." } = state?.waiting ?? {};
    if (reason && reason !== "PodInitializing") {
      return (reason === "ContainerCreating" ? pending : unmet)(reason, `Container ${name}: ${message}`);
    }
  }
  const scheduled = conditionOf(pod, "PodScheduled");
  return scheduled?.status === "False" ? fromCondition(scheduled) : undefined;
}

function builtInHealth(object: RawObject): Health | undefined {
  const id = kindId(object);
  const failure = conditionOf(object, id === "Job.batch" ? "Failed" : "ReplicaFailure");
  if (failure?.status === "True") return { ...fromCondition(failure), status: "False" };
  if (WORKLOADS.includes(id)) return rolledOut(object as Parameters<typeof rolledOut>[0]);
  if (id === "Pod") return podHealth(object);
  if (id !== "Job.batch") return undefined;
  return conditionOf(object, "Complete")?.status === "True"
    ? met("Complete")
    : pending("Running", "It has yet to finish.");
}

/** Someone else's CRD may hold anything in a condition. */
export function fromCondition({ type, status, reason, message, lastTransitionTime }: Condition): Health & Verdict {
  const text = (value: unknown) => (typeof value === "string" && value !== "" ? value : undefined);
  const known = status === "True" || status === "False" ? status : "Unknown";
  // Levelset uses a True condition's type as its default reason, which is not worth showing.
  const cause = known === "True" && reason === type ? undefined : text(reason);
  return { status: known, reason: cause, message: text(message), since: text(lastTransitionTime) };
}

const UNCLAIMED: Health = {
  reason: "NoStatus",
  message: "Its controller has said nothing. It may leave this object to another operator.",
};

function readyHealth(object: RawObject, type: string, whenAbsent: Health): Health {
  const ready = conditionOf(object, type);
  const { generation, deletionTimestamp } = object.metadata;
  if (!ready) return whenAbsent;
  const observed = ready.observedGeneration ?? object.status?.observedGeneration ?? generation;
  if (observed === generation || generation === undefined || (deletionTimestamp && ready.status !== "True")) {
    return fromCondition(ready);
  }
  const last = [ready.status, ready.reason].filter(Boolean).join(", ");
  return pending(
    "NotReconciled",
    `Its spec is at generation ${generation}, but its status (${last}) is of generation ${observed}.`,
  );
}

/** Lower is worse. */
export function rankOf({ status }: Health): number {
  return status === "False" ? 0 : status === "Unknown" ? 1 : 2;
}

/** The worst health that any of the object's controllers reports. */
export function healthOf(object: RawObject, handlers: readonly Handler[]): Health {
  const writers = handlers.filter(({ controller }) => controller.kind.definition);
  const blank = {
    ...pending("NotReconciled", "It has never been reconciled."),
    since: object.metadata.creationTimestamp,
  };
  const verdicts =
    writers.length > 0
      ? writers.map(({ controller }) =>
          readyHealth(object, readyTypeOf(controller), controller.isMine ? UNCLAIMED : blank),
        )
      : [builtInHealth(object) ?? readyHealth(object, "Ready", {})];
  const [worst = verdicts[0] ?? {}] = verdicts.filter(({ status }) => status).sort((a, b) => rankOf(a) - rankOf(b));
  const { deletionTimestamp: since, finalizers = [] } = object.metadata;
  if (!since) return worst;
  const isTroubled = rankOf(worst) < 2 && worst.reason !== "NotReconciled" && writers.length > 0;
  const held = finalizers.length > 0 ? `, and waits for ${finalizers.join(", ")}` : "";
  return { ...(isTroubled ? worst : pending("Terminating", `It is being deleted${held}.`)), since };
}

export function isPaused({ metadata }: RawObject, handlers: readonly Handler[]): boolean {
  return (
    metadata.annotations?.[PAUSE_ANNOTATION] === "true" ||
    handlers.some(({ controller }) => pausedBy(controller, metadata))
  );
}

export interface Warning {
  uid: string | undefined;
  reason: string;
  message: string;
  at: string;
}

/** Warning Events, newest first. For an object without status, they are the only sign of a problem. */
export async function warningEvents(
  { client }: Session,
  namespace: string | undefined,
  fields: Record<string, string>,
) {
  const events = await unless([403], client.list(Event, { namespace, fields: { ...fields, type: "Warning" } }));
  return ((events ?? []) as Stored<typeof Event>[])
    .map(({ involvedObject, reason = "", message = "", lastTimestamp, metadata }): Warning => {
      return { uid: involvedObject.uid, reason, message, at: String(lastTimestamp ?? metadata.creationTimestamp) };
    })
    .sort((a, b) => b.at.localeCompare(a.at));
}
