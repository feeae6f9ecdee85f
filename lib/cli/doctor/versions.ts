import { ApiError } from "../../kube/errors.ts";
import { type Kind, servedVersions } from "../../model/kind.ts";
import { ownKinds } from "../../model/operator.ts";
import { adviceWithoutWebhook, crdOf, storageVersionOf } from "../cluster/crds.ts";
import { type CheckTarget, type Finding, failed, ok, REAPPLY, warning } from "./finding.ts";

/** Reads one object in another version than the stored one. Only the API server can tell whether it reaches the webhook. */
async function conversionFault(
  { session }: CheckTarget,
  kind: Kind,
  stored: string,
  other: string,
): Promise<string | undefined> {
  const inVersion = (name: string) => ({ ...kind, apiVersion: `${kind.group}/${name}` });
  try {
    for await (const { items } of session.client.pages(inVersion(stored), { metadataOnly: true })) {
      if (items[0]) await session.client.get(inVersion(other), items[0].metadata);
      break;
    }
    return undefined;
  } catch (error) {
    if (!(error instanceof ApiError) || error.code === 403) throw error;
    return error.detail;
  }
}

async function checkKind(installed: CheckTarget, kind: Kind): Promise<Finding[]> {
  const crd = await crdOf(installed.session, kind);
  if (!crd) return [];
  const { name } = crd.metadata;
  const served = crd.spec.versions.filter((each) => each.served).map((each) => each.name);
  const isConverted = crd.spec.conversion?.strategy === "Webhook";
  if (kind.definition?.versions && !isConverted && served.length > 1)
    return [failed(`${name} has no conversion webhook, so objects pass between its versions unconverted.`, REAPPLY)];
  if (!isConverted) return [];
  const stored = storageVersionOf(crd);
  const other = served.find((each) => each !== stored);
  const fault = other && (await conversionFault(installed, kind, stored, other));
  const advice = await adviceWithoutWebhook(installed.session, kind);
  const unknown = installed.hasSource && served.find((each) => !servedVersions(kind).includes(`${kind.group}/${each}`));
  return [
    ...(unknown ? [failed(`${name} serves ${unknown}, which the operator does not know.`, REAPPLY)] : []),
    fault
      ? failed(`${name} cannot be converted: ${fault}`, "Bring the webhook back, or fix its address and certificate.")
      : ok(`${name} is served as ${served.join(", ")}, and stored as ${stored}.`),
    ...(advice ? [warning(`An uninstall would not finish for ${name}.`, advice)] : []),
  ];
}

/** Returns no findings for kinds that need no conversion. */
export async function checkVersions(installed: CheckTarget): Promise<Finding[]> {
  return (await Promise.all(ownKinds(installed.operator).map((kind) => checkKind(installed, kind)))).flat();
}
