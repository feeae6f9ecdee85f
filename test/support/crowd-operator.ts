import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { controller, counter, kind, operator } from "levelset";
import * as z from "zod";

export const Task = kind("example.com/v1", "Task", {
  spec: z.strictObject({
    does: z.enum(["nothing", "stall", "tick", "crash", "crashContainer", "hang"]),
    size: z.int().optional(),
  }),
});

const runs = counter("tasks_total", { help: "Runs." });

/** Says in its log when each run starts, and in which process. */
const task = controller(Task, {
  async reconcile({ metadata: { namespace, name }, spec }, ctx) {
    const note = (what) => appendFileSync(process.env.CROWD_LOG, `${what} ${namespace}/${name} ${process.pid}\n`);
    note("run");
    if (spec.does === "crash") process.kill(process.pid, "SIGKILL");
    // The process group, which `startProcess` makes for each host, stands for the container.
    if (spec.does === "crashContainer") process.kill(0, "SIGKILL");
    ctx.record(runs, 1);
    if (spec.does === "hang") await new Promise(() => {});
    if (spec.does === "stall") await sleep(1e6, undefined, { signal: ctx.signal });
    while (spec.does === "tick") await ctx.effect("tick", (signal) => sleep(5, note("tick"), { signal }));
  },
});

export default operator({ name: "crowd", controllers: [task] });
