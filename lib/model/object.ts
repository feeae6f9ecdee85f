export type Seconds = number;
export type Labels = Record<string, string>;
export type JsonObject = Record<string, unknown>;

export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

export interface ManagedFields {
  manager?: string;
  operation?: string;
  apiVersion?: string;
  subresource?: string;
  time?: string;
  fieldsType?: string;
  fieldsV1?: JsonObject;
}

/** The metadata of an object that the API server has stored. */
export interface Metadata {
  name: string;
  namespace?: string;
  uid: string;
  resourceVersion: string;
  creationTimestamp: string;
  generation?: number;
  deletionTimestamp?: string;
  labels?: Labels;
  annotations?: Labels;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
  managedFields?: ManagedFields[];
}

export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
}

export interface Condition {
  type: string;
  status: "True" | "False" | "Unknown";
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
  observedGeneration?: number;
}

/** The part of status that Levelset writes on every object of the operator's own kinds. */
export interface BaseStatus {
  observedGeneration?: number;
  conditions?: Condition[];
}

/** An object as stored: nothing but its metadata has been checked. */
export interface RawObject extends KubeObject {
  spec?: unknown;
  status?: BaseStatus & JsonObject;
}

/** A JSON merge patch: `null` removes a field, and a list replaces the old one whole. */
export type MergePatch<T> = T extends readonly unknown[]
  ? T
  : T extends object
    ? { [Field in keyof T]?: MergePatch<T[Field]> | null }
    : T;

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function controllerOf(metadata: Metadata): OwnerReference | undefined {
  return metadata.ownerReferences?.find((owner) => owner.controller);
}

/** The object's namespace, or its own name if it is a Namespace. */
export function effectiveNamespaceOf({ apiVersion, kind, metadata }: KubeObject): string | undefined {
  return apiVersion === "v1" && kind === "Namespace" ? metadata.name : metadata.namespace;
}
