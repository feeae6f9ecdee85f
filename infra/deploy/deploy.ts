import { join, resolve } from "node:path";
import { STS } from "@aws-sdk/client-sts";
import { buildImage } from "../../lib/cli/build/image.ts";
import { describeError } from "../../lib/model/text.ts";
import { clusterOf, isEks } from "../config.ts";
import type { Template } from "../template.ts";
import { checkChanges, removesWebhookUrl } from "./changes.ts";
import { ClusterSteps } from "./cluster-steps.ts";
import { reserveConcurrency } from "./concurrency.ts";
import { contextFor } from "./context.ts";
import { readDeployedStack } from "./deployed-stack.ts";
import { lookUpCluster } from "./eks.ts";
import { kubectlFor } from "./programs.ts";
import { ecrRepository } from "./repository.ts";
import { importRetainedQueues, retainDroppedQueues } from "./retained-queues.ts";
import type { Target } from "./target.ts";

export interface DeployFlags {
  apply?: boolean;
  context?: string;
  image?: string;
  "ca-bundle"?: string;
  "cert-manager"?: boolean;
}

/** What Levelset does around the Serverless CLI's update of the stack. */
export interface Deploy {
  /** Completes the template, and does what must precede the update. */
  beforeStack(template: Template, uncapped: readonly string[]): Promise<void>;
  afterStack(): Promise<void>;
}

async function pushImage(target: Target, named: string | undefined): Promise<string> {
  const { root, config, log } = target;
  const options = { root, base: config.baseImage, files: join(root, ".serverless/image"), progress: log.notice };
  if (named) return buildImage({ ...options, image: named });
  const { uri, login } = await ecrRepository(target, target.repository);
  const tag = new Date().toISOString().replace(/[-:]|\.\d+/g, "");
  // Without the tag, pods roll only when the code has changed.
  return (await buildImage({ ...options, image: `${uri}:${tag}`, login })).replace(`:${tag}@`, "@");
}

/** Checks the account and the cluster, and names them. Nothing that runs is changed until `beforeStack`. */
export async function startDeploy(target: Target, flags: DeployFlags): Promise<Deploy> {
  const { config, stack, aws, log } = target;
  const stray = (["context", "image", "ca-bundle", "cert-manager"] as const).find((flag) => flags[flag] !== undefined);
  if (stray && !flags.apply) throw new Error(`--${stray} goes with --apply.`);
  const { Account = "", Arn } = await new STS(aws).getCallerIdentity({});
  log.notice(
    `Account  ${Account}, as ${Arn}\nStack    ${stack} in ${aws.region}\nCluster  ${clusterOf(config) ?? "none"}`,
  );

  const deployed = await readDeployedStack(target);
  if (clusterOf(config)) checkChanges(target, deployed, Boolean(flags.apply));
  const parameters: Record<string, string | undefined> = isEks(config) ? await lookUpCluster(target, deployed) : {};
  const context = flags.apply && contextFor(target, parameters.ClusterUrl ?? config.clusterUrl, flags.context);
  if (context) log.notice(`Context  ${context}`);
  const cluster = context ? new ClusterSteps(target, await kubectlFor(context), context) : undefined;
  await cluster?.checkNotInstalled(Account);

  let image = "";
  async function step<T>(title: string, work: () => Promise<T>): Promise<T> {
    log.notice(title);
    return work().catch((error: unknown) => {
      throw new Error(`${title} failed. Fix the cause, and run the same command again.\n${describeError(error)}`);
    });
  }

  return {
    async beforeStack(template, uncapped) {
      for (const [id, parameter] of Object.entries(template.Parameters ?? {})) {
        parameter.Default = parameters[id] ?? parameter.Default;
      }
      await reserveConcurrency(target, template, { uncapped, deployed: deployed?.template });
      if (cluster) {
        image = await step("Pushing the image", () => pushImage(target, flags.image));
        if (deployed?.deployment) await step("Applying CRDs and rights", () => cluster.prepare());
        if (removesWebhookUrl(target, deployed)) await step("Removing the webhook", () => cluster.removeWebhooks());
      }
      await importRetainedQueues(target, template, deployed);
      if (deployed) retainDroppedQueues(target, template, deployed.template);
    },

    async afterStack() {
      if (!cluster) return;
      const caBundle = flags["ca-bundle"] ? [`--ca-bundle=${resolve(target.root, flags["ca-bundle"])}`] : [];
      const certManager = flags["cert-manager"] ? ["--cert-manager"] : [];
      await step("Applying the manifests", () => cluster.install(image, [...caBundle, ...certManager]));
      // A new relay enqueues everything when it starts. On an upgrade, the old code may have handled objects until just
      // now.
      if (deployed?.deployment) await step("Sweeping", () => cluster.operate("sweep"));
      log.notice(await step("Running doctor", () => cluster.operate("doctor")));
    },
  };
}
