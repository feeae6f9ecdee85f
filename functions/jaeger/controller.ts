import {
  ConfigMap,
  CronJob,
  controller,
  DaemonSet,
  Deployment,
  HorizontalPodAutoscaler,
  Ingress,
  Job,
  PriorityClass,
  type ReconcileContext,
  rolledOut,
  Secret,
  Service,
  ServiceAccount,
  type Uses,
} from "levelset";
import { reportUnsupported } from "../kubernetes/unsupported-fields.ts";
import { keepReplicas, keepSelector, withPodChecksum } from "./children/adapt.ts";
import { keepPods } from "./children/keep-pods.ts";
import { instanceLabels } from "./children/names.ts";
import { servicesFor } from "./children/network.ts";
import { type Plan, planFor } from "./children/plan.ts";
import type { SecretKeys } from "./children/pod.ts";
import { applyCronJobs } from "./cron-jobs.ts";
import { awaitsTakeover } from "./exported.ts";
import { ignoredFields, labelsHeldBySelector } from "./ignored.ts";
import { JAEGER_VERSION, versionOf } from "./images.ts";
import { withKept } from "./kept.ts";
import { type Instance, Jaeger } from "./kind.ts";
import { checkReferences } from "./references.ts";
import { missingAddresses, setupVerdict } from "./storage.ts";
import { takeOver } from "./takeover.ts";

const reads = [Secret, PriorityClass] as const;
const owns = [
  ServiceAccount,
  ConfigMap,
  Service,
  Ingress,
  Deployment,
  DaemonSet,
  HorizontalPodAutoscaler,
  Job,
  CronJob,
] as const;

type Context = ReconcileContext<Uses<typeof Jaeger, (typeof reads)[number], (typeof owns)[number], typeof Jaeger>>;

async function applyDeployment(ctx: Context, jaeger: Instance, part: Plan["components"][number], mayStart: boolean) {
  const { component, deployment, autoscaler } = part;
  // A paused Deployment keeps its running pods, and does not roll out new ones that would fail.
  const desired = mayStart
    ? deployment
    : { ...deployment, spec: deployment.spec && { ...deployment.spec, paused: true } };
  const live = await ctx.apply(Deployment, desired, {
    adapt: (each, old) => keepReplicas(keepPods(keepSelector(each, old), old), old),
  });
  await Promise.all([
    ...servicesFor(jaeger, component, live.spec?.selector.matchLabels ?? {}).map((each) => ctx.apply(Service, each)),
    autoscaler && ctx.apply(HorizontalPodAutoscaler, autoscaler),
  ]);
  return live;
}

async function secretKeysOf(ctx: Context, { spec: { storage } }: Instance): Promise<SecretKeys> {
  const secret = storage.secretName ? await ctx.get(Secret, storage.secretName) : undefined;
  return new Set(Object.keys(secret?.data ?? {}));
}

async function reconcile(given: Instance, ctx: Context): Promise<void> {
  const ignored = ignoredFields(given);
  const addressVerdict = await missingAddresses(ctx, given.spec);
  if (addressVerdict) {
    reportUnsupported(ctx, ignored);
    ctx.stop("StorageReady", addressVerdict);
  }

  const [jaeger, secretKeys] = await Promise.all([takeOver(ctx, given), secretKeysOf(ctx, given)]);
  const plan = planFor(jaeger, secretKeys);
  await Promise.all([
    plan.mayBeUsersAccount ? ctx.ensure(ServiceAccount, plan.account) : ctx.apply(ServiceAccount, plan.account),
    ...plan.configMaps.map((each) => ctx.apply(ConfigMap, each)),
  ]);
  const references = await checkReferences(ctx, plan);
  ctx.mark("ReferencesFound", references.verdict);

  const setup = plan.setupJob && withPodChecksum(plan.setupJob);
  const storage = setupVerdict(setup && (await ctx.apply(Job, setup.desired, { adapt: setup.adapt, recreate: true })));
  ctx.mark("StorageReady", storage);

  const [deployments, agent] = await Promise.all([
    Promise.all(
      plan.components.map((part) => {
        const mayStart = storage.status === "True" && references.canStart(part.deployment.spec?.template.spec);
        return applyDeployment(ctx, jaeger, part, mayStart);
      }),
    ),
    plan.agent && ctx.apply(DaemonSet, plan.agent, { adapt: (each, old) => keepPods(keepSelector(each, old), old) }),
    plan.ingress && ctx.apply(Ingress, plan.ingress),
    applyCronJobs(ctx, jaeger, plan, secretKeys),
  ]);
  const workloads = agent ? [...deployments, agent] : deployments;
  const rollouts = workloads.map(rolledOut);
  const withStatus = (status: string) => rollouts.find((verdict) => verdict.status === status);
  ctx.mark("Available", withStatus("False") ?? withStatus("Unknown") ?? true);
  reportUnsupported(ctx, [...ignored, ...workloads.flatMap(labelsHeldBySelector)]);
}

export const jaegerController = controller(Jaeger, {
  reads,
  owns,
  patches: [Jaeger],
  childLabels: instanceLabels,
  reconcile,
  // Upstream's CRD refuses a status that lacks either field.
  summarize(ready, jaeger) {
    const { spec, status } = jaeger;
    const phaseWhileUnknown = status?.phase === "Running" ? "Running" : "Pending";
    const phase = { True: "Running", False: "Failed", Unknown: phaseWhileUnknown }[ready.status];
    if (awaitsTakeover(jaeger)) return { phase, version: status?.version ?? "" };
    return {
      phase,
      version: spec ? versionOf(withKept({ ...jaeger, spec }).spec) : (status?.version ?? JAEGER_VERSION),
    };
  },
});
