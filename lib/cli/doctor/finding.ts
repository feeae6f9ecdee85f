import type { Installed } from "../cluster/operators.ts";
import type { Session } from "../cluster/session.ts";

export interface Finding {
  result: "ok" | "skipped" | "warning" | "failed";
  message: string;
  fix?: string;
}

export interface CheckTarget extends Installed {
  session: Session;
  /** False if `operator` was built from its Lease, and so lacks the schemas and the kinds that it uses. */
  hasSource: boolean;
}

export const ok = (message: string): Finding => ({ result: "ok", message });
export const skipped = (message: string, fix?: string): Finding => ({ result: "skipped", message, fix });
export const warning = (message: string, fix: string): Finding => ({ result: "warning", message, fix });
export const failed = (message: string, fix: string): Finding => ({ result: "failed", message, fix });

export const REAPPLY = "Run `levelset manifests` as you did to install, and apply the result.";

export function someOf(items: readonly string[], limit = 8): string {
  const rest = items.length - limit;
  return items.slice(0, limit).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}
