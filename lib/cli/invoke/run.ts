import { Console } from "node:console";
import { readControllerSettings, readTuning } from "../../hosts/settings/settings.ts";
import type { Transport } from "../../kube/transport.ts";
import type { Operator } from "../../model/operator.ts";
import { pausedBy } from "../../reconcile/pause.ts";
import type { SelectionFlags } from "../cluster/flags.ts";
import {
  controllersOf,
  findOperators,
  handlersOf,
  type Installed,
  theOperator,
  wantedOperator,
} from "../cluster/operators.ts";
import type { Session } from "../cluster/session.ts";
import { withoutLease } from "../cluster/source.ts";
import { findTargets, identityOf, parseTargets, requireChoice, titleOf } from "../cluster/targets.ts";
import { progress, show, warn } from "../cluster/terminal.ts";
import { loadOperator } from "../project.ts";
import { DryRun } from "./dry-run.ts";
import { formatInvocations } from "./format.ts";
import { type Invocation, invokeOnce } from "./once.ts";
import { guardOutside, trusted } from "./outside.ts";
import { Trace } from "./trace.ts";

export interface InvokeFlags extends SelectionFlags {
  dryRun?: boolean;
  controller?: string;
  ignorePause?: boolean;
}

/**
 * This project's code, with the deployed operator's namespace and scope, so that both see the same claims and objects.
 */
async function place(session: Session, operator: Operator): Promise<Installed> {
  const { name = operator.name } = wantedOperator(session);
  if (name !== operator.name)
    throw new Error(
      `This runs the code at hand, which is operator ${operator.name}. Run it in the project of ${name}.`,
    );
  const running = (await findOperators(session, [name])).filter((each) => each.operator.name === name);
  return running.length > 0 ? { ...theOperator(session, running), operator } : withoutLease(session, operator);
}

async function findWork(session: Session, installed: Installed, args: readonly string[], flags: InvokeFlags) {
  const { name, controllers } = installed.operator;
  if (flags.controller && !controllers.some((each) => each.name === flags.controller)) {
    throw new Error(
      `Operator ${name} has no controller ${flags.controller}. It has ${controllers.map((each) => each.name).join(", ")}.`,
    );
  }
  const { targets, areNamed } = await findTargets(session, { operators: [installed], args, flags, reach: "cluster" });
  return targets.flatMap(({ object }) => {
    const handlers = handlersOf([installed], object).filter(
      ({ controller }) => (flags.controller ?? controller.name) === controller.name,
    );
    if (areNamed && handlers.length === 0) {
      const cause =
        controllersOf([installed], object).length > 0
          ? "it is outside the operator's scope, or the controller's selection"
          : `none takes that kind. Run this in the project of the operator that does`;
      throw new Error(`No controller of ${name} handles ${titleOf(identityOf(object))}: ${cause}.`);
    }
    return handlers.map(({ controller }) => ({ controller, object }));
  });
}

/** How this run may differ from the operator's own, or collide with it. */
function warningsFor(
  { operator, heartbeat }: Installed,
  work: Awaited<ReturnType<typeof findWork>>,
  dryRun: boolean,
): string[] {
  const cautions: string[] = [];
  const variables = new Set(work.flatMap(({ controller }) => Object.keys(controller.settings?.shape ?? {})));
  const unset = [...variables].filter((name) => !process.env[name]);
  if (heartbeat && unset.length > 0) {
    cautions.push(
      `This run lacks settings that the installed operator may have, and so may act differently: ${unset.join(", ")}.`,
    );
  }
  const isContested = work.some(
    ({ controller, object: { metadata } }) => metadata.deletionTimestamp || !pausedBy(controller, metadata),
  );
  if (!dryRun && heartbeat?.isFresh && isContested) {
    cautions.push(
      `${operator.name} is running, and this takes no lock, so both may reconcile the object at once. To have it to yourself, \`levelset pause\` it and add --ignore-pause.`,
    );
  }
  return cautions;
}

export async function invoke(session: Session, args: readonly string[], flags: InvokeFlags): Promise<void> {
  requireChoice("invoke", args, flags);
  const { dryRun = false, ignorePause = false } = flags;
  const isBulk = parseTargets(args).named.length === 0;
  if (isBulk && !dryRun)
    throw new Error(
      "Many objects at once need --dry-run. To have the operator reconcile them, use `levelset retry --all`.",
    );
  // A controller's console.log must not spoil the JSON.
  if (flags.output) globalThis.console = new Console(process.stderr);

  let trace: Trace | undefined;
  const unchecked = new Set<string>();
  if (dryRun) {
    guardOutside({
      stopped: (description) => trace?.stop(`${description} (called directly, not through ctx.effect)`),
      unchecked: (address) => unchecked.add(address),
    });
  }
  const operator = await loadOperator();
  const installed = await trusted(() => place(session, operator));
  const work = await trusted(() => findWork(session, installed, args, flags));
  const controllers = [...new Set(work.map(({ controller }) => controller))];
  const setup = {
    operator,
    settings: { ...readTuning(operator, process.env), operatorNamespace: installed.namespace, scope: installed.scope },
    controllerSettings: readControllerSettings({ ...operator, controllers }, process.env),
    served: await trusted(() => session.discovery.versions()),
    dryRun,
    ignorePause,
  };

  const cautions = warningsFor(installed, work, dryRun);
  if (!flags.output) cautions.forEach(warn);

  const direct: Transport = { ...session.transport, request: (call) => trusted(() => session.transport.request(call)) };
  // All runs share one dry run, so that each sees the writes of the earlier ones.
  const transport = dryRun ? new DryRun(direct, installed.namespace) : direct;
  const runs: Invocation[] = [];
  for (const { controller, object } of work) {
    if (isBulk) progress(`Previewing ${runs.length + 1} of ${work.length}: ${titleOf(identityOf(object))}`);
    trace = new Trace(transport);
    runs.push(await invokeOnce(setup, trace, controller, object));
  }
  progress();
  const doubts = [...unchecked].map(
    (address) =>
      `The controller connected to ${address}. A dry run cannot tell reads from writes there, and holds back only what is within ctx.effect.`,
  );
  const result = { dryRun, runs, unchecked: [...unchecked], warnings: [...cautions, ...doubts] };
  show(flags, result, (escaped) => formatInvocations(escaped, isBulk));
  if (!flags.output) doubts.forEach(warn);
  const isFailure = ({ outcome, writes }: Invocation) =>
    outcome === "failed" || outcome === "forbidden" || writes.some(({ action }) => action === "refused");
  if (runs.some(isFailure)) process.exitCode = 1;
}
