import { hasCode } from "../kube/errors.ts";
import { update } from "../kube/update.ts";
import type { Where } from "../model/context.ts";
import { present } from "../model/decode.ts";
import { deepCopy } from "../model/json.ts";
import type { Kind } from "../model/kind.ts";
import type { RawObject } from "../model/object.ts";
import { statusPatchFor } from "../model/status-patch.ts";
import { requireDeclared } from "./access.ts";
import { isRefusal } from "./failure.ts";
import { haltRefused } from "./halt.ts";
import { noteVersion, type Reads } from "./reads.ts";
import { nowOf, type Run } from "./run.ts";

export type Change = (live: RawObject) => { status?: unknown } | undefined;

/** `ctx.patch`: changes an object that is not a child. */
export async function patchOther(run: Run, reads: Reads, kind: Kind, name: string, change: Change, where?: Where) {
  requireDeclared(run, kind, "patches");
  const { object: seen, read } = await reads.raw(kind, name, where);
  if (!seen || !read) return undefined;
  const latest = await update(run.client, kind, seen, (live) => {
    const wanted = change(present(kind, live));
    if (wanted?.status !== undefined) {
      throw new TypeError(`ctx.patch cannot write the status of ${kind.kind} ${name}: the API server would ignore it.`);
    }
    for (const each of [live, wanted]) run.secrets.notice(kind, each);
    return wanted;
  }).catch((error: unknown) => {
    if (!isRefusal(error)) throw error;
    return haltRefused("PatchRefused", `The API server refused a change to ${kind.kind} ${name}: ${error.detail}`);
  });
  noteVersion(read, latest);
  run.secrets.notice(kind, latest);
  return latest && present(kind, latest);
}

/** `ctx.patchStatus`: changes the status of someone else's kind. */
export async function patchStatus(run: Run, reads: Reads, kind: Kind, name: string, change: Change, where?: Where) {
  requireDeclared(run, kind, "patchesStatus");
  const { object: seen, read } = await reads.raw(kind, name, where);
  if (!seen || !read) return undefined;
  const patchFor = (live: RawObject) => {
    const wanted = change(present(kind, deepCopy(live)));
    // What a controller says of its own object follows from the spec that the run began with.
    const { generation } = (live.metadata.uid === run.object.metadata.uid ? run.object : live).metadata;
    return wanted && statusPatchFor(live.status ?? {}, wanted, { now: nowOf(run), generation });
  };
  const latest = await update(run.client, kind, seen, patchFor, { subresource: "status" }).catch((error: unknown) => {
    if (!isRefusal(error) && !hasCode(error, 404)) throw error;
    const cause = error.code === 404 ? "its kind has no status subresource" : error.detail;
    return haltRefused("PatchRefused", `The API server refused the status of ${kind.kind} ${name}: ${cause}`);
  });
  noteVersion(read, latest);
  return latest && present(kind, latest);
}
