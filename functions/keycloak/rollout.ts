import { Job, type ReconcileContext, Secret, StatefulSet, type Uses } from "levelset";
import type { Resolved } from "../kubernetes/pod-references.ts";
import { type Baseline, releaseIn } from "./baseline.ts";
import type { Configuration } from "./configuration.ts";
import { isBefore } from "./image.ts";
import { lastImportAmong } from "./import-job.ts";
import type { Keycloak, Server } from "./kinds.ts";
import type { LiveSet } from "./live-set.ts";
import { OPERATOR_LABELS } from "./names.ts";
import { podTemplateOf } from "./pod.ts";
import { needsRecreate, sharedDigestOf } from "./recreate.ts";
import { digestKeyOf, digestOf, keyIn, watchedOf } from "./secrets.ts";
import { statefulSetOf } from "./stateful-set.ts";

type Context = Pick<
  ReconcileContext<Uses<typeof Keycloak, typeof Job, typeof Secret | typeof StatefulSet>>,
  "list" | "ensure" | "apply" | "wait"
>;

/** Before 26.5.4, a server's cached admin roles lack a realm that a Job imported, and it answers 403. */
async function importToRestartFor(keycloak: Server, { image }: Baseline, ctx: Context): Promise<string | undefined> {
  const release = releaseIn(keycloak, image);
  if (release && !isBefore(release, "26.5.4")) return undefined;
  return lastImportAmong(await ctx.list(Job, { labels: OPERATOR_LABELS }), keycloak);
}

/** Applies the StatefulSet. `found` is the one that this run read, and `running` its baseline. */
export async function applyServers(
  keycloak: Server,
  configuration: Configuration,
  { found, running, inputs }: { found?: LiveSet; running?: Baseline; inputs: Resolved[] },
  ctx: Context,
): Promise<LiveSet> {
  const { baseline } = configuration;
  const watched = watchedOf(keycloak, inputs);
  // Once no digest uses the key, it protects nothing.
  const key = watched.length > 0 ? keyIn(await ctx.ensure(Secret, digestKeyOf(keycloak), { prune: true })) : undefined;
  const plan = {
    baseline,
    pod: podTemplateOf(keycloak, configuration),
    sharedDigest: sharedDigestOf(configuration.options, key),
    inputsDigest: key && digestOf(watched, key),
    importedAt: await importToRestartFor(keycloak, baseline, ctx),
  };
  return ctx.apply(StatefulSet, statefulSetOf(keycloak, plan), {
    adapt(_, live) {
      // The plan holds only for the StatefulSet that it was made from.
      if (
        !running ||
        live.metadata.uid !== found?.metadata.uid ||
        live.metadata.generation !== found.metadata.generation
      ) {
        return ctx.wait("StatefulSetChanged", 1, `StatefulSet ${live.metadata.name} changed, and is read again.`);
      }
      const isRecreate = needsRecreate(keycloak, configuration, { live, running, inputs, key });
      return statefulSetOf(keycloak, { ...plan, needsRecreate: isRecreate }, live);
    },
  });
}
