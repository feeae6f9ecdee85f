import { promises as fs } from "node:fs";
import { isIPv6 } from "node:net";
import { join } from "node:path";
import * as z from "zod";
import { type Credentials, kubeconfigCredentials, tokenCredentials } from "../../kube/credentials.ts";
import { clientOptions, keysIn } from "./aws.ts";
import { readStoredSecret, storedSecretArn } from "./secret-store.ts";
import { type Environment, parseEnvironment, SettingsError } from "./settings.ts";

export const clusterUrl = z.url({ protocol: /^https$/, error: "expected the https:// address of the API server" });

const server = z.object({
  LEVELSET_CLUSTER_URL: clusterUrl,
  LEVELSET_CLUSTER_CA: z
    .string()
    .transform((text) => (text.includes("-----") ? text : Buffer.from(text, "base64").toString()))
    .refine((pem) => pem.includes("-----BEGIN CERTIFICATE-----"), "expected a PEM certificate, as it is or in base64")
    .optional(),
});

function eks(env: Environment): Credentials {
  const given = parseEnvironment(server.extend({ LEVELSET_EKS_CLUSTER: z.string(), AWS_REGION: z.string() }), env);
  const cluster = { name: given.LEVELSET_EKS_CLUSTER, region: given.AWS_REGION };
  const access = { ...cluster, server: given.LEVELSET_CLUSTER_URL, ca: given.LEVELSET_CLUSTER_CA };
  const identify = async () => keysIn(env) ?? (await import("@aws-sdk/credential-provider-node")).defaultProvider()();
  // Other clusters need not load the signer.
  const signed = async () => (await import("../../kube/eks.ts")).eksCredentials(access, identify)();
  if (given.LEVELSET_CLUSTER_CA) return signed;
  // EKS rotates a cluster's CA, so it is read anew with each token. If that fails, the last one stays in use.
  let ca: string | undefined;
  return async () => {
    const { readClusterCa } = await import("./eks-ca.ts");
    ca = await readClusterCa(clientOptions(env, "EKS"), cluster.name).catch(
      (cause: unknown) =>
        ca ?? Promise.reject(new Error(`Cannot read the CA of the cluster ${cluster.name}`, { cause })),
    );
    return { ...(await signed()), tls: { ca } };
  };
}

function storedToken(env: Environment): Credentials {
  const given = parseEnvironment(server.extend({ LEVELSET_TOKEN_FROM: storedSecretArn }), env);
  return tokenCredentials(given.LEVELSET_CLUSTER_URL, async () => ({
    token: await readStoredSecret(given.LEVELSET_TOKEN_FROM, env),
    ca: given.LEVELSET_CLUSTER_CA,
  }));
}

function storedKubeconfig(env: Environment): Credentials {
  const arn = parseEnvironment(z.object({ LEVELSET_KUBECONFIG_FROM: storedSecretArn }), env).LEVELSET_KUBECONFIG_FROM;
  return kubeconfigCredentials(async (config) => {
    const text = await readStoredSecret(arn, env);
    try {
      config.loadFromString(text);
    } catch {
      // The parser's own message would quote the secret.
      throw new Error(`${arn} does not hold a kubeconfig. Store the output of: kubectl config view --minify --flatten`);
    }
  });
}

/** Not through client-node, whose modules would be a large part of the relay's memory. */
function serviceAccount(env: Environment, host: string): Credentials {
  const dir = env.LEVELSET_SERVICE_ACCOUNT_DIR || "/var/run/secrets/kubernetes.io/serviceaccount";
  const read = (file: string) => fs.readFile(join(dir, file), "utf8");
  const url = `https://${isIPv6(host) ? `[${host}]` : host}:${env.KUBERNETES_SERVICE_PORT || 443}`;
  return tokenCredentials(url, async () => ({ token: await read("token"), ca: await read("ca.crt") }));
}

/** A host never falls back on ~/.kube/config, which could be any cluster. */
export function credentialsFrom(env: Environment): Credentials {
  const { KUBECONFIG: file, KUBERNETES_SERVICE_HOST: host } = env;
  if (env.LEVELSET_EKS_CLUSTER) return eks(env);
  if (env.LEVELSET_TOKEN_FROM) return storedToken(env);
  if (env.LEVELSET_KUBECONFIG_FROM) return storedKubeconfig(env);
  if (file) return kubeconfigCredentials((config) => config.loadFromFile(file));
  if (host) return serviceAccount(env, host);
  throw new SettingsError(
    "Bad settings. No cluster is named: set LEVELSET_EKS_CLUSTER, LEVELSET_KUBECONFIG_FROM, LEVELSET_TOKEN_FROM or KUBECONFIG, or run in a pod.",
  );
}
