import pMap from "p-map";
import { hasCode } from "../../kube/errors.ts";
import { type TakeoverRule, takeoverRulesOf } from "../../model/takeover.ts";
import { PARALLEL } from "../cluster/session.ts";
import { type CheckTarget, type Finding, ok, skipped, someOf } from "./finding.ts";

async function checkRule({ session }: CheckTarget, rule: TakeoverRule): Promise<Finding[]> {
  const kind = await session.discovery.find(rule);
  if (!kind) return [];
  try {
    // In every namespace: the other operator stops for those outside our scope too.
    const objects = await session.client.list(kind, { namespace: rule.namespace });
    return [...Map.groupBy(objects, (object) => rule.warn(object))].flatMap(([warning, some]) => {
      const names = some.map(({ metadata }) => [metadata.namespace, metadata.name].filter(Boolean).join("/"));
      return warning ? { result: "warning", message: `${kind.kind} ${someOf(names)}: ${warning}` } : [];
    });
  } catch (error) {
    if (hasCode(error, 403)) return [skipped(`You may not list ${kind.plural}.${kind.group}.`)];
    throw error;
  }
}

/** Returns no findings if the operator has no takeover rules. */
export async function checkTakeover(installed: CheckTarget): Promise<Finding[]> {
  const rules = takeoverRulesOf(installed.operator);
  const findings = (await pMap(rules, (rule) => checkRule(installed, rule), PARALLEL)).flat();
  return findings.length > 0 || rules.length === 0 ? findings : [ok("It strands no object of another operator.")];
}
