import { dirname, join } from "node:path";
import type { RunningService } from "../dev-setup.ts";
import { findKubernetesPrograms } from "../kubernetes-programs.ts";
import { onPath } from "../programs.js";
import { shellWord } from "../shell.ts";
import type { DevCluster } from "./cluster.ts";
import type { Installed } from "./install-process.ts";

interface GreetingOptions {
  installed: Installed;
  cluster: DevCluster;
  dir: string;
  services: Map<string, RunningService>;
  module: string;
  reloads: boolean;
  inspectPort: number | undefined;
}

/** What `levelset dev` prints once it serves. Scripts wait for the line that starts with "Ready". */
export async function greeting(options: GreetingOptions): Promise<string> {
  const { installed, cluster, dir, services, module, reloads, inspectPort } = options;
  const lacksKubectl = onPath("kubectl").length === 0 && !cluster.existingCrds;
  const kubectl = lacksKubectl && dirname((await findKubernetesPrograms()).kubectl);
  const facts = [
    ...[...services].map(([name, { summary = "running" }]) => `${name}: ${summary}`),
    ...installed.endpoints.map(([name, url]) => `Endpoint ${name}: ${url}`),
    `Logs: ${join(dir, "logs")}`,
    reloads && `Saving a file in ${dirname(module)} reloads the operator.`,
    inspectPort && `A debugger can attach to the functions at 127.0.0.1:${inspectPort}.`,
    installed.keptCrds.length > 0 &&
      `These CRDs were already there, and stay as they are: ${installed.keptCrds.join(", ")}.`,
    !installed.isAdmissionReached &&
      "Admission is off, because this API server cannot reach 127.0.0.1 here. Invalid objects say so in their status.",
  ];
  const lines = [
    `Ready: operator ${installed.name} is running against ${cluster.server}. Ctrl-C stops it.`,
    ...facts,
    "",
    "To use kubectl, in another terminal:",
    `  export KUBECONFIG=${shellWord(cluster.kubeconfig)}`,
    kubectl && `  export PATH=${shellWord(kubectl)}:"$PATH"`,
  ];
  return `${lines.filter((line) => typeof line === "string").join("\n  ")}\n`;
}
