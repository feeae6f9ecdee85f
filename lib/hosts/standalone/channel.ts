import type { ChildProcess } from "node:child_process";
import type { Seconds } from "../../model/object.ts";
import { MEMORY_BATCH_SIZE, type MemoryWorkQueue } from "../../queue/memory-work-queue.ts";
import type { Message, Timer } from "../../queue/message.ts";
import type { Delivery, WorkQueue } from "../../queue/work-queue.ts";
import { modeOf } from "../../schedule/crashes.ts";
import type { Progress } from "../../schedule/progress.ts";
import { tasksOf } from "../../schedule/task.ts";
import type { LeasedKeys } from "./leased-keys.ts";

// The leader's process holds the queue, so that it outlives a worker. The worker reaches it through Node's IPC channel.

type Call =
  | { verb: "add"; messages: readonly Message[] }
  | { verb: "addLater"; timers: readonly Timer[] }
  | { verb: "lease"; most: number; seconds: Seconds }
  | { verb: "extend"; receipts: string[]; seconds: Seconds }
  | { verb: "acknowledge" | "acknowledgeAtExit"; receipts: string[] }
  | { verb: "tell"; progress: Progress };

/** An isolated run's process kills itself within this time after its worker has died. */
const ISOLATED_RUN_ENDS_WITHIN: Seconds = 2;

const receiptsOf = (deliveries: readonly Delivery[]) => deliveries.map(({ receipt }) => receipt);

/** The leader's side. When the worker ends, the keys that it held are free at once. */
export function serveQueue(
  child: ChildProcess,
  queue: MemoryWorkQueue,
  hear: (progress: Progress) => void,
  leased?: LeasedKeys,
): void {
  const held = new Map<string, Delivery>();
  const atExit: Delivery[] = [];
  const heldOf = (receipts: string[]) => receipts.flatMap((receipt) => held.get(receipt) ?? []);
  const ended = new AbortController();

  function hold(deliveries: Delivery[]): Delivery[] {
    for (const each of deliveries) held.set(each.receipt, each);
    return deliveries;
  }

  async function answer(call: Call): Promise<unknown> {
    switch (call.verb) {
      case "add":
        return void queue.add(call.messages);
      case "addLater":
        return void queue.addLater(call.timers);
      case "tell":
        return hear(call.progress);
      case "extend": {
        const deliveries = heldOf(call.receipts);
        return deliveries.length === call.receipts.length ? queue.extend(deliveries, call.seconds) : undefined;
      }
      case "lease": {
        const deliveries = await queue.lease(call.most, call.seconds, ended.signal);
        // Before they are recorded too, since the worker may die meanwhile.
        hold(deliveries);
        return leased ? hold(await leased.record(deliveries)) : deliveries;
      }
      case "acknowledge":
      case "acknowledgeAtExit": {
        const deliveries = heldOf(call.receipts);
        for (const receipt of call.receipts) held.delete(receipt);
        leased?.acknowledge(deliveries);
        return call.verb === "acknowledge" ? queue.acknowledge(deliveries) : void atExit.push(...deliveries);
      }
    }
  }

  child.on("message", async ({ call, id }: { call?: Call; id?: number }) => {
    const result = call && (await answer(call));
    if (id !== undefined && child.connected) child.send({ id, result }, () => {});
  });
  child.once("close", () => {
    ended.abort();
    void queue.acknowledge(atExit);
    for (const task of tasksOf([...held.values()])) {
      void queue.extend(task.deliveries, modeOf(task) === "isolated" ? ISOLATED_RUN_ENDS_WITHIN : 0);
    }
  });
}

/** The worker's side. The channel keeps order and loses nothing while both live, so most calls need no answer. */
export class LeadersQueue implements WorkQueue {
  readonly batchSize = MEMORY_BATCH_SIZE;
  readonly #answers = new Map<number, (result: unknown) => void>();
  #calls = 0;

  constructor() {
    process.on("message", ({ id = 0, result }: { id?: number; result?: unknown }) => {
      this.#answers.get(id)?.(result);
      this.#answers.delete(id);
    });
  }

  add(messages: readonly Message[]): Promise<Map<number, Error>> {
    return this.#send({ verb: "add", messages }).then(() => new Map());
  }

  addLater(timers: readonly Timer[]): Promise<Map<number, Error>> {
    return this.#send({ verb: "addLater", timers }).then(() => new Map());
  }

  lease(most: number, seconds: Seconds): Promise<Delivery[]> {
    return this.#ask({ verb: "lease", most, seconds });
  }

  extend(deliveries: readonly Delivery[], seconds: Seconds): Promise<number | undefined> {
    return this.#ask({ verb: "extend", receipts: receiptsOf(deliveries), seconds });
  }

  acknowledge(deliveries: readonly Delivery[]): Promise<void> {
    return this.#send({ verb: "acknowledge", receipts: receiptsOf(deliveries) });
  }

  acknowledgeAtExit(deliveries: readonly Delivery[]): Promise<void> {
    return this.#ask({ verb: "acknowledgeAtExit", receipts: receiptsOf(deliveries) });
  }

  tell(progress: Progress): Promise<boolean> {
    return this.#send({ verb: "tell", progress }).then(() => true);
  }

  #send(call: Call, id?: number): Promise<void> {
    return new Promise((resolve) => process.send?.({ call, id }, () => resolve()));
  }

  #ask<Result>(call: Call): Promise<Result> {
    const id = ++this.#calls;
    void this.#send(call, id);
    return new Promise((resolve) => this.#answers.set(id, resolve as (result: unknown) => void));
  }
}
