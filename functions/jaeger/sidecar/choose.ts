import type { Kind, Labels, ReadContext, Stored, Uses } from "levelset";
import { truncateName } from "../children/names.ts";
import { Jaeger } from "../kind.ts";
import type { Settings } from "./settings.ts";
import { INJECT } from "./sidecar.ts";

type Annotated = { metadata: { annotations?: Labels } } | undefined;

/** The value of the inject annotation: a Jaeger's name, true for any Jaeger, or false for none. */
export type InjectValue = string | boolean;

export function injectValueOf(object: Annotated): InjectValue | undefined {
  const value = object?.metadata.annotations?.[INJECT];
  if (!value) return undefined;
  return /^(true|false)$/i.test(value) ? value.toLowerCase() === "true" : value;
}

/** The Deployment's annotation wins, except that "true" uses the Jaeger that the Namespace names. */
export function combine(deployment: InjectValue | undefined, namespace: InjectValue | undefined): InjectValue {
  if (deployment === true && typeof namespace === "string") return namespace;
  return deployment ?? namespace ?? false;
}

type Instance = Stored<typeof Jaeger>;

/** `keepsAgent`: the agent that is there stays as it is. */
type Choice = { jaeger: Instance } | { reason: string; message: string; keepsAgent?: boolean };

/** What an injected Deployment records about its Jaeger. */
export interface Injected {
  /** The instance's name, as it fits in a label. */
  label: string;
  /** The agent's arguments, which usually include the Jaeger's namespace. */
  args: string;
  /** False until the injector has found this Deployment's Jaeger. A restore may create the Deployment first. */
  hasSeenJaeger: boolean;
}

/** Prefers Jaegers in the same namespace, then the one already injected. If several still match, it chooses none. */
export async function choose(
  ctx: Pick<ReadContext<Uses<Kind, typeof Jaeger, never, never, Settings>>, "list" | "settings">,
  requested: string | true,
  injected?: Injected,
): Promise<Choice> {
  const fits = ({ metadata }: Instance) =>
    !metadata.deletionTimestamp && (requested === true || metadata.name === requested);
  const isCurrent = ({ metadata }: Instance) => truncateName(metadata.name) === injected?.label;
  const isReportedTo = ({ metadata }: Instance) => injected?.args.includes(`.${metadata.namespace}.svc:`);
  const shared = ctx.settings.JAEGER_SHARED_NAMESPACES;
  const isShared = ({ metadata }: Instance) => shared.includes("*") || shared.includes(metadata.namespace ?? "");

  const local = (await ctx.list(Jaeger)).filter(fits);
  const remote = local.length > 0 ? [] : (await ctx.list(Jaeger, { allNamespaces: true })).filter(fits);
  const candidates = [...local, ...remote.filter(isShared)];
  const unshared = remote.filter((each) => !isShared(each));
  const current = candidates.filter(isCurrent);
  const [jaeger, second] = current.length > 0 ? current : candidates;
  const asks = `${INJECT} asks for ${requested === true ? "a Jaeger" : `the Jaeger ${JSON.stringify(requested)}`}`;

  const isNotRestoredYet =
    injected?.hasSeenJaeger === false &&
    current.length === 0 &&
    (requested === true || truncateName(requested) === injected.label);
  const isFromUnshared =
    !current.some(isReportedTo) &&
    unshared.some((each) => isCurrent(each) && (!injected?.hasSeenJaeger || isReportedTo(each)));
  if (isFromUnshared || (!jaeger && unshared.length > 0)) {
    return {
      reason: "JaegerNotShared",
      message: `${asks}, which is in another namespace. Create one here, or list that namespace in the operator's JAEGER_SHARED_NAMESPACES.`,
      keepsAgent: isFromUnshared || isNotRestoredYet,
    };
  }
  if (!jaeger || (isNotRestoredYet && local.length === 0)) {
    return {
      reason: "JaegerNotFound",
      message: `${asks}, but ${isNotRestoredYet ? `${injected.label}, whose agent is here, does not exist` : "there is none"}. Create it, or remove the annotation.`,
      keepsAgent: isNotRestoredYet,
    };
  }
  if (!second) return { jaeger };
  return {
    reason: "JaegerAmbiguous",
    message: `${asks}, and ${candidates.length} fit. Set it to the name of one that is in this namespace, or is the only one of its name.`,
    keepsAgent: current.length > 0 || isNotRestoredYet,
  };
}
