import * as z from "zod";
import { groupOf, kindId } from "./kind.ts";
import { isObjectName } from "./names.ts";
import type { JsonObject, Labels, Metadata } from "./object.ts";

/** One thing that a run looked at. */
export interface Read {
  apiVersion: string;
  kind: string;
  /** Empty for a cluster-scoped kind, or for all namespaces. */
  namespace: string;
  /** Empty for a list. */
  name: string;
  /** Only arrival and departure matter. */
  existence?: boolean;
  /** A list's selector. Each item is also a read by name, since an object that leaves no longer has these labels. */
  labels?: Labels | undefined;
  /** Stands for all children of this kind in the namespace. The relay knows them by the owner label. */
  owned?: boolean;
  /** The resourceVersion that a read by name found, or ABSENT. It can spare a second run, and is never required. */
  version?: string | undefined;
}

export interface ReadSet {
  reads: readonly Read[];
  /** The resourceVersion of the object just before a run wrote this set. An edit or an old copy has the wrong one. */
  after?: string | undefined;
  /** Data that a run stores for the next run. A change to it wakes nothing. */
  memo?: JsonObject | undefined;
}

export const ABSENT = "-";

/** Beyond this, about 1,000 entries, they collapse to their namespace, and then to their kind. */
const MAX_BYTES = 48 * 1024;
/** The API server's limit for all annotations of an object. */
const ANNOTATIONS_BYTES = 256 * 1024;
/** For the uid and the field names. */
const FRAME_BYTES = 200;
/** For an entry's quotes and version. It is fixed, so that versions cannot change how a set collapses. */
const ENTRY_BYTES = 16;
const MAX_ENTRY_LENGTH = 700;
/** The first release refuses a set with more in `reads` or `exists`. */
const FIRST_RELEASE_ENTRIES = 256;

const entries = z.array(z.string().max(MAX_ENTRY_LENGTH)).max(2048).default([]);
const stored = z.object({
  v: z.literal(1),
  uid: z.string(),
  reads: entries,
  more: entries,
  exists: entries,
  selects: entries,
  owns: entries,
  seen: z.string().default(""),
  after: z.string().optional(),
  memo: z.record(z.string(), z.unknown()).optional(),
});
const ENTRY = /^([A-Za-z][A-Za-z0-9-]*)(?:\.([a-z0-9][a-z0-9.-]*))?\/([a-z0-9][a-z0-9-]*)\/([a-z0-9-]{0,63})\/(.*)$/s;
const LABEL = /^[\w./-]+=[\w.-]*$/;
const VERSION = /^[\w-]{1,40}$/;

type Field = "reads" | "exists" | "selects" | "owns";

/** Whether an annotation holds the read set of any operator's controller. */
export const isReadSetKey = (key: string) => /^[a-z][-a-z0-9]*\.levelset\.dev\/reads\./.test(key);

function fieldOf({ owned, labels, existence }: Read): Field {
  if (owned) return "owns";
  if (labels) return "selects";
  return existence ? "exists" : "reads";
}

const pairsOf = (labels: Labels) => Object.entries(labels).map(([key, value]) => `${key}=${value}`);

function formatEntry(read: Read): string {
  const group = groupOf(read.apiVersion);
  const version = group ? read.apiVersion.slice(group.length + 1) : read.apiVersion;
  return `${kindId(read)}/${version}/${read.namespace}/${read.labels ? pairsOf(read.labels).sort().join() : read.name}`;
}

/** Equal for two reads that are woken by the same changes. */
export const readId = (read: Read) => `${fieldOf(read)} ${formatEntry(read)}`;

function parseEntry(text: string, field: Field, version: string | undefined): Read[] {
  const [, kind, group, served, namespace = "", rest = ""] = ENTRY.exec(text) ?? [];
  if (!kind || !served) return [];
  const list = { apiVersion: group ? `${group}/${served}` : served, kind, namespace, name: "", existence: false };
  if (rest === "") return [field === "owns" ? { ...list, owned: true } : list];
  if (field === "selects") {
    const pairs = rest.split(",");
    if (!pairs.every((pair) => LABEL.test(pair))) return [];
    return [{ ...list, labels: Object.fromEntries(pairs.map((pair) => pair.split("="))) }];
  }
  if (field === "owns" || !isObjectName(rest)) return [];
  return [{ ...list, name: rest, existence: field === "exists", ...(version && { version }) }];
}

const listOf = ({ apiVersion, kind }: Read, namespace: string): Read => ({ apiVersion, kind, namespace, name: "" });

/** A selector that cannot be stored counts as none. */
function storable(read: Read): Read {
  if (!read.labels) return read;
  const pairs = pairsOf(read.labels);
  const fits = pairs.length > 0 && formatEntry(read).length <= MAX_ENTRY_LENGTH;
  return fits && pairs.every((pair) => LABEL.test(pair)) ? read : listOf(read, read.namespace);
}

