import type { Controller } from "./controller.ts";
import { areExclusive, choicesOf, type Grouped, membersChosen } from "./groups.ts";
import { requireValidHandlers } from "./handlers.ts";
import { type Kind, kindId } from "./kind.ts";
import { requireLabel } from "./names.ts";

export interface Operator extends Grouped {
  /** Finalizers, annotations, Leases, webhooks and queues derive from it, so keep it stable. */
  readonly name: string;
  /** @internal The names by which users chose these controllers from more. */
  readonly chosen?: readonly string[];
}

/**
 * Gathers controllers, and any policies, endpoints and consumers, into one deployable operator.
 *
 * @example
 * export default operator({ name: "sites", controllers: [site] });
 */
export function operator(definition: Operator): Operator {
  requireLabel("An operator's name", definition.name, 30);
  for (const [name, sameName] of Map.groupBy(definition.controllers, (each) => each.name)) {
    if (sameName.length > 1) throw new Error(`Two controllers are named ${name}. Give one a name of its own.`);
  }
  for (const [name, sameName] of Map.groupBy(definition.policies ?? [], (each) => each.name)) {
    if (sameName.length > 1) throw new Error(`Two policies are named ${name}. Give one a name of its own.`);
  }
  const alwaysWriteReady = definition.controllers.filter((each) => writesReady(each) && !each.select && !each.isMine);
  for (const [id, writers] of Map.groupBy(alwaysWriteReady, (each) => kindId(each.kind))) {
    if (writers.length > 1) {
      const names = writers.map((each) => each.name).join(" and ");
      throw new Error(`Controllers ${names} would both write Ready on ${id}. Give all but one a guestCondition.`);
    }
  }
  requireValidHandlers(definition);
  for (const [name, sameName] of Map.groupBy(choicesOf(definition), (each) => each.name)) {
    requireLabel("A group's name", name, 40);
    if (sameName.length > 1) throw new Error(`The group ${name} has the name of a controller outside it. Rename one.`);
  }
  return definition;
}

/** The operator with only the groups and controllers of these names. */
export function choose(whole: Operator, names: readonly string[]): Operator {
  const choices = choicesOf(whole);
  const unknown = names.find((name) => !choices.some((choice) => choice.names.includes(name)));
  if (unknown !== undefined) {
    const known = choices.map(({ name }) => name).join(", ");
    throw new Error(`${JSON.stringify(unknown)} is no controller or group of ${whole.name}. Choose from ${known}.`);
  }
  const chosen = choices.filter((choice) => choice.names.some((name) => names.includes(name)));
  for (const one of chosen) {
    const conflicting = chosen.find((other) => areExclusive(one, other));
    if (conflicting) throw new Error(`${one.name} and ${conflicting.name} cannot run together. Choose one.`);
  }
  return operator({ ...whole, ...membersChosen(whole, chosen), groups: {}, chosen: names });
}

function writesReady(controller: Controller): boolean {
  return controller.kind.definition !== undefined && controller.guestCondition === undefined;
}

/** The kinds whose CRDs and admission belong to this operator. */
export function ownKinds(operator: Operator): Kind[] {
  const owners = operator.controllers.filter((each) => writesReady(each) && !each.externalCrd);
  return [...new Map(owners.map(({ kind }) => [kindId(kind), kind])).values()];
}

/** The operator's own kinds whose CRDs need its conversion webhook. */
export function convertedKinds(operator: Operator): Kind[] {
  return ownKinds(operator).filter(({ definition }) => definition?.versions);
}

/** Whether the API server calls the operator. `admission` switches only the checks of the operator's own kinds. */
export function needsWebhookServer(operator: Operator, admission: boolean): boolean {
  return (admission ? ownKinds(operator) : convertedKinds(operator)).length > 0 || Boolean(operator.policies?.length);
}

/** The kinds that policies and the kinds' own `validate` read. */
export function admissionReads(operator: Operator): Kind[] {
  const readers = [...ownKinds(operator).map(({ definition }) => definition), ...(operator.policies ?? [])];
  return readers.flatMap((each) => each?.reads ?? []);
}
