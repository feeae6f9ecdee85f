import type { Controller } from "../model/controller.ts";
import { present } from "../model/decode.ts";
import type { Metadata, Seconds } from "../model/object.ts";
import { statusWritesOf } from "../model/ready-writers.ts";
import { isSelected } from "../model/selector.ts";
import { describeError } from "../model/text.ts";
import {
  hasOurReady,
  isAbandoned,
  isUnattended,
  scopeFor,
  WITHDRAWAL_MANAGER,
  wouldWriteReady,
} from "../model/unattended.ts";
import { pending, type Verdict } from "../model/verdict.ts";
import type { Parts } from "./parts.ts";
import { controllersOfKind } from "./renames.ts";
import { nowOf, type Run } from "./run.ts";
import { shownReady } from "./status.ts";

/** How long another operator has to write a status. A timer may come early, so it is set for later. */
const PATIENCE: Seconds = 30;
const AT_THE_LATEST: Seconds = 45;
const REASON = "NoOperator";

function whyUnselected({ name, select = {} }: Controller, metadata: Metadata): string[] {
  const lacks = (field: "labels" | "annotations", word: string) =>
    Object.entries(select[field] ?? {}).flatMap(([key, wanted]) => {
      const value = metadata[field]?.[key];
      if (value === wanted || (wanted === true && value !== undefined)) return [];
      const has = value === undefined ? "it has none" : `it has ${JSON.stringify(value)}`;
      return `Controller ${name} needs the ${word} ${wanted === true ? key : `${key}=${wanted}`}, and ${has}.`;
    });
  return [...lacks("labels", "label"), ...lacks("annotations", "annotation")];
}

function whyNotMine({ controller, object, runtime, log }: Run): string | undefined {
  try {
    return controller.whyNotMine?.(present(controller.kind, object), runtime.controllerSettings.get(controller.name));
  } catch (error) {
    log.error(`whyNotMine failed: ${describeError(error)}`);
    return undefined;
  }
}

/** Since when nobody has taken the object. Undefined if someone has, or if its Ready has yet to be withdrawn. */
function unattendedSince(run: Run): string | undefined {
  const { controller, object, runtime } = run;
  if (isUnattended(controller, runtime.settings.scope, object.metadata)) return object.metadata.creationTimestamp;
  const isWithdrawn = shownReady(run, object)?.message?.startsWith(openingOf(run));
  return isWithdrawn ? statusWritesOf(object.metadata, WITHDRAWAL_MANAGER)[0]?.time : undefined;
}

const openingOf = ({ runtime, object }: Run) => `Operator ${runtime.operator.name} does not take this ${object.kind}`;

/**
 * For an object that this controller does not take. If no other operator takes it either, an Event says so. Returns
 * what must replace its Ready, if that is ours from before and is still abandoned when status is written.
 */
export function leaveAlone({ run, findings }: Parts): Verdict | undefined {
  const { controller, names, object, runtime } = run;
  const { scope } = runtime.settings;
  const ofKind = controllersOfKind(run);
  const spokenFor = scopeFor(scope, names, object.metadata);
  const candidates = ofKind.filter((each) => wouldWriteReady(each, spokenFor, object.metadata));
  const selecting = candidates.find((each) => isSelected(each, scope, object.metadata));
  // Of several controllers on a kind, one speaks. But any that selects the object may be the last to turn it down.
  const speaks = controller === (selecting ?? candidates[0]);
  const declines = isSelected(controller, scope, object.metadata);
  if ((!speaks && !declines) || findings.snapshot().marks.size > 0) return undefined;
  const message = () => {
    const opening = `${openingOf(run)}, and no other operator has.`;
    if (spokenFor !== scope) return `${opening} Its labels no longer match the operator's LEVELSET_LABEL_SELECTOR.`;
    const why = selecting
      ? (whyNotMine(run) ?? `The isMine hook of controller ${controller.name} turned it down.`)
      : candidates.flatMap((each) => whyUnselected(each, object.metadata)).join(" ");
    return `${opening} ${why}`;
  };
  if (hasOurReady(controller, scope, object.metadata, names)) {
    if (isAbandoned(controller, ofKind, scope, object.metadata, names)) findings.requeueAfter(AT_THE_LATEST);
    return pending(REASON, message());
  }
  const since = speaks ? unattendedSince(run) : undefined;
  if (since === undefined) return undefined;
  const age = (nowOf(run) - Date.parse(since)) / 1000;
  if (age < PATIENCE) findings.requeueAfter(Math.ceil(AT_THE_LATEST - age));
  else findings.event({ type: "Warning", reason: REASON, message: message(), occasion: since });
  return undefined;
}
