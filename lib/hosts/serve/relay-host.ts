import type { Operator } from "../../model/operator.ts";
import { pulseEntry } from "../../queue/pulse.ts";
import { Relay, type RelayState } from "../../relay/relay.ts";
import { connectRelay } from "../connect.ts";
import { chosenOf, type Environment, readListening, readLogLevel } from "../settings/settings.ts";
import { jsonLogger } from "../telemetry/log.ts";
import { probesApp, type Readiness } from "../telemetry/probes.ts";
import { relayMetrics } from "../telemetry/prometheus.ts";
import { startTracing } from "../telemetry/tracing.ts";
import { listen } from "./listen.ts";
import { runAsProcess, type Stoppable } from "./process.ts";

export interface RelayHost extends Stoppable {
  state(): RelayState;
  readiness(): Readiness;
}

const PULSE_RETRY_MS = 2000;

/** Starts a relay, with its traces and its pulse. */
export async function startRelay(operator: Operator, env: Environment): Promise<RelayHost> {
  const options = connectRelay(operator, env);
  const { pulseQueue, log, settings } = options;
  const tracing = await startTracing(`${operator.name}-relay`, env, log);
  const relay = new Relay({ ...options, startTrace: tracing?.startTrace });
  let pulseProblem = settings.pulse > 0 ? "SQS has yet to take the first pulse." : undefined;
  let nextPulse: NodeJS.Timeout | undefined;
  let isStopped = false;

  async function pulse(): Promise<void> {
    const { spinning, problems, objects, started } = relay.state();
    const failing = objects.filter(({ ready }) => ready === "False").reduce((sum, { count }) => sum + count, 0);
    const notReady = started ? failing : undefined;
    const entry = pulseEntry({ spinning: spinning.length, problems: problems.length, notReady });
    const [error] = (await pulseQueue.send([entry])).values();
    if (error && error.message !== pulseProblem) log.error(error.message);
    pulseProblem = error?.message;
    if (!isStopped) nextPulse = setTimeout(pulse, error ? PULSE_RETRY_MS : settings.pulse * 1000);
  }
  if (settings.pulse > 0) void pulse();

  return {
    state: () => relay.state(),
    // Readiness keeps a rollout from replacing a working relay with a broken one. One missing kind is not broken.
    readiness() {
      const { started, watches, problems } = relay.state();
      const isBlind = watches.length > 0 && watches.every(({ problem }) => problem);
      return {
        ready: started && !isBlind && !pulseProblem && !isStopped,
        problems: [...new Set([...problems, ...(pulseProblem ? [pulseProblem] : [])])],
      };
    },
    async stop() {
      isStopped = true;
      clearTimeout(nextPulse);
      await relay.stop();
      await tracing?.flush();
      options.close();
    },
  };
}

/**
 * Runs the relay as this process, with /healthz, /readyz and /metrics. It drains on SIGTERM.
 *
 * @example
 * await runRelay(operator);
 */
export async function runRelay(operator: Operator): Promise<void> {
  const { env } = process;
  await runAsProcess(async () => {
    const { host, port } = readListening(env);
    const relay = await startRelay(chosenOf(operator, env), env);
    const app = probesApp(relayMetrics(relay.state), relay.readiness);
    await listen({ name: "probes and metrics", app, host, port }, jsonLogger(readLogLevel(env)));
    return relay;
  });
}
