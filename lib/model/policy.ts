import type { Logger } from "./context.ts";
import { type AdmissionReader, type Decoded, type Fault, type Kind, requireKinds, type Stored } from "./kind.ts";
import { requireLabel } from "./names.ts";
import type { Labels, Metadata } from "./object.ts";

interface LabelSelector {
  matchLabels?: Labels;
  matchExpressions?: readonly {
    key: string;
    operator: "In" | "NotIn" | "Exists" | "DoesNotExist";
    values?: readonly string[];
  }[];
}

/** An object in admission. A new one may have no name yet. */
type Submitted<K extends Kind> = Omit<Decoded<K>, "metadata"> & { metadata: Partial<Metadata> };

/**
 * What a policy knows of a write, for helpers that take a context.
 *
 * @example
 * const isAdmin = (ctx: PolicyContext) => ctx.groups.includes("platform-admins");
 */
export interface PolicyContext<Self extends Kind = Kind, Reads extends Kind = never> extends AdmissionReader<Reads> {
  readonly user: string | undefined;
  readonly groups: readonly string[];
  /** The stored object, on an update. */
  readonly previous: Stored<Self> | undefined;
  readonly log: Logger;
  /** Aborts shortly before the API server stops waiting. */
  readonly signal: AbortSignal;
}

interface PolicyOptions<Self extends Kind, Reads extends Kind> {
  /** Users see it in a refusal. */
  name: string;
  /** While the policy cannot be reached, or throws: "Fail" refuses the write, and "Ignore" lets it through. */
  failurePolicy: "Fail" | "Ignore";
  /** Selects the namespaces in which it applies. */
  namespaceSelector?: LabelSelector;
  /**
   * Also applies in kube-system, kube-node-lease and the operator's namespace, where it can block the operator's own
   * pods.
   */
  includeSystemNamespaces?: boolean;
  /** The kinds that it may read. They yield its RBAC. */
  reads?: readonly Reads[];
  /** Changes the object in place. It may be called twice, so it must be idempotent. */
  mutate?(object: NoInfer<Submitted<Self>>, ctx: NoInfer<PolicyContext<Self, Reads>>): Promise<void> | void;
  /** Sees the object after every mutating webhook. Any fault refuses the write. */
  validate?(object: NoInfer<Submitted<Self>>, ctx: NoInfer<PolicyContext<Self, Reads>>): Promise<Fault[]> | Fault[];
}

/**
 * What `policy` returns.
 *
 * @example
 * const policies: Policy[] = [registries, quotas];
 */
export interface Policy extends PolicyOptions<Kind, Kind> {
  readonly kind: Kind;
  readonly reads: readonly Kind[];
}

export type PolicyHook = "mutate" | "validate";

/**
 * Checks or changes objects of any kind as they are created and updated. List it in the operator's `policies`.
 *
 * @example
 * const owners = policy(Deployment, {
 *   name: "owners",
 *   failurePolicy: "Fail",
 *   validate: ({ metadata }) => (metadata.labels?.team ? [] : [{ path: "metadata.labels.team", message: "is required" }]),
 * });
 */
export function policy<Self extends Kind, Reads extends Kind = never>(
  kind: Self,
  options: PolicyOptions<Self, Reads>,
): Policy {
  const { name, failurePolicy, reads = [], mutate, validate, namespaceSelector = {} } = options;
  requireLabel("A policy's name", name, 63);
  requireKinds(`Policy ${name}: reads`, reads);
  if (typeof kind?.plural !== "string") throw new Error(`Policy ${name} needs a kind, such as Pod. Check its import.`);
  if (failurePolicy !== "Fail" && failurePolicy !== "Ignore") {
    throw new Error(
      `Policy ${name} needs a failurePolicy. While it is down, "Fail" refuses every write, and "Ignore" checks none.`,
    );
  }
  if (!mutate && !validate) throw new Error(`Policy ${name} needs a validate or a mutate function.`);
  // A selector that the API server does not understand would select every namespace.
  if (Object.keys(namespaceSelector).some((field) => field !== "matchLabels" && field !== "matchExpressions"))
    throw new Error(`Policy ${name}: write namespaceSelector like { matchLabels: { guarded: "yes" } }.`);
  if (kind.group === "admissionregistration.k8s.io")
    throw new Error(`Policy ${name}: the API server asks no webhook about a ${kind.kind}.`);
  return { ...(options as unknown as PolicyOptions<Kind, Kind>), kind, reads };
}
