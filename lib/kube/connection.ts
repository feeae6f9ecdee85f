import http from "node:http";
import https from "node:https";
import { BlockList, isIP } from "node:net";
import { createSecureContext } from "node:tls";

export interface Connection {
  server: string;
  tls: Pick<https.AgentOptions, "ca" | "cert" | "key" | "rejectUnauthorized" | "servername">;
  headers: Record<string, string | string[]>;
  /** Set where a kubeconfig names a proxy. */
  agent?: http.Agent;
  /** When to ask the credentials again, in epoch milliseconds. */
  refreshAt: number;
}

type Environment = Readonly<Record<string, string | undefined>>;

const NEVER_PROXIED = ["localhost", "127.0.0.0/8", "::1/128"];

const familyOf = (address: string) => (isIP(address) === 6 ? "ipv6" : "ipv4");
const unbracketed = (host: string) => host.replace(/^\[(.*)\]$/, "$1");

/** By Go's rules, for which clusters' NO_PROXY is written. Node's own know no CIDR ranges. */
function isExempt(url: URL, entry: string): boolean {
  const host = unbracketed(url.hostname);
  const [, network = "", bits] = /^(.*)\/(\d+)$/.exec(entry) ?? [];
  if (isIP(network) && Number(bits) <= (isIP(network) === 6 ? 128 : 32)) {
    const range = new BlockList();
    range.addSubnet(network, Number(bits), familyOf(network));
    return range.check(host, familyOf(host));
  }
  const [, name = entry, port] = (!isIP(entry) && /^(.*):(\d+)$/.exec(entry)) || [];
  if (port !== undefined && port !== (url.port || "443")) return false;
  const domain = unbracketed(name).replace(/^\*\./, ".");
  return entry === "*" || host === domain || (!isIP(host) && host.endsWith(domain.replace(/^\.?/, ".")));
}

/** The proxy that HTTPS_PROXY and NO_PROXY give for a server. */
export function proxyFor(url: URL, env: Environment): string | undefined {
  const proxy = env.HTTPS_PROXY || env.https_proxy;
  const exempt = (env.NO_PROXY || env.no_proxy || "").toLowerCase().match(/[^,\s]+/g) ?? [];
  if (!proxy || [...NEVER_PROXIED, ...exempt].some((entry) => isExempt(url, entry))) return undefined;
  const address = proxy.includes("://") ? proxy : `http://${proxy}`;
  // The value is not quoted, since it may hold a password.
  if (!/^https?:$/.test(URL.parse(address)?.protocol ?? "")) {
    throw new Error("HTTPS_PROXY must be an http:// or https:// address. For SOCKS, set proxy-url in a kubeconfig.");
  }
  return address;
}

/** Node names a pool by all of its options, three times for each call. This agent has only one pool. */
class OneServerAgent extends https.Agent {
  override getName = () => "server";
}

export function poolFor(url: URL, { tls: { ca, cert, key, ...checks } }: Connection, env: Environment): http.Agent {
  if (url.protocol !== "https:") return new http.Agent({ keepAlive: true });
  const proxy = proxyFor(url, env);
  return new OneServerAgent({
    ...checks,
    // Given the certificates themselves, the agent would parse them for each connection and hash them for each call.
    secureContext: createSecureContext({ ca, cert, key }),
    keepAlive: true,
    ...(proxy && { proxyEnv: { HTTPS_PROXY: proxy } }),
  });
}
