import { CONVERSION_PATH } from "../admission/path.ts";
import { parseJson, stringifyJson } from "../model/json.ts";
import { type Column, type Kind, type KindDefinition, servedVersions, type Version, versionOf } from "../model/kind.ts";
import { CONVERSION_FIELD } from "../model/names.ts";
import { shapesAt } from "../model/schema/expressible.ts";
import { accepts, type Schema } from "../model/schema/shape.ts";
import { otherVersion } from "../model/versions/convert.ts";
import { clientConfig, NOT_DEPLOYED, type WebhookAddress } from "./address.ts";
import { requireByRule, SPEC_REQUIRED, specRules } from "./cel.ts";
import { fitted } from "./fit.ts";
import { withImmutability } from "./immutability.ts";
import type { Manifest } from "./manifest.ts";
import { type CelRule, type OpenApi, openApiOf } from "./open-api.ts";

const CONDITIONS: OpenApi = {
  type: "array",
  description: "What the operator found. Ready sums up the others: False means that someone must act.",
  "x-kubernetes-list-type": "map",
  "x-kubernetes-list-map-keys": ["type"],
  items: {
    type: "object",
    required: ["type", "status"],
    properties: {
      type: { type: "string" },
      status: { type: "string", description: "True, False or Unknown." },
      reason: { type: "string" },
      message: { type: "string" },
      lastTransitionTime: { type: "string", description: "When the status last changed." },
      observedGeneration: { type: "integer", format: "int64" },
    },
  },
};

