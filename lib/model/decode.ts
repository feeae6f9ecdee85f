import { deepCopy } from "./json.ts";
import type { Draft, Fault, Kind, KindDefinition, Submission } from "./kind.ts";
import type { Metadata, RawObject } from "./object.ts";
import { examine, faultAt } from "./schema/explain.ts";
import { type PlacedFault, summarize } from "./schema/faults.ts";
import { isDeeperThan, quote } from "./schema/path.ts";
import { whyUnconverted } from "./versions/convert.ts";
import { DEEPEST_SPEC } from "./versions/unconverted.ts";

export type Decoding = { warnings: PlacedFault[] } & (
  | ({ valid: true } & Draft<unknown>)
  | {
      valid: false;
      message: string;
      faults: PlacedFault[];
      unexplained: number;
      /** The spec with its defaults, if the known fields fit the schema. */
      parsed?: unknown;
      /** The version whose spec the object still holds. The faults name that version's fields. */
      unconverted?: string;
    }
);

function refusal(found: PlacedFault[], warnings: PlacedFault[] = [], unexplained = 0): Decoding & { valid: false } {
  const faults = [...new Map(found.map((fault) => [`${fault.path} ${fault.message}`, fault])).values()];
  return { valid: false, message: summarize(faults, faults.length + unexplained), faults, warnings, unexplained };
}

/**
 * Checks what `validate` returned. Anything but a list or undefined throws, so that a mistake does not admit the
 * object.
 */
export function faultsIn(result: unknown): Fault[] {
  if (Array.isArray(result) || result === undefined) return result ?? [];
  if (!(result instanceof Promise)) throw new Error("validate must return a list of { path, message }.");
  result.catch(() => {});
  throw new Error("validate may be async only on a kind that has reads.");
}

const readsNothing = (kind: Kind) =>
  Promise.reject(new Error(`validate uses ${kind.kind}. Add it to the kind's reads.`));

/** Validates and defaults an object, leaving the one given untouched. Admission and reconcile both use it. */
export function decode(
  definition: KindDefinition,
  object: { metadata: Partial<Metadata>; spec?: unknown },
  submission: Submission = {},
): Decoding {
  if (isDeeperThan(DEEPEST_SPEC, object.spec)) {
    return refusal([faultAt(["spec"], `is nested more than ${DEEPEST_SPEC} levels deep. Flatten it`)]);
  }
  const unconverted = whyUnconverted(definition, object);
  if (unconverted) {
    const refused = refusal(unconverted.faults);
    const message = `${refused.message} This spec was written in version ${quote(unconverted.from, 30)}.`;
    return { ...refused, message, unconverted: unconverted.from };
  }
  if (definition.specRequired && (object.spec === undefined || object.spec === null)) {
    return refusal([faultAt(["spec"], "is required. For the defaults, write spec: {}")]);
  }
  const { spec: schema, moved } = definition;
  const { output, faults, warnings, unexplained } = examine({
    schema,
    value: object.spec ?? {},
    root: ["spec"],
    moved,
  });
  if (output === undefined) return refusal(faults, warnings, unexplained);

  const { labels, annotations } = object.metadata;
  const metadata = {
    ...object.metadata,
    labels: labels && { ...labels },
    annotations: annotations && { ...annotations },
  };
  // zod hands out free-form values and the insides of defaults by reference, and `defaults` writes in place.
  const draft = { metadata, spec: deepCopy(output) };
  definition.defaults?.(draft, submission);
  // Rules that read are left to admission: a change to another object must not make a running one invalid.
  if (!definition.reads?.length)
    faults.push(...faultsIn(definition.validate?.(draft, { ...submission, get: readsNothing, list: readsNothing })));
  if (faults.length === 0) return { valid: true, ...draft, warnings };
  return { ...refusal(faults, warnings, unexplained), parsed: draft.spec };
}

/** An object as controllers see it: on our own kinds with defaults, and without a spec that is invalid. */
export function present(kind: Kind, object: RawObject): RawObject {
  if (!kind.definition) return object;
  try {
    const decoded = decode(kind.definition, object);
    if (decoded.valid) return { ...object, metadata: { ...object.metadata, ...decoded.metadata }, spec: decoded.spec };
  } catch {
    // A rule of the kind threw. The object's own reconcile reports that; it must not stop its readers or its deletion.
  }
  return { ...object, spec: undefined };
}
