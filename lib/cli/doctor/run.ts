import { hasCode } from "../../kube/errors.ts";
import type { Seconds } from "../../model/object.ts";
import { choose, type Operator } from "../../model/operator.ts";
import { describeError } from "../../model/text.ts";
import type { ClusterFlags } from "../cluster/flags.ts";
import { theOperator } from "../cluster/operators.ts";
import type { Session } from "../cluster/session.ts";
import { operatorsOrProject } from "../cluster/source.ts";
import { BAD, count, GOOD, NEUTRAL, paint, progress, show, warn, wrap } from "../cluster/terminal.ts";
import { loadOperator } from "../project.ts";
import { checkCanary } from "./canary.ts";
import { checkCrds } from "./crds.ts";
import { type CheckTarget, type Finding, failed, skipped } from "./finding.ts";
import { checkHeartbeat } from "./heartbeat.ts";
import { checkPermissions } from "./permissions.ts";
import { checkPolicies } from "./policies.ts";
import { checkQueues } from "./queues.ts";
import { checkTakeover } from "./takeover.ts";
import { checkVersions } from "./versions.ts";
import { checkWebhook } from "./webhook.ts";

export interface DoctorFlags extends ClusterFlags {
  timeout: Seconds;
}

type Checked = Finding & { check: string };

const SIGNS = { ok: GOOD, skipped: NEUTRAL, warning: paint("yellow", "!"), failed: BAD };
const TITLE_WIDTH = 13;

async function sourceOf({ name, chosen }: Operator): Promise<Operator | undefined> {
  const asInstalled = (whole: Operator) => (chosen && whole.name === name ? choose(whole, chosen) : whole);
  const source = await loadOperator()
    .then(asInstalled)
    .catch((error: unknown) => {
      warn(
        `This project's operator does not load, so only what the cluster says of it is used. ${describeError(error)}`,
      );
    });
  return source?.name === name ? source : undefined;
}

function formatFindings(findings: Checked[]): string[] {
  const indent = " ".repeat(TITLE_WIDTH + 2);
  return findings.flatMap(({ check, result, message, fix }, at) => {
    const lines = wrap(indent, result === "skipped" ? paint("dim", message) : message);
    const title = paint("bold", (at === 0 ? check : "").padEnd(TITLE_WIDTH));
    return [
      `${SIGNS[result]} ${title}${lines.join("\n").slice(indent.length)}`,
      ...(fix ? wrap(indent, `${paint(result === "skipped" ? "dim" : "cyan", "Fix:")} ${fix}`) : []),
    ];
  });
}

function summaryOf(findings: readonly Checked[]): string {
  const amount = (result: Finding["result"]) => findings.filter((each) => each.result === result).length;
  const verdict =
    amount("failed") > 0 ? paint("red", count(amount("failed"), "failure")) : paint("green", "No failures");
  return `${verdict}, ${count(amount("warning"), "warning")}${amount("skipped") > 0 ? `, ${amount("skipped")} not checked` : ""}.`;
}

export async function doctor(session: Session, flags: DoctorFlags): Promise<void> {
  const found = theOperator(session, await operatorsOrProject(session, loadOperator));
  const source = await sourceOf(found.operator);
  const installed: CheckTarget = {
    ...found,
    session,
    operator: source ?? found.operator,
    hasSource: source !== undefined,
  };
  const checks: Record<string, (installed: CheckTarget) => Promise<Finding[]> | Finding[]> = {
    Heartbeat: checkHeartbeat,
    CRDs: checkCrds,
    Versions: checkVersions,
    Permissions: checkPermissions,
    Queues: checkQueues,
    Webhook: checkWebhook,
    Policies: checkPolicies,
    Takeover: checkTakeover,
    Canary: () => checkCanary(installed, flags.timeout),
  };
  const subject = { operator: installed.operator.name, namespace: installed.namespace, context: session.context };
  const isText = !flags.output;
  if (isText)
    show(flags, subject, (it) => [
      `Operator ${paint("bold", it.operator)}, in namespace ${it.namespace} of context ${it.context}`,
      "",
    ]);

  const findings: Checked[] = [];
  for (const [check, run] of Object.entries(checks)) {
    progress(`Checking: ${check}`);
    const found = await Promise.try(run, installed).catch((error: unknown) => [
      hasCode(error, 403)
        ? skipped(`You lack a right that this check needs: ${error.message}`)
        : failed(describeError(error), "Fix that, and run this again."),
    ]);
    const checked = found.map((finding) => ({ check, ...finding }));
    findings.push(...checked);
    progress();
    if (isText) show(flags, checked, formatFindings);
  }
  show(flags, { ...subject, findings }, () => ["", summaryOf(findings)]);
  if (findings.some(({ result }) => result === "failed")) process.exitCode = 1;
}
