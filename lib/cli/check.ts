import { type Command, Option } from "commander";
import type { Report } from "./check/report.ts";
import { examples } from "./help.ts";
import { loadOperator } from "./project.ts";

async function check(given: string[], options: { filename?: string[]; output?: "json" }): Promise<void> {
  const paths = [...given, ...(options.filename ?? [])];
  if (paths.length === 0 && process.stdin.isTTY) throw new Error("Name a file or a folder, or pipe manifests in.");
  const [
    { checkSource, formatReport },
    { sourcesOf },
    { escapedJson },
    { ownKinds },
    { takeoverRulesOf },
    { chosenOf },
  ] = await Promise.all([
    import("./check/report.ts"),
    import("./check/sources.ts"),
    import("./cluster/terminal.ts"),
    import("../model/operator.ts"),
    import("../model/takeover.ts"),
    import("../hosts/settings/settings.ts"),
  ]);
  const operator = await loadOperator();
  const [kinds, rules] = [ownKinds(operator), takeoverRulesOf(chosenOf(operator, process.env))];
  const reports: Report[] = [];
  for await (const source of sourcesOf(paths.length > 0 ? paths : ["-"]))
    reports.push(checkSource(kinds, source, rules));
  const total = (field: "checked" | "skipped") => reports.reduce((sum, report) => sum + report[field], 0);
  const report = {
    checked: total("checked"),
    skipped: total("skipped"),
    skippedKinds: [...new Set(reports.flatMap(({ skippedKinds }) => skippedKinds))].sort(),
    findings: reports.flatMap(({ findings }) => findings),
  };
  // Empty input may mean that an earlier command in the pipeline failed, so it is an error.
  if (report.checked + report.skipped + report.findings.length === 0) {
    throw new Error("Found no documents to check. In a folder, only *.yaml, *.yml and *.json files are read.");
  }
  console.log(options.output === "json" ? escapedJson(report) : formatReport(report));
  if (report.findings.some(({ severity }) => severity === "error")) process.exitCode = 1;
}

export function registerCheck(program: Command): void {
  program
    .command("check")
    .description("validate manifests against the operator's schemas, without a cluster")
    .argument("[paths...]", "YAML or JSON files, folders, or - for standard input (the default)")
    .option("-f, --filename <paths...>", "the same, as kubectl takes them")
    .addOption(new Option("-o, --output <format>", "print the findings as data").choices(["json"]))
    .addHelpText(
      "after",
      examples({
        "Check a file, and every manifest under a folder": "levelset check site.yaml deploy/",
        "Check what a template renders": "kubectl kustomize overlays/prod | levelset check -",
      }),
    )
    .action(check);
}
