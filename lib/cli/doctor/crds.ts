import pMap from "p-map";
import { crdFor } from "../../manifests/crd.ts";
import { CustomResourceDefinition } from "../../model/builtins.ts";
import { declaredKinds } from "../../model/controller.ts";
import { type Kind, kindId } from "../../model/kind.ts";
import { ownKinds } from "../../model/operator.ts";
import { conditionOf } from "../../model/readiness.ts";
import { PARALLEL } from "../cluster/session.ts";
import { count } from "../cluster/terminal.ts";
import { type CheckTarget, type Finding, failed, ok, REAPPLY, skipped, someOf, warning } from "./finding.ts";

interface Schema {
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  items?: Schema;
  "x-kubernetes-preserve-unknown-fields"?: boolean;
}

interface Version {
  name: string;
  served: boolean;
  subresources?: { status?: object };
  schema?: { openAPIV3Schema?: Schema };
}

function versionOf(crd: object, { apiVersion, group }: Kind): Version | undefined {
  const { versions } = (crd as { spec: { versions: Version[] } }).spec;
  return versions.find(({ name, served }) => served && `${group}/${name}` === apiVersion);
}

/** The fields of `ours` that the API server drops under `installed`. */
function prunedBy(installed: Schema, ours: Schema, path: string): string[] {
  const { properties = {}, additionalProperties: anyKey, items } = installed;
  const within = (theirs: Schema | boolean | undefined, own: Schema, at: string) => {
    if (typeof theirs === "object") return prunedBy(theirs, own, at);
    return theirs || installed["x-kubernetes-preserve-unknown-fields"] ? [] : [at];
  };
  const values = ours.additionalProperties;
  return [
    ...Object.entries(ours.properties ?? {}).flatMap(([name, own]) =>
      within(Object.hasOwn(properties, name) ? properties[name] : anyKey, own, path ? `${path}.${name}` : name),
    ),
    ...(ours.items && items ? prunedBy(items, ours.items, `${path}[]`) : []),
    ...(typeof values === "object" ? within(anyKey, values, `${path}.*`) : []),
  ];
}

async function checkCrd({ session }: CheckTarget, kind: Kind): Promise<Finding[]> {
  const name = `${kind.plural}.${kind.group}`;
  const crd = await session.client.get(CustomResourceDefinition, { name });
  if (!crd) return [failed(`${name} is not installed.`, REAPPLY)];
  if (crd.metadata.deletionTimestamp) {
    return [
      failed(
        `${name} is being deleted.`,
        `See what holds it up with \`levelset status ${name}\`, then install it again.`,
      ),
    ];
  }
  if (conditionOf(crd, "Established")?.status !== "True") {
    return [
      failed(
        `${name} is not served. ${conditionOf(crd, "NamesAccepted")?.message ?? ""}`,
        `See \`kubectl describe crd ${name}\`.`,
      ),
    ];
  }
  const version = versionOf(crd, kind);
  if (!version) return [failed(`${name} does not serve ${kind.apiVersion}.`, REAPPLY)];
  if (!version.subresources?.status)
    return [failed(`${name} has no status subresource, so its objects get no status.`, REAPPLY)];

  const { spec = {}, status = {} } = versionOf(crdFor(kind), kind)?.schema?.openAPIV3Schema?.properties ?? {};
  const pruned = prunedBy(version.schema?.openAPIV3Schema ?? {}, { properties: { spec, status } }, "");
  if (pruned.length === 0) return [];
  const isVital = pruned.some((path) => /^(spec|status|status\.conditions(\[\]\.(type|status))?)$/.test(path));
  const message = `${name} prunes ${someOf(pruned)}: what is written there is silently dropped.`;
  return [(isVital ? failed : warning)(message, `It is older than the operator, or someone else's. ${REAPPLY}`)];
}

export async function checkCrds(installed: CheckTarget): Promise<Finding[]> {
  const { operator, session, hasSource } = installed;
  const own = ownKinds(operator);
  const findings = (await pMap(own, (kind) => checkCrd(installed, kind), PARALLEL)).flat();
  const served = await session.discovery.versions();
  const used = operator.controllers.flatMap((controller) => [controller.kind, ...declaredKinds(controller)]);
  for (const kind of new Map(used.map((each) => [kindId(each), each])).values()) {
    const isServed = served.some((each) => each.apiVersion === kind.apiVersion && each.kind === kind.kind);
    if (isServed || own.some((each) => kindId(each) === kindId(kind))) continue;
    findings.push(
      warning(
        `The operator uses ${kind.kind} in ${kind.apiVersion}, which the cluster does not serve.`,
        "Install its CRD, if any object needs it.",
      ),
    );
  }
  const kept = hasSource ? "every field" : "conditions";
  if (findings.length === 0)
    findings.push(
      ok(
        own.length > 0 ? `${count(own.length, "CRD")} served, keeping ${kept}.` : "The operator has no CRD of its own.",
      ),
    );
  if (!hasSource && own.length > 0)
    findings.push(
      skipped("Other fields were not compared: that takes the operator's source.", "Run this in its project."),
    );
  return findings;
}
