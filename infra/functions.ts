import { type Config, isEks } from "./config.ts";
import { checkVariables, clusterVariables, configOf, sharedSettings } from "./environment.ts";
import type { Network } from "./network.ts";
import { BATCH_SIZE } from "./plan.ts";
import type { FunctionPlan, Plan } from "./plan-types.ts";
import { queueArn, queueVariables } from "./queues.ts";
import { roleId } from "./roles.ts";
import type { FunctionConfig, Provider } from "./serverless-yml.ts";

const LONGEST_NAME = 64;

/** The plan with what serverless.yml says of its functions, and with the user's own functions. */
export function withUserFunctions(plan: Plan, given: Record<string, FunctionConfig>, provider: Provider): Plan {
  const planned = plan.functions.map((each) => {
    const { timeout = each.timeout, rights = [], wakes } = given[each.name] ?? {};
    if (each.consumes && timeout < each.timeout) {
      throw new Error(`functions.${each.name}.timeout: expected at least ${each.timeout}, which one batch may take.`);
    }
    const sendsTo = [...new Set([...(each.sendsTo ?? []), ...(wakes ? ["work"] : [])])];
    return { ...each, timeout, rights, sendsTo };
  });
  const names = planned.map(({ name }) => name);
  const own = Object.entries(given)
    .filter(([name]) => !names.includes(name))
    .map(([name, { handler, rights, wakes }]): FunctionPlan => {
      if (!handler) throw new Error(`functions.${name} needs a handler, since it is none of ${names.join(", ")}.`);
      const { timeout = 10, memorySize = 256 } = provider;
      return { name, handler, timeout, memorySize, rights, sendsTo: wakes ? ["work"] : [] };
    });
  return { ...plan, functions: [...planned, ...own] };
}

interface Context {
  stack: string;
  plan: Plan;
  config: Config;
  provider: Provider;
  network: Network | undefined;
}

/** A planned function as the Serverless CLI takes it. What the user wrote for it wins. */
export function functionConfig(planned: FunctionPlan, given: FunctionConfig, around: Context): FunctionConfig {
  const { stack, plan, config, provider } = around;
  const { name, consumes, sendsTo = [], reachesCluster, url } = planned;
  const fullName = given.name ?? `${stack}-${name}`;
  if (fullName.length > LONGEST_NAME) {
    throw new Error(`Lambda allows ${LONGEST_NAME} characters in the name ${fullName}. Choose a shorter stage.`);
  }
  if (given.role && reachesCluster && isEks(config)) {
    throw new Error(`functions.${name}.role would have no access entry. Add to functions.${name}.rights instead.`);
  }
  const network = reachesCluster ? around.network : undefined;
  const used = plan.queues.filter((queue) => queue.name === consumes?.queue || sendsTo.includes(queue.name));
  const environment = {
    LEVELSET_STACK: stack,
    ...queueVariables(used),
    ...(reachesCluster ? clusterVariables(configOf(planned, config)) : sharedSettings(config)),
    ...network?.environment,
    ...planned.environment,
    ...given.environment,
  };
  checkVariables(name, { ...provider.environment, ...environment });
  const source = consumes && {
    arn: queueArn(consumes.queue),
    batchSize: BATCH_SIZE,
    functionResponseType: "ReportBatchItemFailures",
    maximumConcurrency: consumes.concurrency,
  };
  return {
    name: fullName,
    handler: planned.handler ?? `functions/${name}.handler`,
    timeout: planned.timeout,
    memorySize: planned.memorySize,
    // With a name or a GetAtt, the CLI adds a DependsOn that cfn-lint calls needless.
    role: { "Fn::Sub": `\${${roleId(name)}.Arn}` },
    // Retries and timers are a chain through SQS, which Lambda would cut after 16 links.
    ...(consumes && { recursiveLoop: "Allow" }),
    ...(network && { vpc: network.vpc }),
    ...(url && { url: url.auth === "iam" ? { authorizer: "aws_iam" } : true }),
    ...(config.kmsKey && { kmsKeyArn: config.kmsKey }),
    ...given,
    environment,
    events: [...(source ? [{ sqs: source }] : []), ...(given.events ?? [])],
  };
}
