import { promises as fs } from "node:fs";
import { createSecureContext } from "node:tls";
import { Secret } from "levelset";
import type { TopicFinalizeContext, TopicReconcileContext } from "./context.ts";
import type { Cluster, Source } from "./settings.ts";

export type Credentials = Partial<Record<"ca" | "cert" | "key" | "password", string>>;

/** A Secret or file that the settings name is absent, or holds something else. */
export class UnreadableCredentials extends Error {
  override name = "UnreadableCredentials";
}

async function bytesOf(
  source: Source,
  ctx: TopicReconcileContext | TopicFinalizeContext,
  purpose: string,
  leftBehind: string,
): Promise<Buffer> {
  if ("file" in source) {
    return fs.readFile(source.file).catch((error: Error) => {
      throw new UnreadableCredentials(`Cannot read ${purpose}: ${error.message}.`);
    });
  }
  const { secret: name, namespace, key } = source;
  // In `finalize`, use `ctx.need`: a terminating namespace may delete the Secret first, and must not wait for it.
  const secret = await ("leave" in ctx
    ? ctx.need(Secret, name, { namespace, leftBehind })
    : ctx.get(Secret, name, { namespace }));
  const value = secret?.data?.[key];
  if (typeof value === "string") return Buffer.from(value, "base64");
  const cause = secret ? `has no key ${key}` : "does not exist";
  throw new UnreadableCredentials(`Cannot read ${purpose}: Secret ${namespace}/${name} ${cause}.`);
}

/** A pair that TLS refuses would leave a connection in the client's pool that never opens and never fails. */
function checkKeyPair({ name }: Cluster, { cert, key }: Credentials): void {
  try {
    createSecureContext({ cert, key });
  } catch (error) {
    throw new UnreadableCredentials(
      `Cannot use the cert and key for Kafka cluster ${name}: ${(error as Error).message}. The key must be the certificate's own, with no passphrase.`,
    );
  }
}

/** Read in every run, so that a rotated password or certificate is used at once. */
export async function credentialsOf(
  cluster: Cluster,
  ctx: TopicReconcileContext | TopicFinalizeContext,
  topic: string,
): Promise<Credentials> {
  const { tls, sasl } = cluster;
  const sources = { ...tls, password: sasl && "password" in sasl ? sasl.password : undefined };
  const credentials: Credentials = {};
  for (const part of ["ca", "cert", "key", "password"] as const) {
    const source = sources[part];
    if (!source) continue;
    const purpose = `the ${part} for Kafka cluster ${cluster.name}`;
    // Editors and `echo` end a file with a line break, which is no part of a password.
    const text = new TextDecoder()
      .decode(await bytesOf(source, ctx, purpose, `topic ${topic} in cluster ${cluster.name}`))
      .replace(/\r?\n$/, "");
    if (part === "password" ? ["\0", "\ufffd"].some((mark) => text.includes(mark)) : !text.includes("-----BEGIN ")) {
      throw new UnreadableCredentials(
        `Cannot read ${purpose}: it is not ${part === "password" ? "" : "PEM in "}UTF-8.`,
      );
    }
    if (text === "") throw new UnreadableCredentials(`Cannot read ${purpose}: it is empty.`);
    credentials[part] = text;
  }
  if (credentials.key) checkKeyPair(cluster, credentials);
  return credentials;
}
