import { formatKey } from "../../model/key.ts";
import { digest } from "../../model/names.ts";
import type { Delivery } from "../../queue/work-queue.ts";
import { hasCrashedInIsolation, leasedEntry, leasedIn } from "../../schedule/invocations.ts";
import type { HeartbeatLease } from "../../worker/heartbeat-lease.ts";

/** As long as the kubelet waits before it forgets a container's crashes. */
const RECORD_FOR_MS = 10 * 60_000;

const idOf = ({ message }: Delivery) => digest(formatKey(message.key), 12);

/**
 * Delivery counts die with the queue, so a key that kills the container would never be isolated. A leader whose
 * predecessor died therefore records each key on the heartbeat Lease before a worker gets it. If it dies too, the next
 * leader isolates those keys. Its first sweep delivers every key, so digests are enough.
 */
export class LeasedKeys {
  readonly #heartbeat: Pick<HeartbeatLease, "read" | "write">;
  readonly #isSweeping: () => boolean;
  readonly #until = Date.now() + RECORD_FOR_MS;
  readonly #leased = new Set<string>();
  /** What earlier leaders had leased, and this one has not yet acknowledged. */
  readonly #inherited = new Set<string>();
  /** The annotations as the last call left them. Calls are made one at a time. */
  #annotations: ReturnType<HeartbeatLease["read"]>;
  #hasChanged = false;
  #isOver = false;

  constructor(heartbeat: Pick<HeartbeatLease, "read" | "write">, isSweeping: () => boolean) {
    this.#heartbeat = heartbeat;
    this.#isSweeping = isSweeping;
    this.#annotations = heartbeat.read().then((annotations) => {
      for (const id of leasedIn(annotations ?? {}, Date.now())) this.#inherited.add(id);
      return annotations;
    });
  }

  /** Resolves once the keys are recorded, to the deliveries that the worker is to get. */
  async record(deliveries: Delivery[]): Promise<Delivery[]> {
    this.#isOver ||= Date.now() > this.#until && !this.#isSweeping();
    if (this.#isOver) return deliveries;
    for (const each of deliveries) this.#leased.add(idOf(each));
    if (deliveries.length > 0 || this.#hasChanged) this.#annotations = this.#annotations.then(() => this.#write());
    const annotations = (await this.#annotations) ?? {};
    return deliveries.map((delivery) => {
      const { message } = delivery;
      const isolates =
        this.#inherited.has(idOf(delivery)) || hasCrashedInIsolation(annotations, formatKey(message.key));
      return isolates ? { ...delivery, message: { ...message, crashes: message.crashes ?? 0 } } : delivery;
    });
  }

  acknowledge(deliveries: readonly Delivery[]): void {
    if (this.#isOver) return;
    for (const id of deliveries.map(idOf)) {
      this.#leased.delete(id);
      this.#inherited.delete(id);
      this.#hasChanged = true;
    }
  }

  #write() {
    this.#hasChanged = false;
    return this.#heartbeat.write(leasedEntry([...this.#leased.union(this.#inherited)], Date.now()));
  }
}
