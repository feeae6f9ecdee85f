import { type HandlerContext, queue } from "levelset";
import * as z from "zod";
import type { Broker } from "../kinds/broker.ts";
import type { InMemoryChannel } from "../kinds/channels.ts";
import { delivery } from "../kinds/destination.ts";
import type { Subscription } from "../kinds/subscription.ts";
import type { Trigger } from "../kinds/trigger.ts";
import type { Settings } from "../settings.ts";
import { cloudEvent } from "./event.ts";

/** It has no `uri` while its reference does not resolve. */
const resolvedAddress = z.object({ uri: z.string().optional(), CACerts: z.string().optional() });

/** Where one Trigger or Subscription wants its events. */
const route = z.object({
  kind: z.enum(["Trigger", "Subscription"]),
  name: z.string(),
  uid: z.string(),
  subscriber: resolvedAddress,
  /** Absent for a Trigger, whose replies go to its Broker. */
  reply: resolvedAddress.optional(),
  delivery: delivery.optional(),
});

const commonFields = {
  namespace: z.string(),
  channel: z.string(),
  /** Where this is absent, the channel's owner says whether the event is for a Broker. */
  broker: z.string().optional(),
  event: cloudEvent,
  /** How many more times the event, or a reply to it, may enter a Broker or a channel. */
  ttl: z.int(),
  /** How often it was requeued without a delivery attempt. */
  waits: z.int().optional(),
};

const accepted = z.object({
  step: z.literal("route"),
  ...commonFields,
  at: z.number(),
  /** The uids of the routes that are still to get it, after a fan-out that failed in part. */
  only: z.array(z.string()).optional(),
});

const deliveryTask = z.object({
  step: z.enum(["deliver", "dead-letter"]),
  ...commonFields,
  route,
  attempt: z.int(),
  /** The subscriber has answered with this event, which waits for the address of `route.reply`. */
  reply: cloudEvent.optional(),
});

export type Route = z.output<typeof route>;
export type Accepted = z.output<typeof accepted>;
export type DeliveryTask = z.output<typeof deliveryTask>;

/** Events as they were accepted, and first attempts at subscribers that answer promptly. */
export const events = queue("events", z.discriminatedUnion("step", [accepted, deliveryTask]));
/** Deliveries to failing or slow subscribers, kept apart so that they do not delay the others. */
export const retries = queue("retries", deliveryTask);

/** Each subscriber is a tenant of the queue, so that one's backlog waits behind the others' messages. */
export function retryLater(ctx: Context, task: DeliveryTask, delay = 0): Promise<void> {
  return ctx.send(retries, task, { delay, tenant: task.route.uid });
}

/** Keeps an undeliverable event for `levelset redrive`, with its attempts reset. */
export async function sendToDeadLetterQueue(
  ctx: Context,
  message: Accepted | DeliveryTask,
  cause: string,
): Promise<void> {
  const { namespace, event } = message;
  if (message.step === "route") await ctx.send(events, { ...message, waits: undefined }, { deadLetter: true });
  else await ctx.send(retries, { ...message, waits: undefined, attempt: 0 }, { deadLetter: true });
  ctx.log.warn(`An event is kept in the dead-letter queue: ${cause}`.trim(), {
    namespace,
    ...(message.step !== "route" && { subscriber: `${message.route.kind} ${namespace}/${message.route.name}` }),
    id: event.headers["ce-id"],
    source: event.headers["ce-source"],
  });
}

type Reads = typeof Broker | typeof InMemoryChannel | typeof Trigger | typeof Subscription;
export type Context = HandlerContext<Reads, typeof events | typeof retries, Settings>;
