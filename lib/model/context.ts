import type { ConditionOf, Decoded, Desired, Kind, OpenKind, StatusOf, Stored } from "./kind.ts";
import type { Metric } from "./metric.ts";
import type { JsonObject, Labels, MergePatch, Seconds } from "./object.ts";
import type { StatusPatch } from "./status-patch.ts";
import type { TakeoverClaimOptions, TakeoverContext, TakeoverFinalizeContext } from "./takeover.ts";
import type { Verdict } from "./verdict.ts";

export interface Logger {
  info(message: string, fields?: JsonObject): void;
  warn(message: string, fields?: JsonObject): void;
  error(message: string, fields?: JsonObject): void;
}

export interface Where {
  /** The object's own by default. Any other needs `crossNamespace` on the controller. */
  namespace?: string;
}

export interface ListOptions extends Where {
  allNamespaces?: boolean;
  labels?: Labels;
}

export interface NeedOptions extends Where {
  /** What to say when the object is absent. `<Kind>NotFound` by default. */
  reason?: string;
  message?: string;
}

export interface CleanupNeedOptions extends NeedOptions {
  /** For the log, if the cleanup is given up: what stays outside the cluster, such as `topic orders`. */
  leftBehind?: string;
}

export interface DiscoverOptions<Refused> extends Where {
  /** What to resolve to if users may not name this kind. Without it, the run ends as `KindNotAllowed`. */
  ifRefused?(message: string): Refused;
}

export interface ChildOptions {
  /** Takes over an object of this name that has no controller. It then goes with its owner, unless it is retained. */
  adopt?: boolean;
  /** The child is never pruned, and outlives its owner. */
  retain?: boolean;
  /** Lets a child that can hold data, such as a PersistentVolumeClaim or an ensured Secret, be pruned or re-created. */
  prune?: boolean;
}

export interface ApplyOptions<Child extends Kind> extends ChildOptions {
  /** On a change to an immutable field, delete the child and make it again instead of refusing. */
  recreate?: boolean;
  /**
   * Fits the desired child to the one that exists, for instance to keep an adopted child's selector. Unless it
   * returns `desired` itself, it is asked again if the child changes before the write.
   */
  adapt?(desired: Desired<Child>, live: Stored<Child>): Desired<Child>;
}

/** The name of the outside thing that an object wants, or undefined when it wants none. */
export type Wants<K extends Kind> = (object: Decoded<K>) => string | undefined;

export interface RivalOptions {
  /**
   * Field selectors whose matches together include every rival, such as
   * `[{ "spec.topicName": name }, { "metadata.name": name }]`. They only make the search cheaper.
   */
  among?: readonly Labels[];
}

export interface ClaimOptions<K extends Kind> extends RivalOptions, TakeoverClaimOptions<K> {}

export interface Holder {
  kind: string;
  namespace?: string;
  name: string;
  uid: string;
}

export type Claim = { held: true } | { held: false; holder: Holder };

/** The kinds and settings that a controller declared, which is all that its context accepts. */
export interface Declared {
  self: Kind;
  readable: Kind;
  owned: Kind;
  patchable: Kind;
  statusPatchable: Kind;
  deletable: Kind;
  settings: unknown;
}

/** No kind matches this type. Its one field name makes the compiler's error say which list the kind is missing from. */
type UndeclaredKind<List extends string> = Kind & {
  readonly [Field in `Add this kind to the controller's ${List}`]: never;
};

/**
 * Reads are live. When anything that a run read changes, appears or disappears, the object is reconciled again.
 *
 * @example
 * const hasLogin = (ctx: ReadContext<Uses<Kind, typeof Secret>>) => ctx.exists(Secret, "login");
 */
export interface ReadContext<D extends Declared> {
  readonly settings: D["settings"];
  /** Aborts at the run's deadline. Pass it to outside calls. */
  readonly signal: AbortSignal;
  /** JSON lines that carry the key, uid and attempt. Values of Secrets that the run read are blanked. */
  readonly log: Logger;
  /**
   * The time. Unlike `new Date()`, tests can set it, and it is never before the timer that asked for this run.
   *
   * @example
   * if (ctx.now() >= new Date(spec.expires)) ctx.reject("Expired", "Its time is up.");
   */
  now(): Date;
  /**
   * Adds to a counter, sets a gauge, or gives a histogram one observation. It counts however the run ends.
   *
   * @example
   * ctx.record(rotations, 1, { server: spec.server });
   */
  record<Label extends string>(
    metric: Metric<Label>,
    value: number,
    ...labels: [Label] extends [never] ? [] : [labels: Record<NoInfer<Label>, string>]
  ): void;

