import type { Message } from "../queue/message.ts";
import type { Task } from "./task.ts";

/** After this many crashes in isolation, controller code is skipped and status says so. */
export const MOST_CRASHES = 3;
/** Kills, throttles and queue outages all cause a redelivery, so the first one is no evidence against a key. */
const SHARED_DELIVERIES = 2;
/** The last delivery but one before the dead-letter queue. */
const LAST_DELIVERY = 7;

/** How a key runs: beside others, in a process or invocation of its own, or without its controller's code. */
export type Mode = "shared" | "isolated" | "crashed";

export function modeOf({ message: { crashes }, count }: Pick<Task, "message" | "count">): Mode {
  if ((crashes ?? 0) >= MOST_CRASHES) return "crashed";
  return crashes !== undefined || count > SHARED_DELIVERIES ? "isolated" : "shared";
}

/** An isolated key whose message would soon go to the dead-letter queue, because its worker keeps dying. */
export function keepsComingBack(task: Task): boolean {
  return task.count >= LAST_DELIVERY && modeOf(task) === "isolated";
}

/** The message for the next try of a key that has just crashed in isolation. */
export function afterCrash(message: Message): Message {
  return { ...message, crashes: (message.crashes ?? 0) + 1 };
}
