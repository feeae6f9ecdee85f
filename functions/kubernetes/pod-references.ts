import type { V1PodSpec } from "@kubernetes/client-node";
import {
  ConfigMap,
  type Kind,
  met,
  missing,
  PriorityClass,
  type ReadContext,
  Secret,
  ServiceAccount,
  type Uses,
  type Verdict,
  type Wire,
} from "levelset";

/** What a controller must declare to call `resolve`. */
export const REFERENCED_KINDS = [Secret, ConfigMap, ServiceAccount, PriorityClass] as const;

export type Reader = Pick<ReadContext<Uses<Kind, (typeof REFERENCED_KINDS)[number]>>, "get" | "exists">;

/** An object or key that a pod needs in order to start. */
export interface Reference {
  kind: (typeof REFERENCED_KINDS)[number]["kind"];
  name: string;
  /** The one key that is used. Absent where all of them are. */
  key?: string;
  optional?: boolean;
}

export interface Resolved extends Reference {
  /** The keys in use with their values, which for a Secret are in base64. Absent if the object is. */
  data?: Record<string, string>;
}

type Source = { name?: string; key?: string; optional?: boolean; items?: { key: string }[] };

function from(kind: Reference["kind"], { name, key, optional, items }: Source = {}): Reference[] {
  if (!name) return [];
  const keys = items?.length ? items.map((item) => item.key) : [key];
  return keys.map((each) => ({ kind, name, key: each, optional }));
}

export function referencesOf(pod: Wire<V1PodSpec>): Reference[] {
  const containers = [...(pod.initContainers ?? []), ...pod.containers];
  const sources = [
    ...containers
      .flatMap(({ env = [] }) => env)
      .map(({ valueFrom }) => ({ secret: valueFrom?.secretKeyRef, configMap: valueFrom?.configMapKeyRef })),
    ...containers
      .flatMap(({ envFrom = [] }) => envFrom)
      .map(({ secretRef, configMapRef }) => ({ secret: secretRef, configMap: configMapRef })),
    ...(pod.volumes ?? []).flatMap(({ secret, configMap, projected }) => [
      { secret: secret && { ...secret, name: secret.secretName }, configMap },
      ...(projected?.sources ?? []),
    ]),
  ];
  const account = pod.serviceAccountName || pod.serviceAccount;
  return [
    ...sources.flatMap(({ secret, configMap }) => [...from("Secret", secret), ...from("ConfigMap", configMap)]),
    ...from("ServiceAccount", { name: account === "default" ? undefined : account }),
    ...from("PriorityClass", { name: pod.priorityClassName }),
  ];
}

type Content = Record<string, string> | undefined;

const KINDS = { Secret, ConfigMap, ServiceAccount, PriorityClass };

async function presenceOf(ctx: Reader, { kind, name }: Reference): Promise<Content> {
  return (await ctx.exists(KINDS[kind], name)) && {};
}

function contentOf(ctx: Reader, reference: Reference): Promise<Content> {
  const { kind, name } = reference;
  if (kind === "Secret") return ctx.get(Secret, name).then((found) => found && { ...found.data });
  if (kind === "ConfigMap") {
    return ctx.get(ConfigMap, name).then((found) => found && { ...found.data, ...found.binaryData });
  }
  return presenceOf(ctx, reference);
}

/** Reads each object once. */
export function resolve(ctx: Reader, references: Reference[], lookUp = contentOf): Promise<Resolved[]> {
  const reads = new Map<string, Promise<Content>>();
  return Promise.all(
    references.map(async (reference) => {
      const { kind, name, key } = reference;
      const read = reads.get(`${kind}/${name}`) ?? lookUp(ctx, reference);
      reads.set(`${kind}/${name}`, read);
      const content = await read;
      const used = Object.entries(content ?? {}).filter(([each]) => key === undefined || each === key);
      return { ...reference, data: content && Object.fromEntries(used) };
    }),
  );
}

function isLacking({ key, optional, data }: Resolved): boolean {
  return !optional && (!data || (key !== undefined && !Object.hasOwn(data, key)));
}

/** The required references that are missing. Content is read only if a key is named, so other edits wake nothing. */
export async function absentAmong(ctx: Reader, references: Reference[]): Promise<Resolved[]> {
  const needed = references.filter(({ optional }) => !optional);
  const { whole = [], keyed = [] } = Object.groupBy(needed, ({ key }) => (key === undefined ? "whole" : "keyed"));
  const resolved = await Promise.all([resolve(ctx, whole, presenceOf), resolve(ctx, keyed)]);
  return resolved.flat().filter(isLacking);
}

/** Names every object and key that is needed and absent. */
export function allFound(resolved: Resolved[]): Verdict {
  const problems = resolved
    .filter(isLacking)
    .map(({ kind, name, key, data }) =>
      data
        ? { reason: `${kind}KeyNotFound`, message: `${kind} ${name} has no key ${key}.` }
        : { reason: `${kind}NotFound`, message: `${kind} ${name} does not exist.` },
    );
  if (!problems[0]) return met();
  const messages = new Set(problems.map(({ message }) => message));
  return missing(problems[0].reason, `${[...messages].join(" ")} Create what is missing, or correct the name.`);
}
