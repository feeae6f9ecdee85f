import type { Decoded } from "levelset";
import type { KafkaTopic } from "./kind.ts";

type Spec = Decoded<typeof KafkaTopic>["spec"];

/** A setting that the topic itself overrides, as Kafka reports it. */
export interface Override {
  value: string;
  type: "number" | "boolean" | "list" | "text";
}

export interface LiveTopic {
  id: string;
  isInternal: boolean;
  /** By partition: how many replicas it has, or will have once its reassignment ends. */
  replicas: readonly number[];
  isReassigning: boolean;
  config: ReadonlyMap<string, Override>;
}

export interface ConfigChange {
  key: string;
  from: string | undefined;
  /** Undefined removes the override. */
  to: string | undefined;
}

export interface Plan {
  config: ConfigChange[];
  /** The count to grow to. */
  partitions: number | undefined;
  /** Keys that differ, but that the cluster's settings keep us from changing. */
  unalterable: string[];
  /** What the spec asks for and cannot have. */
  impossible: string[];
}

export const THROTTLES = ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];

/** The text that Kafka gets for each key. A list's text has commas between its items. */
export function configOf({ config = {} }: Spec): Map<string, string> {
  return new Map(Object.entries(config).map(([key, value]) => [key, String(value)]));
}

/** Kafka reports the value that it parsed: 1.0 for a ratio of 1, and a list without its spaces. */
function canonical(text: string, type: Override["type"]): string {
  const trimmed = text.trim();
  switch (type) {
    case "number":
      if (/^[-+]?\d+$/.test(trimmed)) return String(BigInt(trimmed));
      return /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(trimmed) ? String(Number(trimmed)) : trimmed;
    case "boolean":
      return trimmed.toLowerCase();
    case "list":
      return trimmed.replace(/\s*,\s*/g, ",");
    case "text":
      return trimmed;
  }
}

function configChanges(spec: Spec, live: LiveTopic): ConfigChange[] {
  const wanted = configOf(spec);
  return [...new Set([...wanted.keys(), ...live.config.keys()])].sort().flatMap((key) => {
    const [has, to] = [live.config.get(key), wanted.get(key)];
    const isSame = has && to !== undefined && canonical(has.value, has.type) === canonical(to, has.type);
    return isSame || (live.isReassigning && THROTTLES.includes(key)) ? [] : [{ key, from: has?.value, to }];
  });
}

function unsupportedChanges({ partitions, replicas }: Spec, live: LiveTopic): string[] {
  const found = [];
  if (partitions !== undefined && partitions < live.replicas.length) {
    found.push(
      `Decreasing partitions not supported: the topic has ${live.replicas.length}, and spec.partitions is ${partitions}.`,
    );
  }
  // Partitions with different replica counts mean that a manual change is in progress.
  const [factor, ...others] = new Set(live.replicas);
  if (replicas !== undefined && others.length === 0 && factor !== replicas) {
    const indexes = [...live.replicas.keys()];
    const listed = [...indexes.slice(0, 50), ...(indexes.length > 50 ? ["…"] : [])].join(", ");
    found.push(
      `Replication factor change not supported, but required for partitions [${listed}]: the topic has ${factor}, and spec.replicas is ${replicas}.`,
    );
  }
  return found;
}

/** What it takes to make an existing topic match its spec. */
export function planFor(spec: Spec, live: LiveTopic, alterable?: readonly string[]): Plan {
  const changes = configChanges(spec, live);
  const mayAlter = ({ key }: ConfigChange) => alterable?.includes(key) ?? true;
  return {
    config: changes.filter(mayAlter),
    partitions: (spec.partitions ?? 0) > live.replicas.length ? spec.partitions : undefined,
    unalterable: changes.filter((change) => change.to !== undefined && !mayAlter(change)).map(({ key }) => key),
    impossible: unsupportedChanges(spec, live),
  };
}

export function describeChanges(changes: readonly ConfigChange[]): string {
  const show = (value: string | undefined) => (value === undefined ? "the default" : JSON.stringify(value));
  return changes.map(({ key, from, to }) => `${key} from ${show(from)} to ${show(to)}`).join(", ");
}
