import type { CronJob, Desired, Job } from "levelset";
import { defaultImage, SPARK_IMAGE } from "../images.ts";
import type { Instance, Spec } from "../kind.ts";
import type { Common } from "../schema/common.ts";
import { jobsOf } from "../topology.ts";
import {
  firstElasticsearchUrl,
  indexEnvironment,
  lookbackEnvironment,
  mappingEnvironment,
  type Setting,
  schemaEnvironment,
  secondsOf,
  sparkEnvironment,
  storageSetting,
  writerSetting,
} from "./job-environment.ts";
import { dnsName, metadataOf, truncateName } from "./names.ts";
import { envFromSecrets, envOf, type PodSpec, podTemplate, type SecretKeys, settingsOf } from "./pod.ts";

export const NIGHTLY = "55 23 * * *";
export const MIDNIGHT = "0 0 * * *";
export const DAYS_KEPT = 7;
const CRON_JOB_NAME_LIMIT = 52;
/** cqlsh can hang on a Cassandra that is still starting, so each attempt has a deadline of its own. */
const SCHEMA_ATTEMPT_SECONDS = 320;
/** Runs never overlap, so one that hangs or cannot be scheduled must end before the next can start. */
const RUN_SECONDS = 3600;
const SPARK_RUN_SECONDS = 23 * 3600;
const CLEANER = "cronjob-es-index-cleaner";

type Scheduled = NonNullable<Spec["storage"]["esRollover"]>;

interface Task {
  suffix: string;
  component: string;
  image: string;
  args?: string[];
  env: Parameters<typeof envOf>[0];
  pod?: Partial<PodSpec>;
  ownVolumesOnly?: boolean;
  deadline?: number;
}

function partsOf(jaeger: Instance, own: Common & { image?: string }, task: Task, nameLimit?: number) {
  const name = truncateName(jaeger.metadata.name, task.suffix, nameLimit);
  const metadata = metadataOf(jaeger, name, task.component, settingsOf(jaeger, own).labels);
  const template = podTemplate(jaeger, own, {
    labels: metadata.labels,
    ownVolumesOnly: task.ownVolumesOnly,
    container: {
      name: dnsName(name),
      image: own.image || task.image,
      args: task.args,
      env: envOf(task.env),
      envFrom: envFromSecrets(jaeger.spec.storage.secretName),
    },
    pod: { restartPolicy: "OnFailure", ...task.pod },
  });
  return { metadata, template };
}

function cronJob(jaeger: Instance, own: Scheduled, schedule: string, task: Task): Desired<typeof CronJob> {
  const { metadata, template } = partsOf(jaeger, own, task, CRON_JOB_NAME_LIMIT);
  const { successfulJobsHistoryLimit, ttlSecondsAfterFinished, backoffLimit } = own;
  return {
    metadata,
    spec: {
      schedule: own.schedule || schedule,
      concurrencyPolicy: "Forbid",
      successfulJobsHistoryLimit,
      jobTemplate: {
        spec: { activeDeadlineSeconds: task.deadline ?? RUN_SECONDS, ttlSecondsAfterFinished, backoffLimit, template },
      },
    },
  };
}

function rolloverProgram(spec: Spec, setting: Setting, action: string) {
  return { image: defaultImage(spec, "jaeger-es-rollover"), args: [action, firstElasticsearchUrl(setting)] };
}

export const rolloverNames = ({ metadata }: Instance) =>
  ["-es-rollover", "-es-lookback"].map((suffix) => truncateName(metadata.name, suffix, CRON_JOB_NAME_LIMIT));

