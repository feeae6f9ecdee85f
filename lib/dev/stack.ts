import { join } from "node:path";
import { sqsClient } from "../hosts/settings/aws.ts";
import { type Environment, isStandalone, readSettings } from "../hosts/settings/settings.ts";
import { identitiesOf, type Placement } from "../manifests/rbac.ts";
import type { Seconds } from "../model/object.ts";
import type { Operator } from "../model/operator.ts";
import { leaseToPoll } from "../schedule/leases.ts";
import { longestRun } from "../worker/tasks.ts";
import { prepareHandlers } from "./handlers.ts";
import type { Admin } from "./install.ts";
import { createQueue } from "./queues.ts";

export interface StackOptions {
  operator: Operator;
  admin: Admin;
  /** For the kubeconfigs of the relay and the functions. */
  dir: string;
  /** The SQS emulator's variables, and the user's settings. */
  env: Environment;
  keepCrds?: boolean;
  /** How long a dead process's keys stay locked. By default, as long as a live one could need them. */
  visibility?: Seconds | undefined;
}

/** An installed operator that is yet to be started. */
export interface Stack {
  placement: Placement;
  relayEnv: Environment;
  functionsEnv: Environment;
  /** The variables that were added for endpoints and consumers. */
  handlerEnv: Environment;
  queues: Record<"work" | "timer", { url: string; deadLetters: string }>;
}

/** The settings as they are before the queues exist. */
export function settingsOf(operator: { name: string }, env: Environment) {
  return readSettings(operator, { ...env, LEVELSET_WORK_QUEUE_URL: "http://127.0.0.1/unmade.fifo" });
}

/** Creates the operator's queues, unless they exist. */
export async function createQueues(operator: { name: string }, env: Environment, visibility?: Seconds) {
  const settings = settingsOf(operator, env);
  // A polling worker asks for its own leases. This is for whatever feeds a Lambda handler.
  const longestHold = leaseToPoll(longestRun(settings.deadline));
  const sqs = sqsClient(env);
  const queues = {
    work: await createQueue(sqs, `${operator.name}-work`, { fifo: true, visibility: visibility ?? longestHold }),
    timer: await createQueue(sqs, `${operator.name}-timer`, { fifo: false, visibility: visibility ?? 30 }),
  };
  sqs.destroy();
  return queues;
}

/** Installs CRDs and RBAC, creates the queues, and gives the relay and the functions their own credentials. */
export async function prepareStack({ operator, admin, dir, env, keepCrds, visibility }: StackOptions): Promise<Stack> {
  const settings = settingsOf(operator, env);
  const { namespaces } = settings.scope;
  const placement = {
    namespace: settings.operatorNamespace,
    ...(namespaces && { namespaces }),
    standalone: isStandalone(env),
  };
  await admin.install(operator, placement, { keepCrds });

  const queues = await createQueues(operator, env, visibility);
  const handlerEnv = await prepareHandlers(operator, env, visibility);

  async function envOf(account: string): Promise<Environment> {
    const KUBECONFIG = join(dir, `${account}.kubeconfig`);
    await admin.writeAccountKubeconfig(placement.namespace, account, KUBECONFIG);
    return { ...env, KUBECONFIG, LEVELSET_WORK_QUEUE_URL: queues.work.url, LEVELSET_TIMER_QUEUE_URL: queues.timer.url };
  }

  const { relayAccount, functionsAccount } = identitiesOf(operator);
  const functionsEnv = { ...(await envOf(functionsAccount)), ...handlerEnv };
  const relayEnv = await envOf(placement.standalone ? functionsAccount : relayAccount);
  return { placement, queues, relayEnv, functionsEnv, handlerEnv };
}
