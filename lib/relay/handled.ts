import type { Controller } from "../model/controller.ts";
import { digest, type Names } from "../model/names.ts";
import type { Condition, Metadata } from "../model/object.ts";
import { isReadSetKey, openReadSet, type Read, readId } from "../model/read-set.ts";
import { isCounted } from "../model/ready-hint.ts";
import { isSelected, type Scope } from "../model/selector.ts";
import { isAbandoned, isUnattended } from "../model/unattended.ts";
import { readyIn } from "./ready.ts";
import {
  conditionKeysOf,
  type StatusChange,
  type StatusWriters,
  statusChange,
  statusWritersOf,
} from "./status-writers.ts";

/** All that the relay keeps of a handled object. */
interface Known {
  fingerprint: number;
  resourceVersion: string;
  hasFinalizer: boolean;
  uid: string | undefined;
  readSet: string | undefined;
  status: StatusWriters | undefined;
  /** What its memo says of Ready. */
  readyHint: unknown;
  ready: Condition["status"] | undefined;
  /** A run begins after this time, and so sees every change before it. */
  wokenAt: number;
  /** The list in which it was last seen. */
  round: number;
}

export interface ObjectCount {
  kind: string;
  controller: string;
  ready: Condition["status"];
  count: number;
}

export interface ReadIndex {
  add(key: string, read: Read): void;
  remove(key: string, read: Read): void;
  now(): number;
  mayHaveChanged(key: string, read: Read, since: number): boolean;
}

/** How an object differs from its last version. */
export type Difference =
  | "new"
  | "changed"
  /** What its run read may have changed before the relay had the read set. */
  | "stale"
  | NonNullable<StatusChange>
  | "same"
  | "unhandled"
  /** Unhandled, and no other operator seems to take it. A run says so. */
  | "unattended";

/** A hash, so that annotations, which can hold a whole Secret, are never kept. It leaves out our read set and finalizer. */
function fingerprintOf(metadata: Metadata, finalizer: string): number {
  const { uid, generation, resourceVersion, deletionTimestamp, labels, ownerReferences } = metadata;
  const annotations = Object.entries(metadata.annotations ?? {}).filter(([key]) => !isReadSetKey(key));
  const finalizers = (metadata.finalizers ?? []).filter((each) => each !== finalizer);
  // Without a generation, a change to the content shows only in the version.
  const content = generation ?? resourceVersion;
  const parts = [uid, content, deletionTimestamp, labels, annotations, finalizers, ownerReferences];
  return Number.parseInt(digest(JSON.stringify(parts), 13), 16);
}

/** The objects that one controller handles, within one watch. */
export class Handled {
  readonly controller: Controller;
  readonly #ofKind: readonly Controller[];
  readonly #scope: Scope;
  readonly #names: Names;
  readonly #finalizer: string;
  readonly #annotation: string;
  readonly #conditions: ReadonlySet<string>;
  readonly #index: ReadIndex;
  readonly #known = new Map<string, Known>();
  readonly #counts = { True: 0, False: 0, Unknown: 0 };
  #round = 0;

  /** `ofKind` are all the controllers of this kind. */
  constructor(
    controller: Controller,
    names: Names,
    scope: Scope,
    index: ReadIndex,
    ofKind: readonly Controller[] = [],
  ) {
    this.controller = controller;
    this.#ofKind = ofKind;
    this.#scope = scope;
    this.#names = names;
    this.#finalizer = names.finalizer(controller);
    this.#annotation = names.readSetAnnotation(controller);
    this.#conditions = conditionKeysOf(controller);
    this.#index = index;
  }

  get size(): number {
    return this.#known.size;
  }

