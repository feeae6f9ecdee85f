import * as z from "zod";
import type { Instance } from "./kind.ts";
import { isObject } from "./options.ts";

/**
 * jaeger-operator takes these fields from its own flags and release, and never writes them to the spec. This annotation
 * on the Jaeger stores the values found on its children, so that they survive a deleted child or a restore.
 */
export const KEPT = "levelset.dev/kept";

const record = z.partialRecord(
  z.enum([
    "allInOne.image",
    "collector.image",
    "query.image",
    "ingester.image",
    "agent.image",
    "storage.dependencies.image",
    "storage.esIndexCleaner.image",
    "storage.esRollover.image",
    "storage.cassandraCreateSchema.image",
    "ingress.ingressClassName",
  ]),
  z.string().min(1),
);

/** Values by their path in the spec. */
export type Kept = z.output<typeof record>;

function valueAt(object: unknown, path: string): unknown {
  return path.split(".").reduce((inner, step) => (isObject(inner) ? inner[step] : undefined), object);
}

function withValue<T>(object: T, [step = "", ...rest]: string[], value: string): T {
  return { ...object, [step]: rest.length === 0 ? value : withValue(valueAt(object, step), rest, value) };
}

/** Leaves out what the spec sets. */
export function stillKept({ spec }: Instance, kept: Kept): Kept {
  return Object.fromEntries(Object.entries(kept).filter(([path]) => !valueAt(spec, path)));
}

/** Undefined if someone has made the annotation unreadable. */
export function keptOf({ metadata }: Instance): Kept | undefined {
  try {
    return record.parse(JSON.parse(metadata.annotations?.[KEPT] ?? "{}"));
  } catch {
    return undefined;
  }
}

/** The instance with the kept values in its spec. */
export function withKept(jaeger: Instance, kept = keptOf(jaeger) ?? {}): Instance {
  const spec = Object.entries(stillKept(jaeger, kept)).reduce(
    (filled, [path, value]) => withValue(filled, path.split("."), value),
    jaeger.spec,
  );
  return { ...jaeger, spec };
}
