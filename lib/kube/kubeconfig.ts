import { readFile } from "node:fs/promises";
import type { Agent } from "node:http";
import type { RequestOptions } from "node:https";
import { resolve } from "node:path";
import type { ConfigOptions, User } from "@kubernetes/client-node/dist/config_types.js";
import { ExecAuth } from "@kubernetes/client-node/dist/exec_auth.js";
import { load } from "js-yaml";
import { KubeConfig } from "./client-node.ts";
import type { Connection } from "./connection.ts";

/** What client-go reads of a user, and client-node does not. */
interface MoreOfUser {
  tokenFile?: string;
  "as-uid"?: string;
  "as-groups"?: string[];
  "as-user-extra"?: Record<string, string[]>;
}

type WholeUser = User & { more?: MoreOfUser };

export class Kubeconfig extends KubeConfig {
  override loadFromString(text: string, options?: Partial<ConfigOptions>): void {
    super.loadFromString(text, options);
    const { users } = load(text) as { users?: ({ name?: string; user?: MoreOfUser } | null)[] };
    for (const user of this.users as WholeUser[]) user.more = users?.find((each) => each?.name === user.name)?.user;
  }

  override makePathsAbsolute(directory: string): void {
    super.makePathsAbsolute(directory);
    for (const { more } of this.users as WholeUser[]) {
      if (more?.tokenFile) more.tokenFile = resolve(directory, more.tokenFile);
    }
  }
}

/** A user's exec plugin, which remembers its answer until that expires. */
export interface Plugin {
  command: string;
  auth: ExecAuth;
}

function impersonation({ impersonateUser, more = {} }: WholeUser): Connection["headers"] {
  if (!impersonateUser) return {};
  const extras = Object.entries(more["as-user-extra"] ?? {});
  return {
    ...(more["as-uid"] && { "Impersonate-Uid": more["as-uid"] }),
    ...(more["as-groups"] && { "Impersonate-Group": more["as-groups"] }),
    ...Object.fromEntries(extras.map(([key, values]) => [`Impersonate-Extra-${encodeURIComponent(key)}`, values])),
  };
}

/** As in client-go, the file wins over a token beside it for as long as it can be read. */
async function tokenOf({ token, more }: WholeUser): Promise<string | undefined> {
  if (!more?.tokenFile) return token;
  const text = await readFile(more.tokenFile, "utf8").catch((cause: unknown) => {
    if (token) return token;
    throw new Error("Cannot read the kubeconfig's tokenFile", { cause });
  });
  return text.trim();
}

/** The way to the current context's cluster. `last` is the plugin that the previous call gave. */
export async function connectionOf(config: KubeConfig, last: Plugin | undefined) {
  const cluster = config.getCurrentCluster();
  if (!cluster) throw new Error(`The kubeconfig has no cluster for the context "${config.getCurrentContext() ?? ""}".`);
  const user: WholeUser = config.getCurrentUser() ?? { name: "" };
  const token = await tokenOf(user);
  const options: RequestOptions & Pick<Connection, "headers"> = { headers: impersonation(user) };
  const command = JSON.stringify([cluster.server, user.exec]);
  const plugin = last?.command === command ? last : { command, auth: new ExecAuth() };
  if (user.exec && !token) await plugin.auth.applyAuthentication(user, options);
  // The config's own ExecAuth is as new as the config, and would run the plugin on every reading.
  config.users = config.users.map((each) => (each === user ? { ...user, token, exec: undefined } : each));
  await config.applyToHTTPSOptions(options);
  const { ca, cert, key, rejectUnauthorized = true, servername, headers, agent } = options;
  const connection = {
    server: cluster.server,
    tls: { ca, cert, key, rejectUnauthorized, servername },
    headers,
    ...(cluster.proxyUrl && { agent: agent as Agent }),
  };
  return { connection, plugin };
}