  counts(): ObjectCount[] {
    const { kind, name } = this.controller;
    const statuses = isCounted(this.controller) ? (["True", "False", "Unknown"] as const) : [];
    return statuses.map((ready) => ({ kind: kind.kind, controller: name, ready, count: this.#counts[ready] }));
  }

  keys(): Iterable<string> {
    return this.#known.keys();
  }

  /** Takes in a version of an object. The caller must wake it unless it is "same" or "unhandled". */
  see(key: string, metadata: Metadata): Difference {
    if (!this.#handles(metadata)) {
      this.forget(key);
      const needsWord =
        isUnattended(this.controller, this.#scope, metadata) ||
        isAbandoned(this.controller, this.#ofKind, this.#scope, metadata, this.#names);
      return needsWord ? "unattended" : "unhandled";
    }
    const old = this.#known.get(key);
    const known = this.#summarize(metadata, old);
    this.#known.set(key, known);
    const isNewSet = old?.readSet !== known.readSet || old?.uid !== known.uid;
    const { added, after, memo } = isNewSet ? this.#reindex(key, old, known) : {};
    known.readyHint = isNewSet ? memo?.ready : old?.readyHint;
    if (isCounted(this.controller))
      known.ready = readyIn(this.controller, metadata, this.#names.fieldManager, known.readyHint);
    this.#recount(old, known);
    const isEdited =
      old?.fingerprint !== known.fingerprint ||
      (old.hasFinalizer && !known.hasFinalizer && !metadata.deletionTimestamp) ||
      (isNewSet && after !== old.resourceVersion);
    if (!old || isEdited) {
      known.wokenAt = this.#index.now();
      return old ? "changed" : "new";
    }
    if (added) return added.some((read) => this.#index.mayHaveChanged(key, read, old.wokenAt)) ? "stale" : "same";
    if (old.hasFinalizer !== known.hasFinalizer || !old.status || !known.status) return "same";
    return statusChange(old.status, known.status) ?? "same";
  }

  /** Its message leaves now. Without this, every change during its wait in a backlog could cost it a second run. */
  willRun(key: string): void {
    const known = this.#known.get(key);
    if (known) known.wokenAt = this.#index.now();
  }

  forget(key: string): void {
    this.#reindex(key, this.#known.get(key), undefined);
    this.#recount(this.#known.get(key), undefined);
    this.#known.delete(key);
  }

  beginList(): void {
    this.#round++;
  }

  /** Forgets what was deleted during the gap. */
  endList(): void {
    for (const [key, known] of this.#known) if (known.round !== this.#round) this.forget(key);
  }

  #recount(old: Known | undefined, known: Known | undefined): void {
    if (old?.ready) this.#counts[old.ready]--;
    if (known?.ready) this.#counts[known.ready]++;
  }

  #summarize(metadata: Metadata, old: Known | undefined): Known {
    const readSet = metadata.annotations?.[this.#annotation];
    return {
      fingerprint: fingerprintOf(metadata, this.#finalizer),
      resourceVersion: metadata.resourceVersion,
      hasFinalizer: metadata.finalizers?.includes(this.#finalizer) ?? false,
      uid: readSet === undefined ? undefined : metadata.uid,
      readSet,
      status: this.controller.kind.definition && statusWritersOf(metadata, this.#names.fieldManager, this.#conditions),
      // Set later. A field that is added to an object afterwards takes more memory.
      readyHint: undefined,
      ready: undefined,
      wokenAt: old?.wokenAt ?? 0,
      round: this.#round,
    };
  }

  #handles(metadata: Metadata): boolean {
    const awaitsUs = metadata.deletionTimestamp !== undefined && metadata.finalizers?.includes(this.#finalizer);
    return awaitsUs || isSelected(this.controller, this.#scope, metadata);
  }

  /** Gives the entries that were not in the index before, and the version on which the new set was written. */
  #reindex(key: string, old: Known | undefined, known: Known | undefined) {
    const before = openReadSet(old?.uid ?? "", old?.readSet).reads;
    const { reads, after, memo } = openReadSet(known?.uid ?? "", known?.readSet);
    for (const read of before) this.#index.remove(key, read);
    for (const read of reads) this.#index.add(key, read);
    const indexed = new Set(before.map(readId));
    return { added: reads.filter((read) => !indexed.has(readId(read))), after, memo };
  }
}
