import { Cron } from "croner";
import { cronValuesOf, isCronSchedule, parseGoDuration } from "./schema/formats.ts";

/** As lists of numbers, on which every dialect agrees. */
function patternOf(schedule: string): string {
  const values = cronValuesOf(schedule) ?? [];
  // Where both day fields are restricted, either may match. A star says that one is not.
  const isStar = (field: string) => field.split(",").some((range) => /^[*?](\/0*1)?$/.test(range));
  const fields = schedule.trim().split(/\s+/);
  return fields.map((field, index) => (isStar(field) ? "*" : values[index]?.join())).join(" ");
}

/**
 * The first time after `after` that a schedule names. It takes what `cronSchedule()` does, and an IANA time zone.
 * Undefined if there is no such time, as for 30 February.
 *
 * @example
 * const next = nextCronTime("0 3 * * mon", ctx.now(), "Europe/Berlin");
 * if (next) ctx.requeueAfter((next.getTime() - ctx.now().getTime()) / 1000);
 */
export function nextCronTime(schedule: string, after: Date, timeZone = "UTC"): Date | undefined {
  if (!isCronSchedule(schedule)) throw new Error(`${JSON.stringify(schedule)} is not a cron schedule of five fields.`);
  if (Number.isNaN(after.getTime())) throw new Error("nextCronTime was given an invalid date.");
  if (schedule.startsWith("@every ")) {
    const seconds = Math.max(1, Math.floor(parseGoDuration(schedule.slice("@every ".length)) ?? 0));
    return new Date(after.getTime() + seconds * 1000);
  }
  const timezone = new Intl.DateTimeFormat("en", { timeZone }).resolvedOptions().timeZone;
  const cron = new Cron(schedule.startsWith("@") ? schedule.replace("@midnight", "@daily") : patternOf(schedule), {
    timezone,
  });
  // In the hour that repeats when daylight saving time ends, the next wall-clock time can be in the past.
  let next = cron.nextRun(after);
  while (next && next <= after) next = cron.nextRun(next);
  return next ?? undefined;
}
