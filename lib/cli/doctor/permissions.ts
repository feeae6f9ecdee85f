import pMap from "p-map";
import type { Manifest } from "../../manifests/manifest.ts";
import { rbacFor } from "../../manifests/rbac.ts";
import { foreignKind } from "../../model/kind.ts";
import { runsStandalone } from "../cluster/operators.ts";
import { PARALLEL } from "../cluster/session.ts";
import { type CheckTarget, type Finding, failed, ok, REAPPLY, skipped, someOf } from "./finding.ts";

const Review = foreignKind("authorization.k8s.io/v1", "SubjectAccessReview", { scope: "Cluster" });

interface Rule {
  apiGroups: string[];
  resources: string[];
  resourceNames?: string[];
  verbs: string[];
}

interface Subject {
  kind: string;
  name: string;
  namespace?: string;
}

/** A user and groups that combine all of a binding's subjects, since we cannot tell which one the functions run as. */
function identityOf(subjects: readonly Subject[]) {
  const account = subjects.find(({ kind }) => kind === "ServiceAccount");
  const named = subjects.filter(({ kind }) => kind === "Group").map(({ name }) => name);
  const implied = account ? ["system:serviceaccounts", `system:serviceaccounts:${account.namespace}`] : [];
  return {
    user: account && `system:serviceaccount:${account.namespace}:${account.name}`,
    groups: ["system:authenticated", ...implied, ...named],
  };
}

/** What the generated roles grant. A binding has the name of its role. */
function rightsOf(installed: CheckTarget) {
  const { operator, namespace: home, scope } = installed;
  const manifests: (Manifest & { rules?: Rule[]; subjects?: Subject[] })[] = rbacFor(operator, {
    namespace: home,
    namespaces: scope.namespaces,
    standalone: runsStandalone(installed),
  });
  return manifests.flatMap(({ rules = [], metadata: { name: role, namespace } }) => {
    const identity = identityOf(
      manifests.find(({ subjects, metadata }) => subjects && metadata.name === role)?.subjects ?? [],
    );
    return rules.flatMap(({ apiGroups: [group], resources, resourceNames, verbs }) =>
      resources.flatMap((path) => {
        const [resource, subresource] = path.split("/");
        const target = { group, resource, subresource, name: resourceNames?.[0], namespace };
        const what = group ? path.replace(/^[^/]+/, `$&.${group}`) : path;
        const title = [what, target.name && `named ${target.name}`, namespace && `in ${namespace}`]
          .filter(Boolean)
          .join(" ");
        return verbs.map((verb) => ({ account: role, identity, title, attributes: { ...target, verb } }));
      }),
    );
  });
}

/** Asks the API server itself, so rights count however they were granted. */
export async function checkPermissions(installed: CheckTarget): Promise<Finding[]> {
  const { session, hasSource } = installed;
  const rights = await pMap(
    rightsOf(installed),
    async (right) => {
      const review = { metadata: {}, spec: { ...right.identity, resourceAttributes: right.attributes } };
      return { ...right, isGranted: (await session.client.create(Review, review)).status?.allowed === true };
    },
    PARALLEL,
  );
  const lacking = Map.groupBy(
    rights.filter(({ isGranted }) => !isGranted),
    ({ account }) => account,
  );
  const findings = [...lacking].map(([account, some]) => {
    const byTarget = [...Map.groupBy(some, ({ title }) => title)];
    const denied = byTarget.map(
      ([title, each]) => `${each.map(({ attributes }) => attributes.verb).join("/")} ${title}`,
    );
    return failed(`${account} may not ${someOf(denied)}.`, REAPPLY);
  });
  if (findings.length === 0) findings.push(ok(`The relay and the functions have all ${rights.length} rights checked.`));
  if (!hasSource)
    findings.push(
      skipped(
        "Rights to what controllers read and own were not checked: that takes the operator's source.",
        "Run this in its project.",
      ),
    );
  return findings;
}
