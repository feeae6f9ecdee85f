import { hasCode } from "../kube/errors.ts";
import { deadlineOf, readyTypeOf } from "../model/controller.ts";
import { type Kind, kindId } from "../model/kind.ts";
import { controllerOf, effectiveNamespaceOf, type RawObject } from "../model/object.ts";
import { conditionOf } from "../model/readiness.ts";
import { everywhere, mayUse, refusalOf } from "./access.ts";
import { wroteAnnotation } from "./field-set.ts";
import type { Findings } from "./findings.ts";
import { describeChild, type Inventory } from "./inventory.ts";
import { childIdOf, MAX_PENDING } from "./memo.ts";
import { hasAnyOwnerLabel, hasOurLabel, holdsData, isPrunable, ownerLabelOf, ownerOf } from "./ownership.ts";
import type { Reads } from "./reads.ts";
import { isFirstRun, nowOf, type Run } from "./run.ts";

const WORKLOADS = ["Deployment.apps", "StatefulSet.apps", "DaemonSet.apps"];

/** What is known of a child that a complete run did not ask for. */
export interface Omission {
  /** It cannot be made again from the spec, and its author has not let it be pruned. */
  holdsData: boolean;
  /** Its loss to an early `return` could not be undone. */
  isVital: boolean;
  /** The run ended with Ready True. */
  isReady: boolean;
  hasNewSpec: boolean;
  /** An earlier complete run, at least one deadline ago, omitted it too. */
  isConfirmed: boolean;
}

/** A child that one run omits is often an accident: an early `return`, or a loop that nobody awaited. */
export function fateOf({ holdsData, isVital, isReady, hasNewSpec, isConfirmed }: Omission) {
  if (holdsData) return "keep";
  if (isVital && !isReady) return "keepUntilReady";
  return isConfirmed || (hasNewSpec && isReady) ? "delete" : "confirm";
}

/** A Secret may hold a password that its controller reads and applies again. A copy for another namespace must not linger. */
function isVital(run: Run, kind: Kind, { metadata }: RawObject): boolean {
  if (kindId(kind) !== "Secret") return WORKLOADS.includes(kindId(kind));
  return metadata.namespace === run.object.metadata.namespace && !isPrunable(run, metadata);
}

/** Whether status speaks of an earlier spec. Status that was erased, or never written, proves no change. */
function hasNewSpec({ controller, object }: Run): boolean {
  if (!controller.kind.definition) return false;
  const observed = conditionOf(object, readyTypeOf(controller))?.observedGeneration ?? 0;
  return observed >= 1 && observed < (object.metadata.generation ?? 0);
}

/** The declared kinds, and those from `ctx.discover` of which this run or an earlier one had children. */
async function kindsOf(run: Run, inventory: Inventory, reads: Reads): Promise<Kind[]> {
  const kinds = new Map([...inventory.openKinds, ...run.controller.owns].map((kind) => [kindId(kind), kind]));
  const { controller, names, object, previous } = run;
  // In an annotation that someone else wrote, anyone may have named these kinds.
  const isTrusted = wroteAnnotation(object.metadata, names.fieldManager, names.readSetAnnotation(controller));
  const earlier = controller.openReferences && isTrusted ? previous.reads : [];
  for (const read of earlier) {
    const kind = read.owned && !kinds.has(kindId(read)) && (await reads.resolve(read));
    if (kind && !refusalOf(run, kind) && mayUse(run, kind, "owns")) kinds.set(kindId(kind), kind);
  }
  return [...kinds.values()];
}

async function listOmitted(run: Run, inventory: Inventory, kind: Kind, isCached: boolean): Promise<RawObject[]> {
  const { client, controller, object } = run;
  const labels = controller.childLabels?.(object.metadata) ?? ownerLabelOf(run);
  const isWide = object.metadata.namespace === undefined && controller.crossNamespace;
  const query = { labels, metadataOnly: true, notOlderThan: isCached ? "0" : undefined };
  const lists = await Promise.all(
    (isWide ? everywhere(run, kind) : [effectiveNamespaceOf(object)]).map((namespace) =>
      client.list(kind, { ...query, namespace }).catch((error: unknown) => {
        // A user may once have named a kind to which the operator has no rights, and that must not block the object.
        if ("open" in kind && hasCode(error, 403)) run.log.warn(`No ${kind.kind} is pruned. ${error.message}`);
        else if (!hasCode(error, 404)) throw error;
        return [];
      }),
    ),
  );
  return lists.flat().filter(({ metadata }) => {
    const isLabelled = hasOurLabel(run, metadata);
    // With our label and no controller it is retained, whatever owner someone has added since.
    const owner = isLabelled ? controllerOf(metadata) : ownerOf(run, metadata);
    const isOurs = owner?.uid === object.metadata.uid && (isLabelled || !hasAnyOwnerLabel(metadata));
    return isOurs && !metadata.deletionTimestamp && !inventory.isWanted(childIdOf(kind, metadata));
  });
}

