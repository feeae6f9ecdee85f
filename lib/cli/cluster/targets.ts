import pMap from "p-map";
import { hasCode, unless } from "../../kube/errors.ts";
import { kindId, type Resource } from "../../model/kind.ts";
import type { KubeObject, RawObject } from "../../model/object.ts";
import { nearest } from "../../model/schema/hints.ts";
import { matchesSelector, parseSelector } from "../../model/selector.ts";
import type { SelectionFlags } from "./flags.ts";
import { controllersOf, handledKinds, type Installed } from "./operators.ts";
import { PARALLEL, type Session } from "./session.ts";
import { progress } from "./terminal.ts";

export interface Target {
  resource: Resource;
  object: RawObject;
}

export interface Identity {
  kind: string;
  namespace?: string | undefined;
  name: string;
}

export function identityOf({ kind, metadata: { namespace, name } }: KubeObject): Identity {
  return { kind, namespace, name };
}

/** As `Site/shop`, with its namespace unless that is `home`. */
export function titleOf({ kind, namespace, name }: Identity, home?: string): string {
  return `${kind}/${name}${namespace && namespace !== home ? ` in ${namespace}` : ""}`;
}

/** A Secret's values are never fetched: nothing here needs them. */
export const readOptions = (type: Resource) => ({ metadataOnly: kindId(type) === "Secret" });

export async function getObject({ client }: Session, resource: Resource, at: Omit<Identity, "kind">) {
  const object = await client.get(resource, at, readOptions(resource));
  return object && { ...object, apiVersion: resource.apiVersion, kind: resource.kind };
}

/** Reads `KIND/NAME...`, `KIND NAME...` and `KIND[,KIND]`, as kubectl does. */
export function parseTargets(args: readonly string[]): { kinds: string[]; named: { kind: string; name: string }[] } {
  const [first, ...names] = args;
  if (first === undefined) return { kinds: [], named: [] };
  if (!args.some((arg) => arg.includes("/"))) {
    const kinds = first.split(",");
    return { kinds, named: kinds.flatMap((kind) => names.map((name) => ({ kind, name }))) };
  }
  const named = args.map((arg) => {
    const [kind, name, ...extra] = arg.split("/");
    if (!kind || !name || extra.length > 0) {
      throw new Error(`Expected KIND/NAME, such as deployment/web, and got "${arg}". The namespace goes after -n.`);
    }
    return { kind, name };
  });
  return { kinds: [], named };
}

async function notFound(session: Session, resource: Resource, name: string): Promise<Error> {
  const all = (await unless([403], session.client.list(resource, { metadataOnly: true }))) ?? [];
  const elsewhere = all.find(({ metadata }) => metadata.name === name)?.metadata.namespace;
  const here = all.filter(({ metadata: { namespace = session.namespace } }) => namespace === session.namespace);
  const meant = nearest(
    name,
    here.map(({ metadata }) => metadata.name),
  );
  const hint = elsewhere
    ? ` There is one in ${elsewhere}: add -n ${elsewhere}.`
    : meant
      ? ` Did you mean ${meant}?`
      : "";
  const where = resource.namespaced ? ` in namespace ${session.namespace}` : "";
  return new Error(`There is no ${resource.kind} ${name}${where}.${hint}`);
}

export async function getTarget(
  session: Session,
  operators: readonly Installed[],
  typed: { kind: string; name: string },
): Promise<Target> {
  const resource = await session.discovery.resolve(typed.kind, handledKinds(operators));
  const object = await getObject(session, resource, { namespace: session.namespace, name: typed.name });
  if (!object) throw await notFound(session, resource, typed.name);
  return { resource, object };
}

/** Lists in one namespace or in all. A user who may not list in all gets the operator's, or their own. */
async function listOf(
  session: Session,
  operators: readonly Installed[],
  resource: Resource,
  namespace: string | undefined,
) {
  const handlers = controllersOf(operators, resource);
  const metadataOnly = !handlers.some(({ controller }) => controller.kind.definition);
  const list = async (namespace?: string) =>
    (await unless([404], session.client.list(resource, { namespace, metadataOnly }))) ?? [];
  try {
    return await list(namespace);
  } catch (error) {
    const scopes = handlers.map(({ installed }) => installed.scope.namespaces);
    if (!hasCode(error, 403) || namespace !== undefined || !resource.namespaced) throw error;
    if (scopes.includes(undefined)) {
      throw new Error(`You may not list ${resource.plural} in all namespaces. Choose one with -n.`);
    }
    return (await pMap(new Set(scopes.flat()), (each) => list(each), PARALLEL)).flat();
  }
}

export interface Selection {
  operators: readonly Installed[];
  args: readonly string[];
  flags: SelectionFlags;
  /** The scope of a list without `-n` or `-A`. */
  reach: "namespace" | "cluster";
}

/** The objects that a command line names or, if it names none, all of the operators' kinds. */
export async function findTargets(session: Session, { operators, args, flags, reach }: Selection) {
  const { kinds, named } = parseTargets(args);
  if (named.length > 0) {
    if (flags.all || flags.selector !== undefined || flags.allNamespaces) {
      throw new Error("Name objects, or choose them with --all, -l and -A, but not both.");
    }
    return { areNamed: true, targets: await pMap(named, (each) => getTarget(session, operators, each), PARALLEL) };
  }
  const selector = flags.selector === undefined ? [] : parseSelector(flags.selector);
  if (!selector) throw new Error(`-l takes a label selector such as tier=web,!legacy, and got "${flags.selector}".`);
  const handled = handledKinds(operators);
  const resources = kinds.length > 0 ? await pMap(kinds, (kind) => session.discovery.resolve(kind, handled)) : handled;
  const unhandled = resources.find((resource) => controllersOf(operators, resource).length === 0);
  if (unhandled) {
    throw new Error(
      `No controller handles ${kindId(unhandled)}. Those handled are ${handled.map(({ kind }) => kind).join(", ")}.`,
    );
  }
  const isWide = flags.allNamespaces || (reach === "cluster" && !flags.namespace);
  const namespace = isWide ? undefined : session.namespace;
  // Within one namespace, a cluster-scoped kind counts only if it was asked for.
  const wanted = resources.filter(({ namespaced }) => namespaced || isWide || kinds.length > 0);
  const lists = await pMap(
    wanted,
    async (resource) => {
      progress(`Listing ${resource.plural}`);
      return (await listOf(session, operators, resource, namespace)).map((object): Target => ({ resource, object }));
    },
    PARALLEL,
  );
  progress();
  return {
    areNamed: false,
    targets: lists.flat().filter(({ object }) => matchesSelector(selector, object.metadata.labels)),
  };
}

/** A command that changes things never takes everything by default. */
export function requireChoice(command: string, args: readonly string[], flags: SelectionFlags): void {
  if (flags.all || flags.selector !== undefined || parseTargets(args).named.length > 0) return;
  throw new Error(`Name an object, as in \`levelset ${command} ${args[0] ?? "KIND"}/NAME\`, or pass --all.`);
}
