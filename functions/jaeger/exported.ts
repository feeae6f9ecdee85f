import * as z from "zod";
import { AGENT_IMAGE } from "./images.ts";
import { KEPT } from "./kept.ts";

// Works out which release jaeger-operator ran, from a Jaeger that was restored without its children.

type Exported = { metadata: { labels?: Record<string, string>; annotations?: Record<string, string> } };

/** jaeger-operator labels every Jaeger before it makes a child. */
export function wasManagedByUpstream({ metadata }: Exported): boolean {
  return metadata.labels?.["jaegertracing.io/operated-by"] !== undefined;
}

/**
 * Whether jaeger-operator's images have yet to be stored in the annotation. Until then, `status.version` must not
 * change.
 */
export function awaitsTakeover(jaeger: Exported): boolean {
  return wasManagedByUpstream(jaeger) && jaeger.metadata.annotations?.[KEPT] === undefined;
}

const withVersion = z.object({ status: z.object({ version: z.string().regex(/^\d+\.\d+(\.\d+)?$/) }) });

function lastApplied({ metadata }: Exported): unknown {
  try {
    return JSON.parse(metadata.annotations?.["kubectl.kubernetes.io/last-applied-configuration"] ?? "");
  } catch {
    return undefined;
  }
}

/**
 * The tag of jaeger-operator's default images. `kubectl apply` drops status, but keeps it in its last-applied
 * annotation.
 */
export function exportedVersion(jaeger: Exported): string | undefined {
  return (withVersion.safeParse(jaeger).data ?? withVersion.safeParse(lastApplied(jaeger)).data)?.status.version;
}

/** A default image, with the tag of `version`. The Spark image has no tag, and the agent has no release after 1.62. */
export function inRelease(image: string, version: string): string {
  const older = image.replace(/:[\d.]+$/, `:${version}`);
  return image === AGENT_IMAGE && older.localeCompare(image, "en", { numeric: true }) > 0 ? image : older;
}
