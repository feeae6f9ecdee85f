import { triggerChannelName } from "./names.ts";
import type { Settings } from "./settings.ts";

/** Where an event enters: a Broker if one is named, and otherwise the channel. */
export interface Target {
  namespace: string;
  channel: string;
  broker?: string | undefined;
  /** The uid of the only Trigger that may get it. */
  trigger?: string | undefined;
  /** It was named by its Service, whose name may be a shortened one. */
  isByService?: boolean;
}

export const brokerUrl = (ingress: string, namespace = "", name = "") => `${ingress}/${namespace}/${name}`;
export const channelUrl = (ingress: string, namespace = "", name = "") => `${ingress}/channels/${namespace}/${name}`;

/**
 * A URL that delivers to one Trigger. The Trigger's Subscription uses it, so its events still go through the filter.
 */
export const triggerUrl = (broker: string, uid: string) => `${broker}?trigger=${uid}`;

/** The Broker or channel that an ingress path and query refer to. */
export function targetAt(pathAndQuery: string): Target | undefined {
  const path = pathAndQuery.replace(/[?#].*/s, "");
  const trigger = /\?trigger=([-a-f0-9]{1,36})$/.exec(pathAndQuery)?.[1];
  const [, isChannel, namespace, name] =
    /^(\/channels)?\/([-a-z0-9]{1,63})\/([a-z0-9][-.a-z0-9]{0,252})\/?$/.exec(path) ?? [];
  if (!namespace || !name) return undefined;
  return isChannel
    ? { namespace, channel: name }
    : { namespace, channel: triggerChannelName(name), broker: name, trigger };
}

/** The channel that the host name of a channel's Service refers to. */
export function targetNamed(hostname: string): Target | undefined {
  const [, channel, namespace] = /^([-a-z0-9]+)-kn-channel\.([-a-z0-9]+)(\.svc(\.|$)|$)/.exec(hostname) ?? [];
  return channel && namespace ? { namespace, channel, isByService: true } : undefined;
}

/** The target of a URL, if that is one of our own ingress. */
export function ownTarget(uri: string, { LEVELSET_INGRESS_URL: ingress }: Settings): Target | undefined {
  return ingress && uri.startsWith(`${ingress}/`) ? targetAt(uri.slice(ingress.length)) : undefined;
}