export function cronJobsFor(jaeger: Instance, secretKeys: SecretKeys): Desired<typeof CronJob>[] {
  const { spec } = jaeger;
  const { dependencies = {}, esIndexCleaner = {}, esRollover = {} } = spec.storage;
  const wanted = jobsOf(spec);
  const setting = storageSetting(spec, secretKeys);
  return [
    wanted.dependencies &&
      cronJob(jaeger, dependencies, NIGHTLY, {
        suffix: "-spark-dependencies",
        component: "spark-dependencies",
        image: SPARK_IMAGE,
        env: sparkEnvironment(spec, setting, secretKeys),
        ownVolumesOnly: true,
        deadline: SPARK_RUN_SECONDS,
        pod: { restartPolicy: "Never" },
      }),
    wanted.esIndexCleaner &&
      cronJob(jaeger, esIndexCleaner, NIGHTLY, {
        suffix: "-es-index-cleaner",
        component: CLEANER,
        image: defaultImage(spec, "jaeger-es-index-cleaner"),
        args: [String(esIndexCleaner.numberOfDays ?? DAYS_KEPT), firstElasticsearchUrl(setting)],
        env: { ...indexEnvironment(spec, setting), ROLLOVER: wanted.esRollover || undefined },
        pod: { restartPolicy: "Never", priorityClassName: esIndexCleaner.priorityClassName },
      }),
    wanted.esRollover &&
      cronJob(jaeger, esRollover, MIDNIGHT, {
        suffix: "-es-rollover",
        component: "cronjob-es-rollover",
        ...rolloverProgram(spec, setting, "rollover"),
        env: { ...indexEnvironment(spec, setting), CONDITIONS: esRollover.conditions },
      }),
    wanted.esRollover &&
      cronJob(jaeger, esRollover, MIDNIGHT, {
        suffix: "-es-lookback",
        component: "cronjob-es-lookback",
        ...rolloverProgram(spec, setting, "lookback"),
        env: lookbackEnvironment(spec, setting),
      }),
  ].filter((each) => each !== false);
}

/**
 * Why this CronJob must be suspended: it is the index cleaner, and would delete indices that this Jaeger does not
 * write.
 */
export function reasonToSuspend(
  { metadata }: Desired<typeof CronJob>,
  spec: Spec,
  keys: SecretKeys,
): string | undefined {
  if (metadata.labels?.["app.kubernetes.io/component"] !== CLEANER) return undefined;
  const [cleaned, written] = [storageSetting(spec, keys), writerSetting(spec, keys)];
  const differing = ["es.server-urls", "es.index-prefix"].filter((flag) => cleaned(flag) !== written(flag));
  if (keys.has("ES_INDEX_PREFIX") && !keys.has("INDEX_PREFIX") && !written("es.index-prefix")) {
    differing.push("es.index-prefix");
  }
  if (differing.length === 0) return undefined;
  return `Spans are written with another ${differing.join(" and ")} than spec.storage.options has, so it would delete other indices. Set the same there, or set spec.storage.esIndexCleaner.enabled to false.`;
}

/** The Job that prepares storage before Jaeger may write to it. It has no TTL: the Job is the record that it ran. */
export function setupJobFor(jaeger: Instance, secretKeys: SecretKeys): Desired<typeof Job> | undefined {
  const { spec } = jaeger;
  const wanted = jobsOf(spec);
  const setting = writerSetting(spec, secretKeys);
  if (wanted.esRollover) {
    const { esRollover = {} } = spec.storage;
    const { metadata, template } = partsOf(jaeger, esRollover, {
      suffix: "-es-rollover-create-mapping",
      component: "job-es-rollover-create-mapping",
      ...rolloverProgram(spec, setting, "init"),
      env: mappingEnvironment(spec, setting),
    });
    return { metadata, spec: { backoffLimit: esRollover.backoffLimit, template } };
  }
  if (!wanted.cassandraCreateSchema) return undefined;
  const { image, affinity, timeout } = spec.storage.cassandraCreateSchema ?? {};
  // It has few settings of its own, and borrows the collector's, such as mounted certificates.
  const { metadata, template } = partsOf(
    jaeger,
    { ...spec.collector, image, affinity },
    {
      suffix: "-cassandra-schema-job",
      component: "cronjob-cassandra-schema",
      image: defaultImage(spec, "jaeger-cassandra-schema"),
      env: schemaEnvironment(spec, setting),
      pod: { activeDeadlineSeconds: SCHEMA_ATTEMPT_SECONDS },
    },
  );
  return { metadata, spec: { activeDeadlineSeconds: secondsOf(timeout || "24h"), template } };
}
