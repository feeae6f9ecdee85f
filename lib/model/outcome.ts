import type { Seconds } from "./object.ts";
import type { Verdict } from "./verdict.ts";

/** How a run ended. */
export type Outcome =
  /** `reconcile` ran to its end. */
  | { kind: "done" }
  /** Stopped early, until something that it read changes or its timer is due. */
  | { kind: "waiting"; verdict?: Verdict }
  /** The spec is invalid or asks for the impossible. */
  | { kind: "rejected"; verdict: Verdict }
  /** The API server refused a write. It is retried, since a change to a policy, webhook or quota wakes nothing. */
  | { kind: "refused"; verdict: Verdict }
  /** The operator lacks a right. */
  | { kind: "forbidden"; verdict: Verdict }
  /** `hung` means that its code is still running, so the process must end. */
  | { kind: "failed"; error: unknown; hung?: boolean }
  /** Controller code was skipped, since it has ended its process three times. */
  | { kind: "crashed" }
  | { kind: "paused"; annotation: string }
  /** Its controller's concurrency limit is reached. It is requeued when a place is free. */
  | { kind: "queued" }
  /** Another operator's object. `withdrawal` replaces a Ready that an earlier run wrote. */
  | { kind: "foreign"; withdrawal?: Verdict | undefined }
  /** There is no such object. */
  | { kind: "gone" }
  /** It is outside the operator's scope or the controller's selection. */
  | { kind: "unselected"; withdrawal?: Verdict | undefined }
  /** It is being deleted, and has no finalizer of ours. */
  | { kind: "terminating" }
  /** It changed during the run, and that change wakes it. */
  | { kind: "superseded" }
  /** Its status says that it crashes, so it must not run beside other keys. */
  | { kind: "deferred" }
  /** Its cleanup has ended, and our finalizer is removed. */
  | { kind: "finalized" };

const BACKOFF: readonly Seconds[] = [1, 2, 5, 10, 30, 60, 120];
const LONGEST_BACKOFF: Seconds = 300;
const AFTER_REFUSAL: Seconds = 30;
const AFTER_CRASHES: Seconds = 1800;

export function backoff(attempt: number): Seconds {
  return BACKOFF[attempt] ?? LONGEST_BACKOFF;
}

/** Seconds until the next attempt, or undefined when trying again cannot help. */
export function retryDelay(outcome: Outcome, attempt: number): Seconds | undefined {
  switch (outcome.kind) {
    case "failed":
    case "forbidden":
      return backoff(attempt);
    case "refused":
      return Math.max(AFTER_REFUSAL, backoff(attempt));
    case "crashed":
      return AFTER_CRASHES;
    case "done":
    case "waiting":
    case "rejected":
    case "paused":
    case "queued":
    case "foreign":
    case "gone":
    case "unselected":
    case "terminating":
    case "superseded":
    case "deferred":
    case "finalized":
      return undefined;
  }
}

export function withdrawalOf(outcome: Outcome): Verdict | undefined {
  return outcome.kind === "foreign" || outcome.kind === "unselected" ? outcome.withdrawal : undefined;
}

/** Whether the object gets no metadata from such a run, and no status but a withdrawal. */
export function writesNothing({ kind }: Outcome): boolean {
  return ["gone", "unselected", "terminating", "superseded", "deferred", "finalized"].includes(kind);
}
