import type { Operator } from "../../model/operator.ts";
import { connectFunctions } from "../connect.ts";
import { retire } from "../retire.ts";
import type { Environment } from "../settings/settings.ts";
import { startConsumers } from "./consumers.ts";
import { type PollingHost, startPolling } from "./polling.ts";
import { type FunctionsOptions, supervise, withTracing } from "./supervision.ts";

/**
 * Polls the queues in this process, which ends itself when a run hangs or blocks. Something must start it again. The
 * program is also run again for each key that is isolated, and there this function never resolves.
 */
export async function startFunctions(
  operator: Operator,
  env: Environment,
  options: FunctionsOptions = {},
): Promise<PollingHost> {
  const { observe, around, flush, retiring, ...overrides } = await withTracing(operator, env, options);
  const functions = { ...connectFunctions(operator, env, overrides), observe, around };
  const { log, queue } = functions;
  const supervision = await supervise(functions, {
    flush,
    retire: (hung) => retire(queue, hung, log),
    retiring() {
      void stopConsumers();
      retiring?.();
    },
  });
  const consumers = await startConsumers(operator, env, log);
  let consumersStopped: Promise<void> | undefined;
  const stopConsumers = () => (consumersStopped ??= consumers.stop());
  const polling = startPolling(functions, supervision);
  return {
    problems: () => [...polling.problems(), ...consumers.problems()],
    stop: () => Promise.all([polling.stop(), stopConsumers()]).then(flush),
  };
}
