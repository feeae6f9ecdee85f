import { MOST_CRASHES } from "./crashes.ts";

// An out-of-memory kill ends every process of a container, so no parent is left to count the crash. The count is
// therefore raised on the heartbeat Lease before each isolated run, and removed after it.

/** How often in a row the container has died while a key ran in isolation. */
export interface ContainerCrashes {
  count: number;
  /** When the last of those runs started, in epoch milliseconds. */
  at: number;
  /** The object's and the operator's version in that run. Known from the run that makes the count `MOST_CRASHES`. */
  version?: string | undefined;
}

const FIRST_BACKOFF_MS = 30 * 60_000;
/** Less than the life of the entry that holds the count. */
const LONGEST_BACKOFF_MS = 8 * 3600_000;

/** Any run in the container may have killed it, so the run that decides has no other beside it. */
export function mustRunAlone(crashes: ContainerCrashes | undefined): boolean {
  return crashes?.count === MOST_CRASHES - 1;
}

/** Whether the version is needed, to record it or for `isBackingOff`. */
export function needsVersion(crashes: ContainerCrashes | undefined): boolean {
  return (crashes?.count ?? 0) >= MOST_CRASHES - 1;
}

/** Each retry may restart the container, so one with nothing changed waits twice as long as the last. */
export function isBackingOff(crashes: ContainerCrashes | undefined, version: string | undefined, now: number): boolean {
  if (!crashes || crashes.count < MOST_CRASHES || crashes.version !== version) return false;
  return now < crashes.at + Math.min(FIRST_BACKOFF_MS * 2 ** (crashes.count - MOST_CRASHES), LONGEST_BACKOFF_MS);
}
