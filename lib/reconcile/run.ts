import type { Client } from "../kube/client.ts";
import type { Logger } from "../model/context.ts";
import type { Controller } from "../model/controller.ts";
import { formatKey } from "../model/key.ts";
import { type Names, namesOf } from "../model/names.ts";
import type { JsonObject, RawObject } from "../model/object.ts";
import { openReadSet, type ReadSet } from "../model/read-set.ts";
import { describeError } from "../model/text.ts";
import type { Request, Runtime } from "./runtime.ts";
import { Secrets } from "./secrets.ts";

/** The input of one reconcile of one object. */
export interface Run {
  readonly runtime: Runtime;
  readonly request: Request;
  readonly controller: Controller;
  readonly names: Names;
  /** As it was when the run began. */
  readonly object: RawObject;
  /** What earlier runs recorded on it. */
  readonly previous: ReadSet;
  /** Ends with the run, so that no stray promise can write later. */
  readonly client: Client;
  readonly signal: AbortSignal;
  readonly log: Logger;
  /** Blanks the values of the Secrets that the run touches. */
  readonly secrets: Secrets;
}

export function runFor(
  runtime: Runtime,
  request: Request,
  controller: Controller,
  object: RawObject,
  signal: AbortSignal,
): Run {
  const { uid, annotations } = object.metadata;
  const names = namesOf(runtime.operator.name);
  const secrets = new Secrets();
  secrets.notice(controller.kind, object);
  const write = (level: keyof Logger) => (message: string, fields?: JsonObject) =>
    runtime.log[level](secrets.blank(describeError(message)), {
      ...(secrets.blankWithin(fields) as JsonObject | undefined),
      key: formatKey(request.key),
      uid,
      attempt: request.attempt,
      requestId: request.requestId,
    });
  return {
    runtime,
    request,
    controller,
    names,
    object,
    previous: openReadSet(uid, annotations?.[names.readSetAnnotation(controller)]),
    client: runtime.client.until(signal),
    signal,
    log: { info: write("info"), warn: write("warn"), error: write("error") },
    secrets,
  };
}

/** Whether no run, of ours or of a previous operator, has left a trace on this object. One may still have died half-way. */
export function looksNew({ controller, object, previous, request }: Run): boolean {
  if (!controller.kind.definition || controller.childLabels || request.attempt > 0) return false;
  // The CRD's default gives a new object an observedGeneration.
  const hasStatus = Object.keys(object.status ?? {}).some((field) => field !== "observedGeneration");
  return object.metadata.generation === 1 && !hasStatus && !previous.after;
}

/** Whether nobody can have made a child for this object yet. */
export function isFirstRun(run: Run): boolean {
  return looksNew(run) && !run.request.resync;
}

/** Never before the timer's due time, so that a slow clock cannot pick a slot that was just used. */
export function nowOf({ runtime, request }: Run): number {
  return Math.max(runtime.now() + (runtime.ahead?.() ?? 0), request.due ?? 0);
}
