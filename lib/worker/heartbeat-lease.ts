import { randomUUID } from "node:crypto";
import { Lease } from "../model/builtins.ts";
import { isFresh } from "../model/lease.ts";
import { namesOf } from "../model/names.ts";
import type { Labels, RawObject } from "../model/object.ts";
import { describeError } from "../model/text.ts";
import type { Runtime } from "../reconcile/runtime.ts";
import { type Entries, expiredEntries } from "../schedule/invocations.ts";
import { formatProgress, HEARS_PROGRESS_ANNOTATION, PROGRESS_ANNOTATION, type Progress } from "../schedule/progress.ts";

const WITHIN_MS = 2000;

/** The relay's Lease, as workers use it. Runs go on without it, so no call rejects. */
export class HeartbeatLease {
  readonly #runtime: Pick<Runtime, "client" | "log" | "now">;
  readonly #address;
  #problem: string | undefined;

  constructor(runtime: Pick<Runtime, "client" | "log" | "now" | "operator" | "settings">) {
    this.#runtime = runtime;
    this.#address = {
      namespace: runtime.settings.operatorNamespace,
      name: namesOf(runtime.operator.name).heartbeatLease,
    };
  }

  /** Its annotations, or undefined if they cannot be read. */
  async read(): Promise<Labels | undefined> {
    return annotationsOf(await this.#call(this.#client.get(Lease, this.#address)));
  }

  /** Resolves to all annotations as the write left them. */
  async write(entries: Entries): Promise<Labels | undefined> {
    return annotationsOf(await this.#patch(entries));
  }

  /** False if the write failed, or no relay that reads it is renewing the Lease. */
  async tell(progress: Progress): Promise<boolean> {
    const lease = await this.#patch({ [PROGRESS_ANNOTATION]: formatProgress(progress, randomUUID()) });
    return !!annotationsOf(lease)?.[HEARS_PROGRESS_ANNOTATION] && isFresh(lease, this.#runtime.now());
  }

  get #client() {
    return this.#runtime.client.until(AbortSignal.timeout(WITHIN_MS));
  }

  #patch(annotations: Entries): Promise<RawObject | undefined> {
    return this.#call(this.#merge(annotations));
  }

  #merge(annotations: Entries): Promise<RawObject | undefined> {
    return this.#client.mergePatch(Lease, this.#address, { metadata: { annotations } });
  }

  async #call(call: Promise<RawObject | undefined>): Promise<RawObject | undefined> {
    try {
      const lease = await call;
      const expired = expiredEntries(annotationsOf(lease) ?? {}, this.#runtime.now());
      // Removed now and not with the next write, by when another process may have renewed them.
      if (Object.keys(expired).length > 0) await this.#merge(expired).catch(() => {});
      this.#problem = undefined;
      return lease;
    } catch (error) {
      const problem = `The heartbeat Lease is out of reach, so a backlog is sent slowly and crashes are counted roughly. ${describeError(error)}`;
      if (problem !== this.#problem) this.#runtime.log.warn(problem);
      this.#problem = problem;
      return undefined;
    }
  }
}

function annotationsOf(lease: RawObject | undefined): Labels | undefined {
  return lease && (lease.metadata.annotations ?? {});
}
