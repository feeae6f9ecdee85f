/** How many requests one process has open to one subscriber. */
const SLOTS = 20;
const SLOW_MS = 1000;
/** How long a subscriber stays marked as slow, unless it answers quickly in that time. */
const MEMORY_MS = 5 * 60_000;

interface Slots {
  busy: number;
  waiting: ((isAdmitted: boolean) => void)[];
  slowUntil: number;
}

/**
 * Waits at most SLOW_MS. Otherwise a subscriber that fails just under that limit could fill the process with its
 * backlog.
 */
function waitForSlot({ waiting }: Slots): Promise<boolean> {
  const { promise, resolve } = Promise.withResolvers<boolean>();
  waiting.push(resolve);
  const timer = setTimeout(() => {
    if (waiting.includes(resolve)) waiting.splice(waiting.indexOf(resolve), 1);
    resolve(false);
  }, SLOW_MS);
  return promise.finally(() => clearTimeout(timer));
}

/** Keeps a subscriber that hangs from taking up the whole process. */
export class Bulkhead {
  readonly #slotsByKey = new Map<string, Slots>();

  isSlow(key: string): boolean {
    return (this.#slotsByKey.get(key)?.slowUntil ?? 0) > Date.now();
  }

  /** Runs `work` in one of the subscriber's slots. False if they are all taken by slow requests, or none comes free soon. */
  async run(key: string, work: () => Promise<void>): Promise<boolean> {
    const slots = this.#slotsByKey.get(key) ?? { busy: 0, waiting: [], slowUntil: 0 };
    this.#slotsByKey.set(key, slots);
    if (slots.busy < SLOTS) slots.busy++;
    else if (this.isSlow(key) || !(await waitForSlot(slots))) return false;

    let isPrompt = true;
    const timer = setTimeout(() => {
      isPrompt = false;
      slots.slowUntil = Date.now() + MEMORY_MS;
      for (const settle of slots.waiting.splice(0)) settle(false);
    }, SLOW_MS);
    try {
      await work();
      return true;
    } finally {
      clearTimeout(timer);
      if (isPrompt && slots.busy < SLOTS) slots.slowUntil = 0;
      const next = slots.waiting.shift();
      if (next) next(true);
      else if (--slots.busy === 0 && !this.isSlow(key)) this.#slotsByKey.delete(key);
    }
  }
}
