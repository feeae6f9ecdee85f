import * as z from "zod";

// Who runs and who waits under one concurrency limit. Every function is pure, and times are in epoch milliseconds.

const waiter = z.object({
  key: z.string(),
  /** Copied from the request that had to wait, for the run that follows. */
  attempt: z.int().min(0).optional(),
  due: z.int().min(0).optional(),
  crashes: z.int().min(0).optional(),
  resync: z.boolean().optional(),
  /** When it was requeued, with a place reserved for it. */
  called: z.number().optional(),
  /** It did not run in time. It keeps its position among the waiters, but no place is reserved for it. */
  late: z.boolean().optional(),
});

/** Users' clusters hold it, so this version must always be readable. */
export const storedSemaphore = z.object({
  v: z.literal(1),
  running: z.array(z.object({ key: z.string(), run: z.string(), until: z.number() })),
  waiting: z.array(waiter),
});

export type Waiter = z.output<typeof waiter>;
export type Semaphore = z.output<typeof storedSemaphore>;
export type Holder = Semaphore["running"][number];

export const EMPTY: Semaphore = { v: 1, running: [], waiting: [] };
export const KEPT_FOR_MS = 10_000;
export const FORGOTTEN_AFTER_MS = 120_000;
/** About 1,000 keys. Every change rewrites the whole list. */
const MOST_BYTES = 64 * 1024;

export interface Limit {
  max: number;
  now: number;
}

export interface Change {
  semaphore: Semaphore;
  /** The waiters to requeue now. */
  called: Waiter[];
}

/** Drops expired holders, and picks a waiter to requeue for each free place. */
export function advance(before: Semaphore, { max, now }: Limit): Change {
  const running = before.running.filter(({ until }) => until > now);
  const called: Waiter[] = [];
  let free = max - running.length;
  const waiting = before.waiting.map((each) => {
    if (each.late || free-- <= 0 || each.called !== undefined) return each;
    called.push(each);
    return { ...each, called: now };
  });
  return { semaphore: { v: 1, running, waiting }, called };
}

/**
 * Gives a run a place if one is left after earlier waiters. Otherwise adds it to the waiters, unless that list is full.
 */
export function enter(before: Semaphore, asking: Waiter, holder: Holder, limit: Limit): Change {
  const live = before.running.filter(({ until }) => until > limit.now);
  // A key never runs twice at once, so a place held under this key belongs to a run that died.
  const running = live.filter(({ key }) => key !== asking.key);
  const index = before.waiting.findIndex(({ key }) => key === asking.key);
  const ahead = before.waiting.slice(0, index < 0 ? undefined : index).filter(({ late }) => !late).length;
  if (running.length + (running.length < live.length ? 0 : ahead) < limit.max) {
    const waiting = before.waiting.filter(({ key }) => key !== asking.key);
    return advance({ v: 1, running: [...running, holder], waiting }, limit);
  }
  const old = before.waiting[index];
  const isFull = JSON.stringify(before).length > MOST_BYTES;
  const waiting = old
    ? before.waiting.with(index, joined(old, asking))
    : [...before.waiting, ...(isFull ? [] : [asking])];
  return advance({ v: 1, running, waiting }, limit);
}

function joined(a: Waiter, b: Waiter): Waiter {
  return {
    key: a.key,
    attempt: Math.max(a.attempt ?? 0, b.attempt ?? 0) || undefined,
    due: b.due ?? a.due,
    crashes: b.crashes ?? a.crashes,
    resync: a.resync || b.resync,
  };
}

export function leave(before: Semaphore, { key, run }: Holder, limit: Limit): Change {
  const running = before.running.filter((each) => each.key !== key || each.run !== run);
  return advance({ ...before, running }, limit);
}

/**
 * Skips waiters that did not run in time, and drops those in `lost`, which no longer want a place. Each is requeued
 * once more, since its first message may have been lost, or it may want a place again.
 */
export function inspect(before: Semaphore, lost: ReadonlySet<string>, limit: Limit): Change {
  const again: Waiter[] = [];
  const waiting = before.waiting.flatMap((each) => {
    const waited = limit.now - (each.called ?? limit.now);
    const isDropped = lost.has(each.key) || waited >= FORGOTTEN_AFTER_MS;
    if (!isDropped && (each.late || waited < KEPT_FOR_MS)) return [each];
    again.push(each);
    return isDropped ? [] : [{ ...each, late: true }];
  });
  const { semaphore, called } = advance({ ...before, waiting }, limit);
  return { semaphore, called: [...again, ...called] };
}
