import { createHmac } from "node:crypto";
import type { Resolved } from "../kubernetes/pod-references.ts";
import type { Baseline } from "./baseline.ts";
import type { Configuration } from "./configuration.ts";
import type { Server } from "./kinds.ts";
import { type LiveSet, REVISION, serverOf } from "./live-set.ts";
import { type Options, optionsOf } from "./options.ts";

/** A digest of the options on which all pods must agree, as they were last applied. */
export const SHARED_OPTIONS = "keycloak.levelset.dev/shared-options";

// From Keycloak's guide "Checking if rolling updates are possible".
const CACHE = ["", "-config-file", "-stack", "-embedded-mtls-enabled", "-remote-host", "-remote-port"];
const DATABASE_URL = ["db-url-host", "db-url-port", "db-url-database"];
const OPT_IN_FEATURES = ["multi-site", "clusterless", "stateless"];

function featuresIn(options: Options): string[] {
  const listed = (option: string) => options(option)?.value.split(/\s*,\s*/) ?? [];
  const isIn = (option: string, name: string) => listed(option).some((each) => each.split(":")[0] === name);
  const single = (name: string) => options(`feature-${name}`)?.value;
  const isOn = (name: string) => (single(name) ? single(name) !== "disabled" : isIn("features", name));
  const isOff = (name: string) => (single(name) ? single(name) === "disabled" : isIn("features-disabled", name));
  return [
    ...[...OPT_IN_FEATURES, "persistent-user-sessions"].filter(isOn),
    ...(isOff("persistent-user-sessions") ? ["volatile sessions"] : []),
    ...(listed("features").includes("login:v1") || single("login") === "v1" ? ["login:v1"] : []),
  ];
}

/** Pods that differ in one of these split the cluster or write to two databases. */
function sharedIn(options: Options): Record<string, string | undefined> {
  const url = options("db-url")?.value;
  const names = [...CACHE.map((end) => `cache${end}`), "db", "db-schema", ...(url ? [] : DATABASE_URL)];
  return {
    ...Object.fromEntries(names.map((name) => [name, options(name)?.value])),
    // JDBC properties may differ while pods roll. The address may not.
    "db-url": url?.split(/[?;]/)[0],
    features: featuresIn(options).join() || undefined,
  };
}

function digest(key: string, text: string): string {
  return createHmac("sha256", key).update(text).digest("hex").slice(0, 32);
}

/** `KEY-ID:DIGEST`. It is an HMAC with the digest key, since these values may come from Secrets. */
export function sharedDigestOf(options: Options, key = ""): string {
  return `${digest(key, "id")}:${digest(key, JSON.stringify(sharedIn(options)))}`;
}

function optionsDiffer(live: LiveSet, options: Options, inputs: Resolved[], key: string | undefined): boolean {
  const applied = live.metadata.annotations?.[SHARED_OPTIONS];
  if (applied === undefined) {
    // No digest was stored. A webhook or another operator may add options, so count only values that changed.
    const before = sharedIn(optionsOf(serverOf(live) ?? {}, live.spec?.template.spec?.volumes, inputs));
    return Object.entries(sharedIn(options)).some(([name, value]) => value && before[name] && value !== before[name]);
  }
  // A digest made with a lost key, as after a restore, cannot be compared.
  const comparable = [sharedDigestOf(options), sharedDigestOf(options, key)].find(
    (each) => each.split(":")[0] === applied.split(":")[0],
  );
  return comparable !== undefined && comparable !== applied;
}

/** Whether all pods must stop before a new one starts. `running` is the baseline of `live`. */
export function needsRecreate(
  { spec: { update } }: Server,
  { baseline, options }: Configuration,
  { live, running, inputs, key }: { live: LiveSet; running: Baseline; inputs: Resolved[]; key?: string },
): boolean {
  if (update?.strategy === "Explicit") return live.metadata.annotations?.[REVISION] !== update.revision;
  // Two releases must not share a database.
  return running.image !== baseline.image || optionsDiffer(live, options, inputs, key);
}
