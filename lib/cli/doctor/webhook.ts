import { dryRunClient } from "../../dev/webhook.ts";
import { ApiError, hasCode } from "../../kube/errors.ts";
import { webhookName } from "../../manifests/webhook.ts";
import { MutatingWebhookConfiguration, Namespace } from "../../model/builtins.ts";
import type { Kind, Stored } from "../../model/kind.ts";
import { ADMISSION_LABEL } from "../../model/names.ts";
import { ownKinds } from "../../model/operator.ts";
import { count } from "../cluster/terminal.ts";
import { type CheckTarget, type Finding, failed, ok, REAPPLY, skipped, someOf, warning } from "./finding.ts";

/** A namespace that the webhook selects. */
async function namespaceToProbe({ session, scope, namespace }: CheckTarget): Promise<string | undefined> {
  for (const name of scope.namespaces ?? [namespace, session.namespace, "default"]) {
    const { metadata } = (await session.client.get(Namespace, { name })) ?? {};
    if (metadata && !metadata.deletionTimestamp && metadata.labels?.[ADMISSION_LABEL] !== "disabled") return name;
  }
  return undefined;
}

/** Submits, as a dry run, a spec that no schema accepts. Only the API server can tell whether it reaches the webhook. */
async function probe({ session, scope }: CheckTarget, kind: Kind, namespace: string): Promise<string> {
  const wanted = (scope.selector ?? []).filter(({ negated }) => !negated);
  const labels = Object.fromEntries(wanted.map(({ key, values }) => [key, values?.[0] ?? ""]));
  const metadata = { generateName: "levelset-doctor-", labels, ...(kind.namespaced && { namespace }) };
  const object = { metadata, spec: "probe" };
  try {
    await dryRunClient(session.transport).create(kind, object);
    return "";
  } catch (error) {
    if (!(error instanceof ApiError) || (hasCode(error, 403) && !error.detail.includes("webhook"))) throw error;
    return error.detail;
  }
}

export async function checkWebhook(installed: CheckTarget): Promise<Finding[]> {
  const { operator, session } = installed;
  const name = webhookName(operator);
  const kinds = ownKinds(operator);
  if (kinds.length === 0) return [ok("The operator has no kind of its own to admit.")];
  const configuration = await session.client.get(MutatingWebhookConfiguration, { name });
  const { webhooks = [] } = (configuration as Stored<typeof MutatingWebhookConfiguration> | undefined) ?? {};
  // With admission off, the configuration may still hold policies.
  if (webhooks.every((each) => each.name.endsWith(`.${name}`))) {
    return [skipped("None is registered, so a bad spec is reported in status and not by kubectl.")];
  }
  const namespace = await namespaceToProbe(installed);
  if (!namespace) return [skipped("Every namespace in which to try it has turned admission off.")];
  // One at a time: parallel calls would each cause a cold start, and a new AWS account may run only ten functions at
  // once.
  const answers: { kind: Kind; said: string }[] = [];
  for (const kind of kinds) {
    const said = await probe(installed, kind, namespace);
    answers.push({ kind, said });
    if (said.includes("failed calling webhook")) break;
  }
  const down = answers.find(({ said }) => said.includes("failed calling webhook"));
  if (down) {
    // The address's path is the webhook's secret.
    const cause = down.said.replace(/(https?:\/\/[^/"\s]+)[^"\s]*/g, "$1").replace(/^Internal error occurred: /, "");
    const fix = `Bring it back, or fix its address and certificate. To do without it: kubectl delete mutatingwebhookconfiguration ${name}`;
    return [failed(`The API server cannot call it, so nobody can create or edit these objects: ${cause}`, fix)];
  }
  const unasked = answers.filter(({ kind, said }) => !said.includes(`webhook "${kind.plural}.${kind.group}" denied`));
  if (unasked.length === 0) return [ok(`It answers the API server for ${count(kinds.length, "kind")}.`)];
  return [warning(`It did not refuse a bad spec of ${someOf(unasked.map(({ kind }) => kind.kind))}.`, REAPPLY)];
}
