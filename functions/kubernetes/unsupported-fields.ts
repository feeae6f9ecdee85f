import { met, type Verdict } from "levelset";

export interface UnsupportedReporter {
  mark(condition: "UnsupportedFields", verdict: Verdict): void;
  event(type: "Warning", reason: string, message: string): void;
}

/** Reports valid fields that have no effect. The Event is for CRDs whose status has no conditions. */
export function reportUnsupported(ctx: UnsupportedReporter, notes: readonly (string | false | undefined)[]): void {
  const message = notes.filter(Boolean).join(" ");
  if (!message) return;
  ctx.mark("UnsupportedFields", met("FieldsHaveNoEffect", message));
  ctx.event("Warning", "UnsupportedFields", message);
}