  get<K extends D["readable"] | OpenKind | UndeclaredKind<"reads">>(
    kind: K,
    name: string,
    where?: Where,
  ): Promise<Stored<K> | undefined>;
  /**
   * Gets one object that a rule in the controller's `rbac` names, where `reads` would give rights to its whole kind.
   * Its changes wake nothing.
   *
   * @example
   * // rbac: [{ apiGroups: [""], resources: ["configmaps"], verbs: ["get"], resourceNames: ["features"] }]
   * const features = await ctx.getUnwatched(ConfigMap, "features");
   */
  getUnwatched<K extends Kind>(kind: K, name: string, where?: Where): Promise<Stored<K> | undefined>;
  /** Like `get`, but only the object's arrival and departure wake this one. */
  exists(
    kind: D["readable"] | OpenKind | UndeclaredKind<"reads">,
    name: string,
    where?: Where,
  ): Promise<{ uid: string } | undefined>;
  list<K extends D["readable"] | OpenKind | UndeclaredKind<"reads">>(
    kind: K,
    options?: ListOptions,
  ): Promise<Stored<K>[]>;
  /** Whether the cluster serves a declared kind. If it does not, the kind's arrival wakes this object. */
  serves(kind: D["readable"] | UndeclaredKind<"reads">): Promise<boolean>;
  /**
   * Finds a kind that a user named. Undefined if the cluster does not serve it; its arrival wakes this object.
   * Needs `openReferences` on the controller. Cluster-wide kinds, core kinds and those that the operator itself uses
   * are refused, unless `openReferences.kinds` lists them.
   *
   * @example
   * const kind = await ctx.discover(spec.sink);
   * const sink = kind && (await ctx.get(kind, spec.sink.name));
   */
  discover<Refused = never>(
    type: { apiVersion: string; kind: string },
    options?: DiscoverOptions<Refused>,
  ): Promise<OpenKind | Refused | undefined>;

  /** Sets a declared condition; `true` is short for `met()`. */
  mark(condition: ConditionOf<D["self"]>, verdict: Verdict | true): void;
}

export interface ActContext<D extends Declared> extends ReadContext<D> {
  /** Sets status fields of your own, written when the run ends, however it ends. Undefined removes a field. */
  setStatus(fields: Partial<StatusOf<D["self"]>>): void;
  /** Like `setStatus`, but writes at once, so that an outside id survives a crash. */
  checkpoint(fields: Partial<StatusOf<D["self"]>>): Promise<void>;
  /** Records a Kubernetes Event, once for each generation, reason and message. */
  event(type: "Normal" | "Warning", reason: string, message: string): void;
  /**
   * Changes an object that is not a child. `change` gets the live object and returns a merge patch, or undefined to
   * leave it be; on a conflict it is asked again. Resolves to undefined if there is no such object.
   * A change that the API server refuses ends the run as `PatchRefused`. It cannot write status.
   *
   * @example
   * await ctx.patch(Service, name, () => ({ metadata: { labels: { exposed: "true" } } }));
   */
  patch<K extends D["patchable"] | OpenKind | UndeclaredKind<"patches">>(
    kind: K,
    name: string,
    change: (live: Stored<K>) => (MergePatch<Stored<K>> & { status?: never }) | undefined,
    where?: Where,
  ): Promise<Stored<K> | undefined>;
  /**
   * Like `patch`, for the status of someone else's kind. Lists named `conditions` are merged by type, so other writers'
   * stay, and Levelset fills in `lastTransitionTime` and `observedGeneration`. Nothing is sent if nothing would change.
   *
   * @example
   * await ctx.patchStatus(GatewayClass, name, () => ({ conditions: [{ type: "Accepted", status: "True" }] }));
   */
  patchStatus<K extends D["statusPatchable"] | UndeclaredKind<"patchesStatus">>(
    kind: K,
    name: string,
    change: (live: Stored<K>) => StatusPatch<Stored<K>> | undefined,
    where?: Where,
  ): Promise<Stored<K> | undefined>;
  /**
   * Deletes an object that a read returned, and says so in the log and in an Event. One that is already going, or a new
   * one of the same name, is left be. Its kind must be in `deletes` or `owns`.
   *
   * @example
   * for (const pod of await ctx.list(Pod)) if (pod.status?.reason === "Evicted") await ctx.delete(Pod, pod);
   */
  delete<K extends D["deletable"] | UndeclaredKind<"deletes">>(kind: K, object: NoInfer<Stored<K>>): Promise<void>;
  /**
   * Changes something outside Kubernetes. It never starts after the deadline, and a dry run reports
   * `description` and ends here.
   */
  effect<T>(description: string, run: (signal: AbortSignal) => Promise<T>): Promise<T>;
  /** Runs again within this time. The shortest request of a run wins. */
  requeueAfter(delay: Seconds): void;
  /** Ends the run with Ready Unknown, and runs again within `after`. */
  wait(reason: string, after: Seconds, message?: string): never;
  /** Ends the run with Ready False: the request is impossible. Only a change, or a timer asked for, runs it again. */
  reject(reason: string, message: string): never;
}

