import { isDeepStrictEqual } from "node:util";
import type { DaemonSet, Deployment, Desired, Job, Stored } from "levelset";
import { isObject } from "../options.ts";
import { checksumOf } from "./configuration.ts";

// These are `adapt` functions for `ctx.apply`. Each returns `desired` itself if it has nothing to change.

type Workload = typeof Deployment | typeof DaemonSet;

/** Upstream's selectors include the user's labels. A selector is immutable, so the pods must keep those labels. */
export function keepSelector<W extends Desired<Workload>>(desired: W, live: Stored<Workload>): W {
  const selector = live.spec?.selector;
  if (!desired.spec || !selector || isDeepStrictEqual(selector, desired.spec.selector)) return desired;
  const { template } = desired.spec;
  const metadata = { ...template.metadata, labels: { ...template.metadata?.labels, ...selector.matchLabels } };
  return { ...desired, spec: { ...desired.spec, selector, template: { ...template, metadata } } };
}

/**
 * Omitting `replicas` after applying it would reset it to 1, so keep applying it until an autoscaler takes over the
 * field. 0 is not kept, because an autoscaler does not scale up from 0.
 */
export function keepReplicas(
  desired: Desired<typeof Deployment>,
  live: Stored<typeof Deployment>,
): Desired<typeof Deployment> {
  const replicas = live.spec?.replicas;
  const isApplied = live.metadata.managedFields?.some(
    ({ operation, fieldsV1 }) =>
      operation === "Apply" && isObject(fieldsV1?.["f:spec"]) && "f:replicas" in fieldsV1["f:spec"],
  );
  if (!desired.spec || desired.spec.replicas !== undefined || !isApplied || !replicas) return desired;
  return { ...desired, spec: { ...desired.spec, replicas } };
}

const MADE_FOR = "levelset.dev/made-for";

/** A Job's pod template is immutable. An adopted Job keeps its template until the one that we generate changes. */
export function withPodChecksum(job: Desired<typeof Job>) {
  const checksum = checksumOf(job.spec?.template);
  const annotated = (value: string) => ({ ...job, metadata: { ...job.metadata, annotations: { [MADE_FOR]: value } } });
  const adopted = `adopted-${checksum}`;
  return {
    desired: annotated(checksum),
    adapt(desired: Desired<typeof Job>, live: Stored<typeof Job>): Desired<typeof Job> {
      if (!live.spec || (live.metadata.annotations?.[MADE_FOR] ?? adopted) !== adopted) return desired;
      return { ...annotated(adopted), spec: { ...job.spec, template: live.spec.template } };
    },
  };
}
