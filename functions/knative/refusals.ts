import { BlockList, isIP } from "node:net";
import { ownTarget } from "./addresses.ts";
import type { Settings } from "./settings.ts";

/**
 * Prefixes of IPv6 addresses that embed an IPv4 one: compatible, translated and NAT64. BlockList handles ::ffff:
 * itself.
 */
const IPV4_PREFIXES = ["::", "::ffff:0:", "64:ff9b::", "64:ff9b:1::"];

function blockList(ipv4: string[], ipv6: string[]): BlockList {
  const list = new BlockList();
  for (const [address = "", bits] of ipv4.map((range) => range.split("/"))) {
    list.addSubnet(address, Number(bits), "ipv4");
    for (const prefix of IPV4_PREFIXES) list.addSubnet(prefix + address, 96 + Number(bits), "ipv6");
    const hex = Buffer.from(address.split(".").map(Number)).toString("hex");
    const sixToFour = `2002:${hex.slice(0, 4)}:${hex.slice(4)}::`;
    list.addSubnet(sixToFour, 16 + Number(bits), "ipv6");
  }
  for (const [address = "", bits] of ipv6.map((range) => range.split("/")))
    list.addSubnet(address, Number(bits), "ipv6");
  return list;
}

/** Link-local ranges, then the metadata services that lie outside them: Alibaba, Azure and Oracle; AWS, Google, Oracle, Linode and Scaleway. */
const METADATA = blockList(
  ["169.254.0.0/16", "100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32"],
  [
    "fe80::/10",
    "fd00:ec2::/32",
    "fd20:ce::254/128",
    "fd00:c1::a9fe:a9fe/128",
    "fd00:a9fe:a9fe::1/128",
    "fd00:42::42/128",
  ],
);
/** A connection to the unspecified address reaches this machine too. */
const LOOPBACK = blockList(["127.0.0.0/8", "0.0.0.0/8"], ["::/127"]);

/** Why events may not go to an IP address, or undefined if they may. */
export function addressRefusal(
  address: string,
  { LEVELSET_LOCAL }: Pick<Settings, "LEVELSET_LOCAL">,
): string | undefined {
  const [plain = ""] = address.split("%");
  if (!isIP(plain)) return `${address} is not an IP address.`;
  const family = isIP(plain) === 6 ? "ipv6" : "ipv4";
  if (METADATA.check(plain, family))
    return `${address} is a link-local or metadata address, to which no event is sent.`;
  if (!LEVELSET_LOCAL && LOOPBACK.check(plain, family))
    return `${address} is a loopback address, which is allowed only under \`levelset dev\`.`;
  return undefined;
}

/** Why events of a namespace cannot go to a URL, as far as that shows without a look-up. */
export function urlRefusal(uri: string, namespace: string | undefined, settings: Settings): string | undefined {
  const isLambda = settings.AWS_LAMBDA_FUNCTION_NAME !== undefined;
  const target = ownTarget(uri, settings);
  if (target) {
    // Elsewhere the ingress is open to every pod anyway. On Lambda, this would get round its authentication.
    const isCrossNamespace = isLambda && target.namespace !== namespace && !settings.KNATIVE_CROSS_NAMESPACE_REFERENCES;
    return isCrossNamespace
      ? `${uri} is in namespace ${target.namespace}. To allow that, set KNATIVE_CROSS_NAMESPACE_REFERENCES=true on the operator.`
      : undefined;
  }
  const host = new URL(uri).hostname.replace(/^\[|[\].]$/g, "");
  if (isIP(host)) return addressRefusal(host, settings);
  if (!settings.LEVELSET_LOCAL && /(^|\.)localhost$/.test(host))
    return `${host} is a loopback name, which is allowed only under \`levelset dev\`.`;
  const isClusterLocal =
    !host.includes(".") || host.endsWith(".svc") || host.endsWith(`.${settings.KNATIVE_CLUSTER_DOMAIN}`);
  return isLambda && isClusterLocal
    ? `${host} is a name within the cluster, which Lambda cannot reach. Use an address that it can, or run the operator in the cluster with \`levelset serve\`.`
    : undefined;
}
