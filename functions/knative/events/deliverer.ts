import { ownTarget, type Target } from "../addresses.ts";
import { urlRefusal } from "../refusals.ts";
import { type Accept, acceptor, withoutTtl } from "./accept.ts";
import { type CloudEvent, headerValue, MAX_BODY_BYTES, Refusal, tooLarge } from "./event.ts";
import { type Context, giveUp, type Parcel, type Place, type Route, retryLater } from "./messages.ts";
import { isSuccess, MOST_WAITS, patience, retryDelay, timeoutOf } from "./policy.ts";
import { type Answer, answer, poster } from "./post.ts";
import { claimsEvent, readEvent } from "./read-event.ts";

/** 1,024 characters in base64. */
const ERROR_DATA_BYTES = 768;
/** Seven seconds, so that a Trigger that was just made or restored has its address before its retries are spent. */
const WAITS_BEFORE_SINK = 3;
const NO_ADDRESS = "Its destination has no address. The status of its Trigger or Subscription says why.";

interface Attempt {
  to: Place;
  got: Answer;
  /** A reply that has nowhere to go yet. It is kept, so that the subscriber is not asked again and again. */
  heldReply?: CloudEvent | undefined;
}

interface Manner {
  wantsReply?: boolean;
  cutOff?: AbortSignal | undefined;
}

/** A URL may hold a password or a token, and neither logs nor a dead-letter sink should see those. */
function shown(uri: string): string {
  const { origin, pathname } = new URL(uri);
  return uri.includes("@") || uri.includes("?") ? origin + pathname : uri;
}

function withFailure(event: CloudEvent, { to, got }: Attempt): CloudEvent {
  const failure = {
    ...(to.uri && { "ce-knativeerrordest": headerValue(shown(to.uri)) }),
    "ce-knativeerrorcode": String(got.status),
    "ce-knativeerrordata": got.body.subarray(0, ERROR_DATA_BYTES).toString("base64"),
  };
  return { ...event, headers: { ...event.headers, ...failure } };
}

function sinkOf({ delivery }: Route): Place | undefined {
  const sink = delivery?.deadLetterSink;
  return sink && (sink.ref ? {} : { uri: sink.uri, CACerts: sink.CACerts });
}

function replyIn({ status, headers, body }: Answer): CloudEvent | Refusal | undefined {
  // The specification says that 202 carries no reply.
  if (!isSuccess(status) || status === 202 || !claimsEvent(headers)) return undefined;
  try {
    return body.length > MAX_BODY_BYTES ? tooLarge() : withoutTtl(readEvent(headers, body));
  } catch (error) {
    if (error instanceof Refusal) return error;
    throw error;
  }
}

/** Makes one attempt for one subscriber, and queues whatever must follow. */
export class Courier {
  readonly #ctx: Context;
  readonly #accept: Accept;
  readonly #post: ReturnType<typeof poster>;

  constructor(ctx: Context, isBeside: boolean) {
    this.#ctx = ctx;
    this.#accept = acceptor(ctx, isBeside);
    this.#post = poster(ctx.settings);
  }

