import { startFunctions } from "../hosts/polling/functions-host.ts";
import type { FunctionsOptions } from "../hosts/polling/supervision.ts";
import { serveEndpoints } from "../hosts/serve/endpoints.ts";
import { runAsProcess } from "../hosts/serve/process.ts";
import { isWorker, runWorker } from "../hosts/serve/worker.ts";
import { isStandalone, readLogLevel } from "../hosts/settings/settings.ts";
import { startReplica } from "../hosts/standalone/replica.ts";
import { withoutSqs } from "../hosts/standalone/without-sqs.ts";
import { jsonLogger } from "../hosts/telemetry/log.ts";
import type { Operator } from "../model/operator.ts";

/** Runs the functions and endpoints in this process, or a whole replica if the settings say standalone. */
export async function runLocalFunctions(operator: Operator, options: FunctionsOptions = {}): Promise<void> {
  const { env } = process;
  if (isWorker()) return runWorker(operator, options);
  const log = jsonLogger(readLogLevel(env));
  const ended = (how: string) => log.error(`The process that runs the controllers ${how}, and is being started again.`);
  await runAsProcess(async () => {
    const functions = isStandalone(env)
      ? await startReplica(operator, env, { ran() {}, ended })
      : // The process that replaces this one needs the endpoints' ports.
        await startFunctions(operator, env, { ...options, retiring: () => void endpoints.stop() });
    const endpoints = await serveEndpoints(isStandalone(env) ? withoutSqs(operator) : operator, env, log);
    return { stop: () => endpoints.stop().then(functions.stop) };
  });
}
