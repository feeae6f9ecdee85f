import type { Labels } from "./object.ts";

/** A custom metric. `ctx.record` gives it values. */
export interface Metric<Label extends string = string> {
  readonly type: "counter" | "gauge" | "histogram";
  readonly name: string;
  readonly help: string;
  readonly labels: readonly Label[];
  readonly buckets?: readonly number[];
}

/** One value that a run recorded. It is plain data, since it crosses from process to process. */
export interface Sample {
  metric: Metric;
  value: number;
  labels: Labels;
}

interface MetricOptions<Label extends string> {
  help: string;
  labels?: readonly Label[];
}

const NAME = /^[a-zA-Z]\w{0,199}$/;
const TAKEN_PREFIX = /^(levelset|process|nodejs)_/;
/** Prometheus has the first for buckets, and CloudWatch gets the deployment as the second. */
const TAKEN_LABELS = ["le", "service"];
const MOST_LABELS = 20;

function define<Label extends string>(
  type: Metric["type"],
  name: string,
  { help, labels = [] }: MetricOptions<Label>,
): Metric<Label> {
  const refuse = (cause: string): never => {
    throw new Error(`The ${type} ${JSON.stringify(name)} ${cause}.`);
  };
  if (!NAME.test(name)) refuse("needs a name of letters, digits and underscores that starts with a letter");
  if (TAKEN_PREFIX.test(name)) refuse("needs another name: levelset_, process_ and nodejs_ are taken");
  if (typeof help !== "string" || help === "") refuse("needs help, a sentence that says what it measures");
  if (labels.length > MOST_LABELS) refuse(`has more than ${MOST_LABELS} labels`);
  for (const label of labels) {
    if (!NAME.test(label) || TAKEN_LABELS.includes(label))
      refuse(
        `cannot have the label ${JSON.stringify(label)}. Use letters, digits and underscores, but not le or service`,
      );
  }
  return { type, name, help, labels };
}

/**
 * A sum, to which `ctx.record` adds.
 *
 * @example
 * const rotations = counter("password_rotations_total", { help: "Passwords replaced.", labels: ["server"] });
 * ctx.record(rotations, 1, { server: spec.server });
 */
export function counter<const Label extends string = never>(
  name: string,
  options: MetricOptions<Label>,
): Metric<Label> {
  return define("counter", name, options);
}

/**
 * A value that `ctx.record` replaces.
 *
 * @example
 * const free = gauge("server_free_bytes", { help: "Disk space left.", labels: ["server"] });
 */
export function gauge<const Label extends string = never>(name: string, options: MetricOptions<Label>): Metric<Label> {
  return define("gauge", name, options);
}

/**
 * A distribution, to which `ctx.record` adds one observation. Its buckets run from 0.005 to 10 by default.
 *
 * @example
 * const took = histogram("backup_seconds", { help: "How long backups took.", buckets: [1, 10, 60] });
 */
export function histogram<const Label extends string = never>(
  name: string,
  options: MetricOptions<Label> & { buckets?: readonly number[] },
): Metric<Label> {
  const { buckets } = options;
  if (buckets?.some((bound, index) => !Number.isFinite(bound) || bound <= (buckets[index - 1] ?? -Infinity)))
    throw new Error(`The histogram ${JSON.stringify(name)} needs its buckets as numbers in rising order.`);
  return { ...define("histogram", name, options), ...(buckets && { buckets }) };
}

/** Validates a sample inside `ctx.record`, so that a mistake throws there and not in the exporter's process. */
export function sampleOf(metric: Metric, value: number, labels: Labels = {}): Sample {
  if (!Array.isArray(metric?.labels)) throw new TypeError("ctx.record takes what counter, gauge or histogram returns.");
  if (!Number.isFinite(value) || (metric.type === "counter" && value < 0))
    throw new TypeError(`${metric.name} takes a finite number${metric.type === "counter" ? " of 0 or more" : ""}.`);
  const isComplete = metric.labels.every((label) => typeof labels[label] === "string");
  if (!isComplete || Object.keys(labels).length !== metric.labels.length)
    throw new TypeError(`${metric.name} takes a string for each of its labels and no others: [${metric.labels}].`);
  return { metric, value, labels: Object.fromEntries(metric.labels.map((label) => [label, labels[label] ?? ""])) };
}
