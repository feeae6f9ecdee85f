import { type Address, isTypeName } from "../kube/client.ts";
import { hasCode, unless } from "../kube/errors.ts";
import type { DiscoverOptions, ListOptions, Where } from "../model/context.ts";
import { present } from "../model/decode.ts";
import type { Kind, OpenKind } from "../model/kind.ts";
import { isObjectName } from "../model/names.ts";
import { effectiveNamespaceOf, type RawObject } from "../model/object.ts";
import { ABSENT, type Read } from "../model/read-set.ts";
import { everywhere, namespaceFor, refusalOf, requireDeclared, requireNamed, usedKinds } from "./access.ts";
import { requireText } from "./arguments.ts";
import { haltRejected } from "./halt.ts";
import type { Run } from "./run.ts";
import { sharedGet } from "./shared-get.ts";

type Type = { apiVersion: string; kind: string };

export function ownedRead({ apiVersion, kind }: Type, namespace = ""): Read {
  return { apiVersion, kind, namespace, name: "", owned: true };
}

/** Notes the version that a read found. */
export function noteVersion(read: Read, found: RawObject | undefined): void {
  read.version = found?.metadata.resourceVersion ?? ABSENT;
}

/** Live reads on behalf of a controller, each noted for the read set. */
export class Reads {
  readonly #run: Run;
  readonly #asked: Read[] = [];
  readonly #watched = new Set<Read>();
  readonly #owned = new Map<string, Read>();
  /** What `isMine` read. The next read of each gets the same answer, so the run acts on what it decided from. */
  readonly #decisive = new Map<string, RawObject | undefined>();
  #isDeciding = false;
  #mayShare: boolean;

  constructor(run: Run) {
    this.#run = run;
    this.#mayShare = !run.object.metadata.deletionTimestamp;
  }

