import * as z from "zod";
import { parseJson, stringifyJson } from "../json.ts";
import { CONVERSION_ANNOTATION, CONVERSION_FIELD } from "../names.ts";
import type { Labels } from "../object.ts";
import { isDeeperThan } from "../schema/path.ts";

/** An object in any version. Nothing but its metadata has been checked. */
export interface Convertible {
  metadata: { annotations?: Labels | undefined };
  spec?: unknown;
  status?: unknown;
  [CONVERSION_FIELD]?: unknown;
}

const remainder = z.object({ returned: z.unknown().optional(), original: z.unknown().optional() });

const carried = z.object({
  /** By version: the fields of that version that the object's current version cannot hold. */
  kept: z.record(z.string(), remainder.optional()).optional(),
  /** The spec could not be converted from that version, and is unchanged. An edit of the spec invalidates this mark. */
  unconverted: z.object({ from: z.string(), digest: z.string(), lost: remainder.optional() }).optional(),
});

/** Conversion data stored on the object. Users can edit it. */
export type Carried = z.output<typeof carried>;

const DEEPEST = 1000;

/** The API server allows 256 KiB of annotations, also in a conversion's reply. The rest is for other writers. */
const ROOM = 192 * 1024;

/** Malformed text counts as empty. */
export function parseCarried(text: unknown): Carried {
  try {
    const json = typeof text === "string" ? parseJson(text) : {};
    return isDeeperThan(DEEPEST, json) ? {} : carried.parse(json);
  } catch {
    return {};
  }
}

export function formatCarried({ kept = {}, unconverted }: Carried): string | undefined {
  const keepsAny = Object.values(kept).some(Boolean);
  return keepsAny || unconverted ? stringifyJson({ v: 1, kept: keepsAny ? kept : undefined, unconverted }) : undefined;
}

export function carriedBy(object: Convertible): Carried {
  return parseCarried(object[CONVERSION_FIELD] ?? object.metadata.annotations?.[CONVERSION_ANNOTATION]);
}

/** Stores it in an annotation, which even typed clients keep. If that is too large, it goes in a field of the CRD. */
export function carrying<T extends Convertible>(object: T, what: Carried): T {
  const text = formatCarried(what);
  const { [CONVERSION_ANNOTATION]: _, ...others } = object.metadata.annotations ?? {};
  const annotated = text && { ...others, [CONVERSION_ANNOTATION]: text };
  const fits = annotated && Buffer.byteLength(Object.entries(annotated).flat().join("")) <= ROOM;
  const annotations = fits ? annotated : others;
  return {
    ...object,
    metadata: { ...object.metadata, annotations: Object.keys(annotations).length > 0 ? annotations : undefined },
    [CONVERSION_FIELD]: fits ? undefined : text,
  };
}
