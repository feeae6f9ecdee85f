import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Command } from "commander";
import { examples } from "./help.ts";
import { findProject, loadOperator } from "./project.ts";

const SEMVER = /^\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$/;

const textOf = (path: string) => (existsSync(path) ? new TextDecoder().decode(readFileSync(path)) : undefined);

async function chart(dir: string, flags: { image?: string; version?: string }): Promise<void> {
  const project = findProject();
  const [operator, { chartFor, GENERATED_ANNOTATION }, { declaredSettings }] = await Promise.all([
    loadOperator(project),
    import("../manifests/chart/chart.ts"),
    import("../manifests/chart/settings.ts"),
  ]);
  const version = flags.version ?? JSON.parse(textOf(join(project.root, "package.json")) ?? "{}").version ?? "0.1.0";
  if (!SEMVER.test(version)) throw new Error(`A chart's --version is like 1.2.3. Got ${JSON.stringify(version)}.`);
  const isTaken = existsSync(dir) && readdirSync(dir).some((name) => !name.startsWith("."));
  if (isTaken && !textOf(join(dir, "Chart.yaml"))?.includes(GENERATED_ANNOTATION)) {
    throw new Error(`${dir} holds files that \`levelset chart\` did not write. Name an empty or a new folder.`);
  }
  const files = chartFor(operator, { version, image: flags.image ?? `${operator.name}.invalid/operator` });
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), text);
  }
  console.log(`Wrote the chart ${operator.name} ${version} to ${dir}.`);
  for (const { name } of declaredSettings(operator).filter(({ requiredBy }) => requiredBy.length > 0))
    console.log(`To install it, set settings.${name}, or put ${name} in the Secret ${operator.name}-settings.`);
  if (!flags.image)
    console.error("warning: It names no real image. Add --image, or set image.repository to install it.");
}

export function registerChart(program: Command): void {
  program
    .command("chart")
    .description("write a Helm chart that installs the operator, standalone unless its values say otherwise")
    .argument("<dir>", "a new folder, or one that this wrote before; files that you added there stay")
    .option("--image <name>", "the image that `levelset image` built")
    .option("--version <version>", "the chart's version (default: that in package.json)")
    .addHelpText(
      "after",
      examples({
        "Write it, and install it":
          "levelset chart chart --image IMAGE && helm install sites ./chart -n sites-system --create-namespace",
      }),
    )
    .action(chart);
}
