import type { StatefulSet, Stored } from "levelset";

export type LiveSet = Stored<typeof StatefulSet>;

// These three are upstream's, so an update that its operator began is finished here.
export const MIGRATING = "operator.keycloak.org/migrating";
export const RECREATED = "operator.keycloak.org/recreate-update";
export const REVISION = "operator.keycloak.org/update-revision";
/**
 * A digest of the applied pod template, to tell an update from scaling. The live template has API server defaults
 * added.
 */
export const TEMPLATE = "keycloak.levelset.dev/template";

export const serverOf = (live: LiveSet | undefined) => live?.spec?.template.spec?.containers[0];
export const isMigrating = (live: LiveSet) => live.metadata.annotations?.[MIGRATING] === "true";

/** Whether the last update stopped all pods. Undefined before the first update. */
export function wasRecreated({ metadata }: LiveSet): boolean | undefined {
  const noted = metadata.annotations?.[RECREATED];
  return noted === undefined ? undefined : noted === "true";
}
