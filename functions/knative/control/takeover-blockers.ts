import { type KubeObject, unmet, type Verdict } from "levelset";
import * as z from "zod";
import { isProtected, NO_AUTHENTICATION, UNAUTHENTICATED_ANNOTATION } from "../kinds/common.ts";

const knativeBrokerStatus = z.object({
  address: z.object({ url: z.string().regex(/^https?:\/\/broker-ingress\./) }),
  annotations: z.object({ "knative.dev/channelKind": z.string() }),
});

/** The allow-unauthenticated annotation if the object has it, for copying to its channel. */
export function unauthenticatedAnnotationOf({ annotations = {} }: Pick<KubeObject["metadata"], "annotations">) {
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

/**
 * Why a Broker or channel cannot be taken over, if so. It is left unchanged, so Knative's data plane can keep serving
 * it.
 */
export function takeoverBlockerOf(object: KubeObject & { status?: object }): Verdict | undefined {
  if (isProtected(object)) return unauthenticated("Knative checks its senders' OIDC tokens");
  const channelKind = knativeBrokerStatus.safeParse(object.status).data?.annotations["knative.dev/channelKind"];
  if (!channelKind || channelKind === "InMemoryChannel") return undefined;
  const wayOut = "Let that channel empty, then delete the Broker and create it again.";
  return unmet("ChannelNotSupported", `Its events are in a ${channelKind}, and a takeover would lose those. ${wayOut}`);
}
