import { type KindDefinition, servedVersions, versionOf } from "../kind.ts";
import { accepts, fieldOf, optionsOf, type Schema, type Shape, shapeOf } from "./shape.ts";

const DEEPEST = 60;

class SchemaCheck {
  readonly problems: string[] = [];
  /** Large schemas embed the same parts many times, and this runs whenever an operator is loaded. */
  readonly #seen = { anywhere: new Set<object>(), inAmbiguousUnion: new Set<object>() };

  /** `inAmbiguousUnion`: within a union that has several objects to choose from, and no discriminator. */
  visit(schema: Schema, path: string, depth = 0, inAmbiguousUnion = false): void {
    const shape = shapeOf(schema);
    if (shape.fallback && !accepts(shape.fallback.schema, shape.fallback.value)) {
      this.problems.push(`${path}: its default does not pass its own schema`);
    }
    const seen = inAmbiguousUnion ? this.#seen.inAmbiguousUnion : this.#seen.anywhere;
    if (seen.has(shape.identity) || this.problems.length >= 10) return;
    seen.add(shape.identity);
    const problem =
      depth > DEEPEST ? "it never ends. Let the getter refer to one constant" : problemOf(shape, inAmbiguousUnion);
    if (problem) this.problems.push(`${path}: ${problem}`);
    else this.#visitMembers(schema, path, depth + 1, inAmbiguousUnion);
  }

  #visitMembers(schema: Schema, path: string, depth: number, inAmbiguousUnion: boolean): void {
    const shape = shapeOf(schema);
    if (shape.form === "list") this.visit(shape.item, `${path}[]`, depth, inAmbiguousUnion);
    if (shape.form === "map") this.visit(shape.value, `${path}.*`, depth, inAmbiguousUnion);
    if (shape.form === "object") {
      for (const [name, field] of Object.entries(shape.fields))
        this.visit(field, `${path}.${name}`, depth, inAmbiguousUnion);
      if (shape.rest) this.visit(shape.rest, `${path}.*`, depth, inAmbiguousUnion);
    }
    if (shape.form === "union") {
      const forms = optionsOf(schema).map((option) => shapeOf(option).form.replace("map", "object"));
      const isAmbiguous = ["object", "list"].some((form) => forms.indexOf(form) !== forms.lastIndexOf(form));
      for (const option of shape.options)
        this.visit(option, path, depth, inAmbiguousUnion || (isAmbiguous && !shape.discriminator));
    }
  }
}

function problemOf(shape: Shape, inAmbiguousUnion: boolean): string | undefined {
  if (shape.form === "unsupported") return shape.advice;
  if (shape.form === "object" && inAmbiguousUnion && !shape.strict && !shape.rest) {
    return "z.object() in a union would drop the fields of the other options. Use z.strictObject() or z.discriminatedUnion()";
  }
  return undefined;
}

/** The schemas of a dotted path such as `spec.size`: one, none, or several within a union. */
export function shapesAt(definition: { spec: Schema; status?: Schema | undefined }, path: string): Shape[] {
  const [part, ...fields] = path.split(".");
  const root = part === "spec" || part === "status" ? definition[part] : undefined;
  const within = (schemas: Schema[], name: string) =>
    schemas.flatMap(optionsOf).flatMap((schema) => fieldOf(shapeOf(schema), name) ?? []);
  return fields.reduce(within, root ? [root] : []).map(shapeOf);
}

function rootProblems(spec: Schema, status: Schema | undefined, prefix = ""): string[] {
  const isObject = (schema: Schema) => {
    const shape = shapeOf(schema);
    return ["object", "map", "unsupported"].includes(shape.form) || shape.openApi?.type === "object";
  };
  const schemaCheck = new SchemaCheck();
  schemaCheck.visit(spec, `${prefix}spec`);
  if (status) schemaCheck.visit(status, `${prefix}status`);
  return [
    ...schemaCheck.problems,
    ...(optionsOf(spec).every(isObject) ? [] : [`${prefix}spec: it must be an object`]),
    ...["conditions", "observedGeneration"]
      .filter((name) => status && fieldOf(shapeOf(status), name))
      .map((name) => `${prefix}status.${name}: Levelset writes this field itself. Remove it`),
  ];
}

function versionProblems({ versions = {}, alsoServes = [] }: KindDefinition, own: string): string[] {
  const isWhole = (schema: unknown, { up, down }: { up: unknown; down: unknown }) =>
    schema instanceof Object && "_zod" in schema && typeof up === "function" && typeof down === "function";
  return Object.entries(versions).flatMap(([name, version]) => {
    const at = `versions.${name}`;
    if (!/^[a-z][a-z0-9]*$/.test(name)) return `${at}: name a version like v1alpha1`;
    if ([own, ...alsoServes].includes(name)) return `${at}: that version has the kind's own schema already`;
    if (!isWhole(version.spec, version)) return `${at}: it needs spec, up and down`;
    if (version.status && !isWhole(version.status.schema, version.status))
      return `${at}.status: it needs schema, up and down`;
    return rootProblems(version.spec, version.status?.schema, `${at}.`);
  });
}

function optionProblems(definition: KindDefinition, versions: string[]): string[] {
  const { immutable, selectableFields = [], scale, deprecatedVersions = {} } = definition;
  const isScalar = (shape: Shape) =>
    shape.form === "scalar" ? shape.type !== "number" : shape.form === "union" || shape.openApi?.type === "integer";
  return [
    ...(immutable?.fields ?? [])
      .filter((path) => !path.startsWith("spec") || shapesAt(definition, path).length === 0)
      .map((path) => `immutable.fields: "${path}" is not a field of the spec, such as "spec.name"`),
    ...selectableFields
      .filter((path) => !shapesAt(definition, path).some(isScalar))
      .map((path) => `selectableFields: "${path}" is not a string, integer or boolean field, such as "spec.name"`),
    ...Object.entries(scale ?? {})
      .filter(([, path]) => path && (!path.startsWith(".") || shapesAt(definition, path.slice(1)).length === 0))
      .map(([name, path]) => `scale.${name}: "${path}" is not a field with a dot before it, such as ".spec.replicas"`),
    ...Object.keys(deprecatedVersions)
      .filter((version) => !versions.includes(version))
      .map((version) => `deprecatedVersions: ${version} is not served. Add it to alsoServes`),
  ];
}

/** Throws unless a CRD can hold the definition, and names each part that it cannot. */
export function requireExpressible(apiVersion: string, name: string, definition: KindDefinition): void {
  const versions = servedVersions({ apiVersion, definition }).map((each) => versionOf({ apiVersion: each }));
  const problems = [
    ...rootProblems(definition.spec, definition.status),
    ...versionProblems(definition, versionOf({ apiVersion })),
    ...optionProblems(definition, versions),
  ];
  if (problems.length > 0) throw new Error(`${name} cannot be made into a CRD. ${problems.join(". ")}.`);
}