const USUAL_COLUMNS: readonly Column[] = [
  { name: "Ready", jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
  { name: "Reason", jsonPath: '.status.conditions[?(@.type=="Ready")].reason' },
  { name: "Age", jsonPath: ".metadata.creationTimestamp", type: "date" },
];

function statusSchema({ status, kstatus }: KindDefinition): OpenApi {
  const own = status && openApiOf(status, "status");
  const observedGeneration = {
    type: "integer",
    format: "int64",
    description: "The generation of the spec that this status speaks of.",
  };
  const properties = { ...own?.properties, observedGeneration, conditions: CONDITIONS };
  // kstatus takes an object with no status for healthy, so Flux would not wait for the first reconcile.
  const unobserved = kstatus === false ? undefined : { observedGeneration: -1 };
  return { ...own, type: "object", required: undefined, properties, default: unobserved };
}

function rootSchema(definition: KindDefinition, spec: OpenApi): OpenApi {
  const mayBeEmpty = !definition.specRequired && accepts(definition.spec, {});
  const root: OpenApi = {
    type: "object",
    description: definition.description,
    properties: {
      apiVersion: { type: "string" },
      kind: { type: "string" },
      metadata: { type: "object" },
      // Without a spec, the API server would set none of the defaults within it.
      spec: { ...spec, type: "object", default: mayBeEmpty ? {} : undefined },
      status: statusSchema(definition),
    },
  };
  const held = withImmutability(root, definition);
  const rules = [...specRules(spec), ...held.rules];
  if (!mayBeEmpty) rules.push(SPEC_REQUIRED);
  return { ...held.root, "x-kubernetes-validations": rules.length > 0 ? rules : undefined };
}

function columnsOf({ columns = [] }: KindDefinition): Column[] {
  const taken = columns.map(({ name }) => name.toLowerCase());
  const usual = USUAL_COLUMNS.filter(({ name }) => !taken.includes(name.toLowerCase()));
  return [...columns, ...usual].map((column) => ({ ...column, type: column.type ?? "string" }));
}

/** The kind as another version has it. An option that names a field holds where that version has the field too. */
function asVersion(definition: KindDefinition, version: Version): KindDefinition {
  const status = (version.status?.schema as KindDefinition["status"]) ?? definition.status;
  const has = (path: string) => shapesAt({ spec: version.spec, status }, path.replace(/^\./, "")).length > 0;
  const { scale, selectableFields, columns } = definition;
  return {
    ...definition,
    spec: version.spec,
    status,
    moved: undefined,
    scale: scale && Object.values(scale).every((path) => !path || has(path)) ? scale : undefined,
    selectableFields: selectableFields?.filter(has),
    columns: columns?.filter(({ jsonPath }) => !/^\.spec(\.\w+)+$/.test(jsonPath) || has(jsonPath)),
  };
}

const CARRIED: OpenApi = { type: "string", description: "What this version cannot hold. Leave it as it is." };

/**
 * Declares the fields in which `convert` keeps data that a version cannot hold. A client that drops them loses that
 * data.
 */
function withCarried(root: OpenApi, kind: Kind, version: Version | undefined): OpenApi {
  const { status = {} } = root.properties ?? {};
  const properties = {
    ...root.properties,
    status: version?.status ? { ...status, properties: { ...status.properties, [CONVERSION_FIELD]: CARRIED } } : status,
    [CONVERSION_FIELD]: CARRIED,
  };
  if (!version) return { ...root, properties };
  const guard: CelRule = {
    rule: `!has(oldSelf.${CONVERSION_FIELD}) || has(self.${CONVERSION_FIELD})`,
    message: `This object has more than this version can hold. Keep its field ${CONVERSION_FIELD}, or use ${kind.apiVersion}.`,
  };
  const rules = (root["x-kubernetes-validations"] as CelRule[] | undefined) ?? [];
  return { ...root, properties, "x-kubernetes-validations": [...rules, guard] };
}

function versionEntry(kind: Kind, own: KindDefinition, apiVersion: string, specOf: (schema: Schema) => OpenApi) {
  const name = versionOf({ apiVersion });
  const version = otherVersion(own, name);
  const definition = version ? asVersion(own, version) : own;
  const { scale, selectableFields, deprecatedVersions } = definition;
  const root = rootSchema(definition, specOf(definition.spec));
  return {
    name,
    served: true,
    storage: apiVersion === kind.apiVersion,
    ...(deprecatedVersions?.[name] && { deprecated: true, deprecationWarning: deprecatedVersions[name] }),
    subresources: { status: {}, scale },
    additionalPrinterColumns: columnsOf(definition),
    selectableFields: selectableFields?.map((path) => ({ jsonPath: `.${path}` })),
    schema: { openAPIV3Schema: own.versions ? withCarried(root, kind, version) : root },
  };
}

function build(kind: Kind, definition: KindDefinition, address: WebhookAddress, specOf: (schema: Schema) => OpenApi) {
  const { shortNames, categories, versions } = definition;
  const webhook = { conversionReviewVersions: ["v1"], clientConfig: clientConfig(address, CONVERSION_PATH) };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${kind.plural}.${kind.group}` },
    spec: {
      group: kind.group,
      scope: kind.namespaced ? "Namespaced" : "Cluster",
      names: { kind: kind.kind, plural: kind.plural, singular: kind.kind.toLowerCase(), shortNames, categories },
      versions: servedVersions(kind).map((apiVersion) => versionEntry(kind, definition, apiVersion, specOf)),
      conversion: versions && { strategy: "Webhook", webhook },
    },
  };
}

/**
 * The CRD of a kind, in as much detail as plain `kubectl apply` can carry. A kind with `versions` and no address gets a
 * webhook that cannot be reached: without one, old objects would be read unconverted, and then stored so.
 */
export function crdFor(kind: Kind, address: WebhookAddress = { url: NOT_DEPLOYED }): Manifest {
  const { definition } = kind;
  if (!definition) throw new Error(`${kind.kind} has no CRD here: it was not defined with kind().`);
  const schemas = [definition, ...Object.values(definition.versions ?? {})].map(({ spec }): Schema => spec);
  const whole = new Map(schemas.map((schema) => [schema, openApiOf(schema, "spec")]));
  const json = fitted((abridged) =>
    stringifyJson(build(kind, definition, address, (schema) => requireByRule(abridged(whole.get(schema) ?? {})))),
  );
  if (json) return parseJson(json) as Manifest;
  throw new Error(
    `The CRD of ${kind.kind} is too large for kubectl apply. Shorten its descriptions, or serve fewer versions.`,
  );
}
