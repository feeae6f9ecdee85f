import {
  conditionOf,
  controller,
  Job,
  met,
  Pod,
  pending,
  type ReconcileContext,
  readiness,
  Secret,
  StatefulSet,
  type Stored,
  type Uses,
  unmet,
  type Verdict,
} from "levelset";
import { allFound, REFERENCED_KINDS, referencesOf, resolve } from "../kubernetes/pod-references.ts";
import { podFailureOf } from "./health.ts";
import { GENERATION, importJobOf, importPodOf, mayShareDatabase, realmSecretOf } from "./import-job.ts";
import { Keycloak, KeycloakRealmImport, type RealmImport } from "./kinds.ts";
import { isMigrating } from "./live-set.ts";
import { isOwnedBy, jobName, PAUSE, realmSecretName, statefulSetName } from "./names.ts";
import { echoInHasErrors, reportWarnings } from "./warnings.ts";

const reads = [...REFERENCED_KINDS, Keycloak, StatefulSet, Pod] as const;
const owns = [Job, Secret] as const;

type Context = ReconcileContext<Uses<typeof KeycloakRealmImport, (typeof reads)[number], (typeof owns)[number]>>;
type LiveJob = Stored<typeof Job>;

export const realmImportController = controller(KeycloakRealmImport, {
  reads,
  owns,
  pause: PAUSE,
  async reconcile(realmImport, ctx) {
    const name = jobName(realmImport);
    // A Job is never updated, so once it exists, the Keycloak no longer matters.
    const desired = (await ctx.exists(Job, name)) ? { metadata: { name } } : await planJob(realmImport, ctx);
    await ctx.apply(Secret, realmSecretOf(realmImport));
    const job = await ctx.ensure(Job, desired);
    if (!isOwnedBy(job, realmImport)) {
      ctx.reject(
        "ChildConflict",
        `Job ${name} already exists and is not this import's. Delete it, or use another name.`,
      );
    }
    const result = resultOf(job);
    const done = result ?? (await progressOf(job, ctx));
    ctx.mark("Done", done);
    ctx.mark("Started", result ? { status: "False" } : met("JobRunning", "Import Job running"));
    const warnings = warningsOf(realmImport, job);
    reportWarnings(ctx, warnings);
    echoInHasErrors(ctx, warnings, done);
  },
});

/** Ends the run unless a server is ready and the Job's pod could start. */
async function planJob(realmImport: RealmImport, ctx: Context) {
  const name = realmImport.spec.keycloakCRName;
  ctx.mark("Started", pending("Waiting", "Import Job will start soon"));
  const keycloak = await ctx.need(Keycloak, name, "Done");
  const live = await ctx.get(StatefulSet, statefulSetName(name));
  const { spec } = keycloak;
  if (!spec || !live || !isOwnedBy(live, keycloak) || !live.status?.readyReplicas || isMigrating(live)) {
    const ready = readiness(keycloak);
    const waiting = pending("KeycloakNotReady", `Deployment not yet ready: Keycloak ${name} has no ready pod.`);
    return ctx.stop("Done", ready.status === "False" ? { ...ready, reason: "KeycloakNotReady" } : waiting);
  }
  ctx.mark("Done", pending("Starting", "Import Job will start soon"));
  const pod = importPodOf(realmImport, { ...keycloak, spec }, live);
  const needs = referencesOf(pod).filter((need) => need.name !== realmSecretName(realmImport));
  const references = allFound(await resolve(ctx, needs));
  if (references.status !== "True") ctx.stop("Done", references);
  return importJobOf(realmImport, live, pod);
}

function resultOf(job: LiveJob): Verdict | undefined {
  const { name } = job.metadata;
  if (job.status?.succeeded || conditionOf(job, "Complete")?.status === "True") return met();
  const failed = conditionOf(job, "Failed");
  if (failed?.status !== "True") return undefined;
  const cause = failed.reason ? ` (${failed.reason})` : "";
  return unmet("JobFailed", `Import Job failed${cause}. See kubectl logs job/${name}. Delete the Job to try again.`);
}

async function progressOf({ metadata, status }: LiveJob, ctx: Context): Promise<Verdict> {
  const pods = await ctx.list(Pod, { labels: { "batch.kubernetes.io/controller-uid": metadata.uid } });
  const [failure] = pods.flatMap((pod) => podFailureOf(pod) ?? []);
  if (failure) return unmet("PodFailing", `${failure} To start anew, delete Job ${metadata.name}.`);
  const attempts = status?.failed ? `. Failed attempts: ${status.failed}. See kubectl logs job/${metadata.name}.` : "";
  return pending("JobRunning", `Import Job running${attempts}`);
}

function warningsOf({ metadata }: RealmImport, job: LiveJob): string[] {
  const warnings = [];
  const madeFor = job.metadata.annotations?.[GENERATION];
  if (madeFor !== undefined && Number(madeFor) < (metadata.generation ?? 0)) {
    warnings.push(
      `The spec changed after Job ${job.metadata.name} was made. Delete the Job to import again; a realm that exists is never overwritten.`,
    );
  }
  if (!mayShareDatabase(job.spec?.template.spec?.containers[0])) {
    warnings.push("The Keycloak has no shared database, so its servers will not see this realm. Set its spec.db.");
  }
  return warnings;
}
