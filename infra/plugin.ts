// "levelset/serverless": the plugin for the Serverless CLI.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { packageFunction, packageImage } from "../lib/cli/build/artifacts.ts";
import { findProject, loadOperator } from "../lib/cli/project.ts";
import { errorForUser } from "../lib/dev/errors.ts";
import { withPackages } from "../lib/dev/on-demand.ts";
import { chosenOf } from "../lib/hosts/settings/settings.ts";
import { WEBHOOK_KINDS, webhookName } from "../lib/manifests/webhook.ts";
import { readConfig } from "./config.ts";
import type { Deploy, DeployFlags } from "./deploy/deploy.ts";
import { deployerPolicy } from "./deploy/policy.ts";
import { parseAllowances, type Target } from "./deploy/target.ts";
import { ADMISSION_FUNCTION } from "./plan.ts";
import type { Serverless, Writers } from "./serverless.ts";
import { stackFor } from "./stack.ts";

const PROVIDER_DEFAULTS = { runtime: "nodejs24.x", architecture: "arm64", logRetentionInDays: 30 };

type Options = DeployFlags & { cluster?: string; allow?: string };

/** `levelset deploy --help` explains them. */
const flags = (type: string, ...names: string[]) => Object.fromEntries(names.map((name) => [name, { type }]));

/** The CLI has filled in its own default before any plugin loads, so only the file tells what the user chose. */
function wantsVersions({ serviceDir, configurationFilename }: Serverless): boolean {
  if (!/\.(ya?ml|json)$/.test(configurationFilename)) return false;
  const written = parse(readFileSync(join(serviceDir, configurationFilename), "utf8"), { logLevel: "silent" });
  return written?.provider?.versionFunctions !== undefined;
}

export default class LevelsetPlugin {
  readonly #serverless: Serverless;
  readonly #options: Options;
  readonly #writers: Writers;
  #uncapped: readonly string[] = [];
  #deploy: Deploy | undefined;
  readonly commands = {
    deploy: {
      options: {
        ...flags("string", "cluster", "allow", "context", "image", "ca-bundle"),
        ...flags("boolean", "apply", "cert-manager"),
      },
    },
    package: { options: flags("string", "cluster") },
    policy: {
      usage: "Print the IAM policy that a deployer needs",
      lifecycleEvents: ["print"],
      options: flags("string", "cluster"),
    },
  };
  readonly hooks = {
    initialize: () => this.#plainly(this.#derive()),
    "before:package:createDeploymentArtifacts": () => this.#plainly(this.#package()),
    "before:deploy:function:packageFunction": () => this.#plainly(this.#package()),
    // Not in an earlier hook, since `deploy --package` takes its template from an earlier, offline run.
    "before:aws:deploy:deploy:createStack": () => this.#plainly(this.#beforeStack()),
    "after:deploy:deploy": () => this.#sayWhatFollows(),
    "after:remove:remove": () => this.#warnOfWebhook(),
    // A failure here is not reported as the stack's.
    finalize: () => this.#plainly(this.#afterStack()),
  };

  constructor(serverless: Serverless, options: Options, writers: Writers) {
    this.#serverless = serverless;
    this.#options = options;
    this.#writers = writers;
    serverless.configSchemaHandler.defineTopLevelProperty("levelset", { type: "object" });
    serverless.configSchemaHandler.defineFunctionProperties("aws", {
      properties: { rights: { $ref: "#/definitions/awsIamPolicyStatements" }, wakes: { type: "boolean" } },
    });
  }

