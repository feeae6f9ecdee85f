import type { AwsIdentity } from "../../lib/kube/eks.ts";
import type { Operator } from "../../lib/model/operator.ts";
import type { Config } from "../config.ts";

/** The checks that a user may overrule, with `--allow`. */
export const ALLOWANCES = [
  "cluster-change",
  "webhook-removal",
  "webhook-egress",
  "pod-identity",
  "node-network",
] as const;
export type Allowance = (typeof ALLOWANCES)[number];

/** The inputs of one `levelset deploy`. */
export interface Target {
  /** The project's folder. */
  root: string;
  operator: Operator;
  config: Config;
  stack: string;
  /** `OPERATOR-STAGE`, which starts the names of queues and functions. The stack has it too, unless renamed. */
  prefix: string;
  /** The name of the stage's ECR repository. `osls remove` deletes it. */
  repository: string;
  /** Options for the SDK's clients, as the Serverless CLI has resolved them. */
  aws: { region: string; credentials: () => Promise<AwsIdentity> };
  /** The role that CloudFormation takes, if the user has named one. */
  deploymentRole?: string | undefined;
  /** The new stack has the function that the API server calls. */
  hasWebhookUrl: boolean;
  allowed: readonly Allowance[];
  log: { notice(text: string): void; warning(text: string): void };
}

export function parseAllowances(text: string | undefined): Allowance[] {
  const given = text?.split(",") ?? [];
  const stray = given.find((name) => !ALLOWANCES.some((known) => known === name));
  if (stray !== undefined) throw new Error(`--allow takes ${ALLOWANCES.join(", ")}. Got ${JSON.stringify(stray)}.`);
  return ALLOWANCES.filter((name) => given.includes(name));
}

/** Stops the deployment, unless the user has allowed this. `when` completes "..., add --allow NAME". */
export function refuse({ allowed }: Target, allowance: Allowance, problem: string, when: string): void {
  if (!allowed.includes(allowance)) throw new Error(`${problem}\n${when}, add --allow ${allowance}.`);
}

/** Wraps an AWS call that only a check needs. If the deployer is denied it, that check is skipped. */
export function unlessDenied<T>({ log }: Target, action: string, answer: Promise<T>): Promise<T | undefined> {
  return answer.catch((error: Error) => {
    if (!/AccessDenied|UnauthorizedOperation/.test(error.name)) throw error;
    log.warning(`One check is left out, since you lack ${action}. See \`levelset deploy --print-policy\`.`);
    return undefined;
  });
}
