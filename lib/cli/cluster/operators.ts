import { defaultNamespace } from "../../hosts/settings/settings.ts";
import { unless } from "../../kube/errors.ts";
import { Lease } from "../../model/builtins.ts";
import type { Controller } from "../../model/controller.ts";
import { type Described, parseDescription } from "../../model/description.ts";
import { kindId, type Resource } from "../../model/kind.ts";
import { isFresh } from "../../model/lease.ts";
import { namesOf } from "../../model/names.ts";
import type { KubeObject, Metadata, RawObject } from "../../model/object.ts";
import { isSelected } from "../../model/selector.ts";
import { DESCRIPTION_ANNOTATION, HEARTBEAT_LABEL, PROBLEMS_ANNOTATION } from "../../relay/heartbeat.ts";
import type { Session } from "./session.ts";
import { age, warn } from "./terminal.ts";

export interface Heartbeat {
  renewed: string | undefined;
  isFresh: boolean;
  problems: string[];
}

/**
 * An operator in a cluster. If it was found through its Lease, `operator` holds only the Lease's description, and no
 * code.
 */
export interface Installed extends Described {
  namespace: string;
  /** Undefined where there is no Lease. */
  heartbeat: Heartbeat | undefined;
}

/** A relay that sends to SQS always records its work queue in the Lease. */
export function runsStandalone({ heartbeat, workQueueUrl }: Installed): boolean {
  return heartbeat !== undefined && workQueueUrl === undefined;
}

export interface Handler {
  installed: Installed;
  controller: Controller;
}

export function heartbeatOf(lease: RawObject): Heartbeat {
  const { metadata, spec } = lease;
  return {
    renewed: (spec as { renewTime?: string } | undefined)?.renewTime,
    isFresh: isFresh(lease, Date.now()),
    problems: metadata.annotations?.[PROBLEMS_ANNOTATION]?.split("\n").filter(Boolean) ?? [],
  };
}

function installedAt(lease: RawObject): Installed[] {
  const { name, namespace = "", annotations } = lease.metadata;
  const described = parseDescription(annotations?.[DESCRIPTION_ANNOTATION] ?? "");
  if (described && namesOf(described.operator.name).heartbeatLease === name) {
    return [{ ...described, namespace, heartbeat: heartbeatOf(lease) }];
  }
  warn(`Lease ${namespace}/${name} describes no operator in a form that this version of levelset can read.`);
  return [];
}

/** The name and namespace in `--operator`. */
export function wantedOperator({ flags }: Session): { name?: string | undefined; namespace?: string | undefined } {
  const [name, namespace] = flags.operator?.split("/").reverse() ?? [];
  return { name, namespace };
}

/**
 * The operators that have a heartbeat Lease, or the one that `--operator` names. A user who may not list Leases gets
 * those of `likely` that are in their usual namespace and may be read.
 */
export async function findOperators(session: Session, likely: readonly string[] = []): Promise<Installed[]> {
  const { client } = session;
  const wanted = wantedOperator(session);
  const guess = (name: string) => {
    const at = { namespace: wanted.namespace ?? defaultNamespace({ name }), name: namesOf(name).heartbeatLease };
    return unless([403], client.get(Lease, at));
  };
  const leases =
    (await unless([403], client.list(Lease, { namespace: wanted.namespace, labels: { [HEARTBEAT_LABEL]: "true" } }))) ??
    (await Promise.all((wanted.name ? [wanted.name] : likely).map(guess))).filter((lease) => lease !== undefined);
  const all = leases.flatMap(installedAt);
  return all.filter(({ operator }) => !wanted.name || operator.name === wanted.name);
}

export function noOperator({ flags, context }: Session): Error {
  return new Error(
    `Found no operator${flags.operator ? ` named ${flags.operator}` : ""} in context ${context}. ` +
      `A relay announces one with a Lease: see \`kubectl get leases -A -l ${HEARTBEAT_LABEL}\`. ` +
      "If you may not list those, pass --operator NAMESPACE/NAME.",
  );
}

export async function requireOperators(session: Session): Promise<Installed[]> {
  const found = await findOperators(session);
  if (found.length === 0) throw noOperator(session);
  return found;
}

/** The one operator that a command is about. */
export function theOperator(session: Session, found: readonly Installed[]): Installed {
  const [first, second] = found;
  if (!first) throw noOperator(session);
  if (!second) return first;
  const names = found.map(({ operator: { name }, namespace }) =>
    found.filter(({ operator }) => operator.name === name).length > 1 ? `${namespace}/${name}` : name,
  );
  throw new Error(`The cluster has several operators. Choose one with --operator: ${names.join(", ")}.`);
}

export function handledKinds(operators: readonly Installed[]): Resource[] {
  const kinds = operators.flatMap(({ operator }) => operator.controllers.map(({ kind }) => kind));
  return [...new Map(kinds.map((kind) => [kindId(kind), kind])).values()];
}

/** The controllers of a kind, whichever objects they select. */
export function controllersOf(operators: readonly Installed[], type: { apiVersion: string; kind: string }): Handler[] {
  return operators.flatMap((installed) =>
    installed.operator.controllers
      .filter(({ kind }) => kindId(kind) === kindId(type))
      .map((controller) => ({ installed, controller })),
  );
}

export function finalizerOf({ installed, controller }: Handler): string {
  return namesOf(installed.operator.name).finalizer(controller);
}

/** The controllers that the relay wakes for an object. */
export function handlersOf(operators: readonly Installed[], object: KubeObject): Handler[] {
  const { metadata } = object;
  return controllersOf(operators, object).filter(
    (handler) =>
      isSelected(handler.controller, handler.installed.scope, metadata) ||
      (metadata.deletionTimestamp !== undefined && metadata.finalizers?.includes(finalizerOf(handler))),
  );
}

/** The operators that the object's finalizers, annotations or labels name. */
export function operatorsNamedOn({ finalizers = [], annotations = {}, labels = {} }: Metadata): string[] {
  const keys = [...finalizers, ...Object.keys(annotations), ...Object.keys(labels)];
  return [...new Set(keys.flatMap((key) => /^([a-z][-a-z0-9]*)\.levelset\.dev\//.exec(key)?.[1] ?? []))];
}

/** Warnings that status may be out of date. */
export function heartbeatWarnings(operators: Iterable<Installed>): string[] {
  return [...new Set(operators)].flatMap(({ operator: { name }, heartbeat }) => {
    if (heartbeat?.isFresh) return heartbeat.problems.map((problem) => `The relay of ${name} reports: ${problem}`);
    const last = heartbeat?.renewed ? `was ${age(heartbeat.renewed)} ago` : "cannot be found";
    return `The heartbeat of ${name}'s relay is stale: the last one ${last}. Changes go unnoticed, so status may be out of date. Try \`levelset doctor\`.`;
  });
}
