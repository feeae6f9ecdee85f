import { Deployment, type KubeObject, type ReconcileContext, Secret, Service, type Uses } from "levelset";
import * as z from "zod";
import type { Keycloak, Server } from "./kinds.ts";
import { digestKeyName, discoveryName, hasOperatorLabels, initialAdminName, isOwnedBy } from "./names.ts";

type Context = Pick<ReconcileContext<Uses<typeof Keycloak, typeof Deployment | typeof Secret | typeof Service>>, "get">;

const exported = z.object({ metadata: z.object({ uid: z.string() }) });

/** `kubectl apply` keeps the whole file in an annotation, and only an export has a uid. */
function isAppliedExport(text: string): boolean {
  try {
    return exported.safeParse(JSON.parse(text)).success;
  } catch {
    return false;
  }
}

function isRestored({ metadata: { uid, labels = {}, annotations = {} } }: KubeObject): boolean {
  return (
    "velero.io/restore-name" in labels ||
    isAppliedExport(annotations["kubectl.kubernetes.io/last-applied-configuration"] ?? "") ||
    Object.entries(annotations).some(
      ([key, value]) => key.endsWith(".levelset.dev/reads.keycloak") && !value.includes(uid),
    )
  );
}

/**
 * For a Keycloak with no baseline: whether a server may already have used its database. A new Keycloak gets its
 * baseline before any child or `status.selector`, so either of those without a baseline means an earlier server.
 */
export async function mayHaveRun(keycloak: Server, ctx: Context): Promise<boolean> {
  const { metadata, status } = keycloak;
  const hasStatusFromOtherOperator = metadata.managedFields?.some(
    ({ manager, subresource }) => subresource === "status" && !/^levelset[-.]/.test(manager ?? ""),
  );
  if (status?.selector || hasStatusFromOtherOperator || isRestored(keycloak)) return true;
  const children = await Promise.all([
    ctx.get(Secret, initialAdminName(keycloak)),
    ctx.get(Secret, digestKeyName(keycloak)),
    ctx.get(Service, discoveryName(keycloak)),
    ctx.get(Deployment, metadata.name),
  ]);
  return children.some((child) => child && (hasOperatorLabels(child.metadata.labels) || isOwnedBy(child, keycloak)));
}
