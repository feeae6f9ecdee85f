import { createHmac, randomBytes } from "node:crypto";
import type { Desired, Secret, Stored } from "levelset";
import { type Reference, type Resolved, referencesOf } from "../kubernetes/pod-references.ts";
import type { Server } from "./kinds.ts";
import { digestKeyName, initialAdminName, instanceLabels, sortedEntries } from "./names.ts";
import type { PodTemplate } from "./pod.ts";

export function initialAdminOf(keycloak: Server): Desired<typeof Secret> {
  return {
    metadata: { name: initialAdminName(keycloak), labels: instanceLabels(keycloak) },
    type: "kubernetes.io/basic-auth",
    stringData: { username: "temp-admin", password: randomBytes(16).toString("hex") },
  };
}

export function digestKeyOf(keycloak: Server): Desired<typeof Secret> {
  return {
    metadata: { name: digestKeyName(keycloak), labels: instanceLabels(keycloak) },
    immutable: true,
    data: { key: randomBytes(32).toString("base64") },
  };
}

export const keyIn = ({ data, metadata }: Stored<typeof Secret>) => data?.key ?? metadata.uid;

/**
 * The objects and keys that the pods need. A volume does not list the files that the server opens, so add those keys.
 */
export function requiredReferencesOf({ spec: { http, cache } }: Server, pod: PodTemplate): Reference[] {
  const needs = referencesOf(pod.spec);
  if (http?.tlsSecret) {
    for (const key of ["tls.crt", "tls.key"]) needs.push({ kind: "Secret", name: http.tlsSecret, key });
  }
  if (cache?.configMapFile) needs.push({ kind: "ConfigMap", ...cache.configMapFile });
  return needs;
}

/** The inputs whose change restarts the servers. The initial admin counts only at the very first start. */
export function watchedOf(keycloak: Server, resolved: Resolved[]): Resolved[] {
  return resolved.filter(
    ({ kind, name }) => kind === "ConfigMap" || (kind === "Secret" && name !== initialAdminName(keycloak)),
  );
}

/** A digest of all values in use. It is an HMAC, or anyone who can read a pod could test guesses at a password. */
export function digestOf(inputs: Resolved[], key: string): string {
  const values = inputs.map(({ kind, name, data }) => [kind, name, sortedEntries(data)]);
  return createHmac("sha256", key).update(JSON.stringify(values)).digest("hex");
}
