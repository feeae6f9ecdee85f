import { kindId } from "../../model/kind.ts";
import type { Read } from "../../model/read-set.ts";

/** Removes duplicate reads. */
export function distinctReads(reads: readonly Read[]): Read[] {
  return [
    ...new Map(reads.map((read) => [`${kindId(read)}/${read.namespace}/${read.name}/${read.owned}`, read])).values(),
  ];
}
