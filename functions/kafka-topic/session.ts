import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { TopicAdmin } from "./admin.ts";
import type { Connections, Security } from "./connections.ts";
import type { TopicFinalizeContext, TopicReconcileContext } from "./context.ts";
import { type Credentials, credentialsOf, UnreadableCredentials } from "./credentials.ts";
import { KafkaFailure } from "./failure.ts";
import type { Refusal } from "./ownership.ts";
import type { Cluster } from "./settings.ts";

/** Within the default deadline, so that status can name Kafka as the cause. */
const TIMEOUT_SECONDS = 20;
const RETRY_SECONDS = 15;
const PAUSES_MS = [100, 400, 1000];

/** Open connections by cluster, kept for the life of the process. */
const open = new WeakMap<Cluster, { credentials: Credentials; connections: Promise<Connections> }>();

async function saslOf({ sasl }: Cluster, password: string | undefined): Promise<Security["sasl"]> {
  if (sasl?.mechanism !== "AWS_MSK_IAM") return sasl && { ...sasl, password };
  const { mskTokens } = await import("./msk-iam.ts");
  return { mechanism: "OAUTHBEARER", token: mskTokens(sasl.region) };
}

async function connect(cluster: Cluster, { password, ...tls }: Credentials): Promise<Connections> {
  const { Connections } = await import("./connections.ts");
  return new Connections(cluster.bootstrapServers, { tls: cluster.tls && tls, sasl: await saslOf(cluster, password) });
}

function connectionsTo(cluster: Cluster, credentials: Credentials): Promise<Connections> {
  const known = open.get(cluster);
  if (known && isDeepStrictEqual(known.credentials, credentials)) return known.connections;
  // Runs may still be using the old connections, which close once they are idle.
  const connections = connect(cluster, credentials);
  open.set(cluster, { credentials, connections });
  return connections;
}

/** An idle connection may have been dropped, and a broker's metadata may lag behind a recent change. */
function isRetryable(error: unknown): boolean {
  return error instanceof KafkaFailure && (error.category !== "refused" || error.code === "INVALID_PARTITIONS");
}

async function withRetries<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  for (const pause of PAUSES_MS) {
    try {
      return await work();
    } catch (error) {
      if (!isRetryable(error) || signal.aborted) throw error;
      await sleep(pause);
    }
  }
  return work();
}

/**
 * Runs `work` on a topic, with retries. If Kafka stays unavailable, the run ends with Ready Unknown and is requeued.
 * Resolves to a refusal from Kafka or from `work`, if any.
 */
export async function withTopic(
  ctx: TopicReconcileContext | TopicFinalizeContext,
  cluster: Cluster,
  name: string,
  work: (admin: TopicAdmin) => Promise<Refusal | undefined>,
): Promise<Refusal | undefined> {
  const timeout = new AbortController();
  const timer = setTimeout(() => timeout.abort(new Error("Kafka did not answer in time")), TIMEOUT_SECONDS * 1000);
  const signal = AbortSignal.any([ctx.signal, timeout.signal]);
  try {
    const connections = await connectionsTo(cluster, await credentialsOf(cluster, ctx, name));
    const { TopicAdmin } = await import("./admin.ts");
    return await withRetries(signal, () => work(new TopicAdmin(connections, cluster.name, name, signal)));
  } catch (error) {
    if (error instanceof UnreadableCredentials) return { reason: "CredentialsUnreadable", message: error.message };
    if (!(error instanceof KafkaFailure)) throw error;
    if (error.category === "refused") return { reason: "KafkaError", message: error.message };
    return ctx.wait("KafkaError", RETRY_SECONDS, `${error.message} It is tried again until Kafka answers.`);
  } finally {
    clearTimeout(timer);
  }
}
