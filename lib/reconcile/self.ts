import type { Client } from "../kube/client.ts";
import { type Patch, update } from "../kube/update.ts";
import type { RawObject } from "../model/object.ts";
import type { Run } from "./run.ts";

/** Writes to the object that a run reconciles, and never to a namesake that replaced it. */
export class Self {
  readonly #run: Run;
  #live: RawObject | undefined;

  constructor(run: Run) {
    this.#run = run;
    this.#live = run.object;
  }

  /** As our last write left it. Undefined once it is gone or replaced. */
  get live(): RawObject | undefined {
    return this.#live;
  }

  /** False once it is gone. */
  async update(client: Client, change: (live: RawObject) => Patch | undefined, subresource?: string): Promise<boolean> {
    if (!this.#live) return false;
    const { controller, object, request } = this.#run;
    const isSame = (other: RawObject | undefined) => other?.metadata.uid === object.metadata.uid;
    const changeSame = (live: RawObject) => (isSame(live) ? change(live) : undefined);
    const latest = await update(client, controller.kind, this.#live, changeSame, {
      subresource,
      onWrite: (write) => request.watchCache?.noteWrite(controller.kind, write),
    });
    this.#live = isSame(latest) ? latest : undefined;
    return this.#live !== undefined;
  }
}
