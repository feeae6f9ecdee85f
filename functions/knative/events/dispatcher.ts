import { isForTrigger, Subscription } from "../kinds/subscription.ts";
import { Trigger } from "../kinds/trigger.ts";
import { Bulkhead } from "./bulkhead.ts";
import { Deliverer } from "./deliverer.ts";
import {
  type Accepted,
  type Context,
  type DeliveryTask,
  events,
  type Route,
  retryLater,
  sendToDeadLetterQueue,
} from "./messages.ts";
import { MOST_WAITS, waitDelay } from "./policy.ts";
import { type Recipient, recipientsOf } from "./routes.ts";
import { Snapshots } from "./snapshots.ts";

/** How far the clock of the ingress may lag behind ours. */
const CLOCK_SLACK_MS = 1000;
const FIRST_ATTEMPT_ON_LAMBDA_MS = 2000;

/** Fans accepted events out into one message for each subscriber, and delivers and retries those. */
export class Dispatcher {
  readonly #ctx: Context;
  readonly #deliverer: Deliverer;
  readonly #bulkhead = new Bulkhead();
  readonly #recipients: Snapshots<Recipient[] | undefined>;

  constructor(ctx: Context, isBeside = false) {
    this.#ctx = ctx;
    this.#deliverer = new Deliverer(ctx, isBeside);
    this.#recipients = new Snapshots((namespace, names) => {
      const [channel = "", broker] = names.split("/");
      return recipientsOf(ctx, { namespace, channel, broker: broker || undefined }, isBeside);
    });
  }

  async handleEvent(message: Accepted | DeliveryTask): Promise<void> {
    if (message.step === "route")
      return this.#fanOut(message).catch((error) => this.#routeLater(message, error.message));
    const { uid } = message.route;
    const wasAttempted =
      !this.#bulkhead.isSlow(uid) &&
      (await this.#bulkhead.run(uid, () => this.#deliverer.run(message, this.#cutOff())));
    if (!wasAttempted) await retryLater(this.#ctx, message);
  }

  async handleRetry(task: DeliveryTask): Promise<void> {
    const { step, waits = 0 } = task;
    // If the cluster cannot be read, use the route stored in the message.
    const current = await this.#currentRoute(task).catch(() => task.route);
    const route = current ?? (step === "dead-letter" ? task.route : undefined);
    if (!route) return sendToDeadLetterQueue(this.#ctx, task, `${task.route.kind} ${task.route.name} is gone.`);
    const wasAttempted = await this.#bulkhead.run(`${route.uid} ${step}`, () =>
      this.#deliverer.run({ ...task, route }),
    );
    if (!wasAttempted) await retryLater(this.#ctx, { ...task, waits: waits + 1 }, waitDelay(waits));
  }

  /** A Lambda instance takes no other event until its batch ends, so there a first attempt may not take long. */
  #cutOff(): AbortSignal | undefined {
    return this.#ctx.settings.AWS_LAMBDA_FUNCTION_NAME ? AbortSignal.timeout(FIRST_ATTEMPT_ON_LAMBDA_MS) : undefined;
  }

  #recipientsFor({ namespace, channel, broker = "" }: Accepted | DeliveryTask, since?: number) {
    return this.#recipients.get(namespace, `${channel}/${broker}`, since);
  }

  async #fanOut(message: Accepted): Promise<void> {
    const { namespace, channel, broker, event, ttl, at, only } = message;
    // Read after the event was accepted, so every Trigger that showed Ready by then is among them.
    const all = await this.#recipientsFor(message, at + CLOCK_SLACK_MS);
    if (!all)
      return sendToDeadLetterQueue(
        this.#ctx,
        message,
        `${broker ? `Broker ${broker}` : `Channel ${channel}`} is gone.`,
      );
    const recipients = all.filter(({ route }) => only?.includes(route.uid) ?? true);
    const outcomes = await Promise.allSettled(
      recipients.map(async ({ route, wants }) => {
        if (!wants) throw new Error(`The spec of ${route.kind} ${route.name} is invalid.`);
        if (!wants(event)) return;
        const task: DeliveryTask = { step: "deliver", namespace, channel, broker, event, ttl, route, attempt: 0 };
        await (this.#bulkhead.isSlow(route.uid) ? retryLater(this.#ctx, task) : this.#ctx.send(events, task));
      }),
    );
    const failure = outcomes.find((each) => each.status === "rejected");
    const left = recipients.flatMap(({ route }, index) => (outcomes[index]?.status === "rejected" ? route.uid : []));
    if (failure) await this.#routeLater({ ...message, only: left }, failure.reason.message);
  }

  async #routeLater(message: Accepted, cause: string): Promise<void> {
    const { waits = 0, namespace, channel } = message;
    if (waits >= MOST_WAITS) return sendToDeadLetterQueue(this.#ctx, message, cause);
    this.#ctx.log.warn(`An event will be routed later. ${cause}`, { channel: `${namespace}/${channel}` });
    await this.#ctx.send(events, { ...message, waits: waits + 1 }, { delay: waitDelay(waits) });
  }

  /**
   * The up-to-date route for a retry. A re-created Trigger or Subscription takes it if the event matches. Undefined if
   * it is gone.
   */
  async #currentRoute(task: DeliveryTask): Promise<Route | undefined> {
    const { namespace, event, waits, route: known } = task;
    const recipients = await this.#recipientsFor(task, waits ? Date.now() : 0);
    const { route, wants } =
      recipients?.find(({ route }) => route.kind === known.kind && route.name === known.name) ?? {};
    if (wants && (route?.uid === known.uid || wants(event))) return route;
    const owner = await this.#ctx.get(known.kind === "Trigger" ? Trigger : Subscription, known.name, namespace);
    return owner?.metadata.uid === known.uid && !(known.kind === "Subscription" && isForTrigger(owner))
      ? known
      : undefined;
  }
}
