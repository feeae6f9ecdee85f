import type { HandlerContext } from "levelset";
import type { Target } from "../addresses.ts";
import { Broker, isServed } from "../kinds/broker.ts";
import { InMemoryChannel } from "../kinds/channels.ts";
import { isOpen } from "../kinds/common.ts";
import { channelServiceName, ownerName } from "../names.ts";
import { type CloudEvent, malformed, quoted, Refusal } from "./event.ts";
import { events } from "./messages.ts";
import { Snapshots } from "./snapshots.ts";

const TTL_HEADER = "ce-knativebrokerttl";
const FIRST_TTL = 255;

/** `inherited` is the ttl of the event that this one answers or continues. */
export type Accept = (target: Target, event: CloudEvent, inherited?: number) => Promise<void>;

function ttlOf(given: string | number | undefined): number {
  if (given === undefined) return FIRST_TTL;
  if (!/^-?[0-9]+$/.test(String(given)))
    throw malformed(`knativebrokerttl must be an integer, got ${quoted(String(given))}`);
  if (Number(given) <= 1)
    throw new Refusal(400, "The event's knativebrokerttl has run out: it may be going round in a loop.");
  return Math.min(Number(given) - 1, FIRST_TTL);
}

export function withoutTtl(event: CloudEvent): CloudEvent {
  const { [TTL_HEADER]: _hidden, ...headers } = event.headers;
  return { ...event, headers };
}

type Context = HandlerContext<typeof Broker | typeof InMemoryChannel, typeof events>;

/** Queues an event for a Broker or channel, from a sender or as a reply. Resolves once SQS has the event. */
export function acceptor(ctx: Context, isBeside = false): Accept {
  const channels = new Snapshots((namespace, name) => ctx.get(InMemoryChannel, name, namespace));
  const brokers = new Snapshots((namespace, name) => ctx.get(Broker, name, namespace));
  const channelsIn = new Snapshots((namespace) => ctx.list(InMemoryChannel, namespace));

  async function channelOf({ namespace, channel, isByService }: Target, since?: number) {
    const service = `${channel}-kn-channel`;
    const found = await channels.get(namespace, channel, since);
    if (found || !isByService) return found;
    return (await channelsIn.get(namespace, "", since)).find(
      (each) => channelServiceName(each.metadata.name) === service,
    );
  }

  /** The channel and Broker to route the event through. Undefined if this operator does not serve the target. */
  async function find(target: Target, since?: number) {
    const channel = isBeside ? undefined : await channelOf(target, since);
    const owner = channel && ownerName(channel, Broker);
    if (channel && (target.broker ?? owner) === owner && isOpen(channel))
      return { channel: channel.metadata.name, broker: owner };
    const broker = target.broker && (await brokers.get(target.namespace, target.broker, since));
    const isOurs = broker && isServed(broker, isBeside) && isOpen(broker);
    return isOurs ? { channel: target.channel, broker: target.broker } : undefined;
  }

  return async (target, event, inherited) => {
    const { namespace, channel, broker, trigger } = target;
    const at = Date.now();
    const ttl = ttlOf(inherited ?? event.headers[TTL_HEADER]);
    // The target may be newer than the cached read, so read again before refusing.
    const names = (await find(target)) ?? (await find(target, at));
    if (!names)
      throw new Refusal(
        404,
        `There is no ${broker ? `Broker ${broker}` : `channel ${channel}`} in namespace ${namespace}.`,
      );
    const only = trigger === undefined ? undefined : [trigger];
    await ctx.send(events, { step: "route", namespace, ...names, event: withoutTtl(event), ttl, at, only });
  };
}
