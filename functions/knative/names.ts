import { hash } from "node:crypto";
import { childName, type KubeObject } from "levelset";

export const EVENTING = "eventing.knative.dev/v1";
export const MESSAGING = "messaging.knative.dev/v1";
export const BROKER_LABEL = "eventing.knative.dev/broker";
export const CLASS_ANNOTATION = "eventing.knative.dev/broker.class";
export const TRIGGER_LABEL = "eventing.knative.dev/trigger";
/** Knative's default class. We serve it only when we replace Knative. */
export const KNATIVE_CLASS = "MTChannelBasedBroker";
/** Always served. Its Brokers and Triggers have no children, since Knative's controllers would reconcile those too. */
export const LEVELSET_CLASS = "Levelset";

const LONGEST = 63;
/** What is left beside an MD5 in hex. */
const ROOM = LONGEST - 32;

/** Shortens as Knative does, so that the children that it made are found again. */
export function shortened(parent: string, suffix = ""): string {
  if (parent.length + suffix.length <= LONGEST) return parent + suffix;
  if (suffix.length < ROOM) return parent.slice(0, ROOM - suffix.length) + hash("md5", parent) + suffix;
  return (parent.slice(0, ROOM) + hash("md5", parent + suffix) + suffix).slice(0, LONGEST).replace(/-+$/, "");
}

export function triggerChannelName(broker: string): string {
  return shortened(broker, "-kne-trigger");
}

export function subscriptionName(broker: string, { metadata }: KubeObject): string {
  return shortened(`${broker}-${metadata.name}-`, metadata.uid);
}

/** A channel's name may hold a dot or start with a digit, and a Service's may not. */
export function channelServiceName(channel: string): string {
  return childName(shortened(channel, "-kn-channel"));
}

/** The name of the object's controller, if that is of this kind. */
export function ownerName({ metadata }: KubeObject, kind: { group: string; kind: string }): string | undefined {
  const owner = metadata.ownerReferences?.find(({ controller }) => controller);
  return owner && isOfKind(owner, kind) ? owner.name : undefined;
}

export function isOfKind(type: { apiVersion?: string; kind: string }, kind: { group: string; kind: string }): boolean {
  return type.kind === kind.kind && type.apiVersion?.split("/")[0] === kind.group;
}
