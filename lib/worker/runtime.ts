import type { Message } from "../queue/message.ts";
import type { WorkQueue } from "../queue/work-queue.ts";
import type { Report } from "../reconcile/reconcile.ts";
import type { Runtime } from "../reconcile/runtime.ts";
import type { Progress } from "../schedule/progress.ts";
import type { HeartbeatLease } from "./heartbeat-lease.ts";

/** What a worker needs from its host, beyond what one run does. */
export interface WorkerRuntime extends Runtime {
  queue: WorkQueue;
  /** Resolves to false if no relay will hear of it. It never rejects. */
  tellRelay(progress: Progress): Promise<boolean>;
  heartbeat: Pick<HeartbeatLease, "read" | "write">;
  /** Told of every finished run. */
  observe?: ((report: Report) => void) | undefined;
  /** Wraps every run, for a trace to continue from its message. */
  around?: ((message: Message, run: () => Promise<Report>) => Promise<Report>) | undefined;
}
