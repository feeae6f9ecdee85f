import type { CronJob, Desired, Stored } from "levelset";
import { keepPod } from "./keep-pods.ts";

type Wanted = Desired<typeof CronJob>;

/** An annotation with the reason why the operator suspended a CronJob. */
export const SUSPENDED = "levelset.dev/suspended";
/** Marks a CronJob whose target came from the spec, and so may change with the spec. */
export const FOLLOWS_SPEC = "levelset.dev/follows-spec";

const TARGET_VARIABLES = [
  "INDEX_PREFIX",
  "INDEX_DATE_SEPARATOR",
  "ROLLOVER",
  "ES_NODES",
  "ES_INDEX_PREFIX",
  "ES_INDEX_DATE_SEPARATOR",
  "CASSANDRA_CONTACT_POINTS",
  "CASSANDRA_KEYSPACE",
];

const podOf = ({ spec }: Pick<Wanted, "spec">) => spec?.jobTemplate.spec?.template.spec;

/** What decides which data a job works on. */
function targetOf(cronJob: Pick<Wanted, "spec">): Map<string, string> {
  const { args = [], env = [] } = podOf(cronJob)?.containers[0] ?? {};
  const variables = TARGET_VARIABLES.map(
    (name) => [name, env.find((each) => each.name === name)?.value ?? ""] as const,
  );
  return new Map([["its arguments", args.join(" ").trim()], ...variables]);
}

function targetChanges(desired: Wanted, live: Stored<typeof CronJob>): string[] {
  // A URL may hold a password.
  const show = (value = "") => JSON.stringify(value.replace(/\/\/[^/\s]*@/g, "//"));
  const before = targetOf(live);
  return [...targetOf(desired)]
    .filter(([name, value]) => before.get(name) !== value)
    .map(([name, value]) => `${name} from ${show(before.get(name))} to ${show(value)}`);
}

function annotated(cronJob: Wanted, why: string | undefined): Wanted {
  const annotations = { [FOLLOWS_SPEC]: "true", ...(why && { [SUSPENDED]: why }) };
  const spec = cronJob.spec && { ...cronJob.spec, ...(why && { suspend: true }) };
  return { ...cronJob, metadata: { ...cronJob.metadata, annotations }, spec };
}

/**
 * Suspends a CronJob made by another operator or release if applying ours would point it at other data. `suspendReason`
 * suspends a new CronJob or keeps one suspended, but does not suspend an active one.
 */
export function guardCronJob(cronJob: Wanted, suspendReason?: string) {
  return {
    desired: annotated(cronJob, suspendReason),
    adapt(_: Wanted, live: Stored<typeof CronJob>): Wanted {
      const [spec, pod] = [cronJob.spec, podOf(cronJob)];
      if (!spec?.jobTemplate.spec || !pod || !live.spec) return cronJob;
      const changes = live.metadata.annotations?.[FOLLOWS_SPEC] ? [] : targetChanges(cronJob, live);
      if (changes.length > 0) {
        const why = `Adopting it would change ${changes.join(", ")}. Jobs read only spec.storage. Correct that, or delete the CronJob to accept the change.`;
        return {
          metadata: { ...cronJob.metadata, annotations: { [SUSPENDED]: why } },
          spec: { ...spec, suspend: true, jobTemplate: live.spec.jobTemplate },
        };
      }
      const job = spec.jobTemplate.spec;
      const jobTemplate = { spec: { ...job, template: { ...job.template, spec: keepPod(pod, podOf(live)) } } };
      const wasSuspended = live.metadata.annotations?.[SUSPENDED] !== undefined;
      return annotated({ ...cronJob, spec: { ...spec, jobTemplate } }, wasSuspended ? suspendReason : undefined);
    },
  };
}
