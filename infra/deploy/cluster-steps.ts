import { until } from "../../lib/dev/until.ts";
import { readTuning } from "../../lib/hosts/settings/settings.ts";
import type { Manifest } from "../../lib/manifests/manifest.ts";
import { WEBHOOK_KINDS, webhookName } from "../../lib/manifests/webhook.ts";
import { parseJson, stringifyJson } from "../../lib/model/json.ts";
import { namesOf } from "../../lib/model/names.ts";
import { conditionOf } from "../../lib/model/readiness.ts";
import { checkOtherInstallation } from "./changes.ts";
import { type Kubectl, levelset } from "./programs.ts";
import type { Target } from "./target.ts";
import { isCrd, keepRights, keepStoredFields } from "./widen.ts";

const isWebhook = ({ kind }: Manifest) => kind.endsWith("WebhookConfiguration");
const listOf = (items: readonly Manifest[]) => stringifyJson({ apiVersion: "v1", kind: "List", items });

/** kubectl prints nothing for no object, and one object without a list. */
function itemsOf(text: string): Manifest[] {
  const printed = parseJson(text || '{"items":[]}') as Manifest & { items?: Manifest[] };
  return printed.items ?? [printed];
}

/** The steps of `deploy --apply` that change the cluster. Each is idempotent. */
export class ClusterSteps {
  readonly #target: Target;
  readonly #kubectl: Kubectl;
  readonly #context: string;
  readonly #namespace: string;

  constructor(target: Target, kubectl: Kubectl, context: string) {
    this.#target = target;
    this.#kubectl = kubectl;
    this.#context = context;
    this.#namespace = readTuning(target.operator, target.config.settings).operatorNamespace;
  }

  /**
   * Refuses a cluster that has another installation. It also proves that the cluster is reachable, before any change.
   */
  async checkNotInstalled(account: string): Promise<void> {
    const selector = `--selector=app.kubernetes.io/name=${this.#target.operator.name}`;
    checkOtherInstallation(
      this.#target,
      account,
      itemsOf(await this.#inNamespace("get", "deployments", selector, "--output=json")),
    );
  }

  /** So that the new code finds its fields and rights when it starts. A conversion has to wait for that code. */
  async prepare(): Promise<void> {
    const manifests = await this.#manifests("--only=crds,rbac");
    const installed = await this.#installed(manifests);
    const widened = keepRights(keepStoredFields(manifests, installed), installed);
    await this.#apply(widened.filter((each) => !isCrd(each) || each.spec.conversion?.strategy !== "Webhook"));
  }

  async removeWebhooks(kinds = WEBHOOK_KINDS): Promise<void> {
    await this.#kubectl(["delete", "--ignore-not-found", kinds, webhookName(this.#target.operator)]);
  }

  /** Applies all manifests, and waits for the pods. Rights that only the old code had go once that has stopped. */
  async install(image: string, flags: readonly string[]): Promise<void> {
    const { operator, config, log } = this.#target;
    const printed = await this.#manifests(`--image=${image}`, "--with-secret", ...flags);
    const installed = await this.#installed(printed);
    const manifests = keepStoredFields(printed, installed);
    for (const kind of WEBHOOK_KINDS.split(",")) {
      if (!manifests.some((each) => `${each.kind.toLowerCase()}s` === kind)) await this.removeWebhooks(kind);
    }
    // A webhook that the pods answer would block writes until they are up.
    await this.#apply(keepRights(manifests, installed).filter((each) => config.runIn === "lambda" || !isWebhook(each)));
    const deployments = manifests.filter(({ kind }) => kind === "Deployment").map(({ metadata }) => metadata.name);
    for (const name of deployments) {
      log.notice(`Waiting for the pods of ${name}`);
      await this.#rolledOut(name);
    }
    await this.#apply(manifests.filter((each) => isWebhook(each) || "rules" in each));
    const webhooks = manifests.filter(isWebhook);
    if (config.runIn === "cluster" && webhooks.length > 0) {
      const isTrusted = async () =>
        (await this.#get(webhooks)).every((each) => /"caBundle"/.test(JSON.stringify(each.webhooks)));
      await until("the webhook's certificate", isTrusted);
    }
    const serve = `${operator.name}-serve`;
    if (!deployments.includes(serve)) await this.#inNamespace("delete", "--ignore-not-found", "deployment", serve);
    await until("the relay's Lease", () => this.#inNamespace("get", "lease", namesOf(operator.name).heartbeatLease));
  }

  /** Runs `levelset sweep` or `levelset doctor`. */
  operate(command: string): Promise<string> {
    const { root, operator } = this.#target;
    const flags = [`--context=${this.#context}`, `--operator=${this.#namespace}/${operator.name}`, "--timeout=120"];
    return levelset(root, [command, ...flags]);
  }

  async #manifests(...flags: string[]): Promise<Manifest[]> {
    const { root, stack, aws } = this.#target;
    // Flags such as --aws-profile are known only to the Serverless CLI.
    const { accessKeyId, secretAccessKey, sessionToken } = await aws.credentials();
    const env = {
      ...{ AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey },
      ...{ AWS_SESSION_TOKEN: sessionToken, AWS_PROFILE: undefined },
    };
    const args = ["manifests", `--stack=${stack}`, `--region=${aws.region}`, "--output=json", ...flags];
    return itemsOf(await levelset(root, args, env));
  }

  #installed(manifests: readonly Manifest[]): Promise<Manifest[]> {
    return this.#get(manifests.filter((each) => isCrd(each) || "rules" in each));
  }

  async #get(manifests: readonly Manifest[]): Promise<Manifest[]> {
    return itemsOf(
      await this.#kubectl(["get", "--ignore-not-found", "--output=json", "--filename=-"], listOf(manifests)),
    );
  }

  async #apply(manifests: readonly Manifest[]): Promise<void> {
    await this.#kubectl(["apply", "--filename=-"], listOf(manifests));
    const crds = manifests.filter(isCrd);
    const areServed = async () =>
      (await this.#get(crds)).every(({ status }) => conditionOf({ status }, "Established")?.status === "True");
    if (crds.length > 0) await until("the CRDs to be established", areServed);
  }

  async #rolledOut(name: string): Promise<void> {
    await this.#inNamespace("rollout", "status", `deployment/${name}`, "--timeout=5m").catch(async () => {
      const selector = `--selector=app.kubernetes.io/name=${this.#target.operator.name}`;
      const pods = await this.#inNamespace("get", "pods", selector).catch(String);
      const logs = await this.#inNamespace("logs", selector, "--tail=5", "--prefix").catch(String);
      throw new Error(`The pods of ${name} did not become ready.\n${pods}${logs}`.trim());
    });
  }

  #inNamespace(...args: string[]): Promise<string> {
    return this.#kubectl([`--namespace=${this.#namespace}`, ...args]);
  }
}
