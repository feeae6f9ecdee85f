import type * as z from "zod";
import type { Declared, FinalizeContext, ReadContext, ReconcileContext } from "./context.ts";
import type { Decoded, Kind, StatusOf, Stored } from "./kind.ts";
import { requireLabel } from "./names.ts";
import type { Condition, Labels, Seconds } from "./object.ts";
import type { TakeoverOptions } from "./takeover.ts";

/** Leaves time to write status within Lambda's 15 minutes. */
const LONGEST_DEADLINE: Seconds = 840;

/** Each key must be present; a string must also be equal. */
export type Match = Readonly<Record<string, string | true>>;

export interface OpenReferences {
  /**
   * Kinds that users may name although they are cluster-wide, core kinds, or used by the operator itself. One of the
   * last can be patched or applied only if it is also in this controller's `patches` or `owns`.
   */
  kinds?: readonly Kind[];
  /** Labels of existing ClusterRoles whose rights to read join the aggregated role. */
  readRoles?: readonly Labels[];
  /** The same for rights to write, which the relay does not get. */
  writeRoles?: readonly Labels[];
}

/** A rule of a Role. */
export interface RbacRule {
  apiGroups: readonly string[];
  resources: readonly string[];
  verbs: readonly string[];
  resourceNames?: readonly string[];
  /** Makes it hold in the whole cluster, also where the operator handles only some namespaces. */
  scope?: "Cluster";
}

export interface Concurrency<D extends Declared> {
  /** Names the outside system that an object uses. Before `finalize`, an invalid spec is given as it is stored. */
  by?(object: Decoded<D["self"]>, settings: D["settings"]): string | undefined;
  max: number;
}

export interface Hooks<D extends Declared> {
  /**
   * At most `max` calls of `reconcile` and `finalize` run at once for each value of `by`, in all processes together.
   *
   * @example
   * concurrency: { by: ({ spec }) => spec.server, max: 2 }
   */
  concurrency?: Concurrency<D>;
  /** Makes the world match the object. Returning ends a complete run; throwing retries with backoff. */
  reconcile(object: Decoded<D["self"]>, ctx: ReconcileContext<D>): Promise<void> | void;
  /** Cleans up before the object goes. `spec` is undefined if it is invalid. Until it returns, the finalizer stays. */
  finalize?(object: Stored<D["self"]>, ctx: FinalizeContext<D>): Promise<void> | void;
  /** Runs in place of `reconcile` when the spec is invalid. `message` is the one in status. */
  onInvalid?(object: Stored<D["self"]>, ctx: ReconcileContext<D>, message: string): Promise<void> | void;
  /**
   * False leaves the object to another operator: it gets no finalizer and no status, except for conditions marked
   * here. It is asked first, so `spec` is undefined if it is invalid.
   */
  isMine?(object: Stored<D["self"]>, ctx: ReadContext<D>): Promise<boolean> | boolean;
  /** Says why `isMine` turned an object down and what it would take, for the Event of one that no operator takes. */
  whyNotMine?(object: Stored<D["self"]>, settings: D["settings"]): string;
  /** False for an object with nothing to clean up: it gets no finalizer. One that it already has stays. */
  needsFinalizer?(object: Stored<D["self"]>, settings: D["settings"]): boolean;
  /** Status fields that follow from Ready, such as a `phase`. It applies to every outcome, and must not throw. */
  summarize?(ready: Condition, object: Stored<D["self"]>): Partial<StatusOf<D["self"]>>;
}

export interface ControllerOptions {
  /** Part of keys, finalizers and annotations, so keep it stable. The kind's name in lower case by default. */
  name?: string;
  /** How long one run may take. LEVELSET_DEADLINE_SECONDS by default. */
  deadline?: Seconds;
  /** Limits which objects are handled. */
  select?: { labels?: Match; annotations?: Match };
  /** Lets the context reach other namespaces than the object's own. */
  crossNamespace?: boolean;
  /** Allows `ctx.discover`. Rights to those kinds come from aggregated ClusterRoles. */
  openReferences?: boolean | OpenReferences;
  /**
   * Rights beyond those that follow from the declared kinds.
   *
   * @example
   * rbac: [{ apiGroups: ["rbac.authorization.k8s.io"], resources: ["clusterroles"], verbs: ["bind"], resourceNames: ["edit"] }]
   */
  rbac?: readonly RbacRule[];
  /** Allows `ctx.claim`. */
  claims?: boolean;
  /** For a second controller on a kind: the one condition that it writes, in place of Ready and the kind's own. */
  guestCondition?: string;
}

export interface Controller extends ControllerOptions, Hooks<Declared>, TakeoverOptions {
  readonly name: string;
  readonly kind: Kind;
  readonly reads: readonly Kind[];
  readonly owns: readonly Kind[];
  readonly patches: readonly Kind[];
  readonly patchesStatus: readonly Kind[];
  readonly deletes: readonly Kind[];
  readonly settings?: z.ZodObject;
}

/**
 * The declarations of a controller, for helpers that take a context: `ReconcileContext<Uses<…>>`.
 *
 * @example
 * type Context = ReconcileContext<Uses<typeof Site, typeof Secret, typeof Deployment>>;
 */
