import {
  ConfigMap,
  foreignKind,
  type Kind,
  type KubeObject,
  type ReconcileContext,
  type Uses,
  type Verdict,
} from "levelset";
import { areRestoredTogether, unauthenticated, unauthenticatedAnnotationOf } from "./takeover-blockers.ts";

export const EventPolicy = foreignKind("eventing.knative.dev/v1alpha1", "EventPolicy", { optional: true });

const FEATURES = "config-features";
const RECHECK_SECONDS = 60;

/** By name, since `reads` would open every ConfigMap in the cluster to the operator. */
export const READ_FEATURES = {
  apiGroups: [""],
  resources: ["configmaps"],
  verbs: ["get"],
  resourceNames: [FEATURES],
  scope: "Cluster",
} as const;

type Context = Pick<ReconcileContext<Uses<Kind, typeof EventPolicy>>, "list" | "getUnwatched" | "requeueAfter">;

/**
 * Why a Broker or channel must not accept unauthenticated events even though its status has no audience, as after a
 * restore. Knative admits an EventPolicy only while OIDC is on, so any EventPolicy in the namespace counts.
 */
export async function authenticationWanted(
  ctx: Context,
  object: KubeObject & { status?: { address?: unknown } },
): Promise<Verdict | undefined> {
  if (unauthenticatedAnnotationOf(object.metadata)) return undefined;
  const isOpen = Boolean(object.status?.address);
  // A restore may bring the policy a little later.
  const policy = (await ctx.list(EventPolicy)).find((each) => !isOpen || areRestoredTogether(each, object));
  if (policy) return unauthenticated(`EventPolicy ${policy.metadata.name} shows that Knative checks OIDC tokens here`);
  if (isOpen) return undefined;
  const features = await ctx.getUnwatched(ConfigMap, FEATURES, { namespace: "knative-eventing" });
  if (features?.data?.["authentication-oidc"]?.toLowerCase() !== "enabled") return undefined;
  ctx.requeueAfter(RECHECK_SECONDS);
  return unauthenticated(`ConfigMap knative-eventing/${FEATURES} has Knative check OIDC tokens (authentication-oidc)`);
}
