import { consumer, endpoint } from "levelset";
import { Broker } from "../kinds/broker.ts";
import { InMemoryChannel } from "../kinds/channels.ts";
import { Subscription } from "../kinds/subscription.ts";
import { Trigger } from "../kinds/trigger.ts";
import { settings } from "../settings.ts";
import { type Context, events, retries } from "./messages.ts";
import { LONGEST_TIMEOUT } from "./policy.ts";

// The implementation is imported in `start`, so that a reconcile function never loads it.

/** Beside Knative, channels and Subscriptions are Knative's, and are not even read. */
function handlersFor(isBeside: boolean) {
  const ingress = endpoint("ingress", {
    reads: isBeside ? [Broker] : [Broker, InMemoryChannel],
    sends: [events],
    async start(ctx) {
      const [{ ingressApp }, { acceptor }] = await Promise.all([import("./ingress.ts"), import("./accept.ts")]);
      return ingressApp(acceptor(ctx, isBeside), ctx.log).fetch;
    },
  });

  const dispatching = {
    reads: isBeside ? [Broker, Trigger] : [Broker, Trigger, InMemoryChannel, Subscription],
    sends: [events, retries],
    settings,
    timeout: 2 * LONGEST_TIMEOUT + 10,
  };

  async function dispatcherFor(ctx: Context) {
    const { Dispatcher } = await import("./dispatcher.ts");
    return new Dispatcher(ctx, isBeside);
  }

  const consumers = [
    consumer(events, {
      ...dispatching,
      start: (ctx) => dispatcherFor(ctx).then((dispatcher) => (message) => dispatcher.handleEvent(message)),
    }),
    consumer(retries, {
      ...dispatching,
      start: (ctx) => dispatcherFor(ctx).then((dispatcher) => (task) => dispatcher.handleRetry(task)),
    }),
  ];
  return { ingress, consumers };
}

export const { ingress, consumers } = handlersFor(false);
export const besideHandlers = handlersFor(true);
