import type { Client } from "../kube/client.ts";
import { hasCode } from "../kube/errors.ts";
import { stringifyJson } from "../model/json.ts";
import type { JsonObject } from "../model/object.ts";
import { withdrawalOf } from "../model/outcome.ts";
import { describeError } from "../model/text.ts";
import { WITHDRAWAL_MANAGER } from "../model/unattended.ts";
import { unmet } from "../model/verdict.ts";
import { recordEvent } from "./events.ts";
import { isDenial, isOutage, isRefusal, isTooLarge, outcomeOf } from "./failure.ts";
import { type Plan, planOf } from "./plan.ts";
import type { EventToRecord, Result } from "./result.ts";
import type { Run } from "./run.ts";
import type { Self } from "./self.ts";
import { type Extent, FORBIDDEN_FROM_ATTEMPT } from "./status.ts";

/** Writes metadata, status and Events. Resolves to the plan as it stands after any write that failed. */
export async function publish(run: Run, self: Self, client: Client, given: Result): Promise<Plan> {
  const now = run.runtime.now();
  let result = given;
  let plan = planOf(run, result, now);
  const revise = (revised: Result) => {
    result = revised;
    plan = planOf(run, result, now);
  };
  const write = (part: "metadata" | "status", extent: Extent = "whole") =>
    self.update(
      part === "status" && withdrawalOf(result.outcome) ? client.as(WITHDRAWAL_MANAGER) : client,
      (live) => {
        const patch = plan[part](live, extent);
        return patch && { [part]: patch };
      },
      part === "status" ? part : undefined,
    );

  // Metadata goes first, so that status can say if it failed.
  await write("metadata").catch((error: unknown) => revise(afterFailure(run, result, error, metadataRefusal(error))));
  try {
    await write("status");
  } catch (error) {
    const unfailed = result;
    revise(afterFailure(run, result, error, statusRefusal(error, result.fields)));
    // A field of the author's that is refused or too large must not cost the object its conditions.
    const isWritten =
      (isRefusal(error) || hasCode(error, 500)) &&
      (await write("status", "withoutFields")
        .catch(() => write("status", "conditionsOnly"))
        .catch(() => false));
    // The CRD holds no conditions of ours, and asking again cannot change that.
    if (!isWritten && hasCode(error, 404, 422) && !isDenial(error)) revise({ ...unfailed, events: result.events });
  }
  if (self.live) await Promise.all(plan.events(self.live).map((event) => recordEvent(run, client, event)));
  return plan;
}

type Refusal = Pick<EventToRecord, "reason" | "message">;

function metadataRefusal(error: unknown): Refusal | undefined {
  if (!isRefusal(error)) return undefined;
  const message = `The API server refused the annotation that lists what this object depends on, so changes to those may go unnoticed: ${error.detail}`;
  return { reason: "MetadataRefused", message };
}

function statusRefusal(error: unknown, fields: JsonObject): Refusal | undefined {
  if (isTooLarge(error)) {
    const sizeOf = (field: string) => (stringifyJson(fields[field]) ?? "").length;
    const [largest] = Object.keys(fields).sort((a, b) => sizeOf(b) - sizeOf(a));
    const culprit = largest ? ` Its largest field is status.${largest}.` : "";
    return {
      reason: "StatusTooLarge",
      message: `The status is too large to store, so its fields are stale.${culprit}`,
    };
  }
  if (!hasCode(error, 404) && !isRefusal(error)) return undefined;
  const cause = error.code === 404 ? "its CRD has no status subresource" : error.detail;
  return { reason: "StatusRefused", message: `The API server refused this object's status: ${cause}` };
}

function afterFailure(run: Run, result: Result, error: unknown, refusal: Refusal | undefined): Result {
  const message = run.secrets.blank(refusal?.message ?? describeError(error));
  run.log.error(message);
  const outcome = refusal ? ({ kind: "refused", verdict: unmet(refusal.reason, message) } as const) : outcomeOf(error);
  const isLasting = outcome.kind === "refused" || run.request.attempt >= FORBIDDEN_FROM_ATTEMPT;
  const reason = isLasting && "verdict" in outcome ? outcome.verdict?.reason : undefined;
  return {
    ...result,
    events: reason ? [...result.events, { type: "Warning", reason, message }] : result.events,
    failedWrite: { outcome, isOutage: isOutage(error) },
  };
}
