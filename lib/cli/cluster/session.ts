import { Client } from "../../kube/client.ts";
import { KubeConfig } from "../../kube/client-node.ts";
import { kubeconfigCredentials } from "../../kube/credentials.ts";
import { ApiError, hasCode } from "../../kube/errors.ts";
import { httpTransport, type Transport } from "../../kube/transport.ts";
import { describeError } from "../../model/text.ts";
import { Discovery } from "./discovery.ts";
import type { ClusterFlags } from "./flags.ts";
import { loadKubeconfig } from "./kubeconfig.ts";
import { escapeLine, progress } from "./terminal.ts";

/** How many calls one command has in flight. */
export const PARALLEL = { concurrency: 10 };

/** A cluster, reached as the user. */
export interface Session {
  flags: ClusterFlags;
  transport: Transport;
  client: Client;
  discovery: Discovery;
  context: string;
  server: string;
  /** From `-n`, else the context's, else `default`. */
  namespace: string;
}

/** The usual message for a 403 advises fixing the operator's role, but the CLI runs with the user's own rights. */
function asUser(transport: Transport): Transport {
  return {
    ...transport,
    request: (call) =>
      transport.request(call).catch((error: unknown) => {
        if (hasCode(error, 403)) error.message = error.detail;
        throw error;
      }),
  };
}

/**
 * Runs a command against the cluster that its flags name. An error's message gets its causes, and is escaped for the
 * terminal.
 */
export async function withSession(flags: ClusterFlags, run: (session: Session) => Promise<void>): Promise<void> {
  const config = new KubeConfig();
  loadKubeconfig(config, flags);
  const transport = asUser(httpTransport(kubeconfigCredentials((fresh) => loadKubeconfig(fresh, flags))));
  const context = config.currentContext;
  try {
    await run({
      flags,
      transport,
      client: new Client(transport, "levelset.cli"),
      discovery: new Discovery(transport),
      context,
      server: config.getCurrentCluster()?.server ?? "",
      namespace: flags.namespace || config.getContextObject(context)?.namespace || "default",
    });
  } catch (error) {
    if (error instanceof ApiError || (error instanceof Error && error.constructor === Error)) {
      error.message = escapeLine(describeError(error));
    }
    throw error;
  } finally {
    progress();
    transport.close();
  }
}
