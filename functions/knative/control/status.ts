import { conditionOf, type KubeObject, met, pending, unmet, type Verdict } from "levelset";
import type { ResolvedAddress } from "../kinds/destination.ts";
import { describe } from "./resolve.ts";

export const NO_INGRESS = unmet(
  "IngressNotConfigured",
  "No ingress is configured, so events would have nowhere to arrive. Set LEVELSET_INGRESS_URL on the operator.",
);

export function sinkFields({ uri, CACerts }: ResolvedAddress) {
  return { deadLetterSinkUri: uri, deadLetterSinkCACerts: CACerts };
}

export function lastSink(status: Partial<ReturnType<typeof sinkFields>> | undefined): ResolvedAddress {
  return { uri: status?.deadLetterSinkUri, CACerts: status?.deadLetterSinkCACerts };
}

export function addressFields(url: string | undefined) {
  const address = url === undefined ? undefined : { name: new URL(url).protocol.slice(0, -1), url };
  return { address, addresses: address && [address] };
}

/**
 * Another object's Ready, ignoring its generation. A channel's generation rises with each new Subscription, and waiting
 * for it would briefly turn the Broker and every Trigger Unknown each time.
 */
export function lastReadiness(object: KubeObject & { status?: object }, reason: string): Verdict {
  const ready = conditionOf(object, "Ready");
  if (ready?.status === "True") return met();
  const subject = describe({ kind: object.kind, name: object.metadata.name });
  const message = ready?.message ? `${subject} is not ready: ${ready.message}` : `${subject} is not ready yet.`;
  return (ready?.status === "False" ? unmet : pending)(reason, message);
}
