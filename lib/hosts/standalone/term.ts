/**
 * The time until which a leader may act: its renew deadline. It is kept by two clocks, since the wall clock can be set
 * back, and the monotonic one stops while the machine is suspended.
 */
export interface Term {
  wall: number;
  monotonic: number;
}

/** The same in every process of a machine. */
export const monotonicNow = () => Number(process.hrtime.bigint() / 1_000_000n);

export function termOf(ms: number): Term {
  return { wall: Date.now() + ms, monotonic: monotonicNow() + ms };
}

export function msLeftOf({ wall, monotonic }: Term): number {
  return Math.min(wall - Date.now(), monotonic - monotonicNow());
}