  async #derive(): Promise<void> {
    const { service, serviceDir, configurationInput, processedInput } = this.#serverless;
    const project = findProject(serviceDir);
    if (project.root !== serviceDir) throw new Error(`${serviceDir} has no functions/operator.ts.`);
    const operator = await loadOperator(project);
    if (service.service !== operator.name) {
      throw new Error(`In serverless.yml, service must be the operator's name, ${operator.name}.`);
    }
    const aws = this.#serverless.getProvider("aws");
    const { cluster } = this.#options;
    const config = readConfig({ ...configurationInput.levelset, ...(cluster && { cluster }) });
    const { provider } = service;
    for (const [field, value] of Object.entries(PROVIDER_DEFAULTS)) provider[field] ??= value;
    if (!wantsVersions(this.#serverless)) provider.versionFunctions = false;
    const prefix = `${operator.name}-${aws.getStage()}`;
    const { functions, template, uncapped } = stackFor(chosenOf(operator, config.settings), {
      stack: prefix,
      region: aws.getRegion(),
      config,
      provider,
      functions: service.functions,
    });
    this.#uncapped = uncapped;
    service.functions = functions;
    service.package.individually = true;
    service.resources ??= {};
    for (const [section, entries] of Object.entries(template)) {
      if (Object.keys(entries).length > 0) service.resources[section] = { ...entries, ...service.resources[section] };
    }

    const command = processedInput.commands.join(" ");
    if (command !== "deploy" && command !== "policy") return;
    const { log, writeText } = this.#writers;
    // The CLI would escape a line break.
    function print(level: "notice" | "warning", text: string): void {
      for (const [index, line] of text.trimEnd().split("\n").entries()) log[index === 0 ? level : "notice"]("%s", line);
    }
    const target: Target = {
      ...{ root: serviceDir, operator, config, prefix },
      stack: aws.naming.getStackName(),
      repository: aws.naming.getEcrRepositoryName(),
      aws: await aws.getAwsSdkV3Config(),
      deploymentRole: aws.getCustomDeploymentRole(),
      hasWebhookUrl: Boolean(functions[ADMISSION_FUNCTION]?.url),
      allowed: parseAllowances(this.#options.allow),
      log: { notice: (text) => print("notice", text), warning: (text) => print("warning", text) },
    };
    if (command === "deploy") {
      const { startDeploy } = await withPackages("aws", () => import("./deploy/deploy.ts"));
      this.#deploy = await startDeploy(target, this.#options);
      return;
    }
    const bucket =
      typeof provider.deploymentBucket === "object" ? provider.deploymentBucket.name : provider.deploymentBucket;
    const stack = { resources: template.Resources, hasFunctions: Object.keys(functions).length > 0, bucket };
    writeText(JSON.stringify(deployerPolicy(target, stack), null, 2));
  }

  async #package(): Promise<void> {
    const { service, serviceDir } = this.#serverless;
    // One at a time: esbuild uses every core for each, and a large operator's bundle takes 400 MB.
    for (const [name, each] of Object.entries(service.functions)) {
      if (!each.handler || each.package?.artifact) continue;
      each.package = { artifact: await packageFunction(serviceDir, name, each.handler) };
    }
    await packageImage(serviceDir);
  }

  async #beforeStack(): Promise<void> {
    await this.#deploy?.beforeStack(this.#serverless.service.provider.compiledCloudFormationTemplate, this.#uncapped);
  }

  async #afterStack(): Promise<void> {
    this.#writers.progress.get("main").remove();
    await this.#deploy?.afterStack();
  }

  #sayWhatFollows(): void {
    if (this.#options.apply) return;
    const aws = this.#serverless.getProvider("aws");
    const stack = `--stage ${aws.getStage()} --region ${aws.getRegion()}`;
    this.#serverless.addServiceOutputSection("next", [
      "Run this again with --apply, or do the rest yourself:",
      "npx levelset image IMAGE",
      `npx levelset manifests ${stack} --image IMAGE --with-secret | kubectl apply -f -`,
      "After an upgrade or a rollback: npx levelset sweep",
    ]);
  }

  #warnOfWebhook(): void {
    const { service: name, functions } = this.#serverless.service;
    if (!functions[ADMISSION_FUNCTION]?.url) return;
    this.#writers.log.warning(
      "%s",
      `The webhook's function is gone. If the cluster still has the webhook, that blocks every write until you run: kubectl delete --ignore-not-found ${WEBHOOK_KINDS} ${webhookName({ name })}`,
    );
  }

  /** The CLI prints a stack for every error but its own kind. */
  #plainly(work: Promise<void>): Promise<void> {
    return work.catch((error: Error) => {
      throw new this.#serverless.classes.Error(errorForUser(error), "LEVELSET");
    });
  }
}
