import { isDeepStrictEqual } from "node:util";
import {
  CronJob,
  DaemonSet,
  Deployment,
  Ingress,
  Job,
  type Kind,
  type Labels,
  met,
  type ReconcileContext,
  type Uses,
} from "levelset";
import { instanceLabels, isOurs } from "./children/names.ts";
import { type Plan, planFor } from "./children/plan.ts";
import type { PodSpec } from "./children/pod.ts";
import { awaitsTakeover, exportedVersion, inRelease, wasManagedByUpstream } from "./exported.ts";
import { JAEGER_VERSION } from "./images.ts";
import { KEPT, type Kept, keptOf, stillKept, withKept } from "./kept.ts";
import { type Instance, Jaeger } from "./kind.ts";
import { AGENT } from "./sidecar/sidecar.ts";

type Workload = typeof Deployment | typeof DaemonSet | typeof Job | typeof CronJob;
type Context = Pick<
  ReconcileContext<Uses<typeof Jaeger, Workload | typeof Ingress, never, typeof Jaeger>>,
  "get" | "patch" | "reject" | "mark"
>;
type Child = { metadata: { name: string; labels?: Labels } };
type Template = { template: { spec?: PodSpec } };

/**
 * The spec's image field for each component label. The mapping Job is left out: its image may be older than the
 * rollover CronJob's.
 */
const IMAGE_FIELDS: Record<string, keyof Kept> = {
  "all-in-one": "allInOne.image",
  collector: "collector.image",
  query: "query.image",
  ingester: "ingester.image",
  agent: "agent.image",
  "spark-dependencies": "storage.dependencies.image",
  "cronjob-es-index-cleaner": "storage.esIndexCleaner.image",
  "cronjob-es-rollover": "storage.esRollover.image",
  "cronjob-cassandra-schema": "storage.cassandraCreateSchema.image",
};

function containersOf({ spec }: { spec?: Template | { jobTemplate: { spec?: Template } } }) {
  return (spec && "jobTemplate" in spec ? spec.jobTemplate.spec : spec)?.template.spec?.containers ?? [];
}

/** The live child, if jaeger-operator made it and Levelset has not yet written it. */
async function upstreamChild<K extends Workload | typeof Ingress>(
  ctx: Context,
  jaeger: Instance,
  kind: K,
  child?: Child,
) {
  const live = child && (await ctx.get(kind, child.metadata.name));
  const labels = Object.entries(instanceLabels(jaeger.metadata));
  const isFromUpstream = live && !isOurs(live) && labels.every(([key, value]) => live.metadata.labels?.[key] === value);
  return isFromUpstream ? live : undefined;
}

/** Where an option is set twice, jaeger-operator passes both in sorted order, and Jaeger takes the last. */
function conflictingFlag(live: string[] = [], desired: string[] = []): string | undefined {
  const named = (args: string[]) => Map.groupBy(args, (arg) => arg.replace(/^--|=.*/gs, ""));
  const wanted = named(desired);
  return [...named(live)].find(([flag, args]) => {
    const [only = "", ...more] = wanted.get(flag) ?? [];
    return more.length === 0 && args.includes(only) && args.at(-1) !== only;
  })?.[0];
}

function imageFieldOf(child: Child, container: string): keyof Kept | undefined {
  return IMAGE_FIELDS[container === AGENT ? "agent" : (child.metadata.labels?.["app.kubernetes.io/component"] ?? "")];
}

/** The images that a missing child had. Ends the run if the child is a Deployment and its release is unknown. */
function imagesOfMissing(
  ctx: Context,
  jaeger: Instance,
  kind: Workload,
  child: Child & Parameters<typeof containersOf>[0],
) {
  const version = exportedVersion(jaeger);
  const found: Kept = {};
  for (const { name, image = "" } of containersOf(child)) {
    const field = imageFieldOf(child, name);
    if (!field || !stillKept(jaeger, { [field]: image })[field]) continue;
    if (version && inRelease(image, version) !== image) found[field] = inRelease(image, version);
    if (version || kind !== Deployment || name === AGENT) continue;
    ctx.reject(
      "ImageUnknown",
      `jaeger-operator ran this Jaeger, and neither Deployment ${child.metadata.name} nor status.version says which release. Restore one of them, or set spec.${field}. To run ${JAEGER_VERSION}, annotate ${KEPT}={}.`,
    );
  }
  return found;
}

