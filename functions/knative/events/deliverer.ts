import { ownTarget, type Target } from "../addresses.ts";
import type { ResolvedAddress } from "../kinds/destination.ts";
import { urlRefusal } from "../refusals.ts";
import { type Accept, acceptor, withoutTtl } from "./accept.ts";
import { type CloudEvent, headerValue, MAX_BODY_BYTES, Refusal, tooLarge } from "./event.ts";
import { type Context, type DeliveryTask, type Route, retryLater, sendToDeadLetterQueue } from "./messages.ts";
import { isSuccess, MOST_WAITS, retryDelay, timeoutOf, waitDelay } from "./policy.ts";
import { type DeliveryResponse, poster, responseOf } from "./post.ts";
import { declaresEvent, readEvent } from "./read-event.ts";

/** 1,024 characters in base64. */
const ERROR_DATA_BYTES = 768;
/** Three waits take 7 s, enough for a new or restored Trigger to get its address before its retries are used up. */
const WAITS_BEFORE_SINK = 3;
const NO_ADDRESS = "Its destination has no address. The status of its Trigger or Subscription says why.";

interface Attempt {
  to: ResolvedAddress;
  response: DeliveryResponse;
  /** A reply whose destination has no address yet. It is kept, so that the subscriber does not get the event again. */
  heldReply?: CloudEvent | undefined;
}

interface SendOptions {
  wantsReply?: boolean;
  cutOff?: AbortSignal | undefined;
}

/** A URL may hold a password or a token, and neither logs nor a dead-letter sink should see those. */
function shown(uri: string): string {
  const { origin, pathname } = new URL(uri);
  return uri.includes("@") || uri.includes("?") ? origin + pathname : uri;
}

function withFailure(event: CloudEvent, { to, response }: Attempt): CloudEvent {
  const failure = {
    ...(to.uri && { "ce-knativeerrordest": headerValue(shown(to.uri)) }),
    "ce-knativeerrorcode": String(response.status),
    "ce-knativeerrordata": response.body.subarray(0, ERROR_DATA_BYTES).toString("base64"),
  };
  return { ...event, headers: { ...event.headers, ...failure } };
}

function sinkOf({ delivery }: Route): ResolvedAddress | undefined {
  const sink = delivery?.deadLetterSink;
  return sink && (sink.ref ? {} : { uri: sink.uri, CACerts: sink.CACerts });
}

function replyIn({ status, headers, body }: DeliveryResponse): CloudEvent | Refusal | undefined {
  // The specification says that 202 carries no reply.
  if (!isSuccess(status) || status === 202 || !declaresEvent(headers)) return undefined;
  try {
    return body.length > MAX_BODY_BYTES ? tooLarge() : withoutTtl(readEvent(headers, body));
  } catch (error) {
    if (error instanceof Refusal) return error;
    throw error;
  }
}

/** Makes one attempt for one subscriber, and queues whatever must follow. */
export class Deliverer {
  readonly #ctx: Context;
  readonly #accept: Accept;
  readonly #post: ReturnType<typeof poster>;

  constructor(ctx: Context, isBeside: boolean) {
    this.#ctx = ctx;
    this.#accept = acceptor(ctx, isBeside);
    this.#post = poster(ctx.settings);
  }

