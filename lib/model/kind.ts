import type * as z from "zod";
import type { BaseStatus, JsonObject, KubeObject, Labels, Metadata } from "./object.ts";

declare const shapes: unique symbol;

interface Shapes {
  /** What a read returns. */
  read: KubeObject;
  /** What `reconcile` is given. */
  decoded: KubeObject;
  /** What `ctx.apply` takes, beside metadata. */
  desired: object;
  status: object;
  condition: string;
}

/** Where the API server keeps a kind. */
export interface Resource {
  readonly apiVersion: string;
  readonly kind: string;
  /** Empty for the core group. */
  readonly group: string;
  readonly plural: string;
  readonly namespaced: boolean;
  /** The cluster need not serve it. */
  readonly optional?: boolean;
}

/** A kind of Kubernetes object. Make one with `kind` or `foreignKind`. */
export interface Kind<S extends Shapes = Shapes, Name extends string = string> extends Resource {
  readonly kind: Name;
  /**
   * Present on kinds defined with `kind`.
   * @internal
   */
  readonly definition?: KindDefinition;
  readonly [shapes]?: S;
}

type Shape<K extends Kind, Part extends keyof Shapes> = NonNullable<K[typeof shapes]>[Part];

/**
 * An object of kind `K` as a read returns it. On our own kinds, `spec` is undefined where it is invalid.
 *
 * @example
 * const imageOf = (site: Stored<typeof Site>) => site.spec?.image;
 */
export type Stored<K extends Kind> = Shape<K, "read">;
/**
 * An object of kind `K` with a valid, defaulted spec, as `reconcile` gets it.
 *
 * @example
 * const imageOf = (site: Decoded<typeof Site>) => site.spec.image;
 */
export type Decoded<K extends Kind> = Shape<K, "decoded">;
/**
 * A child as `ctx.apply` takes it. Levelset adds apiVersion, kind, the owner and its label.
 *
 * @example
 * const config: Desired<typeof ConfigMap> = { metadata: { name: "shop" }, data: { title: "Shop" } };
 */
export type Desired<K extends Kind> = Shape<K, "desired"> & {
  metadata: { name: string; namespace?: string; labels?: Labels; annotations?: Labels };
};
export type StatusOf<K extends Kind> = Shape<K, "status">;
export type ConditionOf<K extends Kind> = Shape<K, "condition">;

/**
 * How a condition affects Ready. A required one must be True, a negative one (`HasErrors`) must be False, and an
 * informational one is ignored.
 */
export type ConditionRole = "required" | "negative" | "informational";

export interface Column {
  name: string;
  jsonPath: string;
  type?: "string" | "integer" | "number" | "boolean" | "date";
  description?: string;
  /** Above 0, shown only by `kubectl get -o wide`. */
  priority?: number;
}

/** An object in admission. A new one has no uid yet, and may have no name. */
export interface Draft<Spec> {
  metadata: Partial<Metadata>;
  spec: Spec;
}

/** Who is writing. Only admission knows; in a reconcile both fields are absent. */
export interface Submission<Spec = unknown> {
  user?: string;
  /** The stored object, on an update. Its spec is undefined if that does not fit the schema. */
  previous?: Draft<Spec | undefined>;
}

/** Live reads during admission, by default in the object's own namespace. */
export interface AdmissionReader<Reads extends Kind = Kind> {
  get<K extends Reads>(kind: K, name: string, where?: { namespace?: string }): Promise<Stored<K> | undefined>;
  list<K extends Reads>(
    kind: K,
    options?: { namespace?: string; allNamespaces?: boolean; labels?: Labels },
  ): Promise<Stored<K>[]>;
}

/** A version with another schema than the kind's own. Both functions must be pure. */
export interface Version<Other extends z.ZodType = z.ZodType, Own extends z.ZodType = z.ZodType> {
  spec: Other;
  /** From this version to the kind's own. */
  up(spec: z.output<Other>): z.input<Own>;
  /** Back again. It may leave out what this version cannot hold, and Levelset keeps that. */
  down(spec: z.output<Own>): z.input<Other>;
  /** Only where this version's status fields differ. */
  status?: StatusVersion;
}

interface StatusVersion<Other extends z.ZodType = z.ZodType, Own extends z.ZodType = z.ZodType> {
  schema: Other;
  up(status: Partial<z.output<Other>>): Partial<z.output<Own>>;
  down(status: Partial<z.output<Own>>): Partial<z.output<Other>>;
}

/** The option `versions`, with each entry's functions typed by its own schemas. */
export type Versions<Spec extends z.ZodType, Status extends z.ZodType, Specs, Statuses> = {
  [V in keyof Specs]: Omit<Version<Specs[V] & z.ZodType, Spec>, "spec" | "status"> & { spec: Specs[V] };
} & {
  [V in keyof Statuses]: {
    status?: Omit<StatusVersion<Statuses[V] & z.ZodType, Status>, "schema"> & { schema: Statuses[V] };
  };
};

/** A cross-field or metadata fault, such as `{ path: "metadata.name", message: "…" }`. */
export interface Fault {
  path: string;
  message: string;
}

export interface KindOptions<
  Spec extends z.ZodType,
  Status extends z.ZodObject,
  Name extends string,
  Reads extends Kind = never,
