import { Event, Lease } from "../model/builtins.ts";
import { type Controller, declaredKinds, type OpenReferences, type RbacRule } from "../model/controller.ts";
import { handlersOf } from "../model/handlers.ts";
import type { Resource } from "../model/kind.ts";
import { namesOf } from "../model/names.ts";
import type { Labels } from "../model/object.ts";
import { admissionReads, type Operator } from "../model/operator.ts";
import type { Manifest } from "./manifest.ts";

const GROUP = "rbac.authorization.k8s.io";
const VERBS = ["get", "list", "watch", "create", "update", "patch", "delete"] as const;

/** Where an operator is installed, and what it handles. */
export interface Placement {
  /** Holds the ServiceAccounts, the heartbeat and the claims. */
  namespace: string;
  /** Every namespace, if absent. */
  namespaces?: readonly string[] | undefined;
  /** The relay runs in the functions' pods, so their ServiceAccount has its rights too. */
  standalone?: boolean | undefined;
}

/** The operator's ServiceAccounts and groups. Installed clusters use these names, so they must never change. */
export function identitiesOf(operator: { name: string }) {
  return {
    relayAccount: `${operator.name}-relay`,
    functionsAccount: `${operator.name}-functions`,
    /** For an EKS access entry. It has the rights of the functions' ServiceAccount. */
    functionsGroup: `${operator.name}-functions`,
    /** For the access entries of endpoints, consumers and admission, which only read. */
    readersGroup: `${operator.name}-readers`,
  };
}

export interface Grant {
  on: Pick<Resource, "group" | "plural" | "namespaced">;
  verbs: readonly string[];
  subresource?: string;
  name?: string | undefined;
  /** The one namespace where it holds, in place of those that the operator handles. */
  only?: string;
}

function grantsOf({ apiGroups, resources, verbs, resourceNames, scope }: RbacRule): Grant[] {
  const targets = apiGroups.flatMap((group) =>
    resources.map((plural) => ({ group, plural, namespaced: scope !== "Cluster" })),
  );
  return targets.flatMap((on) => (resourceNames ?? [undefined]).map((name) => ({ on, verbs, name })));
}

function functionGrants(controller: Controller, { namespace }: Placement): Grant[] {
  const { kind, reads, patches, patchesStatus, deletes, owns, claims, concurrency, openReferences } = controller;
  const grants: (Grant | false | undefined)[] = [
    { on: kind, verbs: claims ? ["get", "list", "patch"] : ["get", "patch"] },
    kind.definition && { on: kind, subresource: "status", verbs: ["patch"] },
    // Some clusters ask for this of whoever sets blockOwnerDeletion on a child.
    (owns.length > 0 || Boolean(openReferences)) && { on: kind, subresource: "finalizers", verbs: ["update"] },
    ...reads.map((on): Grant => ({ on, verbs: ["get", "list"] })),
    ...patches.map((on): Grant => ({ on, verbs: ["get", "list", "patch"] })),
    ...patchesStatus.flatMap((on): Grant[] => [
      { on, verbs: ["get", "list"] },
      { on, subresource: "status", verbs: ["patch"] },
    ]),
    ...deletes.map((on): Grant => ({ on, verbs: ["get", "list", "delete"] })),
    ...owns.map((on): Grant => ({ on, verbs: ["get", "list", "create", "patch", "delete"] })),
    { on: Event, verbs: ["create"], only: kind.namespaced ? undefined : "default" },
    claims && { on: Lease, verbs: ["get", "list", "create", "update", "delete"], only: namespace },
    concurrency && { on: Lease, verbs: ["get", "create", "update", "delete"], only: namespace },
    ...(controller.rbac ?? []).flatMap(grantsOf),
  ];
  return grants.filter((grant) => typeof grant === "object");
}

function relayGrants(operator: Operator, { namespace, standalone }: Placement): Grant[] {
  const watched = operator.controllers.flatMap((controller) => [controller.kind, ...declaredKinds(controller)]);
  const grants = watched.map((on): Grant => ({ on, verbs: ["list", "watch"] }));
  if (operator.controllers.some(({ claims }) => claims)) {
    grants.push({ on: Lease, verbs: ["list", "watch"], only: namespace });
  }
  if (standalone) {
    // The API server does not know an object's name when it authorizes a create.
    grants.push({ on: Lease, verbs: ["create"], only: namespace });
    grants.push({
      on: Lease,
      name: namesOf(operator.name).leaderLease,
      verbs: ["get", "update", "patch"],
      only: namespace,
    });
  }
  const name = namesOf(operator.name).heartbeatLease;
  return [...grants, { on: Lease, name, verbs: ["get", "list", "watch", "create", "patch"], only: namespace }];
}