export interface Uses<
  Self extends Kind,
  Reads extends Kind = never,
  Owns extends Kind = never,
  Patches extends Kind = never,
  Settings = unknown,
  PatchesStatus extends Kind = never,
  Deletes extends Kind = never,
> {
  self: Self;
  readable: Reads | Owns | Patches | PatchesStatus | Deletes;
  owned: Owns;
  patchable: Patches;
  statusPatchable: PatchesStatus;
  deletable: Owns | Deletes;
  settings: Settings;
}

/**
 * Defines a controller. Its lists of kinds, such as `reads` and `owns`, yield its RBAC, and are the only kinds that `ctx` accepts.
 *
 * @example
 * export default controller(Site, {
 *   owns: [Deployment],
 *   async reconcile(site, ctx) {
 *     ctx.mark("Available", rolledOut(await ctx.apply(Deployment, deploymentFor(site))));
 *   },
 * });
 */
export function controller<
  Self extends Kind,
  const Reads extends readonly Kind[] = [],
  const Owns extends readonly Kind[] = [],
  const Patches extends readonly Kind[] = [],
  Settings extends z.ZodObject = z.ZodObject<Record<never, never>>,
  const PatchesStatus extends readonly Kind[] = [],
  const Deletes extends readonly Kind[] = [],
>(
  kind: Self,
  options: ControllerOptions &
    TakeoverOptions & {
      reads?: Reads;
      owns?: Owns;
      patches?: Patches;
      patchesStatus?: PatchesStatus;
      deletes?: Deletes;
      /** Environment variables, checked when the operator starts and given as `ctx.settings`. */
      settings?: Settings;
    } & Hooks<
      NoInfer<
        Uses<
          Self,
          Reads[number],
          Owns[number],
          Patches[number],
          z.output<Settings>,
          PatchesStatus[number],
          Deletes[number]
        >
      >
    >,
): Controller {
  const {
    name = kind.kind.toLowerCase(),
    reads = [],
    owns = [],
    patches = [],
    patchesStatus = [],
    deletes = [],
  } = options;
  const lists = { reads, owns, patches, patchesStatus, deletes };
  requireLabel("A controller's name", name, 40);
  if (typeof options.reconcile !== "function") throw new Error(`Controller ${name} needs a reconcile function.`);
  for (const [list, kinds] of Object.entries(lists)) {
    if (!Array.isArray(kinds) || !kinds.every((each) => typeof each?.plural === "string"))
      throw new Error(`Controller ${name}: ${list} takes a list of kinds, such as [Secret]. Check their imports.`);
  }
  if (kind.definition && patchesStatus.some((each: Kind) => each === kind))
    throw new Error(
      `Controller ${name}: patchesStatus is for other kinds. Use ctx.setStatus and ctx.mark for its own.`,
    );
  const { concurrency: { max, by } = { max: 1 } } = options;
  if (!Number.isInteger(max) || max < 1 || (by !== undefined && typeof by !== "function"))
    throw new Error(`Controller ${name}: concurrency takes max, a whole number of 1 or more, and by, a function.`);
  requireRules(name, options.rbac ?? []);
  const { deadline = 1 } = options;
  if (!(typeof deadline === "number" && deadline >= 1 && deadline <= LONGEST_DEADLINE)) {
    throw new Error(
      `Controller ${name}: deadline is a number of seconds from 1 to ${LONGEST_DEADLINE}. Got ${deadline}.`,
    );
  }
  if (options.guestCondition && !kind.definition) {
    throw new Error(`Controller ${name}: guestCondition needs a kind defined with kind(). Other kinds get no status.`);
  }
  return { ...(options as unknown as ControllerOptions & Hooks<Declared>), name, kind, ...lists };
}

function requireRules(controller: string, rules: readonly RbacRule[]): void {
  if (!Array.isArray(rules)) throw new Error(`Controller ${controller}: rbac takes a list of rules.`);
  for (const [index, { apiGroups, resources, verbs, resourceNames = [""] }] of rules.entries()) {
    // Kubernetes reads an empty list of names as every name.
    for (const [field, list] of Object.entries({ apiGroups, resources, verbs, resourceNames })) {
      if (!Array.isArray(list) || list.length === 0 || !list.every((each) => typeof each === "string"))
        throw new Error(`Controller ${controller}: rbac[${index}].${field} takes a list of one or more strings.`);
    }
  }
}

/** Only a controller with something to clean up holds up deletion. */
export function needsFinalizer(controller: Controller): boolean {
  return controller.finalize !== undefined || controller.claims === true;
}

/** Every kind that the controller's context accepts. */
export function declaredKinds({ reads, owns, patches, patchesStatus, deletes }: Controller): Kind[] {
  return [...reads, ...owns, ...patches, ...patchesStatus, ...deletes];
}

/** The condition that reports how a controller's runs end: Ready, or its `guestCondition`. */
export function readyTypeOf({ guestCondition }: Pick<Controller, "guestCondition">): string {
  return guestCondition ?? "Ready";
}

export function deadlineOf(controller: Controller, settings: { deadline: Seconds }): Seconds {
  return controller.deadline ?? settings.deadline;
}

/** The longest deadline of any controller. A key's lease must last at least this long. */
export function longestDeadline(controllers: readonly Controller[], settings: { deadline: Seconds }): Seconds {
  return Math.max(1, ...controllers.map((controller) => deadlineOf(controller, settings)));
}
