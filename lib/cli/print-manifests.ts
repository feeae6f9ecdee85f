import { readFileSync } from "node:fs";
import { SECRET_PLACEHOLDER } from "../admission/path.ts";
import { withPackages } from "../dev/on-demand.ts";
import { readStoredSecret } from "../hosts/settings/secret-store.ts";
import { chosenOf, readQueueUrls } from "../hosts/settings/settings.ts";
import { argoCdHealthFor } from "../manifests/argocd.ts";
import { type InstallationOptions, installationFor, PARTS, type Part } from "../manifests/installation.ts";
import type { Manifest } from "../manifests/manifest.ts";
import { WEBHOOK_KINDS, webhookName } from "../manifests/webhook.ts";
import { formatYaml } from "../manifests/yaml.ts";
import { stringifyJson } from "../model/json.ts";
import { convertedKinds, needsWebhookServer, type Operator } from "../model/operator.ts";
import type { Deployment } from "./deployment.ts";
import { loadOperator } from "./project.ts";

type TextFlag = "stage" | "stack" | "region" | "image" | "namespace" | "namespaces" | "controllers" | "only";

interface Flags extends Partial<Record<TextFlag | "relayRole" | "serveRole" | "admissionUrl" | "caBundle", string>> {
  set?: string[];
  serve?: boolean;
  standalone?: boolean;
  certManager?: boolean;
  withSecret?: boolean;
  argocd?: boolean;
  admission: boolean;
  output: "yaml" | "json";
}

function partsOf(only: string | undefined): Part[] {
  const named = only?.split(",") ?? PARTS;
  const stray = named.find((name) => !PARTS.some((part) => part === name));
  if (stray !== undefined) throw new Error(`--only takes ${PARTS.join(", ")}. Got ${JSON.stringify(stray)}.`);
  return PARTS.filter((part) => named.includes(part));
}

function settingsOf(flags: Flags, deployed: Deployment | undefined): Record<string, string> {
  const given: Record<string, string> = {};
  if (flags.region) given.AWS_REGION = flags.region;
  if (flags.namespace !== undefined) given.LEVELSET_OPERATOR_NAMESPACE = flags.namespace;
  if (flags.namespaces !== undefined) given.LEVELSET_NAMESPACES = flags.namespaces || ",";
  if (flags.controllers !== undefined) given.LEVELSET_CONTROLLERS = flags.controllers || ",";
  for (const pair of flags.set ?? []) {
    const [, name, value = ""] = /^([A-Za-z_]\w*)=(.*)$/s.exec(pair) ?? [];
    if (!name) throw new Error(`--set takes NAME=VALUE. Got ${JSON.stringify(pair)}.`);
    given[name] = value;
  }
  const scope = [
    "LEVELSET_OPERATOR_NAMESPACE",
    "LEVELSET_NAMESPACES",
    "LEVELSET_LABEL_SELECTOR",
    "LEVELSET_CONTROLLERS",
  ];
  const split = deployed && scope.find((name) => name in given && given[name] !== deployed.settings[name]);
  if (split) {
    throw new Error(`The stack has another ${split}. Set it under levelset.settings in serverless.yml, and deploy.`);
  }
  const settings = { ...deployed?.settings, ...given };
  if (settings.LEVELSET_WORK_QUEUE_URL) readQueueUrls(settings);
  return settings;
}

async function secretOf(deployed: Deployment | undefined): Promise<string> {
  const { env } = process;
  const arn = deployed?.admissionSecret;
  const secret = arn ? await readStoredSecret(arn, env) : env.LEVELSET_ADMISSION_SECRET;
  if (!secret) throw new Error("--with-secret needs --stage, or the variable LEVELSET_ADMISSION_SECRET.");
  return secret;
}

