import type { Command } from "commander";
import { withPackages } from "../dev/on-demand.ts";
import { examples } from "./help.ts";

export function registerImport(program: Command): void {
  program
    .command("import")
    .description("write typed kinds for other people's CRDs")
    .argument("<sources...>", "files or folders of CRDs, - for standard input, or kinds and API groups of the cluster")
    .option("-o, --output <file>", "write that file, in place of standard output")
    .option("--api-version <version>", "such as v1beta1 (default: each kind's preferred version)")
    .option("--context <name>", "the kubeconfig context to use")
    .option("--kubeconfig <file>", "in place of $KUBECONFIG or ~/.kube/config")
    .addHelpText(
      "after",
      examples({
        "From a file": "levelset import cert-manager.crds.yaml -o functions/cert-manager.ts",
        "A whole API group, from the cluster": "levelset import gateway.networking.k8s.io -o functions/gateway.ts",
      }),
    )
    .action(async (sources, flags) => {
      const { importKinds } = await withPackages("import", () => import("./import/run.ts"));
      await importKinds(sources, flags);
    });
}
