import { readTuning } from "../lib/hosts/settings/settings.ts";
import { longestDeadline } from "../lib/model/controller.ts";
import type { Seconds } from "../lib/model/object.ts";
import { admissionReads, needsWebhookServer, type Operator } from "../lib/model/operator.ts";
import { longestRun } from "../lib/worker/tasks.ts";
import type { Config } from "./config.ts";
import { endpointVariables, handlerPlan } from "./handlers.ts";
import type { FunctionPlan, Plan, QueuePlan } from "./plan-types.ts";

export const ADMISSION_FUNCTION = "http";
export const ADMISSION_SECRET = "AdmissionSecret";

/** For the calls to SQS before and after the runs. */
const QUEUE_CALLS: Seconds = 10;

/** The most that a FIFO event source allows. */
export const BATCH_SIZE = 10;

export function planFor(operator: Operator, config: Config): Plan {
  const deadline = longestDeadline(operator.controllers, readTuning(operator, config.settings));
  const queues: QueuePlan[] = [
    { name: "work", fifo: true, variable: "LEVELSET_WORK_QUEUE_URL" },
    { name: "timer", variable: "LEVELSET_TIMER_QUEUE_URL" },
  ];
  const functions: FunctionPlan[] = [
    {
      name: "reconcile",
      timeout: Math.ceil(longestRun(deadline) + QUEUE_CALLS),
      memorySize: 512,
      consumes: { queue: "work", concurrency: config.concurrency },
      sendsTo: ["work", "timer"],
      reachesCluster: true,
      environment: {
        ...endpointVariables(operator, config),
        LEVELSET_CAPACITY: String(config.concurrency * BATCH_SIZE),
      },
    },
    {
      name: "timer",
      timeout: QUEUE_CALLS,
      memorySize: 256,
      consumes: { queue: "timer", concurrency: config.concurrency },
      sendsTo: ["work", "timer"],
    },
  ];
  if (config.runIn === "lambda" && needsWebhookServer(operator, config.admission)) {
    const secret = { "Fn::Sub": `{{resolve:secretsmanager:\${${ADMISSION_SECRET}}}}` };
    functions.push({
      name: ADMISSION_FUNCTION,
      timeout: 10,
      memorySize: 512,
      // The API server cannot sign its requests.
      url: { auth: "none" },
      environment: { LEVELSET_ADMISSION_SECRET: secret },
      ...(admissionReads(operator).length > 0 && { reachesCluster: true, ownSettings: [] }),
    });
  }
  const handlers = handlerPlan(operator, config);
  return { queues: [...queues, ...handlers.queues], functions: [...functions, ...handlers.functions] };
}
