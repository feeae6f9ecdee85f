import type { KubeObject } from "levelset";
import * as z from "zod";
import { isBefore, isSameBuild, RELEASE, releaseOf } from "./image.ts";
import type { Server } from "./kinds.ts";
import { isMigrating, type LiveSet, serverOf, TEMPLATE } from "./live-set.ts";

export const BASELINE = "keycloak.levelset.dev/baseline";

const baselineSchema = z.object({
  v: z.literal(1),
  /** As it was applied. A webhook may have rewritten the live one. */
  image: z.string().min(1),
  optimized: z.boolean(),
  instances: z.int32().min(0),
  /** The port that answers probes. Releases before 25 have no management port. */
  health: z.enum(["management", "main", "unknown"]),
  /** Default variables, which the spec overrides. */
  env: z.record(z.string(), z.string()),
  /** False for an adopted server that ran without them: a new memory limit or NetworkPolicy could break it. */
  defaultMemory: z.boolean(),
  defaultNetworkPolicy: z.boolean(),
});

/**
 * The values that a server uses for unset spec fields. They are stored, so that a new default changes no running
 * server.
 */
export type Baseline = z.output<typeof baselineSchema>;

/** Users can edit annotations, so one that does not fit counts as absent. */
export function storedIn(object: KubeObject | undefined): Baseline | undefined {
  try {
    return baselineSchema.parse(JSON.parse(object?.metadata.annotations?.[BASELINE] ?? ""));
  } catch {
    return undefined;
  }
}

export const annotationOf = (baseline: Baseline) => ({ [BASELINE]: JSON.stringify(baselineSchema.parse(baseline)) });

/** The release that the user states, or else the one that the tag names. */
export function releaseIn({ metadata }: KubeObject, image: string): string | undefined {
  return /^\d+(\.\d+){0,2}$/.exec(metadata.annotations?.[RELEASE] ?? "")?.[0] ?? releaseOf(image);
}

/** The defaults that upstream's operator uses for that release. */
function releaseDefaultsOf(release: string | undefined): Pick<Baseline, "health" | "env"> {
  return {
    health: isBefore(release, "25") ? "main" : "management",
    env: {
      ...(isBefore(release, "26.3") && { KC_CACHE_STACK: "kubernetes" }),
      ...(isBefore(release, "26") && { KC_PROXY: "passthrough" }),
    },
  };
}

/** Variables that upstream's operator adds by itself. They are not in the spec, so the baseline must keep them. */
function isOperatorDefault(name: string, value: string): boolean {
  if (name === "KC_CACHE_STACK") return value === "kubernetes";
  if (name === "KC_PROXY") return value === "passthrough";
  if (name === "KC_TRUSTSTORE_PATHS") return value.endsWith("/serviceaccount/service-ca.crt");
  return ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"].includes(name);
}

/** Derives a baseline from a StatefulSet that has none. `given` names the variables that the spec sets. */
function adopted(keycloak: Server, live: LiveSet, given: Set<string>, hasNetworkPolicy: boolean): Baseline {
  const { image = "", args = [], env = [], ports = [], resources } = serverOf(live) ?? {};
  const asked = keycloak.spec.image;
  const releaseDefaults = releaseDefaultsOf(releaseIn(keycloak, image));
  const isFromUpstream = live.metadata.annotations?.[TEMPLATE] === undefined;
  const { readyReplicas, currentRevision, updateRevision } = live.status ?? {};
  // Levelset 0.1 probed the management port of every release, so there only ready pods show that it exists.
  const arePortsReliable = isFromUpstream
    ? ports.length > 0
    : Boolean(readyReplicas) && currentRevision === updateRevision;
  const shown = ports.some(({ name }) => name === "management") ? "management" : "main";
  const kept = env.flatMap(({ name, value }) =>
    value !== undefined && !given.has(name) && isOperatorDefault(name, value) ? [[name, value] as const] : [],
  );
  return {
    v: 1,
    image: asked && isSameBuild(asked, image) ? asked : image,
    optimized: args.includes("--optimized"),
    instances: 1,
    health: arePortsReliable ? shown : releaseDefaults.health,
    // The release decides what an option falls back to once the spec stops setting it.
    env: Object.fromEntries([...Object.entries(releaseDefaults.env).filter(([name]) => given.has(name)), ...kept]),
    defaultMemory: resources?.limits?.memory !== undefined,
    defaultNetworkPolicy: !isFromUpstream || hasNetworkPolicy || keycloak.spec.networkPolicy !== undefined,
  };
}

/** The baseline of the servers that run. */
export function baselineOf(keycloak: Server, live: LiveSet, given: Set<string>, hasNetworkPolicy: boolean): Baseline {
  const baseline = storedIn(live) ?? adopted(keycloak, live, given, hasNetworkPolicy);
  const { image = baseline.image } = serverOf(live) ?? {};
  // Someone upgraded the pods by hand, and a database cannot be migrated back.
  const isUpgraded = !keycloak.spec.image && isBefore(releaseOf(baseline.image), releaseOf(image));
  return {
    ...baseline,
    ...(isUpgraded && { image }),
    ...(!isMigrating(live) && { instances: live.spec?.replicas ?? 1 }),
  };
}

/** The baseline to apply. `previous` is that of the servers that run, or that last ran on this database. */
export function nextBaseline(keycloak: Server, defaultImage: string, previous?: Baseline): Baseline {
  const { spec, metadata } = keycloak;
  const image = spec.image || previous?.image || defaultImage;
  const release = releaseIn(keycloak, image);
  const releaseDefaults = releaseDefaultsOf(release);
  const next: Baseline = {
    v: 1,
    defaultMemory: true,
    defaultNetworkPolicy: true,
    ...releaseDefaults,
    ...previous,
    image,
    optimized: spec.startOptimized ?? (Boolean(spec.image) || (image !== defaultImage && Boolean(previous?.optimized))),
    instances: spec.instances ?? previous?.instances ?? 1,
  };
  if (release && metadata.annotations?.[RELEASE]) next.health = releaseDefaults.health;
  if (!previous || previous.image === image) return next;
  if (!release) return { ...next, health: previous.health === "management" ? "management" : "unknown" };
  const { KC_CACHE_STACK, KC_PROXY: _, ...env } = previous.env;
  // With Explicit, a new image may get a rolling update, so its pods need the same cache stack as the old ones.
  const stack = spec.update?.strategy === "Explicit" ? KC_CACHE_STACK : releaseDefaults.env.KC_CACHE_STACK;
  const { KC_PROXY } = releaseDefaults.env;
  return {
    ...next,
    health: releaseDefaults.health,
    env: { ...env, ...(stack && { KC_CACHE_STACK: stack }), ...(KC_PROXY && { KC_PROXY }) },
  };
}
