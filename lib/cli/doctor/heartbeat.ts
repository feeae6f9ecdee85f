import { serviceName } from "../../model/webhooks.ts";
import { runsStandalone } from "../cluster/operators.ts";
import { age } from "../cluster/terminal.ts";
import { type CheckTarget, type Finding, failed, ok, warning } from "./finding.ts";

export function lookAtRelay(installed: CheckTarget): string {
  const { operator, namespace } = installed;
  const pods = runsStandalone(installed) ? `${serviceName(operator)} --all-pods` : `${operator.name}-relay`;
  return `Look at its pod and log: kubectl -n ${namespace} get pods; kubectl -n ${namespace} logs deploy/${pods}`;
}

export function problemFinding(installed: CheckTarget, problem: string): Finding {
  if (problem.includes("is spinning")) {
    return warning(
      problem,
      "Something keeps changing that object, or what it reads. `levelset invoke --dry-run` shows what a run writes.",
    );
  }
  const fix = problem.includes("the queue")
    ? "Check the relay's AWS credentials, its right to sqs:SendMessage, and LEVELSET_WORK_QUEUE_URL."
    : problem.includes("the role lacks")
      ? "Grant the relay list and watch on that kind."
      : `Install that kind's CRD, if it is missing. ${lookAtRelay(installed)}`;
  return failed(problem, fix);
}

export function checkHeartbeat(installed: CheckTarget): Finding[] {
  const { heartbeat, namespace } = installed;
  if (!heartbeat) {
    return [
      failed(
        `No relay has reported from namespace ${namespace}.`,
        `If the operator is not installed, apply \`levelset manifests\`. ${lookAtRelay(installed)}`,
      ),
    ];
  }
  const last = `The relay last reported ${age(heartbeat.renewed)} ago`;
  if (!heartbeat.isFresh) return [failed(`${last}, so changes go unnoticed.`, lookAtRelay(installed))];
  return [ok(`${last}.`), ...heartbeat.problems.map((problem) => problemFinding(installed, problem))];
}
