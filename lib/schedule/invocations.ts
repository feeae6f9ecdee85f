import * as z from "zod";
import { digest } from "../model/names.ts";
import type { Labels } from "../model/object.ts";
import { causeOf } from "../queue/message.ts";
import type { ContainerCrashes } from "./container-crashes.ts";
import { isWithinShare, type Lane } from "./lanes.ts";
import type { Task } from "./task.ts";

// Lambda's cap counts invocations, and one slow key holds a whole one. Invocations share no memory, so those with slow
// keys say so in annotations on the heartbeat Lease. A patch's response shows every earlier entry. Evidence
// of crashes is kept in the same form, on every host, since it must outlive the process.

const HOLD = "hold.levelset.dev/";
const SLOW = "slow.levelset.dev/";
const ISOLATED = "isolated.levelset.dev/";
const LEASED = "leased.levelset.dev/";
/** How long a lane counts as slow after its last slow run. */
const SLOW_FOR_MS = 60_000;
/** Longer than any lease, so that the redelivery finds it. */
const ISOLATED_FOR_MS = 12 * 3600_000;
/** Well beyond the kubelet's longest wait to restart a container, which is five minutes. */
const LEASED_FOR_MS = 3600_000;

const entry = z.object({
  of: z.array(z.string()),
  until: z.number(),
  crashes: z.int().optional(),
  version: z.string().optional(),
});
type Entry = z.output<typeof entry>;

/** A merge patch of annotations. */
export type Entries = Record<string, string | null>;

function entriesIn(annotations: Labels, prefix: string): [string, Entry][] {
  return Object.entries(annotations).flatMap(([name, text]): [string, Entry][] => {
    if (!name.startsWith(prefix)) return [];
    try {
      return [[name, entry.parse(JSON.parse(text))]];
    } catch {
      return [[name, { of: [], until: 0 }]];
    }
  });
}

const current = (annotations: Labels, prefix: string, now: number) =>
  entriesIn(annotations, prefix).filter(([, { until }]) => until > now);

const format = (of: readonly string[], until: number) => JSON.stringify({ of, until });

/** Says that these lanes hold an invocation until then at most. With no lanes, it removes the entry. */
export function holdEntry(invocation: string, lanes: readonly Lane[], until: number): Entries {
  return { [HOLD + digest(invocation)]: lanes.length > 0 ? format(lanes, until) : null };
}

export function slowEntries(lanes: readonly Lane[], runsUntil: number): Entries {
  return Object.fromEntries(lanes.map((lane) => [SLOW + digest(lane), format([lane], runsUntil + SLOW_FOR_MS)]));
}

/** Written before an isolated run and removed after it, so one that stays is evidence of a crash. */
export function isolatedEntry(key: string, now: number | undefined): Entries {
  return { [ISOLATED + digest(key)]: now === undefined ? null : format([key], now + ISOLATED_FOR_MS) };
}

export function hasCrashedInIsolation(annotations: Labels, key: string): boolean {
  return Object.hasOwn(annotations, ISOLATED + digest(key));
}

/** The same entry as `isolatedEntry`, with the count that a worker keeps. */
export function containerCrashesEntry(key: string, crashes: ContainerCrashes | undefined): Entries {
  if (!crashes) return isolatedEntry(key, undefined);
  const { count, at, version } = crashes;
  const value: Entry = { of: [key], until: at + ISOLATED_FOR_MS, crashes: count, version };
  return { [ISOLATED + digest(key)]: JSON.stringify(value) };
}

export function containerCrashesIn(annotations: Labels, key: string): ContainerCrashes | undefined {
  const found = entriesIn(annotations, ISOLATED + digest(key))[0]?.[1];
  return found && { count: found.crashes ?? 1, at: found.until - ISOLATED_FOR_MS, version: found.version };
}

/** Digests of the keys that a standalone leader has given to its worker. */
export function leasedEntry(digests: readonly string[], now: number): Entries {
  return { [`${LEASED}keys`]: format(digests, now + LEASED_FOR_MS) };
}

export function leasedIn(annotations: Labels, now: number): string[] {
  return current(annotations, LEASED, now).flatMap(([, { of }]) => of);
}

/** Removes what invocations that died, and lanes that sped up, have left behind. */
export function expiredEntries(annotations: Labels, now: number): Entries {
  const all = [HOLD, SLOW, ISOLATED, LEASED].flatMap((prefix) => entriesIn(annotations, prefix));
  return Object.fromEntries(all.filter(([, { until }]) => until <= now).map(([name]) => [name, null]));
}

/** Until when each lane counts as slow. */
export function slowLanesIn(annotations: Labels, now: number): Map<Lane, number> {
  return new Map(current(annotations, SLOW, now).flatMap(([, { of, until }]) => of.map((lane) => [lane, until])));
}

export function holdsIn(annotations: Labels, now: number): number {
  return current(annotations, HOLD, now).length;
}

/**
 * Whether an invocation may run this task of a slow lane. The last invocation of the lane's share is kept for its edits,
 * unless the share is only one.
 */
export function isWithinInvocationShare(
  annotations: Labels,
  invocation: string,
  { lane, message }: Task,
  cap: number,
  now: number,
): boolean {
  const others = current(annotations, HOLD, now).filter(([name]) => name !== HOLD + digest(invocation));
  const held = others.filter(([, { of }]) => of.includes(lane)).length;
  // This invocation runs, so one is free whatever those that died have left behind.
  const free = Math.max(1, cap - others.length);
  const kept = held === 0 || causeOf(message) === "edit" ? 0 : 1;
  return isWithinShare(held + kept, free - kept);
}
