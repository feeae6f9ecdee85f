import { RecentCount } from "./recent-count.ts";

/** After this long without news, a full window takes a few more, since the news may have been lost. */
export const SILENCE_MS = 2000;
const AFTER_SILENCE = 10;
/** So that the window refills well before it is empty. */
const MARKERS = 3;

/**
 * Limits how many messages wait in the queue. It holds as many as were started within the last `horizonMs`, so the
 * queue stays about that long however many workers there are. Workers report only the messages that have a marker, and
 * each such report stands for all earlier messages too.
 */
export class Window {
  readonly #smallest: number;
  /** These three count messages from the first. */
  #sent = 0;
  #marked = 0;
  #confirmed = 0;
  readonly #started = new RecentCount();
  /** When the wait for the next report began. */
  #waitsSince = 0;

  constructor(smallest: number) {
    this.#smallest = smallest;
  }

  get confirmed(): number {
    return this.#confirmed;
  }

  /** Whether a report is due. Without one, nothing but the next marker could open the window. */
  get awaitsReport(): boolean {
    return this.#marked > this.#confirmed;
  }

  room(now: number, horizonMs: number): number {
    const room = this.#size(now, horizonMs) - (this.#sent - this.#confirmed);
    if (room >= 1) return room;
    if (this.awaitsReport && now - this.#waitsSince >= SILENCE_MS) {
      this.#confirmed = Math.max(this.#confirmed, this.#sent - this.#size(now, horizonMs)) + AFTER_SILENCE;
      this.#waitsSince = now;
      return AFTER_SILENCE;
    }
    return this.awaitsReport ? 0 : 1;
  }

  wantsMarker(now: number, horizonMs: number): boolean {
    return this.#sent + 1 - this.#marked >= this.#size(now, horizonMs) / MARKERS;
  }

  /** Counts one more message, and gives its number. */
  send(isMarked: boolean, now: number): number {
    if (!this.awaitsReport) this.#waitsSince = now;
    this.#sent++;
    if (isMarked) this.#marked = this.#sent;
    return this.#sent;
  }

  /** All messages up to this number have left the queue. Only those that started widen the window. */
  confirm(number: number, hasStarted: boolean, now: number, horizonMs: number): void {
    if (number <= this.#confirmed) return;
    if (hasStarted) this.#started.add(number - this.#confirmed, now, horizonMs);
    this.#confirmed = number;
    this.#waitsSince = now;
  }

  #size(now: number, horizonMs: number): number {
    return Math.max(this.#smallest, Math.floor(this.#started.at(now, horizonMs)));
  }
}
