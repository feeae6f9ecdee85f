import type { Resource } from "../model/kind.ts";
import type { RawObject } from "../model/object.ts";
import type { Client } from "./client.ts";
import { hasCode } from "./errors.ts";

const MAX_CONFLICTS = 8;

export type Patch = { metadata?: object | null } & object;

/** A write that changed its object. */
export interface Write {
  /** By `performance.now`. */
  sentAt: number;
  resourceVersion: string;
}

export interface UpdateOptions {
  subresource?: string | undefined;
  onWrite?(write: Write): void;
}

/**
 * Patches an object only in the state in which `change` saw it. On a conflict it reads again and asks again.
 * Resolves to the latest state, or to undefined once the object is gone.
 */
export async function update(
  client: Client,
  resource: Resource,
  seen: RawObject,
  change: (live: RawObject) => Patch | undefined,
  { subresource, onWrite }: UpdateOptions = {},
): Promise<RawObject | undefined> {
  let live: RawObject | undefined = seen;
  for (let conflicts = 0; live; conflicts++) {
    const patch = change(live);
    if (!patch) break;
    const { resourceVersion, uid }: RawObject["metadata"] = live.metadata;
    // A subresource ignores the managed fields that it is sent, but the API server would decode them first.
    const metadata = { ...patch.metadata, resourceVersion, ...(subresource && { managedFields: null }) };
    try {
      const sentAt = performance.now();
      // Apply would re-create an object that was deleted since we read it.
      const written = await client.mergePatch(resource, live.metadata, { ...patch, metadata }, subresource);
      const version = written.metadata.resourceVersion;
      if (version !== resourceVersion) onWrite?.({ sentAt, resourceVersion: version });
      return written;
    } catch (error) {
      if (!hasCode(error, 404, 409) || conflicts >= MAX_CONFLICTS) throw error;
      live = await client.get(resource, seen.metadata);
      // The object is there, so what is missing is the subresource.
      if (error.code === 404 && live?.metadata.uid === uid) throw error;
    }
  }
  return live;
}
