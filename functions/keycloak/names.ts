import { childName, type KubeObject, type Labels } from "levelset";
import type { RealmImport, Server } from "./kinds.ts";

/** Upstream's name wherever that is legal, so that its children are found. */
function within(limit: number, owner: string, suffix = ""): string {
  return owner.length + suffix.length <= limit ? owner + suffix : childName(owner, suffix, limit);
}

/** A pod's revision label takes the name and eleven more characters. */
export const statefulSetName = (keycloakName: string) => childName(keycloakName, "", 52);
export const serviceName = ({ metadata, spec }: Server) =>
  spec.http?.serviceName || childName(metadata.name, "-service");
export const discoveryName = ({ metadata }: Server) => childName(metadata.name, "-discovery");
export const ingressName = ({ metadata }: Server) => within(253, metadata.name, "-ingress");
export const networkPolicyName = ({ metadata }: Server) => within(253, metadata.name, "-network-policy");
export const initialAdminName = ({ metadata }: Server) => within(253, metadata.name, "-initial-admin");
export const digestKeyName = ({ metadata }: Server) => within(253, metadata.name, "-digest-key");
export const baselineName = ({ metadata }: Server) => within(253, metadata.name, "-baseline");
export const jobName = ({ metadata }: RealmImport) => within(63, metadata.name);

export function realmSecretName({ spec }: RealmImport): string {
  return childName(`${spec.keycloakCRName}-${spec.realm.realm}`.toLowerCase().replace(/[^a-z0-9]+/g, "-"), "-realm");
}

/** A key of a Secret, and a file name. A realm's name may hold any character. */
export function realmFileName({ spec }: RealmImport): string {
  return `${spec.realm.realm.replace(/^\.|[^\w.-]/g, "_").slice(0, 200)}-realm.json`;
}

export const PAUSE = { annotation: "operator.keycloak.org/pause" };

/** Labels on every child of upstream's operator. Releases before 22 do not add the instance label. */
export const OPERATOR_LABELS = { app: "keycloak", "app.kubernetes.io/managed-by": "keycloak-operator" };

export function hasOperatorLabels(labels: Labels = {}): boolean {
  return Object.entries(OPERATOR_LABELS).every(([name, value]) => labels[name] === value);
}

export function instanceLabels({ metadata }: KubeObject): Labels {
  return { ...OPERATOR_LABELS, "app.kubernetes.io/instance": within(63, metadata.name) };
}

/** In an order that does not depend on how the map was written. */
export function sortedEntries<T>(map: Record<string, T> = {}): [string, T][] {
  return Object.entries(map).sort(([a], [b]) => (a < b ? -1 : 1));
}

export function asPairs(map: Record<string, unknown>): string {
  return sortedEntries(map)
    .map(([key, value]) => `${key}=${value}`)
    .join(",");
}

/** Upstream's later releases leave `controller` out of their owner references. */
export function isOwnedBy(child: KubeObject, owner: KubeObject): boolean {
  return child.metadata.ownerReferences?.some(({ uid }) => uid === owner.metadata.uid) ?? false;
}
