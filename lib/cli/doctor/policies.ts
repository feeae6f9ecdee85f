import { policyWebhookName, webhookName } from "../../manifests/webhook.ts";
import { MutatingWebhookConfiguration, ValidatingWebhookConfiguration } from "../../model/builtins.ts";
import type { Stored } from "../../model/kind.ts";
import { count } from "../cluster/terminal.ts";
import { type CheckTarget, type Finding, failed, ok, REAPPLY } from "./finding.ts";

const HOOKS = [
  ["mutate", MutatingWebhookConfiguration],
  ["validate", ValidatingWebhookConfiguration],
] as const;

/** Finds the policies whose webhook the API server would never call. */
export async function checkPolicies({ operator, session }: CheckTarget): Promise<Finding[]> {
  const { policies = [] } = operator;
  if (policies.length === 0) return [];
  const findings: Finding[] = [];
  for (const [hook, kind] of HOOKS) {
    const configuration = await session.client.get(kind, { name: webhookName(operator) });
    const { webhooks = [] } = (configuration as Stored<typeof kind> | undefined) ?? {};
    for (const policy of policies.filter((each) => each[hook])) {
      const webhook = webhooks.find(({ name }) => name === policyWebhookName(operator, policy));
      if (webhook?.failurePolicy === policy.failurePolicy) continue;
      const state = webhook ? `has the failurePolicy ${webhook.failurePolicy}` : "is not registered";
      findings.push(failed(`The ${hook} of policy ${policy.name} ${state}.`, REAPPLY));
    }
  }
  const served = await session.discovery.versions();
  for (const { name, kind } of policies) {
    if (kind.optional || served.some((each) => each.apiVersion === kind.apiVersion && each.plural === kind.plural))
      continue;
    const message = `Policy ${name} is for ${kind.plural} in ${kind.apiVersion}, which the cluster does not serve.`;
    findings.push(failed(message, "Install that CRD, or give the policy a version and a plural that the cluster has."));
  }
  return findings.length > 0 ? findings : [ok(`${count(policies.length, "policy webhook")} registered.`)];
}