/** Each entry once, without those that a wider one covers. Children stay, since pruning needs their kinds. */
function withoutCovered(reads: readonly Read[]): Read[] {
  const unique = Map.groupBy(reads, readId);
  return [...unique].flatMap(([id, same]) => {
    const [read] = same;
    if (!read) return [];
    const wider = [listOf(read, read.namespace), listOf(read, "")];
    if (read.existence) wider.push({ ...read, existence: false });
    if (!read.owned && wider.map(readId).some((each) => each !== id && unique.has(each))) return [];
    // If a run saw two versions, record neither, since it may have acted on either.
    const [version = "", other] = new Set(same.flatMap((each) => each.version ?? []));
    return [{ ...read, version: other === undefined && VERSION.test(version) ? version : undefined }];
  });
}

const bytesOf = (reads: readonly Read[]) =>
  reads.reduce((sum, read) => sum + Buffer.byteLength(JSON.stringify(formatEntry(read))) + ENTRY_BYTES, 0);

/** Widens the largest groups first, and only until the set fits. */
function collapse(all: readonly Read[], room: number): Read[] {
  let reads = withoutCovered(all.map(storable));
  const widenings = [
    (read: Read) => (read.owned ? read : listOf(read, read.namespace)),
    (read: Read) => ({ ...listOf(read, ""), owned: read.owned ?? false }),
  ];
  for (const widen of widenings) {
    let bytes = bytesOf(reads);
    if (bytes <= room) break;
    const groups = [...Map.groupBy(reads, (read) => readId(widen(read)))];
    groups.sort(([a, ofA], [b, ofB]) => ofB.length - ofA.length || (a < b ? -1 : 1));
    reads = groups.flatMap(([, group]) => {
      if (bytes <= room || group.length === 1) return group;
      const widened = group.slice(0, 1).map(widen);
      bytes -= bytesOf(group) - bytesOf(widened);
      return widened;
    });
  }
  return reads;
}

/** The annotation's value. Undefined for an empty set. */
export function formatReadSet(
  uid: string,
  all: readonly Read[],
  { after, memo, room = MAX_BYTES }: Omit<ReadSet, "reads"> & { room?: number } = {},
): string | undefined {
  if (all.length === 0 && !memo) return undefined;
  const sorted = collapse(all, Math.min(room, MAX_BYTES))
    .map((read) => ({ field: fieldOf(read), text: formatEntry(read), version: read.version ?? "" }))
    .sort((a, b) => (a.text < b.text ? -1 : 1));
  const { reads = [], exists = [], selects = [], owns = [] } = Object.groupBy(sorted, ({ field }) => field);
  const listed = (chosen: typeof sorted) => (chosen.length > 0 ? chosen.map(({ text }) => text) : undefined);
  const versions = [...reads, ...exists].map(({ version }) => version);
  return JSON.stringify({
    v: 1,
    uid,
    reads: listed(reads.slice(0, FIRST_RELEASE_ENTRIES)),
    more: listed(reads.slice(FIRST_RELEASE_ENTRIES)),
    exists: listed(exists),
    selects: listed(selects),
    owns: listed(owns),
    seen: versions.some(Boolean) ? versions.join() : undefined,
    after,
    memo,
  });
}

/** Anyone can edit an annotation, so whatever is malformed, or was copied from another object, counts as empty. */
export function openReadSet(uid: string, annotation: string | undefined): ReadSet {
  if (annotation === undefined) return { reads: [] };
  try {
    const set = stored.parse(JSON.parse(annotation));
    if (set.uid !== uid) return { reads: [] };
    const versions = set.seen.split(",").values();
    const parse = (field: Field, texts: string[]) =>
      texts.flatMap((text) => parseEntry(text, field, versions.next().value));
    const reads = [
      ...parse("reads", [...set.reads, ...set.more]),
      ...parse("exists", set.exists),
      ...parse("selects", set.selects),
      ...parse("owns", set.owns),
    ];
    return { reads, after: set.after, memo: set.memo };
  } catch {
    return { reads: [] };
  }
}

export function parseReadSet(uid: string, annotation: string | undefined): Read[] {
  return [...openReadSet(uid, annotation).reads];
}

/**
 * What the annotation `key` should hold after a run, to be written with `live.resourceVersion` as the precondition. It
 * is the stored value if only versions differ. The set collapses to fit beside the object's other annotations.
 */
export function nextReadSet(
  live: Metadata,
  key: string,
  reads: readonly Read[],
  memo?: JsonObject,
): string | undefined {
  // The usual case, which need not measure the other annotations.
  if (reads.length === 0 && !memo) return undefined;
  const { uid, resourceVersion, annotations = {} } = live;
  const others = Object.entries(annotations).filter(([name]) => name !== key);
  const taken = Buffer.byteLength([key, ...others.flat(), JSON.stringify(memo)].join(""));
  const room = ANNOTATIONS_BYTES - FRAME_BYTES - taken;
  const withoutVersions = (set: ReadSet) => {
    const bare = set.reads.map((read) => ({ ...read, version: undefined }));
    return formatReadSet(uid, bare, { memo: set.memo, room });
  };
  const wanted = withoutVersions({ reads, memo });
  if (wanted !== undefined && wanted === withoutVersions(openReadSet(uid, annotations[key]))) return annotations[key];
  return formatReadSet(uid, reads, { after: resourceVersion, memo, room });
}
