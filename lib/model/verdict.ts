import type { Condition } from "./object.ts";

/** What a run found out about one condition. */
export interface Verdict {
  readonly status: Condition["status"];
  readonly reason?: string;
  readonly message?: string;
  /** Shown as Unknown while the object is new, since the object that it refers to may be created a moment later. */
  readonly missing?: boolean;
}

/**
 * True. On a negative condition such as `HasErrors`, True means that there is a problem.
 *
 * @example
 * ctx.mark("Synced", met("UpToDate", "The bucket matches the spec."));
 */
export function met(reason?: string, message?: string): Verdict {
  return { status: "True", reason, message };
}

/**
 * False. On a required condition it says that someone must act.
 *
 * @example
 * ctx.mark("Synced", unmet("QuotaExceeded", "The account has no buckets left."));
 */
export function unmet(reason: string, message: string): Verdict {
  return { status: "False", reason, message };
}

/**
 * Unknown: work is in progress, and nobody needs to act.
 *
 * @example
 * ctx.mark("Synced", pending("Creating", "The bucket is being created."));
 */
export function pending(reason: string, message: string): Verdict {
  return { status: "Unknown", reason, message };
}

/**
 * Something that the object refers to is absent: Unknown in the object's first five seconds, then False.
 *
 * @example
 * ctx.stop("LoginFound", missing("SecretNotFound", "Secret login does not exist."));
 */
export function missing(reason: string, message: string): Verdict {
  return { status: "False", reason, message, missing: true };
}
