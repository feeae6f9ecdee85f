import type { Seconds } from "../model/object.ts";
import type { Message, Timer } from "./message.ts";

/** A message that one worker has leased. */
export interface Delivery {
  message: Message;
  /** Names this lease to the queue. */
  receipt: string;
  /** 1 the first time. A higher count means that a lease ran out, for which the key need not be to blame. */
  count: number;
  /** How long it waited for its first delivery. */
  waitedMs: number;
  /** The lease lasts at least until then, in epoch milliseconds. */
  expiresAt: number;
}

/**
 * Holds the keys that are to run. While any message of a key is leased, no other worker gets one of that key, so the
 * lease is the key's lock. A message that is not acknowledged in time is delivered again.
 */
export interface WorkQueue {
  /** How many keys a worker should try to lease or acknowledge in one call. */
  readonly batchSize: number;
  /** Resolves to an error for each message that was not taken, by index. */
  add(messages: readonly Message[]): Promise<Map<number, Error>>;
  /** Adds each message at its due time. Timers of one key and due time merge. */
  addLater(timers: readonly Timer[]): Promise<Map<number, Error>>;
  /** Waits up to two seconds for messages, and leases at most `most` keys. */
  lease(most: number, seconds: Seconds): Promise<Delivery[]>;
  /** Makes leases end that long from now. Resolves to the new `expiresAt`, or to undefined if one has run out. */
  extend(deliveries: readonly Delivery[], seconds: Seconds): Promise<number | undefined>;
  /** Deletes messages, which frees their keys. */
  acknowledge(deliveries: readonly Delivery[]): Promise<void>;
}

/** Short, since a worker that stops waits for it: a receive that is cut off can lock messages that nobody has. */
export const LONG_POLL: Seconds = 2;
