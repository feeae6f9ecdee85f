import { childName, type Labels } from "levelset";
import type { Instance } from "../kind.ts";

// Names and labels match those of upstream's operator, whose children we adopt.

/** Shortens the instance's name and keeps the suffix. */
export function truncateName(name: string, suffix = "", limit = 63): string {
  return (name.slice(0, limit - suffix.length) + suffix).replace(/[.-]+$/, "");
}

/** For Services, containers and volumes, whose names take no dots. */
export function dnsName(name: string, suffix = ""): string {
  return childName(truncateName(name, suffix).replaceAll(".", "-"));
}

export function instanceLabels({ name }: { name: string }): Labels {
  return { "app.kubernetes.io/instance": truncateName(name), "app.kubernetes.io/managed-by": "jaeger-operator" };
}

/** Whether Levelset has written this child. Upstream's lack its owner label. */
export function isOurs({ metadata }: { metadata: { labels?: Labels } }): boolean {
  return Object.keys(metadata.labels ?? {}).some((key) => key.endsWith(".levelset.dev/owner"));
}

/** A selector is immutable, so it excludes the user's labels, and the user's labels cannot override these. */
export function selectorOf(jaeger: Instance, name: string, component: string): Labels {
  return {
    ...instanceLabels(jaeger.metadata),
    "app.kubernetes.io/name": truncateName(name),
    "app.kubernetes.io/component": component,
  };
}

export function metadataOf(jaeger: Instance, name: string, component: string, own: Labels = {}) {
  const labels = {
    app: "jaeger",
    "app.kubernetes.io/part-of": "jaeger",
    ...own,
    ...selectorOf(jaeger, name, component),
  };
  return { name, labels };
}
