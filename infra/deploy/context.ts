import { loadKubeconfig } from "../../lib/cli/cluster/kubeconfig.ts";
import { KubeConfig } from "../../lib/kube/client-node.ts";
import type { Target } from "./target.ts";

const isEksEndpoint = (server: string) =>
  /\.(eks\.amazonaws\.com(\.cn)?|api\.aws)$/.test(URL.parse(server)?.hostname ?? "");

/** The kubeconfig's context for the stack's cluster, whose API server is `server`. The current one may be any other. */
export function contextFor({ config, aws }: Target, server: string | undefined, given: string | undefined) {
  const kubeconfig = new KubeConfig();
  loadKubeconfig(kubeconfig, { context: given });
  const serverOf = (context: string) =>
    kubeconfig.getCluster(kubeconfig.getContextObject(context)?.cluster ?? "")?.server ?? "https://none.invalid";
  const leadsThere = (context: string) => server && URL.parse(serverOf(context))?.origin === new URL(server).origin;
  if (given) {
    // A context that goes through a tunnel or a proxy has another address, and cannot be checked.
    if (server && !leadsThere(given) && isEksEndpoint(serverOf(given))) {
      throw new Error(`The context ${given} is for ${serverOf(given)}, but the stack's cluster is at ${server}.`);
    }
    return given;
  }
  if (!server) throw new Error("With kubeconfigFrom, --apply needs --context, to know which cluster to change.");
  const found = [kubeconfig.currentContext, ...kubeconfig.contexts.map(({ name }) => name)].find(leadsThere);
  if (found) return found;
  const add = config.cluster
    ? `, or run:\n  aws eks update-kubeconfig --region ${aws.region} --name ${config.cluster}`
    : ".";
  throw new Error(`No context of your kubeconfig is for the cluster at ${server}. Name one with --context${add}`);
}
