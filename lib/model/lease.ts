import type { RawObject } from "./object.ts";

/** The format of a Lease's times. The API server refuses fewer than six decimals. */
export function microTime(time: number): string {
  return new Date(time).toISOString().replace("Z", "000Z");
}

/** Whether a Lease was renewed within its duration. This compares the holder's clock with ours, so it is no lock. */
export function isFresh(lease: RawObject | undefined, now: number): boolean {
  const { renewTime = "", leaseDurationSeconds = 0 } = (lease?.spec ?? {}) as {
    renewTime?: string;
    leaseDurationSeconds?: number;
  };
  return now < Date.parse(renewTime) + leaseDurationSeconds * 1000;
}