> {
  spec: Spec;
  /** Refuses an object without `spec`, which otherwise counts as `spec: {}` where the schema takes that. */
  specRequired?: boolean;
  /** Status fields of your own. `observedGeneration` and `conditions` are always there. */
  status?: Status;
  /** The conditions from which Ready is derived, most telling first. A plain list makes each one required. */
  conditions?: readonly Name[] | Readonly<Record<Name, ConditionRole>>;
  description?: string;
  plural?: string;
  shortNames?: readonly string[];
  categories?: readonly string[];
  scope?: "Namespaced" | "Cluster";
  /** More versions that serve the same schema. The one in `apiVersion` is stored. */
  alsoServes?: readonly string[];
  /** A warning by version, shown to those who still use it. */
  deprecatedVersions?: Readonly<Record<string, string>>;
  /** Printer columns. Ready, Reason and Age follow, unless a column has that name. */
  columns?: readonly Column[];
  scale?: { specReplicasPath: string; statusReplicasPath: string; labelSelectorPath?: string };
  /** Fields that a list may select by, such as `spec.topicName`. */
  selectableFields?: readonly string[];
  /** What may not change after creation: dotted spec paths (or `spec` itself), and annotation keys. */
  immutable?: { fields?: readonly string[]; annotations?: readonly string[] };
  /** Where fields of an older layout went, as dotted paths: `{ "spec.tlsSecret": "http.tlsSecret" }`. */
  moved?: Readonly<Record<string, string>>;
  /** The labels and annotations that `defaults` sets, so that admission sees their changes too. */
  defaulted?: { labels?: readonly string[]; annotations?: readonly string[] };
  /** Sets, in place, the defaults that depend on metadata or on other fields. It must be idempotent. */
  defaults?(draft: Draft<z.output<Spec>>, submission: Submission<z.output<Spec>>): void;
  /** The kinds that `validate` may read. With any, it may be async, and only admission runs it. */
  reads?: readonly Reads[];
  /** Rules that need metadata or other objects. Rules within the spec belong in its schema. */
  validate?(
    draft: Draft<z.output<Spec>>,
    ctx: Submission<z.output<Spec>> & NoInfer<AdmissionReader<Reads>>,
  ): NoInfer<[Reads] extends [never] ? Fault[] : Fault[] | Promise<Fault[]>>;
  /** False leaves out kstatus's `Stalled` and `Reconciling`, for a kind whose conditions someone else specified. */
  kstatus?: boolean;
}

export interface KindDefinition extends Omit<KindOptions<z.ZodType, z.ZodObject, string, Kind>, "conditions"> {
  versions?: Readonly<Record<string, Version>>;
  conditions: Readonly<Record<string, ConditionRole>>;
}

export interface OwnObject<Spec, Status> extends KubeObject {
  spec: Spec;
  status?: Partial<Status> & BaseStatus;
}

export interface OwnShapes<Spec extends z.ZodType, Status extends object, Condition extends string> {
  read: OwnObject<z.output<Spec> | undefined, Status>;
  decoded: OwnObject<z.output<Spec>, Status>;
  desired: { spec?: z.input<Spec> };
  status: Status;
  condition: Condition;
}

export interface ForeignShapes<Body extends object> {
  read: KubeObject & Omit<Body, keyof KubeObject>;
  decoded: KubeObject & Omit<Body, keyof KubeObject>;
  desired: Omit<Body, keyof KubeObject | "status">;
  status: Record<string, never>;
  condition: never;
}

/** A kind that a user named in a reference, as `ctx.discover` returns it. Nothing of its shape is known. */
export type OpenKind = Kind<ForeignShapes<{ spec?: JsonObject; status?: BaseStatus & JsonObject }>> & {
  readonly open: true;
};

export function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf("/")));
}

export function versionOf({ apiVersion }: { apiVersion: string }): string {
  return apiVersion.slice(apiVersion.indexOf("/") + 1);
}

/** Every apiVersion in which a kind is served, its own first. */
export function servedVersions({ apiVersion, definition }: Pick<Kind, "apiVersion" | "definition">): string[] {
  const others = [...(definition?.alsoServes ?? []), ...Object.keys(definition?.versions ?? {})];
  return [...new Set([apiVersion, ...others.map((name) => `${groupOf(apiVersion)}/${name}`)])];
}

export function requireKinds(what: string, kinds: readonly Kind[]): void {
  if (!Array.isArray(kinds) || !kinds.every((each) => typeof each?.plural === "string"))
    throw new Error(`${what} takes a list of kinds, such as [Secret]. Check their imports.`);
}

/** Names a kind whatever its version, as `Deployment.apps`. */
export function kindId({ apiVersion, kind }: { apiVersion: string; kind: string }): string {
  const group = groupOf(apiVersion);
  return group ? `${kind}.${group}` : kind;
}

function pluralOf(kind: string): string {
  const lower = kind.toLowerCase();
  if (/(s|x|ch|sh)$/.test(lower)) return `${lower}es`;
  return /[^aeiou]y$/.test(lower) ? `${lower.slice(0, -1)}ies` : `${lower}s`;
}

/**
 * Names a kind that is built in or that someone else defines. Only `ctx.patchStatus` writes its status.
 *
 * @example
 * const Certificate = foreignKind<{ spec: { secretName: string } }, "Certificate">("cert-manager.io/v1", "Certificate");
 */
export function foreignKind<
  Body extends object = { spec?: JsonObject; status?: JsonObject },
  Name extends string = string,
>(
  apiVersion: string,
  name: Name,
  options: {
    plural?: string;
    scope?: "Namespaced" | "Cluster";
    /** A cluster without this kind is healthy. Ask `ctx.serves` before applying one. */
    optional?: boolean;
  } = {},
): Kind<ForeignShapes<Body>, Name> {
  return {
    apiVersion,
    kind: name,
    group: groupOf(apiVersion),
    plural: options.plural ?? pluralOf(name),
    namespaced: options.scope !== "Cluster",
    ...(options.optional && { optional: true }),
  };
}