  /** An attempt that `cutOff` ends does not count, and is made again from the retries queue. */
  async run(given: DeliveryTask, cutOff?: AbortSignal): Promise<void> {
    const { step, route, attempt, event, waits = 0 } = given;
    const sink = sinkOf(route);
    const isToSink = step === "dead-letter" && sink;
    const last = isToSink ? await this.#send(given, sink, event) : await this.#deliver(given, cutOff);
    const { status, body } = last.response;
    if (isSuccess(status)) return;
    const { reply: _passedOn, ...plain } = given;
    const task = last.heldReply ? { ...plain, reply: last.heldReply } : plain;
    if (cutOff?.aborted) return retryLater(this.#ctx, task);

    const hasFallback = sink && !isToSink;
    if (!last.to.uri && waits < (hasFallback ? (attempt === 0 ? WAITS_BEFORE_SINK : 0) : MOST_WAITS))
      return this.#awaitAddress(task);
    const next = { ...task, waits: undefined };
    const delay =
      last.to.uri || hasFallback ? retryDelay(route.delivery, attempt, last.response, Date.now()) : undefined;
    if (delay !== undefined) return retryLater(this.#ctx, { ...next, attempt: attempt + 1 }, delay);
    if (hasFallback) {
      const failed = withFailure(event, last);
      return retryLater(this.#ctx, { ...next, step: "dead-letter", attempt: 0, event: failed, reply: undefined });
    }
    const ending = last.to.uri ? `${shown(last.to.uri)} ended with ${status} at attempt ${attempt + 1}. ` : "";
    await sendToDeadLetterQueue(this.#ctx, task, ending + body.subarray(0, 300));
  }

  /** Waiting for a reference to resolve uses up no attempt. */
  #awaitAddress(task: DeliveryTask): Promise<void> {
    const { route, namespace, event, waits = 0 } = task;
    if (waits === 0) {
      const fields = { subscriber: `${route.kind} ${namespace}/${route.name}`, id: event.headers["ce-id"] };
      this.#ctx.log.warn(`An event waits. ${NO_ADDRESS}`, fields);
    }
    return retryLater(this.#ctx, { ...task, waits: waits + 1 }, waitDelay(waits));
  }

  /** Sends the event to the subscriber, then forwards its reply. If either fails, both are retried. */
  async #deliver(task: DeliveryTask, cutOff: AbortSignal | undefined): Promise<Attempt> {
    const { route, namespace, channel, broker } = task;
    if (task.reply && route.reply) return this.#passOn(task, route.reply, task.reply, cutOff);
    const first = await this.#send(task, route.subscriber, task.event, { wantsReply: true, cutOff });
    const reply = route.kind === "Trigger" || route.reply ? replyIn(first.response) : undefined;
    if (!reply) return first;
    if (reply instanceof Refusal)
      return { to: first.to, response: responseOf(502, `The reply is refused. ${reply.message}`) };
    if (route.reply) return this.#passOn(task, route.reply, reply, cutOff);
    return { to: first.to, response: await this.#enqueue(task, { namespace, channel, broker }, reply) };
  }

  async #passOn(
    task: DeliveryTask,
    to: ResolvedAddress,
    reply: CloudEvent,
    cutOff: AbortSignal | undefined,
  ): Promise<Attempt> {
    return { ...(await this.#send(task, to, reply, { cutOff })), heldReply: to.uri ? undefined : reply };
  }

  async #send(
    task: DeliveryTask,
    to: ResolvedAddress,
    event: CloudEvent,
    { wantsReply = false, cutOff }: SendOptions = {},
  ): Promise<Attempt> {
    const { settings } = this.#ctx;
    const { uri, CACerts } = to;
    if (!uri) return { to, response: responseOf(500, NO_ADDRESS) };
    const refusal = urlRefusal(uri, task.namespace, settings);
    if (refusal) return { to, response: responseOf(403, refusal) };
    // Queue events for our own ingress directly: over HTTP it may require a signature, and the ttl would be lost.
    const target = ownTarget(uri, settings);
    if (target) return { to, response: await this.#enqueue(task, target, event) };
    const timeout = AbortSignal.timeout(Math.ceil(timeoutOf(task.route.delivery) * 1000));
    const signal = cutOff ? AbortSignal.any([timeout, cutOff]) : timeout;
    return { to, response: await this.#post({ uri, CACerts, event, wantsReply, signal }) };
  }

  /** If SQS or the cluster fails, this rejects and the message comes back, without using up an attempt. */
  async #enqueue({ ttl }: DeliveryTask, target: Target, event: CloudEvent): Promise<DeliveryResponse> {
    try {
      await this.#accept(target, event, ttl);
      return responseOf(202);
    } catch (error) {
      if (error instanceof Refusal) return responseOf(error.status, error.message);
      throw error;
    }
  }
}
