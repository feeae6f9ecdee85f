import { type Handler, variableOf } from "../lib/model/handlers.ts";
import type { Seconds } from "../lib/model/object.ts";
import type { Operator } from "../lib/model/operator.ts";
import type { Config } from "./config.ts";
import type { FunctionPlan, Plan } from "./plan-types.ts";
import { attribute, idOf, type Value } from "./template.ts";

const ENDPOINT_TIMEOUT: Seconds = 30;
/** For starting, and for the calls to SQS around a batch. */
const SLACK: Seconds = 10;

/** The variables that tell controllers and consumers where the endpoints are, unless the user has named a domain. */
export function endpointVariables({ endpoints = [] }: Operator, { settings }: Config): Record<string, Value> {
  const unnamed = endpoints.filter((each) => !Object.hasOwn(settings, variableOf(each, "URL")));
  return Object.fromEntries(
    unnamed.map((each) => [variableOf(each, "URL"), attribute(`${idOf(each.name)}LambdaFunctionUrl`, "FunctionUrl")]),
  );
}

/** A function for each endpoint, and a function and a queue for each consumer. */
export function handlerPlan(operator: Operator, config: Config): Plan {
  const { endpoints = [], consumers = [] } = operator;
  const stray = config.openEndpoints.find((name) => !endpoints.some((each) => each.name === name));
  if (stray) throw new Error(`levelset.openEndpoints: the operator has no endpoint named ${stray}.`);
  const common = ({ name, sends, settings }: Handler) =>
    ({
      name,
      memorySize: 512,
      sendsTo: sends.map((each) => each.name),
      reachesCluster: true,
      ownSettings: Object.keys(settings?.shape ?? {}),
    }) as const;
  const served = endpoints.map(
    (each): FunctionPlan => ({
      ...common(each),
      timeout: ENDPOINT_TIMEOUT,
      url: { auth: config.openEndpoints.includes(each.name) ? "none" : "iam" },
    }),
  );
  const consuming = consumers.map(
    (each): FunctionPlan => ({
      ...common(each),
      // A consumer makes a long delay from several short ones, by sending to its own queue.
      sendsTo: [...new Set([each, ...each.sends].map(({ name }) => name))],
      sendsToDeadLettersOf: each.sends.map(({ name }) => name),
      timeout: Math.ceil(each.timeout + SLACK),
      consumes: { queue: each.name, concurrency: config.concurrency },
      environment: endpointVariables(operator, config),
    }),
  );
  return {
    queues: consumers.map((each) => ({ name: each.name, durable: true, variable: variableOf(each, "QUEUE_URL") })),
    functions: [...served, ...consuming],
  };
}
