import type { Seconds } from "../object.ts";

const DECIMAL = "(?:[0-9]+(?:\\.[0-9]*)?|\\.[0-9]+)";

export const QUANTITY = new RegExp(`^[+-]?${DECIMAL}(?:[KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$`);
export const GO_DURATION = new RegExp(`^[+-]?(?:0|(?:${DECIMAL}(?:ns|us|µs|μs|ms|s|m|h))+)$`);

const GO_UNITS: Readonly<Record<string, Seconds>> = {
  ns: 1e-9,
  us: 1e-6,
  µs: 1e-6,
  μs: 1e-6,
  ms: 1e-3,
  s: 1,
  m: 60,
  h: 3600,
};
const GO_LONGEST = 2 ** 63 / 1e9;

/**
 * The seconds in a duration as Go writes it, such as "1h30m". Undefined if the text is not one.
 *
 * @example
 * parseGoDuration("1h30m"); // 5400
 */
export function parseGoDuration(text: string): Seconds | undefined {
  if (!GO_DURATION.test(text)) return undefined;
  let total = 0;
  for (const [, amount, unit = ""] of text.matchAll(/([0-9.]+)([^0-9.]*)/g)) {
    total += Number(amount) * (GO_UNITS[unit] ?? 0);
  }
  if (total >= GO_LONGEST) return undefined;
  return text.startsWith("-") ? -total : total;
}

const isoParts = (units: string) => [...units].map((unit) => `(?:([0-9]+(?:[.,][0-9]+)?)${unit})?`).join("");
export const ISO_DURATION = new RegExp(`^P${isoParts("YMWD")}(?:T${isoParts("HMS")})?$`);

const DAY = 86_400;
const ISO_UNITS = [365.2425 * DAY, (365.2425 / 12) * DAY, 7 * DAY, DAY, 3600, 60, 1];

/**
 * The seconds in an ISO 8601 duration, such as "PT0.2S". Years and months have their average length.
 * Undefined if the text is not one.
 *
 * @example
 * parseIsoDuration("PT2M"); // 120
 */
export function parseIsoDuration(text: string): Seconds | undefined {
  const amounts = ISO_DURATION.exec(text)?.slice(1);
  if (!amounts || /[PT]$/.test(text)) return undefined;
  const total = ISO_UNITS.reduce((sum, unit, index) => sum + unit * Number(amounts[index]?.replace(",", ".") ?? 0), 0);
  return Number.isFinite(total) ? total : undefined;
}

const CRON_FIELDS = [
  { min: 0, max: 59, names: [] },
  { min: 0, max: 23, names: [] },
  { min: 1, max: 31, names: [] },
  { min: 1, max: 12, names: "jan feb mar apr may jun jul aug sep oct nov dec".split(" ") },
  { min: 0, max: 6, names: "sun mon tue wed thu fri sat".split(" ") },
];

/** Empty if the text is no range. */
function cronRange(text: string, { min, max, names }: { min: number; max: number; names: string[] }): number[] {
  const match = /^(?:[*?]|(\w+)(?:-(\w+))?)(?:\/([0-9]{1,9}))?$/.exec(text.toLowerCase());
  if (!match) return [];
  const [, from, to, every] = match;
  const value = (word: string) => (/^[0-9]+$/.test(word) ? Number(word) : min + names.indexOf(word));
  const first = from === undefined ? min : value(from);
  const last = to === undefined ? (from === undefined || every ? max : first) : value(to);
  const step = Number(every ?? 1);
  if (!(min <= first && first <= last && last <= max && step > 0)) return [];
  return Array.from({ length: Math.floor((last - first) / step) + 1 }, (_, index) => first + index * step);
}

/** The values that each of a schedule's five fields names. Undefined if the text is no such schedule. */
export function cronValuesOf(text: string): number[][] | undefined {
  const fields = text.trim().split(/\s+/);
  const ranges = CRON_FIELDS.map((limits, index) =>
    (fields[index] ?? "").split(",").map((each) => cronRange(each, limits)),
  );
  const isValid = fields.length === CRON_FIELDS.length && ranges.flat().every((values) => values.length > 0);
  return isValid ? ranges.map((each) => [...new Set(each.flat())]) : undefined;
}

/** Whether a CronJob takes this schedule. Its dialect is narrower than any cron library's: no seconds, L, # or day 7. */
export function isCronSchedule(text: string): boolean {
  if (text.startsWith("@every ")) return parseGoDuration(text.slice("@every ".length)) !== undefined;
  if (text.startsWith("@")) return /^@(yearly|annually|monthly|weekly|daily|midnight|hourly)$/.test(text);
  return cronValuesOf(text) !== undefined;
}
