import * as z from "zod";
import { decode } from "../../model/decode.ts";
import { groupOf, type Kind, type KindDefinition, servedVersions } from "../../model/kind.ts";
import { CONVERSION_FIELD } from "../../model/names.ts";
import type { JsonObject, Metadata } from "../../model/object.ts";
import { examine, faultAt } from "../../model/schema/explain.ts";
import type { PlacedFault } from "../../model/schema/faults.ts";
import { nearest } from "../../model/schema/hints.ts";
import { quote } from "../../model/schema/path.ts";
import { either } from "../../model/schema/wording.ts";
import { convert } from "../../model/versions/convert.ts";

export interface Findings {
  faults: PlacedFault[];
  warnings: PlacedFault[];
}

const LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
const WORD = "[A-Za-z0-9]([-\\w.]{0,61}[A-Za-z0-9])?";
const matching = (pattern: string, expected: string) =>
  z.string().regex(new RegExp(`^(${pattern})$`), `expected ${expected}`);
const key = matching(
  `(${LABEL}(\\.${LABEL})*/)?${WORD}`,
  "up to 63 letters, digits, -, _ and ., after an optional domain and /",
);
const anything = (names: string) => Object.fromEntries(names.split(" ").map((name) => [name, z.unknown().optional()]));

const typeFields = z.looseObject({
  apiVersion: matching("([A-Za-z0-9.-]+/)?[A-Za-z0-9.-]+", "a group and a version such as apps/v1"),
  kind: matching("[A-Za-z][A-Za-z0-9-]*", "the name of a kind such as Deployment"),
});

/** The rules for metadata, which the API server checks itself, outside admission. */
const metadata = z
  .object({
    name: matching(
      `(${LABEL}(\\.${LABEL})*)?`,
      "lower-case letters, digits, - and ., with a letter or digit at each end",
    ).max(253),
    generateName: z.string(),
    namespace: matching(`(${LABEL})?`, "lower-case letters, digits and -, with a letter or digit at each end").max(63),
    labels: z.record(
      key,
      matching(`(${WORD})?`, "up to 63 letters, digits, -, _ and ., with a letter or digit at each end"),
    ),
    annotations: z.record(z.string().toLowerCase().pipe(key), z.string()),
    finalizers: z.array(z.string()),
    ...anything("uid resourceVersion generation selfLink ownerReferences managedFields"),
    ...anything("creationTimestamp deletionTimestamp deletionGracePeriodSeconds"),
  })
  .partial()
  .refine(({ name, generateName }) => name || generateName, { path: ["name"], error: "is required" });

function envelopeFaults({ spec: schema }: KindDefinition, object: JsonObject) {
  // The spec's schema is used only to give a hint for a spec field that was written at the top level.
  const envelope = z.object({
    ...anything(`apiVersion kind status ${CONVERSION_FIELD}`),
    metadata,
    spec: schema.optional(),
  });
  return examine({ schema: envelope, value: { ...object, spec: undefined }, root: [] }).faults;
}

function checkOwn(kind: Kind, definition: KindDefinition, object: JsonObject, apiVersion: string): Findings {
  const faults = envelopeFaults(definition, object);
  const served = servedVersions(kind);
  if (!served.includes(apiVersion))
    faults.unshift(faultAt(["apiVersion"], `${quote(apiVersion)} is not served. Use ${either(served)}`));

  // A kind's own validation assumes valid metadata.
  const isSound = !faults.some(({ steps }) => steps?.[0] === "metadata");
  const given = isSound ? (object.metadata as Partial<Metadata>) : {};
  const namespace = kind.namespaced ? given.namespace || "default" : undefined;
  const rules = isSound ? definition : { ...definition, defaults: undefined, validate: undefined };
  const decoding = decode(
    rules,
    convert(kind, { apiVersion, metadata: { ...given, namespace }, spec: object.spec }, kind.apiVersion),
  );
  if (!decoding.valid) {
    faults.push(...decoding.faults);
    if (decoding.unexplained > 0) faults.push(faultAt(["spec"], `has ${decoding.unexplained} more faults`));
  }
  const outdated = Object.entries(definition.deprecatedVersions ?? {})
    .filter(([version]) => apiVersion === `${kind.group}/${version}`)
    .map(([, warning]) => faultAt(["apiVersion"], warning));
  return { faults, warnings: [...outdated, ...decoding.warnings] };
}

/** Without this, a typo in the kind or group would be skipped as another operator's kind. */
function misspelling(kinds: Kind[], apiVersion: string, name: string): PlacedFault | undefined {
  const group = groupOf(apiVersion) || apiVersion;
  const meant = nearest(
    name,
    kinds.filter((kind) => kind.group === group).map(({ kind }) => kind),
    2,
  );
  if (meant && meant !== name)
    return faultAt(["kind"], `${group} has no kind ${quote(name)}. Did you mean \`${meant}\`?`);
  const sameName = kinds.find((kind) => kind.kind === name && nearest(group, [kind.group], 2));
  return (
    sameName && faultAt(["apiVersion"], `${quote(apiVersion)} is not served. Did you mean \`${sameName.apiVersion}\`?`)
  );
}

/** What is wrong with one object. Undefined if it is of someone else's kind. */
export function checkObject(kinds: Kind[], object: unknown): Findings | undefined {
  const typed = typeFields.safeParse(object);
  if (!typed.success) return { faults: examine({ schema: typeFields, value: object, root: [] }).faults, warnings: [] };
  const { apiVersion, kind: name } = typed.data;
  const kind = kinds.find((each) => each.kind === name && each.group === groupOf(apiVersion));
  if (kind?.definition) return checkOwn(kind, kind.definition, object as JsonObject, apiVersion);
  const fault = misspelling(kinds, apiVersion, name);
  return fault && { faults: [fault], warnings: [] };
}
