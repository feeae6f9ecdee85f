import {
  parseEnvironment,
  readControllerSettings,
  SettingsError,
  TUNING_VARIABLES,
} from "../lib/hosts/settings/settings.ts";
import { handlersOf, variableOf } from "../lib/model/handlers.ts";
import type { Operator } from "../lib/model/operator.ts";
import { type Config, isEks } from "./config.ts";
import type { FunctionPlan } from "./plan-types.ts";
import { ref, type Value } from "./template.ts";

const LAMBDA_LIMIT = 4096;
/** A generous length for a value that only CloudFormation knows. */
const UNKNOWN = 150;
/** Those of Lambda's own variables that a user might set. It refuses a function that has one. */
const RESERVED = /^AWS_((DEFAULT_)?REGION|ACCESS_KEY(_ID)?|SECRET_ACCESS_KEY|SESSION_TOKEN)$/;

/** The settings that concern every function and pod, and are no secret. The rest are the controllers' own. */
export function sharedSettings({ settings }: Config): Record<string, string> {
  const isShared = (name: string) =>
    TUNING_VARIABLES.includes(name) || /^OTEL_(EXPORTER_OTLP_(TRACES_)?ENDPOINT|SDK_DISABLED)$/.test(name);
  return Object.fromEntries(Object.entries(settings).filter(([name]) => isShared(name)));
}

/** The pods' variables. Endpoint URLs are included, since the manifests' defaults would override those in a Secret. */
export function podSettings({ endpoints = [] }: Operator, config: Config): Record<string, string> {
  const urls = config.runIn === "cluster" ? endpoints.map((each) => variableOf(each, "URL")) : [];
  const domains = Object.entries(config.settings).filter(([name]) => urls.includes(name));
  return { ...sharedSettings(config), ...Object.fromEntries(domains) };
}

/** Keeps the controllers' settings, among which are passwords, from endpoints and consumers. */
export function configOf({ ownSettings }: FunctionPlan, config: Config): Config {
  if (!ownSettings) return config;
  const own = Object.entries(config.settings).filter(([name]) => ownSettings.includes(name));
  const settings = { ...sharedSettings(config), ...Object.fromEntries(own) };
  return { ...config, settings, settingsFrom: ownSettings.length > 0 ? config.settingsFrom : undefined };
}

/** How a function finds the cluster, and the controllers' settings. */
export function clusterVariables(config: Config): Record<string, Value> {
  const eks = isEks(config);
  const variables = {
    ...config.settings,
    LEVELSET_SETTINGS_FROM: config.settingsFrom,
    LEVELSET_KUBECONFIG_FROM: config.kubeconfigFrom,
    LEVELSET_TOKEN_FROM: config.tokenFrom,
    LEVELSET_EKS_CLUSTER: eks ? ref("ClusterName") : undefined,
    LEVELSET_CLUSTER_URL: eks ? ref("ClusterUrl") : config.clusterUrl,
    LEVELSET_CLUSTER_CA: config.clusterCa,
  };
  return Object.fromEntries(Object.entries(variables).filter((entry): entry is [string, Value] => !!entry[1]));
}

/**
 * Refuses settings with which a function could not start. `direct` holds the `environment` fields of serverless.yml.
 */
export function checkSettings(operator: Operator, config: Config, direct: Readonly<Record<string, Value>>): void {
  const misplaced = TUNING_VARIABLES.find((name) => name in direct && name !== "LEVELSET_LOG_LEVEL");
  if (misplaced) {
    throw new SettingsError(`Move ${misplaced} to levelset.settings, from where the relay and the stack get it too.`);
  }
  const shared = podSettings(operator, config);
  const unshared = Object.keys(config.settings).find((name) => !Object.hasOwn(shared, name));
  if (config.runIn === "cluster" && unshared) {
    throw new SettingsError(
      `levelset.settings.${unshared} would not reach the pods, since manifests hold no secret. Put it in the Secret ${operator.name}-settings.`,
    );
  }
  const known = [...operator.controllers, ...handlersOf(operator)]
    .flatMap(({ settings }) => Object.keys(settings?.shape ?? {}))
    // Only `levelset dev` and tests may say that they are local.
    .filter((name) => name !== "LEVELSET_LOCAL");
  const stray = Object.keys(config.settings).find(
    (name) => name.startsWith("LEVELSET_") && ![...known, ...TUNING_VARIABLES].includes(name),
  );
  if (stray) throw new SettingsError(`levelset.settings.${stray} is not a setting. See docs/reference/settings.md.`);
  // The check needs every value. Those in `settingsFrom` or from CloudFormation are known only at run time.
  const isUnknown = known.some((name) => typeof direct[name] === "object");
  if (config.runIn !== "lambda" || config.settingsFrom || isUnknown) return;
  // An endpoint's URL is known only once it is deployed.
  const urls = (operator.endpoints ?? []).map((each) => [variableOf(each, "URL"), "https://not-deployed.invalid/"]);
  const env = { ...Object.fromEntries(urls), ...config.settings, ...direct };
  readControllerSettings(operator, env);
  for (const { settings } of handlersOf(operator)) if (settings) parseEnvironment(settings, env);
}

/** Finds the variables for which Lambda would refuse a function. */
export function checkVariables(name: string, environment: Readonly<Record<string, Value>>): void {
  const reserved = Object.keys(environment).find((variable) => RESERVED.test(variable));
  if (reserved) throw new SettingsError(`Lambda sets ${reserved} itself. Remove it from serverless.yml.`);
  const sizes = Object.entries(environment).map(([variable, value]) => {
    const bytes = typeof value === "string" ? Buffer.byteLength(JSON.stringify(value)) : UNKNOWN;
    // Lambda measures them as JSON.
    return { variable, bytes: bytes + variable.length + 4, isOwn: typeof value === "string" };
  });
  const total = sizes.reduce((sum, { bytes }) => sum + bytes, 0);
  if (total <= LAMBDA_LIMIT) return;
  const [largest] = sizes.filter(({ isOwn }) => isOwn).sort((a, b) => b.bytes - a.bytes);
  throw new SettingsError(
    `The variables of the function ${name} take about ${total} bytes, and Lambda allows ${LAMBDA_LIMIT}. Move ${largest?.variable} (${largest?.bytes} bytes) to a secret, and name that in levelset.settingsFrom.`,
  );
}
