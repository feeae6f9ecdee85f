import { reportUnsupported, type UnsupportedReporter } from "../../kubernetes/unsupported-fields.ts";
import { LONGEST_TIMEOUT, secondsIn } from "../events/policy.ts";
import type { Delivery, Destination } from "../kinds/destination.ts";

interface Spec {
  subscriber?: Destination | undefined;
  reply?: Destination | undefined;
  delivery?: Delivery | undefined;
}

/** Reports valid fields that have no effect. `more` holds messages that are specific to one kind. */
export function markUnsupported(
  ctx: UnsupportedReporter,
  { subscriber, reply, delivery }: Spec,
  ...more: (string | false | undefined)[]
): void {
  const destinations = { subscriber, reply, "delivery.deadLetterSink": delivery?.deadLetterSink };
  reportUnsupported(ctx, [
    ...more,
    ...Object.entries(destinations).map(
      ([path, each]) => each?.audience && `spec.${path}.audience: no OIDC token is sent.`,
    ),
    (secondsIn(delivery?.timeout) ?? 0) > LONGEST_TIMEOUT &&
      `spec.delivery.timeout: an attempt ends after ${LONGEST_TIMEOUT} s.`,
    delivery?.format === "json" && "spec.delivery.format: events are sent in binary mode.",
  ]);
}