function rulesOf(grants: Grant[]) {
  const resourceOf = ({ on, subresource }: Grant) => (subresource ? `${on.plural}/${subresource}` : on.plural);
  const byTarget = Map.groupBy(grants, (grant) => [grant.on.group, resourceOf(grant), grant.name].join(" "));
  return [...byTarget.keys()].sort().map((target) => {
    const same = byTarget.get(target) as [Grant, ...Grant[]];
    const [first] = same;
    const granted = new Set(same.flatMap(({ verbs }) => verbs));
    return {
      apiGroups: [first.on.group],
      resources: [resourceOf(first)],
      ...(first.name && { resourceNames: [first.name] }),
      verbs: [...new Set([...VERBS, ...granted])].filter((verb) => granted.has(verb)),
    };
  });
}

function object(kind: string, name: string, namespace: string | undefined, body: object): Manifest {
  const metadata = namespace ? { name, namespace } : { name };
  return { apiVersion: `${GROUP}/v1`, kind: namespace ? kind : `Cluster${kind}`, metadata, ...body };
}

function binding(role: Manifest, namespace: string | undefined, subjects: object[]): Manifest {
  const { name } = role.metadata;
  return object("RoleBinding", name, namespace, { roleRef: { apiGroup: GROUP, kind: role.kind, name }, subjects });
}

/** One role and its binding for each place where something is granted: the cluster, or a namespace. */
export function rolesFor(name: string, grants: Grant[], subjects: object[], { namespaces }: Placement): Manifest[] {
  const placed = grants.flatMap((grant) => {
    const places = grant.only ? [grant.only] : grant.on.namespaced && namespaces ? namespaces : [undefined];
    return places.map((place) => ({ ...grant, place }));
  });
  return [...Map.groupBy(placed, ({ place }) => place)].flatMap(([namespace, here]) => {
    const role = object("Role", name, namespace, { rules: rulesOf(here) });
    return [role, binding(role, namespace, subjects)];
  });
}

/** It has no `rules`: the cluster fills them in, and applying an empty list would erase them. */
function aggregatedRole(name: string, labels: Labels[], subjects: object[], { namespaces }: Placement): Manifest[] {
  const distinct = new Map(labels.map((matchLabels) => [JSON.stringify(matchLabels), { matchLabels }]));
  const role = object("Role", name, undefined, { aggregationRule: { clusterRoleSelectors: [...distinct.values()] } });
  return [role, ...[...new Set(namespaces ?? [undefined])].map((namespace) => binding(role, namespace, subjects))];
}

/** The ServiceAccounts of the relay and the functions, with the least rights that the controllers need. */
export function rbacFor(operator: Operator, placement: Placement): Manifest[] {
  const { namespace, standalone } = placement;
  const { relayAccount, functionsAccount, functionsGroup, readersGroup } = identitiesOf(operator);
  const { readLabel, writeLabel } = namesOf(operator.name);
  const relay = [{ kind: "ServiceAccount", name: standalone ? functionsAccount : relayAccount, namespace }];
  const functions = [
    { kind: "ServiceAccount", name: functionsAccount, namespace },
    { apiGroup: GROUP, kind: "Group", name: functionsGroup },
  ];
  const grants: Grant[] = [
    ...operator.controllers.flatMap((controller) => functionGrants(controller, placement)),
    // Workers tell the relay of their progress there.
    { on: Lease, name: namesOf(operator.name).heartbeatLease, verbs: ["get", "patch"], only: namespace },
  ];
  const readers = [...functions, { apiGroup: GROUP, kind: "Group", name: readersGroup }];
  const readKinds = [...handlersOf(operator).flatMap(({ reads }) => reads), ...admissionReads(operator)];
  const manifests = [
    ...[...(standalone ? [] : [relayAccount]), functionsAccount].map((name) => ({
      apiVersion: "v1",
      kind: "ServiceAccount",
      metadata: { name, namespace },
    })),
    ...rolesFor(relayAccount, relayGrants(operator, placement), relay, placement),
    ...rolesFor(functionsAccount, grants, functions, placement),
    ...rolesFor(
      readersGroup,
      readKinds.map((on) => ({ on, verbs: ["get", "list"] })),
      readers,
      placement,
    ),
  ];
  const open = operator.controllers.flatMap(({ openReferences: given }): OpenReferences | OpenReferences[] =>
    given === true ? [{}] : given || [],
  );
  if (open.length === 0) return manifests;
  const read = [{ [readLabel]: "true" }, ...open.flatMap(({ readRoles = [] }) => readRoles)];
  const write = [{ [writeLabel]: "true" }, ...open.flatMap(({ writeRoles = [] }) => writeRoles)];
  return [
    ...manifests,
    ...aggregatedRole(
      `${operator.name}-references-read`,
      read,
      [...(standalone ? [] : relay), ...functions],
      placement,
    ),
    ...aggregatedRole(`${operator.name}-references-write`, write, functions, placement),
  ];
}