/** The values on jaeger-operator's children that differ from our defaults. Ends the run if adopting them is unsafe. */
async function inspect(ctx: Context, jaeger: Instance, plan: Plan): Promise<Kept> {
  const planned = [
    ...plan.components.map(({ deployment }) => [Deployment, deployment] as const),
    ...plan.cronJobs.map((cronJob) => [CronJob, cronJob] as const),
    [DaemonSet, plan.agent] as const,
    [Job, plan.setupJob] as const,
  ];
  const found: Kept = {};
  const guessed: Kept = {};
  for (const [kind, desired] of planned) {
    const live = await upstreamChild(ctx, jaeger, kind as Kind as Workload, desired);
    if (desired && !live && awaitsTakeover(jaeger)) Object.assign(guessed, imagesOfMissing(ctx, jaeger, kind, desired));
    if (!desired || !live) continue;
    const refuse = (why: string) =>
      ctx.reject("TakeoverRefused", `${kind.kind} ${live.metadata.name} ${why} Until then no child is changed.`);
    const running = containersOf(live);
    if (jaeger.spec.ingress?.security === "oauth-proxy" && running.some(({ name }) => name === "oauth-proxy")) {
      refuse(
        "runs the OAuth proxy, which this operator lacks. Guard the UI otherwise, and set spec.ingress.security to none.",
      );
    }
    for (const [index, { name, image, args }] of containersOf(desired).entries()) {
      const before = running.find((each) => each.name === name) ?? (index === 0 ? running[0] : undefined);
      const flag = conflictingFlag(before?.args, args);
      if (flag) refuse(`gets ${flag} twice, and uses the one in spec.storage.options. Remove one of the two.`);
      const field = imageFieldOf(desired, name);
      if (field && before?.image && before.image !== image) found[field] = before.image;
    }
  }
  const ingressClass = (await upstreamChild(ctx, jaeger, Ingress, plan.ingress))?.spec?.ingressClassName;
  return { ...guessed, ...found, ...(ingressClass && { "ingress.ingressClassName": ingressClass }) };
}

/**
 * The Jaeger with jaeger-operator's images and Ingress class filled in. They are stored before any child is written.
 */
export async function takeOver(ctx: Context, jaeger: Instance): Promise<Instance> {
  const stored =
    keptOf(jaeger) ??
    ctx.reject(
      "InvalidAnnotation",
      `The annotation ${KEPT} must be JSON such as {"collector.image": "IMAGE"}. Correct it, or remove it to use the defaults.`,
    );
  const plan = planFor(jaeger);
  // If we have written one child, the values are already stored, so the other children need not be read.
  const first = await ctx.get(Deployment, plan.components[0]?.deployment.metadata.name ?? "");
  const found = first && isOurs(first) ? {} : await inspect(ctx, jaeger, plan);
  const kept = stillKept(jaeger, { ...found, ...stored });
  const entries = Object.entries(kept);
  if (!isDeepStrictEqual(kept, stored) || awaitsTakeover(jaeger)) {
    const annotations = { [KEPT]: entries.length > 0 || wasManagedByUpstream(jaeger) ? JSON.stringify(kept) : null };
    await ctx.patch(Jaeger, jaeger.metadata.name, () => ({ metadata: { annotations } }));
  }
  if (entries.length > 0) {
    const values = entries.map(([path, value]) => `spec.${path} is ${value}`).join(", ");
    const message = `As under jaeger-operator, ${values}. Set a field to change it. The default release is ${JAEGER_VERSION}.`;
    ctx.mark("DefaultsKept", met("TakenOver", message));
  }
  return withKept(jaeger, kept);
}
