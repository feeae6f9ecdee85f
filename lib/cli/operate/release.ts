import { createInterface } from "node:readline/promises";
import { defaultNamespace } from "../../hosts/settings/settings.ts";
import { unless } from "../../kube/errors.ts";
import { update } from "../../kube/update.ts";
import { ownKinds } from "../../model/operator.ts";
import { adviceWithoutWebhook } from "../cluster/crds.ts";
import type { SelectionFlags } from "../cluster/flags.ts";
import { findOperators, type Installed, operatorsNamedOn, theOperator, wantedOperator } from "../cluster/operators.ts";
import type { Session } from "../cluster/session.ts";
import { operatorsOrProject } from "../cluster/source.ts";
import { findTargets, parseTargets, requireChoice, type Target, titleOf } from "../cluster/targets.ts";
import { count, escapeLine, paint, render, show, warn, wrap } from "../cluster/terminal.ts";
import { loadOperator } from "../project.ts";
import { changeEach, formatResult } from "./each.ts";
import { claimsOf, planRelease, type Release } from "./release-plan.ts";

export interface ReleaseFlags extends SelectionFlags {
  yes?: boolean;
  dryRun?: boolean;
  shared?: boolean;
}

/** An operator that is uninstalled, and is known only from the name in its finalizers. */
function onlyNamed(name: string): Installed {
  return {
    operator: { name, controllers: [] },
    namespace: defaultNamespace({ name }),
    scope: {},
    heartbeat: undefined,
  };
}

async function choose(
  session: Session,
  args: readonly string[],
  flags: ReleaseFlags,
): Promise<{ installed: Installed; targets: Target[] }> {
  if (parseTargets(args).named.length === 0) {
    const installed = theOperator(session, await operatorsOrProject(session, loadOperator));
    if (!installed.heartbeat)
      warn(`The cluster describes no operator, so this goes by the source of ${installed.operator.name}.`);
    for (const kind of ownKinds(installed.operator)) {
      const advice = await unless([403], adviceWithoutWebhook(session, kind));
      if (advice) warn(advice);
    }
    return { installed, ...(await findTargets(session, { operators: [installed], args, flags, reach: "cluster" })) };
  }
  const found = await findOperators(session);
  const { targets } = await findTargets(session, { operators: found, args, flags, reach: "cluster" });
  const names = new Set(
    targets.flatMap(({ object }) => operatorsNamedOn({ ...object.metadata, labels: {}, annotations: {} })),
  );
  const vanished = [...names].filter(
    (name) => (wantedOperator(session).name ?? name) === name && !found.some(({ operator }) => operator.name === name),
  );
  const known = [...found, ...vanished.map(onlyNamed)];
  const operators = known.length > 0 ? known : await operatorsOrProject(session, loadOperator);
  const holders = operators.filter((each) =>
    targets.some(({ object }) => planRelease(object, each, new Map(), true).removes.length > 0),
  );
  return { installed: theOperator(session, holders.length > 0 ? holders : operators.slice(0, 1)), targets };
}

function formatPlan({ terminating, removes, keeps, leavesBehind, ...identity }: Release): string[] {
  const goes = removes.length > 0 && keeps.length === 0 ? ", and will go at once" : "";
  return [
    paint("bold", titleOf(identity)) + (terminating ? paint("dim", ` is being deleted${goes}`) : ""),
    ...removes.map((finalizer) => `  ${paint("red", "remove")}  ${finalizer}`),
    ...keeps.map(
      ({ finalizer, because }) => `  ${paint("green", "keep")}    ${finalizer} ${paint("dim", `(${because})`)}`,
    ),
    ...leavesBehind.flatMap((what) => wrap("  ", `${paint("yellow", "left behind:")} ${what}`)),
  ];
}

async function confirm(question: string): Promise<boolean> {
  if (!process.stdin.isTTY)
    throw new Error("There is no terminal to ask on, so nothing was changed. Pass --yes to go ahead.");
  const prompt = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await prompt.question(`${escapeLine(question)} [y/N] `).catch(() => "");
  prompt.close();
  return /^y(es)?$/i.test(answer.trim());
}

export async function release(session: Session, args: readonly string[], flags: ReleaseFlags): Promise<void> {
  requireChoice("release", args, flags);
  const { installed, targets } = await choose(session, args, flags);
  const { name } = installed.operator;
  const claims = await claimsOf(session, installed);
  const planned = targets.map((target) => ({
    ...target,
    plan: planRelease(target.object, installed, claims, flags.shared ?? false),
  }));
  const chosen = planned.filter(({ plan }) => plan.removes.length > 0);
  const areNamed = parseTargets(args).named.length > 0;
  const plans = planned
    .filter(
      ({ object, plan }) =>
        (areNamed
          ? plan.keeps.length + plan.removes.length
          : planRelease(object, installed, claims, true).removes.length) > 0,
    )
    .map(({ plan }) => plan);
  const format = (escapedPlans: Release[]) => [
    ...escapedPlans.flatMap((plan) => [...formatPlan(plan), ""]),
    chosen.length > 0
      ? "No cleanup will run for these, now or when they are deleted. Kubernetes still deletes their children with them."
      : `There is no finalizer of ${name} to remove.`,
  ];
  const isLast = flags.dryRun || chosen.length === 0;
  if (isLast) show(flags, { plan: plans, items: [] }, ({ plan }) => format(plan));
  else if (!flags.output || !flags.yes)
    (flags.output ? process.stderr : process.stdout).write(`${render({}, plans, format)}\n`);
  if (installed.heartbeat?.isFresh && chosen.some(({ plan }) => !plan.terminating)) {
    warn(
      `${name} had a heartbeat within the last minute. While it runs, it puts its finalizer back on any object that is neither paused nor being deleted.`,
    );
  }
  if (isLast) return;
  if (
    !flags.yes &&
    !(await confirm(`Release ${count(chosen.length, "object")} from ${name} in context ${session.context}?`))
  ) {
    throw new Error("Nothing was changed.");
  }

  const items = await changeEach(chosen, async ({ resource, object, plan }) => {
    await update(session.client, resource, object, ({ metadata: { uid, finalizers = [] } }) => {
      // The user confirmed this object, not a newer one with the same name.
      if (uid !== object.metadata.uid) throw new Error("it was replaced in the meantime. Run this again.");
      const left = finalizers.filter((finalizer) => !plan.removes.includes(finalizer));
      return left.length < finalizers.length ? { metadata: { finalizers: left } } : undefined;
    });
    return "released";
  });
  show(flags, { plan: plans, items }, (result) => result.items.map(formatResult));
}
