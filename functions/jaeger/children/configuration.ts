import { hash } from "node:crypto";
import { type ConfigMap, type Desired, stringifyJson } from "levelset";
import type { Instance, Spec } from "../kind.ts";
import { flagsOf, isObject, isOn } from "../options.ts";
import { type Component, componentFor, componentsOf, flagsFor, jobsOf, storageOf } from "../topology.ts";
import { dnsName, metadataOf } from "./names.ts";

function withSortedKeys(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withSortedKeys);
  if (!isObject(value)) return value;
  const keys = Object.keys(value).sort();
  return Object.fromEntries(keys.map((key) => [key, withSortedKeys(value[key])]));
}

const canonicalJson = (value: unknown) => stringifyJson(withSortedKeys(value));

/** The annotation with the checksum of the files that a pod reads. */
export const CONFIGURATION = "levelset.dev/configuration";

export function checksumOf(value: unknown): string {
  return hash("sha256", canonicalJson(value)).slice(0, 32);
}

function samplingOptions({ sampling }: Spec): object {
  const given = sampling?.options ?? {};
  return Object.keys(given).length > 0 ? given : { default_strategy: { type: "probabilistic", param: 1 } };
}

/** Shows the archive button if archive storage is on, and hides the dependencies tab if it would be empty. */
function uiOptions(spec: Spec): object {
  const options = { ...spec.ui?.options };
  const storage = flagsOf(spec.storage.options);
  if (isOn(storage, "es-archive.enabled") || isOn(storage, "cassandra-archive.enabled"))
    options.archiveEnabled ??= true;
  const tab = options.dependencies ?? {};
  if (storageOf(spec) !== "memory" && !jobsOf(spec).dependencies && isObject(tab)) {
    options.dependencies = { menuEnabled: false, ...tab };
  }
  return options;
}

export const FILES = [
  {
    key: "sampling",
    role: "collector",
    flag: "sampling.strategies-file",
    directory: "/etc/jaeger/sampling",
    contentOf: samplingOptions,
  },
  { key: "ui", role: "query", flag: "query.ui-config", directory: "/etc/config", contentOf: uiOptions },
] as const;

/** The configuration files of a component, except where its options name a file of the user's own. */
export function filesFor(jaeger: Instance, component: Component) {
  const { spec, metadata } = jaeger;
  return FILES.flatMap(({ key, role, flag, directory, contentOf }) => {
    const content = contentOf(spec);
    const isWanted = componentFor(spec, role) === component && !flagsFor(spec, component).has(flag);
    if (!isWanted || Object.keys(content).length === 0) return [];
    const name = `${metadata.name}-${key}-configuration`;
    const volumeName = dnsName(metadata.name, `-${key}-configuration-volume`);
    return {
      flag,
      path: `${directory}/${key}.json`,
      configMap: {
        metadata: metadataOf(jaeger, name, `${key}-configuration`),
        data: { [key]: canonicalJson(content) },
      },
      volume: { name: volumeName, configMap: { name, items: [{ key, path: `${key}.json` }] } },
      mount: { name: volumeName, mountPath: directory, readOnly: true },
    };
  });
}

export function configMapsFor(jaeger: Instance): Desired<typeof ConfigMap>[] {
  return componentsOf(jaeger.spec).flatMap((component) =>
    filesFor(jaeger, component).map(({ configMap }) => configMap),
  );
}