interface Pruning {
  run: Run;
  inventory: Inventory;
  reads: Reads;
  findings: Findings;
  leftovers: { readonly hasLateCall: boolean };
}

/** After a complete run: deletes the children that it did not ask for, or notes that it omitted them. */
export async function prune({ run, inventory, reads, findings, leftovers }: Pruning, isReady: boolean): Promise<void> {
  const { controller, object, request, runtime } = run;
  const { previous } = inventory;
  if (inventory.isEmpty && !isReady) return reads.keepOwned();
  const hadChildren = previous !== undefined || run.previous.reads.some(({ owned }) => owned);
  if (inventory.isEmpty && controller.owns.length === 0 && !hadChildren) return;
  const now = nowOf(run);
  const dueOf = (since: number) => since + deadlineOf(controller, runtime.settings) * 1000;
  const finish = (pruned: string | undefined, omitted: Record<string, number>) => {
    // An object of someone else's kind gets no annotation for the sake of having no children.
    const isWorthKeeping = !inventory.isEmpty || controller.kind.definition || Object.keys(omitted).length > 0;
    inventory.settle({ pruned: isWorthKeeping ? pruned : undefined, omitted });
    for (const since of Object.values(omitted)) findings.requeueAfter(Math.ceil((dueOf(since) - now) / 1000));
  };

  const pending = previous?.omitted ?? {};
  const isSame = previous?.pruned === inventory.digest;
  const isDue = Object.values(pending).some((since) => dueOf(since) <= now);
  if (isFirstRun(run) || (isSame && !isDue && !request.resync)) {
    if (Object.keys(pending).length > 0) reads.keepOwned();
    return finish(inventory.digest, pending);
  }
  // The API server's cache is far cheaper, but may be behind the last run. No deletion follows from it.
  const isCached = !isDue && !hasNewSpec(run) && (isSame || !previous);
  const omitted: Record<string, number> = {};
  let room = MAX_PENDING - Object.keys(pending).length;
  let isSettled = true;
  async function pruneKind(kind: Kind): Promise<void> {
    for (const child of await listOmitted(run, inventory, kind, isCached)) {
      const id = childIdOf(kind, child.metadata);
      const since = Math.min(pending[id] ?? now, now);
      const fate = fateOf({
        holdsData: holdsData(run, child) && !isPrunable(run, child.metadata),
        isVital: isVital(run, kind, child),
        isReady,
        hasNewSpec: hasNewSpec(run),
        isConfirmed: dueOf(since) <= now,
      });
      if (fate === "keep") {
        const message = `${describeChild(run, kind, child.metadata)} is no longer asked for. It can hold data, so it is kept for as long as ${object.kind} ${object.metadata.name} exists.`;
        findings.event({ type: "Normal", reason: "ChildKept", message });
      } else if (fate === "delete" && !leftovers.hasLateCall) {
        await inventory.delete(kind, child.metadata, "ChildPruned", "it is no longer asked for");
      } else {
        reads.noteOwned(kind, child.metadata.namespace);
        const when =
          fate === "confirm" ? "if a later run omits it too" : `once ${object.kind} ${object.metadata.name} is Ready`;
        const subject = describeChild(run, kind, child.metadata);
        if (!(id in pending))
          run.log.info(`${subject} is no longer asked for, and will be deleted ${when}.`, { pruning: "pending" });
        if (fate === "confirm" && (id in pending || room-- > 0)) omitted[id] = since;
        else isSettled = false;
      }
    }
  }
  // One kind's failure must not cut short another's deletion before its Event.
  const results = await Promise.allSettled((await kindsOf(run, inventory, reads)).map(pruneKind));
  for (const result of results) if (result.status === "rejected") throw result.reason;
  // Those for which the memo had no room get their turn.
  if (room < 0) findings.requeueAfter(deadlineOf(controller, runtime.settings));
  finish(isSettled ? inventory.digest : undefined, omitted);
}
