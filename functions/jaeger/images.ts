import type { Spec } from "./kind.ts";
import { componentFor, storageOf } from "./topology.ts";

export const JAEGER_VERSION = "1.65.0";
/** The last release that runs storage plugins. */
const PLUGIN_VERSION = "1.57.0";

/** The agent's last release. */
export const AGENT_IMAGE = "jaegertracing/jaeger-agent:1.62.0";
export const SPARK_IMAGE = "ghcr.io/jaegertracing/spark-dependencies/spark-dependencies";

function defaultVersion(spec: Spec): string {
  return storageOf(spec) === "grpc-plugin" ? PLUGIN_VERSION : JAEGER_VERSION;
}

export function defaultImage(spec: Spec, repository: string): string {
  return `jaegertracing/${repository}:${defaultVersion(spec)}`;
}

/** The version in the tag of the collector's image, or else the default. */
export function versionOf(spec: Spec): string {
  const image = spec[componentFor(spec, "collector")]?.image ?? "";
  return /:v?(\d+\.\d+(?:\.\d+)?)[^/]*$/.exec(image)?.[1] ?? defaultVersion(spec);
}
