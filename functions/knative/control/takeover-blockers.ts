import { type KubeObject, unmet, type Verdict } from "levelset";
import * as z from "zod";
import { isProtected, NO_AUTHENTICATION, UNAUTHENTICATED_ANNOTATION } from "../kinds/common.ts";

const asKnativeLeftIt = z.object({
  address: z.object({ url: z.string().regex(/^https?:\/\/broker-ingress\./) }),
  annotations: z.object({ "knative.dev/channelKind": z.string() }),
});

/** The annotations by which an owner opens its channel to every sender, as it is itself. */
export function waiverOf({ annotations = {} }: Pick<KubeObject["metadata"], "annotations">) {
  return annotations[UNAUTHENTICATED_ANNOTATION] === "true" ? { [UNAUTHENTICATED_ANNOTATION]: "true" } : undefined;
}

export function unauthenticated(cause: string): Verdict {
  const wayOut = `To open it to every sender, annotate it with ${UNAUTHENTICATED_ANNOTATION}=true.`;
  return unmet(NO_AUTHENTICATION, `${cause}, and Levelset cannot. ${wayOut}`);
}

export const RESTORED_WITHIN_MS = 600_000;

export function areRestoredTogether({ metadata: a }: KubeObject, { metadata: b }: KubeObject): boolean {
  return Math.abs(Date.parse(a.creationTimestamp) - Date.parse(b.creationTimestamp)) <= RESTORED_WITHIN_MS;
}

/** Why a Broker or channel is left as Knative set it up, if it is. Knative's data plane can then go on serving it. */
export function obstacleOf(object: KubeObject & { status?: object }): Verdict | undefined {
  if (isProtected(object)) return unauthenticated("Knative checks its senders' OIDC tokens");
  const carrier = asKnativeLeftIt.safeParse(object.status).data?.annotations["knative.dev/channelKind"];
  if (!carrier || carrier === "InMemoryChannel") return undefined;
  const wayOut = "Let that channel empty, then delete the Broker and create it again.";
  return unmet("ChannelNotSupported", `Its events are in a ${carrier}, and a takeover would lose those. ${wayOut}`);
}
