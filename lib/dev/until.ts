import { setTimeout as sleep } from "node:timers/promises";
import type { Seconds } from "../model/object.ts";
import { describeError } from "../model/text.ts";

type Truthy<T> = Exclude<T, false | 0 | "" | null | undefined>;

/**
 * Asks again and again until `check` gives something truthy, and resolves to that. A check that throws counts as not
 * yet, and its last error is in the one raised when time runs out.
 *
 * @example
 * const child = await until("the Deployment", () => cluster.get(Deployment, "shop", namespace));
 */
export async function until<T>(what: string, check: () => T | Promise<T>, timeout: Seconds = 90): Promise<Truthy<T>> {
  const deadline = performance.now() + timeout * 1000;
  for (let pause = 10; ; pause = Math.min(pause * 1.5, 250)) {
    let failure = "";
    try {
      const result = await check();
      if (result) return result as Truthy<T>;
    } catch (error) {
      failure = ` ${describeError(error)}`;
    }
    if (performance.now() > deadline) throw new Error(`Waited ${timeout} s for ${what}.${failure}`);
    await sleep(pause);
  }
}
