import { parseIsoDuration } from "levelset";
import type { Delivery } from "../kinds/destination.ts";

const DEFAULT_TIMEOUT = 30;
/** A function must be able to wait for a subscriber, and then for whoever gets its reply. */
export const LONGEST_TIMEOUT = 60;
const LONGEST_DELAY = 86_400;

export const secondsIn = (duration: string | undefined) => parseIsoDuration(duration ?? "");

export function timeoutOf(delivery: Delivery | undefined): number {
  return Math.min(secondsIn(delivery?.timeout) ?? DEFAULT_TIMEOUT, LONGEST_TIMEOUT);
}

export function isSuccess(status: number): boolean {
  return status >= 200 && status < 300;
}

function askedDelay(retryAfter: string, now: number): number {
  return (/^[0-9]+$/.test(retryAfter) ? Number(retryAfter) : (Date.parse(retryAfter) - now) / 1000) || 0;
}

/** Whole seconds until the attempt after this one (counted from 0), or undefined if there is to be none. */
export function retryDelay(
  delivery: Delivery | undefined,
  attempt: number,
  { status, headers }: { status: number; headers: { "retry-after"?: string | undefined } },
  now: number,
): number | undefined {
  const { retry = 0, backoffPolicy, backoffDelay, retryAfterMax } = delivery ?? {};
  if (attempt >= retry || !(status >= 500 || [404, 408, 409, 429].includes(status))) return undefined;
  const base = (backoffPolicy && secondsIn(backoffDelay)) || 0;
  const backoff = base && backoffPolicy === "exponential" ? base * 2 ** attempt : base;
  const asked = status === 429 || status === 503 ? askedDelay(headers["retry-after"] ?? "", now) : 0;
  return Math.ceil(Math.min(Math.max(backoff, Math.min(asked, secondsIn(retryAfterMax) ?? 0)), LONGEST_DELAY));
}

/** With `waitDelay`, about a quarter of an hour. */
export const MOST_WAITS = 20;

/** The delay in seconds for a message that was requeued this many times without a delivery attempt. */
export function waitDelay(times: number): number {
  return Math.min(2 ** times, 60);
}
