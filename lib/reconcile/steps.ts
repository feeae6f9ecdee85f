import { deriveReady } from "../model/conditions.ts";
import { needsFinalizer } from "../model/controller.ts";
import { decode, present } from "../model/decode.ts";
import { deepCopy } from "../model/json.ts";
import type { Labels, RawObject } from "../model/object.ts";
import type { Outcome } from "../model/outcome.ts";
import { isSelected } from "../model/selector.ts";
import { describeError } from "../model/text.ts";
import { unmet } from "../model/verdict.ts";
import { finalizeContext, readContext, reconcileContext } from "./context.ts";
import { Hook } from "./hook.ts";
import type { Parts } from "./parts.ts";
import { pausedBy } from "./pause.ts";
import { prune } from "./prune.ts";
import { formerFinalizers } from "./renames.ts";
import { rolesOf, shownReady } from "./status.ts";
import { leaveAlone } from "./unattended.ts";

/** Decides what an object needs, and runs the controller's code for it. */
export async function act(parts: Parts): Promise<Outcome> {
  const { controller, object, request, runtime } = parts.run;
  if (request.isShared && shownReady(parts.run, object)?.reason === "ReconcileCrashed") {
    return { kind: "deferred" };
  }
  if (object.metadata.deletionTimestamp) return finalize(parts);
  if (!isSelected(controller, runtime.settings.scope, object.metadata)) {
    return { kind: "unselected", withdrawal: leaveAlone(parts) };
  }
  const annotation = pausedBy(controller, object.metadata);
  if (request.crashed) return annotation ? { kind: "paused", annotation } : { kind: "crashed" };
  const notOurs = controller.isMine && (await askIsMine(parts));
  if (notOurs && notOurs.kind === "foreign") return { kind: "foreign", withdrawal: leaveAlone(parts) };
  if (notOurs) return notOurs;
  if (annotation) return { kind: "paused", annotation };

  const decoded = controller.kind.definition && decode(controller.kind.definition, object);
  if (decoded && !decoded.valid) return rejectInvalid(parts, decoded.message);
  parts.findings.setDefaults({
    labels: added(object.metadata.labels, decoded?.metadata.labels),
    annotations: added(object.metadata.annotations, decoded?.metadata.annotations),
  });
  if (wantsFinalizer(parts) && !(await addFinalizer(parts))) return { kind: "superseded" };
  return reconcile(
    parts,
    decoded ? { ...object, metadata: { ...object.metadata, ...decoded.metadata }, spec: decoded.spec } : object,
  );
}

function runHook({ run, findings, leftovers }: Parts, code: (hook: Hook) => unknown): Promise<Outcome> {
  const hook = new Hook(run, findings, leftovers);
  return hook.run(() => code(hook));
}

/** Status and metadata are compared with what was read, so a controller that edits its argument must not edit that. */
function copyOf(object: RawObject): RawObject {
  return {
    ...object,
    metadata: deepCopy(object.metadata),
    ...(object.status && { status: deepCopy(object.status) }),
  };
}

function added(stored: Labels = {}, defaulted: Labels = {}): Labels | undefined {
  const entries = Object.entries(defaulted).filter(([key, value]) => stored[key] !== value);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

/** How the run ends, unless the object is ours. */
async function askIsMine(parts: Parts): Promise<Outcome | undefined> {
  const { controller, object } = parts.run;
  let isMine: boolean | undefined;
  parts.reads.setDeciding(true);
  const outcome = await runHook(parts, async (hook) => {
    isMine = await controller.isMine?.(copyOf(present(controller.kind, object)), readContext(parts, hook));
  });
  if (outcome.kind !== "done") return outcome;
  if (!isMine) await parts.claims.releaseUnwanted();
  parts.reads.setDeciding(false);
  return isMine ? undefined : { kind: "foreign" };
}

async function rejectInvalid(parts: Parts, message: string): Promise<Outcome> {
  const { controller, object, log } = parts.run;
  const given = { ...copyOf(object), spec: undefined };
  const outcome = await runHook(parts, (hook) => controller.onInvalid?.(given, reconcileContext(parts, hook), message));
  // The invalid spec is the news, and it is not retried.
  if (outcome.kind === "failed") log.error(`onInvalid failed: ${describeError(outcome.error)}`);
  if (outcome.kind === "forbidden") log.error(`onInvalid failed: ${outcome.verdict.message}`);
  return { kind: "rejected", verdict: unmet("InvalidSpec", message) };
}

async function reconcile(parts: Parts, given: RawObject): Promise<Outcome> {
  const { run, findings, claims } = parts;
  const outcome = await parts.place.hold(() =>
    runHook(parts, (hook) => run.controller.reconcile(copyOf(given), reconcileContext(parts, hook))),
  );
  if (outcome.kind !== "done") return outcome;
  const isReady = deriveReady(rolesOf(run), findings.snapshot().marks).status === "True";
  await prune(parts, isReady);
  // A run that returned before it came to its claim still wants the thing.
  if ((isReady || claims.hasAsked) && !parts.leftovers.hasLateCall) await claims.releaseUnwanted();
  return outcome;
}

function wantsFinalizer({ run: { controller, object, runtime } }: Parts): boolean {
  const settings = runtime.controllerSettings.get(controller.name);
  return (
    needsFinalizer(controller) &&
    controller.needsFinalizer?.(copyOf(present(controller.kind, object)), settings) !== false
  );
}

/** False if the object went, or began to go, first. */
async function addFinalizer({ run, self }: Parts): Promise<boolean> {
  const finalizer = run.names.finalizer(run.controller);
  await self.update(run.client, ({ metadata }) => {
    const { deletionTimestamp, finalizers = [] } = metadata;
    if (deletionTimestamp || finalizers.includes(finalizer)) return undefined;
    const former = formerFinalizers(run, metadata);
    return { metadata: { finalizers: [...finalizers.filter((each) => !former.includes(each)), finalizer] } };
  });
  return self.live !== undefined && !self.live.metadata.deletionTimestamp;
}

async function finalize(parts: Parts): Promise<Outcome> {
  const { run, self, claims } = parts;
  const { controller, object } = run;
  const former = formerFinalizers(run, object.metadata);
  const ours = [run.names.finalizer(controller), ...former];
  if (!object.metadata.finalizers?.some((each) => ours.includes(each))) return { kind: "terminating" };
  if (run.request.crashed) return { kind: "crashed" };

  const { leases, things } = await claims.held();
  const given = copyOf(present(controller.kind, object));
  const cleanUp = () =>
    runHook(parts, (hook) => controller.finalize?.(given, finalizeContext(parts, hook, { things, finalizers: ours })));
  const outcome = await (controller.finalize ? parts.place.hold(cleanUp) : cleanUp());
  if (outcome.kind !== "done" && outcome.kind !== "finalized") return outcome;
  await claims.release(leases);
  for (const each of former) run.log.warn(`Removing the finalizer ${each}, whose controller was renamed or removed.`);
  await self.update(run.client, ({ metadata: { finalizers = [] } }) => {
    const others = finalizers.filter((each) => !ours.includes(each));
    return others.length < finalizers.length ? { metadata: { finalizers: others } } : undefined;
  });
  return { kind: "finalized" };
}
