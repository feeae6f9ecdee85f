import { CronJob, met, type ReconcileContext, type Uses } from "levelset";
import { reasonToSuspend, rolloverNames } from "./children/jobs.ts";
import { isOurs } from "./children/names.ts";
import type { Plan } from "./children/plan.ts";
import type { SecretKeys } from "./children/pod.ts";
import { FOLLOWS_SPEC, guardCronJob, SUSPENDED } from "./children/suspend.ts";
import type { Instance, Jaeger } from "./kind.ts";
import { isOn } from "./options.ts";
import { jobsOf, writerFlags } from "./topology.ts";

type Context = Pick<
  ReconcileContext<Uses<typeof Jaeger, never, typeof CronJob>>,
  "get" | "apply" | "ensure" | "mark" | "event"
>;

export async function applyCronJobs(ctx: Context, jaeger: Instance, plan: Plan, secretKeys: SecretKeys): Promise<void> {
  const applied = await Promise.all(
    plan.cronJobs.map((cronJob) => {
      const { desired, adapt } = guardCronJob(cronJob, reasonToSuspend(cronJob, jaeger.spec, secretKeys));
      return ctx.apply(CronJob, desired, { adapt });
    }),
  );
  await keepEarlierRollover(ctx, jaeger);
  const reasons = applied.flatMap(({ metadata: { name, annotations } }) =>
    annotations?.[SUSPENDED] ? `CronJob ${name} is suspended. ${annotations[SUSPENDED]}` : [],
  );
  if (reasons.length === 0) return;
  ctx.mark("JobsSuspended", met("TargetDiffers", reasons.join(" ")));
  // Upstream's CRD holds no conditions.
  ctx.event("Warning", "JobsSuspended", reasons.join(" "));
}

/**
 * Levelset 0.1 made rollover CronJobs for `es.use-aliases` on a component. Indices may depend on them, so they are not
 * pruned.
 */
async function keepEarlierRollover(ctx: Context, jaeger: Instance): Promise<void> {
  if (jobsOf(jaeger.spec).esRollover || !isOn(writerFlags(jaeger.spec), "es.use-aliases")) return;
  for (const name of rolloverNames(jaeger)) {
    const live = await ctx.get(CronJob, name);
    if (!live || !isOurs(live) || live.metadata.annotations?.[FOLLOWS_SPEC]) continue;
    await ctx.ensure(CronJob, { metadata: { name }, spec: live.spec });
    const message = `CronJob ${name} is no longer updated. Set es.use-aliases in spec.storage.options to go on with it, or delete it.`;
    ctx.event("Warning", "RolloverKept", message);
  }
}
