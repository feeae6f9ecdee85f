import { compile, type JSONSchema } from "json-schema-to-typescript";
import { isJsonObject } from "../../model/object.ts";
import type { Imported } from "./crd.ts";

export const BANNER = "// Written by `levelset import`. Run that again in place of editing this file.";

const TYPES = ["string", "integer", "number", "boolean", "array", "object"];

/**
 * A CRD's schema as plain JSON Schema. Only what gives a type is kept: the generator would follow a `$ref` to any file or
 * URL, paste a `tsType` as code, and turn the `oneOf` of a validation into a union.
 */
function jsonSchemaOf(node: unknown): JSONSchema {
  if (!isJsonObject(node)) return {};
  const { type, description, properties, additionalProperties: rest, required, items, enum: values, nullable } = node;
  const common = typeof description === "string" ? { description } : {};
  const typed = (...types: unknown[]) => ({ ...common, type: nullable ? [...types, "null"] : types }) as JSONSchema;
  if (node["x-kubernetes-int-or-string"]) return typed("integer", "string");
  if (!TYPES.includes(String(type))) return { ...common, tsType: "unknown" };
  if (type === "array") return { ...typed(type), items: jsonSchemaOf(items ?? true) };
  if (type !== "object") {
    const choices = Array.isArray(values)
      ? values.filter((each) => ["string", "number", "boolean"].includes(typeof each))
      : [];
    return choices.length > 0 ? { ...common, enum: nullable ? [...choices, null] : choices } : typed(type);
  }
  const fields = Object.entries(isJsonObject(properties) ? properties : {});
  const isOpen = fields.length === 0 || node["x-kubernetes-preserve-unknown-fields"] === true;
  return {
    ...typed(type),
    properties: Object.fromEntries(fields.map(([name, field]) => [name, jsonSchemaOf(field)])),
    required: fields.map(([name]) => name).filter((name) => Array.isArray(required) && required.includes(name)),
    additionalProperties: isJsonObject(rest) ? jsonSchemaOf(rest) : isOpen,
  };
}

function bodyOf({ schema }: Imported): JSONSchema {
  const { properties = {}, required = [], additionalProperties, description } = jsonSchemaOf(schema);
  const { apiVersion: _version, kind: _kind, metadata: _metadata, ...fields } = properties;
  const open = { type: "object" } as const;
  // An index signature here would hide the known fields from `Omit`.
  const unknown: JSONSchema["properties"] = additionalProperties === false ? {} : { spec: open, status: open };
  const kept = Array.isArray(required) ? required.filter((name) => Object.hasOwn(fields, name)) : [];
  return {
    type: "object",
    description,
    properties: { ...unknown, ...fields },
    required: kept,
    additionalProperties: false,
  };
}

function identifierOf({ kind }: Imported): string {
  return kind.replace(/(?:^|-+)(.?)/g, (_, letter: string) => letter.toUpperCase());
}

async function declarationOf(imported: Imported): Promise<string> {
  const { apiVersion, kind, plural, scope } = imported;
  const name = identifierOf(imported);
  const customName = (each: JSONSchema) => (each.$id ? `${name}Body` : undefined);
  const options = { bannerComment: "", customName, style: { printWidth: 120 } };
  const type = await compile({ ...bodyOf(imported), $id: "Body" }, "Body", options);
  // The generator has its own rules for the case of a name.
  const [, body] = /^export interface (\w+)/m.exec(type) ?? [];
  const place = `{ plural: "${plural}"${scope === "Cluster" ? ', scope: "Cluster"' : ""} }`;
  return `${type}\nexport const ${name} = foreignKind<${body}, "${kind}">("${apiVersion}", "${kind}", ${place});\n`;
}

/** A module that exports each kind, with the type of its body. */
export async function moduleOf(kinds: readonly Imported[]): Promise<string> {
  const byName = Map.groupBy(kinds, identifierOf);
  const declarations: string[] = [];
  for (const name of [...byName.keys()].sort()) {
    const [first, ...others] = byName.get(name) as [Imported, ...Imported[]];
    const other = others.find(({ apiVersion }) => apiVersion !== first.apiVersion);
    if (other)
      throw new Error(`${first.apiVersion} and ${other.apiVersion} both have a ${name}. Import them into two files.`);
    declarations.push(await declarationOf(first));
  }
  return [`${BANNER}\nimport { foreignKind } from "levelset";\n`, ...declarations].join("\n");
}