/**
 * What `reconcile` works with. A run that ends early, by `need`, `stop`, `wait` or `reject`, prunes no child.
 *
 * @example
 * const loginOf = (ctx: ReconcileContext<Uses<typeof Site, typeof Secret>>) => ctx.need(Secret, "login");
 */
export interface ReconcileContext<D extends Declared> extends ActContext<D>, TakeoverContext {
  /** Gets an object and marks `condition` True. If it is absent, marks `condition` as `missing` and ends the run. */
  need<K extends D["readable"] | OpenKind | UndeclaredKind<"reads">>(
    kind: K,
    name: string,
    condition?: ConditionOf<D["self"]>,
    options?: NeedOptions,
  ): Promise<Stored<K>>;
  /** Marks a condition and ends the run, until something that it read changes. */
  stop(condition: ConditionOf<D["self"]>, verdict: Verdict): never;
  /**
   * Makes a child match `desired`, and returns it. Children that complete runs no longer ask for are pruned.
   *
   * @example
   * await ctx.apply(ConfigMap, { metadata: { name: site.metadata.name }, data: { title: site.spec.title } });
   */
  apply<K extends D["owned"] | OpenKind | UndeclaredKind<"owns">>(
    kind: K,
    desired: Desired<K>,
    options?: ApplyOptions<K>,
  ): Promise<Stored<K>>;
  /**
   * Creates a child unless an object has that name, and returns the live one, with its content untouched.
   *
   * @example
   * await ctx.ensure(Secret, { metadata: { name: "login" }, stringData: { password: randomUUID() } });
   */
  ensure<K extends D["owned"] | UndeclaredKind<"owns">>(
    kind: K,
    desired: Desired<K>,
    options?: ChildOptions,
  ): Promise<Stored<K>>;
  /**
   * Asks to be the one holder of an outside thing. `wants` is asked of this object and of its rivals. A complete run
   * releases the claims that it did not ask for. Needs `claims` on the controller.
   */
  claim(wants: Wants<D["self"]>, options?: ClaimOptions<D["self"]>): Promise<Claim>;
  /** Whether this object already holds the thing. It takes nothing, and does not count as asking. */
  holds(thing: string): Promise<boolean>;
  /** Releases the claims that this run has not asked for, for a run that is about to end early. */
  releaseClaims(): Promise<void>;
}

/**
 * What `finalize` works with. It cannot create, because a terminating namespace would refuse.
 *
 * @example
 * const loginOf = (ctx: FinalizeContext<Uses<typeof Site, typeof Secret>>) => ctx.need(Secret, "login");
 */
export interface FinalizeContext<D extends Declared> extends ActContext<D>, TakeoverFinalizeContext {
  /**
   * Gets an object that the cleanup needs. If it is absent, the run ends and waits for it. If it cannot come back, as in
   * a namespace that is being deleted, the cleanup is given up: the log says so, and the finalizer is removed.
   *
   * @example
   * const login = await ctx.need(Secret, "login", { leftBehind: `bucket ${status.bucket}` });
   */
  need<K extends D["readable"] | OpenKind | UndeclaredKind<"reads">>(
    kind: K,
    name: string,
    options?: CleanupNeedOptions,
  ): Promise<Stored<K>>;
  /** The things that this object holds. They are released when `finalize` returns. */
  readonly claims: readonly string[];
  /**
   * The rival that waits for a thing, if any. A paused or invalid one counts where none is eligible, so here `wants`
   * may get a spec as it is stored.
   */
  successor(thing: string, wants: Wants<D["self"]>, options?: RivalOptions): Promise<Holder | undefined>;
}