  /** The objects and lists that the controller asked for. */
  asked(): Read[] {
    return [...this.#asked];
  }

  /** What must wake the object. */
  watched(): Read[] {
    return [...this.#watched, ...this.#owned.values()];
  }

  /** True from when `isMine` is asked until it has answered. */
  get isDeciding(): boolean {
    return this.#isDeciding;
  }

  setDeciding(isDeciding: boolean): void {
    this.#isDeciding = isDeciding;
  }

  /** Runs share a GET of the same object. Call this before a write: another run's GET may have begun before it. */
  stopSharing(): void {
    this.#mayShare = false;
  }

  /** Call it before the read, so that a read that fails is watched too. */
  note({ apiVersion, kind }: Type, namespace = "", name = "", more: Partial<Read> = {}): Read {
    const { object } = this.#run;
    const read = { apiVersion, kind, namespace, name, ...more };
    const isSelf =
      kind === object.kind &&
      apiVersion === object.apiVersion &&
      name === object.metadata.name &&
      namespace === (object.metadata.namespace ?? "");
    if (isSelf) return read;
    this.#asked.push(read);
    this.#watched.add(read);
    return read;
  }

  noteOwned(type: Type, namespace: string | undefined): void {
    this.#owned.set(`${type.apiVersion}/${type.kind}/${namespace ?? ""}`, ownedRead(type, namespace));
  }

  /** For a run that leaves children which it did not ask for: a later one must still know their kinds. */
  keepOwned(): void {
    for (const read of this.#run.previous.reads) if (read.owned) this.noteOwned(read, read.namespace);
  }

  /** Reads a child. Once it has the owner label, the relay needs no entry for it: call `coverByLabel`. */
  async child(kind: Kind, at: Address, assumeAbsent: boolean) {
    this.noteOwned(kind, at.namespace);
    const read = this.note(kind, at.namespace, at.name);
    const live = assumeAbsent ? undefined : await this.#fetch(kind, at, read, false);
    return { live, coverByLabel: () => this.#watched.delete(read) };
  }

  /** The object as it is stored, and its entry in the read set. */
  async raw(kind: Kind, name: string, where?: Where): Promise<{ object?: RawObject | undefined; read?: Read }> {
    const namespace = this.#locate(kind, name, where);
    if (!isObjectName(name)) return {};
    const read = this.note(kind, namespace, name);
    return { object: await this.#fetch(kind, { namespace, name }, read, this.#mayShare), read };
  }

  async get(kind: Kind, name: string, where?: Where): Promise<RawObject | undefined> {
    const { object } = await this.raw(kind, name, where);
    return object && present(kind, object);
  }

  async getUnwatched(kind: Kind, name: string, where?: Where): Promise<RawObject | undefined> {
    const run = this.#run;
    requireNamed(run, kind, name);
    const object = await run.client.get(kind, { namespace: namespaceFor(run, kind, where), name });
    run.secrets.notice(kind, object);
    return object && present(kind, object);
  }

  async exists(kind: Kind, name: string, where?: Where): Promise<{ uid: string } | undefined> {
    const namespace = this.#locate(kind, name, where);
    if (!isObjectName(name)) return undefined;
    const read = this.note(kind, namespace, name, { existence: true });
    const object = await this.#run.client.get(kind, { namespace, name }, { metadataOnly: true });
    noteVersion(read, object);
    return object && { uid: object.metadata.uid };
  }

  async list(kind: Kind, options: ListOptions = {}): Promise<RawObject[]> {
    const run = this.#run;
    const isWide = kind.namespaced && options.allNamespaces;
    if (isWide && !run.controller.crossNamespace) {
      throw new Error(`Controller ${run.controller.name} lists in all namespaces. Set crossNamespace on it.`);
    }
    requireDeclared(run, kind, "reads");
    const namespace = isWide ? undefined : namespaceFor(run, kind, options);
    const labels = Object.keys(options.labels ?? {}).length > 0 ? { ...options.labels } : undefined;
    this.note(kind, namespace, "", labels && { labels });
    const lists = await Promise.all(
      (isWide ? everywhere(run, kind) : [namespace]).map((each) =>
        unless([404], run.client.list(kind, { namespace: each, labels })),
      ),
    );
    const objects = lists.flatMap((list) => list ?? []);
    for (const object of objects) {
      run.secrets.notice(kind, object);
      // An object that leaves the selection no longer has the labels, so only its name can wake us.
      const { namespace = "", name, resourceVersion: version, uid } = object.metadata;
      const item = { apiVersion: kind.apiVersion, kind: kind.kind, namespace, name, version };
      if (labels && uid !== run.object.metadata.uid) this.#watched.add(item);
    }
    return objects.map((object) => present(kind, object));
  }

  async serves(kind: Kind): Promise<boolean> {
    const run = this.#run;
    requireDeclared(run, kind, "reads");
    const isServed = (await run.client.discover(kind)) !== undefined;
    if (!isServed) this.note(kind, kind.namespaced ? effectiveNamespaceOf(run.object) : undefined);
    return isServed;
  }

  async discover<T>(type: Type, options: DiscoverOptions<T> = {}): Promise<OpenKind | T | undefined> {
    const run = this.#run;
    if (!run.controller.openReferences) {
      throw new Error(`Controller ${run.controller.name} calls ctx.discover. Set openReferences on it.`);
    }
    const kind = await this.resolve(type);
    if (!kind) {
      const isNamespaced = options.namespace || effectiveNamespaceOf(run.object);
      const namespace = isNamespaced ? namespaceFor(run, { kind: type.kind, namespaced: true }, options) : undefined;
      if (isTypeName(type)) this.note(type, namespace);
      return undefined;
    }
    const refusal = refusalOf(run, kind);
    if (!refusal) return kind;
    if (options.ifRefused) return options.ifRefused(refusal);
    // Nothing can have been done with it, and a refusal would hold up the deletion for ever.
    return run.object.metadata.deletionTimestamp ? undefined : haltRejected("KindNotAllowed", refusal);
  }

  /** Undefined if the cluster does not serve it. */
  async resolve(type: Type): Promise<OpenKind | undefined> {
    const { client, runtime } = this.#run;
    const isIt = (each: Type) => each.apiVersion === type.apiVersion && each.kind === type.kind;
    const resource = usedKinds(runtime.operator).find(isIt) ?? (await client.discover(type));
    if (!resource) return undefined;
    const { apiVersion, kind, group, plural, namespaced } = resource;
    return { apiVersion, kind, group, plural, namespaced, open: true };
  }

  async #fetch(kind: Kind, at: Address, read: Read, mayShare: boolean): Promise<RawObject | undefined> {
    const run = this.#run;
    const id = `${kind.apiVersion}/${kind.kind}/${at.namespace}/${at.name}`;
    let object = this.#decisive.get(id);
    if (this.#isDeciding || !this.#decisive.delete(id)) {
      const since = mayShare ? run.request.receivedAt : undefined;
      const answer = since === undefined ? run.client.get(kind, at) : sharedGet(run, kind, at, since);
      object = await answer.catch((error: unknown) => Promise.reject(this.#explained(error, kind, at.name)));
      run.secrets.notice(kind, object);
      if (this.#isDeciding) this.#decisive.set(id, object);
    }
    noteVersion(read, object);
    return object;
  }

  /** The generated role cannot know of a kind that a user named, so the usual way out would mislead. */
  #explained(error: unknown, kind: Kind, name: string): unknown {
    if (!("open" in kind) || !hasCode(error, 403)) return error;
    const role = `a ClusterRole labelled ${this.#run.names.readLabel}=true`;
    error.message = `Cannot read ${kind.kind} ${name}. Grant get, list and watch on ${error.action.resource} in ${role}.`;
    return error;
  }

  #locate(kind: Kind, name: string, where: Where | undefined): string | undefined {
    requireDeclared(this.#run, kind, "reads");
    requireText(`The name of a ${kind.kind}`, name);
    return namespaceFor(this.#run, kind, where);
  }
}
