import { existsSync } from "node:fs";
import { extname, join, resolve } from "node:path";
import type { Command } from "commander";
import { findOsls } from "../dev/on-demand.ts";
import { handOver } from "./hand-over.ts";
import { examples } from "./help.ts";
import { findProject } from "./project.ts";

type Flags = Record<string, string | true>;

function deployableRoot(): string {
  const { root, shipped } = findProject();
  if (shipped || !existsSync(join(root, "serverless.yml"))) {
    throw new Error("There is no project with a serverless.yml here. `levelset init DIR` makes one.");
  }
  return root;
}

function argumentsOf(options: Flags): string[] {
  return Object.entries(options).map(([name, value]) => {
    const flag = `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
    return value === true ? flag : `${flag}=${value}`;
  });
}

/** npm keeps the flags that come before `--` for itself, and the default stage would be deployed in their place. */
function refuseFlagsKeptByNpm(command: string, options: Flags): void {
  const kept = ["stage", "region", "cluster", "apply", "print-policy", "aws-profile"].find(
    (name) => process.env[`npm_config_${name.replace("-", "_")}`] && !options[name],
  );
  if (kept)
    throw new Error(`npm kept --${kept} for itself. Put -- before the flags: npm run ${command} -- --${kept} ...`);
}

async function runServerless(command: string, passedOn: string[], options: Flags): Promise<void> {
  refuseFlagsKeptByNpm(command === "policy" ? "deploy" : command, options);
  const root = deployableRoot();
  await handOver([await findOsls(), command, ...argumentsOf(options), ...passedOn], { cwd: root });
}

function serverlessCommand(program: Command, name: string): Command {
  return program
    .command(name)
    .option("--stage <name>", "one stack for each, named OPERATOR-STAGE (default: dev)")
    .option("--region <name>", "the AWS region (default: provider.region in serverless.yml, else us-east-1)")
    .option("--cluster <name>", "the EKS cluster (default: levelset.cluster in serverless.yml)")
    .argument("[flags...]", `further flags of \`osls ${name}\`, such as --aws-profile`)
    .allowUnknownOption();
}

export function registerPackage(program: Command): void {
  serverlessCommand(program, "package")
    .description("build the zips, the CloudFormation template and the image's files into .serverless/, without AWS")
    .addHelpText("after", examples({ "Build what would be deployed": "levelset package --stage prod" }))
    .action((passedOn, options) => runServerless("package", passedOn, options));
}

export function registerDeploy(program: Command): void {
  serverlessCommand(program, "deploy")
    .description("deploy the functions, queues, roles and alarms to AWS, and with --apply all the rest")
    .option("--apply", "also push the image, apply the manifests, sweep and run doctor")
    .option("--context <name>", "with --apply: the kubeconfig context (default: the one for the stack's cluster)")
    .option("--image <name>", "with --apply: where to push, with a tag (default: an ECR repository for the stage)")
    .option("--ca-bundle <file>", "with --apply: the CA of the webhook's certificate", (file) => resolve(file))
    .option("--cert-manager", "with --apply: have cert-manager make the certificate of functions in the cluster")
    .option(
      "--allow <checks>",
      "go on in spite of these checks, separated by commas; a refusal names its check",
      (checks, earlier?: string) => (earlier ? `${earlier},${checks}` : checks),
    )
    .option("--print-policy", "print the IAM policy that a deployer needs, and change nothing")
    .addHelpText(
      "after",
      examples({
        "Install, upgrade or roll back": "levelset deploy --stage prod --region eu-west-1 --cluster shop --apply",
        "Only the stack, where Git holds the manifests":
          "levelset deploy --stage prod --region eu-west-1 --cluster shop",
      }),
    )
    .action((passedOn, { printPolicy, ...options }) => {
      if (!printPolicy) return runServerless("deploy", passedOn, options);
      const stack = Object.entries<string>(options).filter(([name]) => ["stage", "region", "cluster"].includes(name));
      return runServerless("policy", passedOn, Object.fromEntries(stack));
    });
}

export function registerRehearse(program: Command): void {
  program
    .command("rehearse")
    .description("deploy, upgrade, roll back and uninstall on this machine, with an AWS emulator and a control plane")
    .option("--samples <path>", "objects that should become Ready (default: samples/)")
    .option("--from <commit>", "also upgrade from the project as it was at this commit, and roll back to it")
    .option("--only <steps>", "these steps and those that they need, separated by commas")
    .addHelpText(
      "after",
      examples({
        "Rehearse all": "levelset rehearse",
        "Only the upgrade from what is in production": "levelset rehearse --from v1.2.0 --only from",
      }),
    )
    .action((options) => {
      deployableRoot();
      const main = join(import.meta.dirname, `../../infra/rehearsal/main${extname(import.meta.filename)}`);
      return handOver([main, ...argumentsOf(options)], {});
    });
}