async function optionsOf(operator: Operator, flags: Flags): Promise<InstallationOptions> {
  const stack = flags.stack ?? (flags.stage && `${operator.name}-${flags.stage}`);
  const loadReader = () => withPackages("aws", () => import("./deployment.ts"));
  const deployed = stack ? await (await loadReader()).readDeployment(stack, flags.region) : undefined;
  if (flags.serve && deployed?.runIn === "lambda") {
    throw new Error(
      "The stack runs the functions on Lambda. Set levelset.runIn to cluster in serverless.yml, and deploy.",
    );
  }
  const { standalone, certManager } = flags;
  const serve = standalone ?? flags.serve ?? deployed?.runIn === "cluster";
  if (certManager && !serve) throw new Error("--cert-manager goes with --standalone or --serve.");
  const admission = flags.admission && (deployed?.admission ?? true);
  const admissionUrl = flags.admissionUrl ?? deployed?.admissionUrl;
  if (admissionUrl && !/^https:\/\/[^?#\s]+$/.test(admissionUrl)) {
    throw new Error("--admission-url takes an https:// address with no query.");
  }
  const settings = settingsOf(flags, deployed);
  const isCalled = needsWebhookServer(chosenOf(operator, settings), admission);
  return {
    ...{ settings, serve, standalone, certManager, admission, admissionUrl },
    image: flags.image ?? `${operator.name}.invalid/operator`,
    relayRole: flags.relayRole ?? deployed?.relayRole,
    serveRole: flags.serveRole ?? deployed?.serveRole,
    admissionSecret: flags.withSecret && admissionUrl && isCalled && !serve ? await secretOf(deployed) : undefined,
    caBundle: flags.caBundle && readFileSync(flags.caBundle, "utf8"),
  };
}

function withoutSqs({ consumers = [] }: Operator): string | undefined {
  if (consumers.length === 0) return undefined;
  const names = consumers.map(({ name }) => name).join(", ");
  return `Standalone runs no consumers (${names}), since they need SQS. --controllers can leave out what uses them.`;
}

/** What would keep the printed parts from working as they are. */
function gapsIn(operator: Operator, flags: Flags, options: InstallationOptions, printed: Part[]): string[] {
  const hasPods = printed.includes("pods");
  const onLambda = printed.includes("admission") && !options.serve;
  const converts = printed.includes("crds") && convertedKinds(operator).length > 0;
  const gaps = [
    flags.only?.includes("admission") &&
      !printed.includes("admission") &&
      `There is no webhook to print. To remove an earlier one: kubectl delete --ignore-not-found ${WEBHOOK_KINDS} ${webhookName(operator)}`,
    converts &&
      !options.serve &&
      !options.admissionUrl &&
      "The conversion webhook has no address, so objects in other versions cannot be read. Add --stage or --admission-url.",
    hasPods && !flags.image && "The pods name no real image. Add --image.",
    hasPods && options.standalone && withoutSqs(operator),
    hasPods &&
      !options.standalone &&
      !options.settings.LEVELSET_WORK_QUEUE_URL &&
      "The pods have no queue. Add --standalone, --stage, or --set LEVELSET_WORK_QUEUE_URL=URL.",
    onLambda &&
      !options.admissionUrl &&
      "The webhook has no address, so it checks nothing. Add --stage or --admission-url.",
    onLambda &&
      options.admissionUrl &&
      !options.admissionSecret &&
      `The webhook checks nothing until ${SECRET_PLACEHOLDER} is replaced. --with-secret does that, but not for Git.`,
  ];
  return gaps.filter((gap) => typeof gap === "string");
}

function print(items: Manifest[], { output }: Flags): void {
  const list = { apiVersion: "v1", kind: "List", items };
  process.stdout.write(output === "json" ? `${stringifyJson(list)}\n` : formatYaml(items));
}

export async function printManifests(flags: Flags): Promise<void> {
  const parts = partsOf(flags.only);
  const operator = await loadOperator();
  if (flags.argocd) return print([argoCdHealthFor(chosenOf(operator, settingsOf(flags, undefined)))], flags);
  const options = await optionsOf(operator, flags);
  const installation = installationFor(operator, options);
  const printed = parts.filter((part) => installation[part].length > 0);
  print(
    printed.flatMap((part) => installation[part]),
    flags,
  );
  for (const gap of gapsIn(chosenOf(operator, options.settings), flags, options, printed))
    console.error(`warning: ${gap}`);
}
