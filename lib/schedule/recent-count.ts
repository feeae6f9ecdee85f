/** A count that fades. At a steady rate it is the number of events within the last `spanMs`. */
export class RecentCount {
  #count = 0;
  #at = 0;

  add(events: number, now: number, spanMs: number): void {
    this.#count = this.at(now, spanMs) + events;
    this.#at = now;
  }

  at(now: number, spanMs: number): number {
    return this.#count && this.#count * Math.exp(Math.min(this.#at - now, 0) / spanMs);
  }
}
