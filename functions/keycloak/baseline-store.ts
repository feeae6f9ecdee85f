import { ConfigMap, NetworkPolicy, type ReconcileContext, type Uses } from "levelset";
import { annotationOf, BASELINE, type Baseline, baselineOf, storedIn } from "./baseline.ts";
import { givenIn } from "./environment.ts";
import { Keycloak, type Server } from "./kinds.ts";
import { type LiveSet, serverOf } from "./live-set.ts";
import { baselineName, hasOperatorLabels, instanceLabels, isOwnedBy, networkPolicyName } from "./names.ts";

// The database outlives the StatefulSet, and the wrong release would migrate it irreversibly. So the baseline has two
// copies: one on the Keycloak, which an export includes, and one on a retained ConfigMap, which outlives the Keycloak.

type Context = Pick<
  ReconcileContext<Uses<typeof Keycloak, typeof NetworkPolicy, typeof ConfigMap, typeof Keycloak>>,
  "get" | "exists" | "apply" | "patch"
>;

/** Undefined unless the StatefulSet runs Keycloak's servers. A restored one has no owner yet. */
export async function runningBaseline(keycloak: Server, live: LiveSet | undefined, ctx: Context) {
  if (!live || !serverOf(live)) return undefined;
  const labels = { ...live.metadata.labels, ...live.spec?.selector.matchLabels };
  if (!hasOperatorLabels(labels) && !isOwnedBy(live, keycloak)) return undefined;
  const hasNetworkPolicy = !storedIn(live) && Boolean(await ctx.exists(NetworkPolicy, networkPolicyName(keycloak)));
  return baselineOf(keycloak, live, new Set(givenIn(keycloak).chosen.keys()), hasNetworkPolicy);
}

/** The baseline of the servers that last ran under this name, for a Keycloak that has no StatefulSet. */
export async function readCopy(keycloak: Server, ctx: Context): Promise<Baseline | undefined> {
  const copy = storedIn(await ctx.get(ConfigMap, baselineName(keycloak))) ?? storedIn(keycloak);
  return copy && { ...copy, instances: copy.instances || 1 };
}

export async function writeCopies(keycloak: Server, baseline: Baseline, ctx: Context): Promise<void> {
  // A proxy URL may contain a password, so it is not copied.
  const env = Object.fromEntries(Object.entries(baseline.env).filter(([, value]) => !value.includes("@")));
  const annotations = annotationOf({ ...baseline, env });
  const metadata = { name: baselineName(keycloak), labels: instanceLabels(keycloak), annotations };
  await ctx.apply(ConfigMap, { metadata }, { retain: true });
  if (keycloak.metadata.annotations?.[BASELINE] === annotations[BASELINE]) return;
  await ctx.patch(Keycloak, keycloak.metadata.name, (live) =>
    live.metadata.uid === keycloak.metadata.uid ? { metadata: { annotations } } : undefined,
  );
}
