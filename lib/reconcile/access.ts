import { Event, Lease } from "../model/builtins.ts";
import type { Where } from "../model/context.ts";
import { type Controller, declaredKinds } from "../model/controller.ts";
import { handlersOf } from "../model/handlers.ts";
import { type Kind, kindId } from "../model/kind.ts";
import { NAMESPACE_NAME } from "../model/names.ts";
import { effectiveNamespaceOf } from "../model/object.ts";
import { admissionReads, type Operator } from "../model/operator.ts";
import { haltRejected } from "./halt.ts";
import type { Run } from "./run.ts";

// An object's author must not reach, with the operator's rights, what the controller's author did not mean to offer.

type Use = "reads" | "patches" | "patchesStatus" | "owns" | "deletes";

const includes = (kinds: readonly Kind[], kind: Kind) =>
  kinds.some(({ group, plural }) => group === kind.group && plural === kind.plural);

/** The kinds that the operator's code uses. */
export function usedKinds(operator: Operator): Kind[] {
  return [
    ...operator.controllers.flatMap((each) => [each.kind, ...declaredKinds(each)]),
    ...handlersOf(operator).flatMap(({ reads }) => reads),
    ...admissionReads(operator),
    Event,
    Lease,
  ];
}

function hasRuleFor({ rbac = [] }: Pick<Controller, "rbac">, { group, plural }: Kind): boolean {
  const covers = (names: readonly string[], name: string) => names.includes(name) || names.includes("*");
  return rbac.some(({ apiGroups, resources }) => covers(apiGroups, group) && covers(resources, plural));
}

/** Whether the operator's own role gives rights to a kind. */
function isGranted(operator: Operator, kind: Kind): boolean {
  return includes(usedKinds(operator), kind) || operator.controllers.some((each) => hasRuleFor(each, kind));
}

/** Why users may not name this kind in a reference, if they may not. */
export function refusalOf({ controller, runtime }: Run, kind: Kind): string | undefined {
  const { openReferences } = controller;
  if (typeof openReferences === "object" && includes(openReferences.kinds ?? [], kind)) return undefined;
  const refusal = (cause: string) =>
    `${kindId(kind)} cannot be referred to: ${cause}, and controller ${controller.name} does not list it in openReferences.kinds.`;
  if (!kind.namespaced) return refusal("it is cluster-wide");
  if (kind.group === "") return refusal("it is a core kind");
  return isGranted(runtime.operator, kind) ? refusal("the operator has rights to it for its own work") : undefined;
}

/** Whether a kind that a user named may be used so. Rights from aggregated roles are meant for that; others are not. */
export function mayUse({ controller, runtime }: Run, kind: Kind, use: Use): boolean {
  return use === "reads" || includes(controller[use], kind) || !isGranted(runtime.operator, kind);
}

/** For declared kinds, types stop this at compile time; JavaScript and casts get here. */
export function requireDeclared(run: Run, kind: Kind, use: Use): void {
  const { controller } = run;
  if ("open" in kind && controller.openReferences) {
    if (mayUse(run, kind, use)) return;
    const verb = use === "owns" ? "make" : "change";
    haltRejected(
      "KindNotAllowed",
      `Controller ${controller.name} may not ${verb} a ${kindId(kind)}: it is not in its ${use}.`,
    );
  }
  const declared = use === "reads" ? declaredKinds(controller) : controller[use];
  if (declared.includes(kind) || declared.some((each) => kindId(each) === kindId(kind))) return;
  throw new Error(`Controller ${controller.name} uses ${kind.kind} without declaring it. Add it to ${use}.`);
}

/** The role is shared by all controllers, so the API server alone would let this one read more than it names. */
export function requireNamed({ controller }: Run, kind: Kind, name: string): void {
  const rbac = controller.rbac?.filter(({ resourceNames }) => resourceNames?.includes(name));
  if (hasRuleFor({ rbac }, kind)) return;
  throw new Error(`Controller ${controller.name} gets ${kind.kind} ${name}. Add a rule with that name to its rbac.`);
}

/** Where a call goes. */
export function namespaceFor(
  { controller, object }: Run,
  kind: { kind: string; namespaced: boolean },
  where: Where = {},
): string | undefined {
  if (!kind.namespaced) return undefined;
  const home = effectiveNamespaceOf(object);
  const namespace = where.namespace || home;
  if (namespace === undefined)
    throw new Error(`A cluster-scoped object must say in which namespace its ${kind.kind} is.`);
  if (!NAMESPACE_NAME.test(namespace))
    haltRejected("NamespaceNotAllowed", `${JSON.stringify(namespace)} cannot be the name of a namespace.`);
  if (namespace === home || controller.crossNamespace) return namespace;
  const rule =
    home === undefined
      ? `a ${object.kind} is cluster-scoped, so controller ${controller.name} needs crossNamespace: true to reach any namespace`
      : `controller ${controller.name} has no crossNamespace, so it stays within each object's own namespace`;
  return haltRejected("NamespaceNotAllowed", `The ${kind.kind} is in namespace ${namespace}, but ${rule}.`);
}

/** Every namespace that the operator may list in, with undefined for all at once. */
export function everywhere(run: Run, kind: Kind): readonly (string | undefined)[] {
  return (kind.namespaced && run.runtime.settings.scope.namespaces) || [undefined];
}