  /** An attempt that `cutOff` ends does not count, and is made again from the retries queue. */
  async carry(given: Parcel, cutOff?: AbortSignal): Promise<void> {
    const { step, route, attempt, event, waits = 0 } = given;
    const sink = sinkOf(route);
    const isToSink = step === "dead-letter" && sink;
    const last = isToSink ? await this.#send(given, sink, event) : await this.#deliver(given, cutOff);
    const { status, body } = last.got;
    if (isSuccess(status)) return;
    const { reply: _passedOn, ...plain } = given;
    const parcel = last.heldReply ? { ...plain, reply: last.heldReply } : plain;
    if (cutOff?.aborted) return retryLater(this.#ctx, parcel);

    const hasFallback = sink && !isToSink;
    if (!last.to.uri && waits < (hasFallback ? (attempt === 0 ? WAITS_BEFORE_SINK : 0) : MOST_WAITS))
      return this.#awaitAddress(parcel);
    const next = { ...parcel, waits: undefined };
    const delay = last.to.uri || hasFallback ? retryDelay(route.delivery, attempt, last.got, Date.now()) : undefined;
    if (delay !== undefined) return retryLater(this.#ctx, { ...next, attempt: attempt + 1 }, delay);
    if (hasFallback) {
      const failed = withFailure(event, last);
      return retryLater(this.#ctx, { ...next, step: "dead-letter", attempt: 0, event: failed, reply: undefined });
    }
    const ending = last.to.uri ? `${shown(last.to.uri)} ended with ${status} at attempt ${attempt + 1}. ` : "";
    await giveUp(this.#ctx, parcel, ending + body.subarray(0, 300));
  }

  /** Waiting for a reference to resolve uses up no attempt. */
  #awaitAddress(parcel: Parcel): Promise<void> {
    const { route, namespace, event, waits = 0 } = parcel;
    if (waits === 0) {
      const fields = { subscriber: `${route.kind} ${namespace}/${route.name}`, id: event.headers["ce-id"] };
      this.#ctx.log.warn(`An event waits. ${NO_ADDRESS}`, fields);
    }
    return retryLater(this.#ctx, { ...parcel, waits: waits + 1 }, patience(waits));
  }

  /** To the subscriber, and then its reply onwards. If either fails, the whole is tried again. */
  async #deliver(parcel: Parcel, cutOff: AbortSignal | undefined): Promise<Attempt> {
    const { route, namespace, channel, broker } = parcel;
    if (parcel.reply && route.reply) return this.#passOn(parcel, route.reply, parcel.reply, cutOff);
    const first = await this.#send(parcel, route.subscriber, parcel.event, { wantsReply: true, cutOff });
    const reply = route.kind === "Trigger" || route.reply ? replyIn(first.got) : undefined;
    if (!reply) return first;
    if (reply instanceof Refusal) return { to: first.to, got: answer(502, `The reply is refused. ${reply.message}`) };
    if (route.reply) return this.#passOn(parcel, route.reply, reply, cutOff);
    return { to: first.to, got: await this.#enqueue(parcel, { namespace, channel, broker }, reply) };
  }

  async #passOn(parcel: Parcel, to: Place, reply: CloudEvent, cutOff: AbortSignal | undefined): Promise<Attempt> {
    return { ...(await this.#send(parcel, to, reply, { cutOff })), heldReply: to.uri ? undefined : reply };
  }

  async #send(
    parcel: Parcel,
    to: Place,
    event: CloudEvent,
    { wantsReply = false, cutOff }: Manner = {},
  ): Promise<Attempt> {
    const { settings } = this.#ctx;
    const { uri, CACerts } = to;
    if (!uri) return { to, got: answer(500, NO_ADDRESS) };
    const refusal = urlRefusal(uri, parcel.namespace, settings);
    if (refusal) return { to, got: answer(403, refusal) };
    // Our own ingress may ask for a signature, and the ttl would be lost on the way.
    const target = ownTarget(uri, settings);
    if (target) return { to, got: await this.#enqueue(parcel, target, event) };
    const timeout = AbortSignal.timeout(Math.ceil(timeoutOf(parcel.route.delivery) * 1000));
    const signal = cutOff ? AbortSignal.any([timeout, cutOff]) : timeout;
    return { to, got: await this.#post({ uri, CACerts, event, wantsReply, signal }) };
  }

  /** If SQS or the cluster fails, this rejects and the message comes back, without using up an attempt. */
  async #enqueue({ ttl }: Parcel, target: Target, event: CloudEvent): Promise<Answer> {
    try {
      await this.#accept(target, event, ttl);
      return answer(202);
    } catch (error) {
      if (error instanceof Refusal) return answer(error.status, error.message);
      throw error;
    }
  }
}
