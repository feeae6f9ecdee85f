import type { KindDefinition } from "../model/kind.ts";
import { IMMUTABLE } from "../model/schema/faults.ts";
import { PRESERVED } from "../model/schema/helpers.ts";
import { affects, type Move, movesOf } from "../model/schema/moves.ts";
import { fieldOf, type Schema, shapeOf } from "../model/schema/shape.ts";
import { celName, isMistyped, isVisible } from "./cel.ts";
import type { CelRule, OpenApi } from "./open-api.ts";

type Fields = readonly string[];

const accessOf = (root: string, path: Fields) => [root, ...path.map(celName)].join(".");

function isSet(root: string, path: Fields): string {
  return path.map((_, index) => `has(${accessOf(root, path.slice(0, index + 1))})`).join(" && ");
}

/** With has(), since the API server puts the cost of comparing two optionals beyond its budget. */
function isUnchanged(path: Fields): string {
  const wasSet = isSet("oldSelf", path);
  return `${isSet("self", path)} ? ${wasSet} && ${accessOf("self", path)} == ${accessOf("oldSelf", path)} : !(${wasSet})`;
}

/** A moved field has no type, and CEL sees such a field only through dyn(). */
function holds(root: string, { from }: Move): string {
  const parent = from.slice(0, -1);
  return `(${isSet(root, parent)} && has(${accessOf(`dyn(${accessOf(root, parent)})`, from.slice(-1))}))`;
}

function nodeAt(root: OpenApi | undefined, [name, ...rest]: Fields): OpenApi | undefined {
  if (name === undefined) return root;
  const field = root?.properties?.[name];
  return isVisible(name, field) ? nodeAt(field, rest) : undefined;
}

function isRequired(spec: Schema, path: Fields): boolean {
  const field = path.slice(1).reduce<Schema | undefined>((at, name) => at && fieldOf(shapeOf(at), name), spec);
  return path.length > 1 && field !== undefined && !shapeOf(field).optional;
}

function withUntyped(node: OpenApi, [name = "", ...rest]: Fields, description: string): OpenApi {
  const field =
    rest.length > 0 ? withUntyped(node.properties?.[name] ?? {}, rest, description) : { description, ...PRESERVED };
  return { ...node, properties: { ...node.properties, [name]: field } };
}

/**
 * The rules that hold immutable fields, and the root schema with what they need. A stored object is excused while its
 * status asks for the very edit that a rule would refuse: to move a field, or to add a required one.
 */
export function withImmutability(root: OpenApi, definition: KindDefinition): { root: OpenApi; rules: CelRule[] } {
  // If the old field is still in the schema, only its type changed, and every rule already exempts mistyped objects.
  const moves = movesOf(definition).filter(({ from }) => !nodeAt(root, from));
  const canBeSeen = ({ from }: Move) =>
    from.length > 1 && nodeAt(root, from.slice(0, -1))?.properties && isVisible(from.at(-1) ?? "", { type: "string" });
  const paths = (definition.immutable?.fields ?? [])
    .map((field) => field.split("."))
    // The webhook enforces the other immutable fields.
    .filter((path) => nodeAt(root, path) && moves.every((move) => !affects(move, path) || canBeSeen(move)));
  const held = paths.map((path) => {
    const excuses = [
      "!has(oldSelf.spec)",
      isMistyped("oldSelf.spec"),
      ...moves.filter((move) => affects(move, path)).map((move) => holds("oldSelf", move)),
      ...(isRequired(definition.spec, path)
        ? [`(${isSet("oldSelf", path.slice(0, -1))} && !has(${accessOf("oldSelf", path)}))`]
        : []),
    ];
    return {
      rule: `${excuses.join(" || ")} || (${isUnchanged(path)})`,
      message: IMMUTABLE,
      fieldPath: `.${path.join(".")}`,
    };
  });
  const excusing = moves.filter((move) => paths.some((path) => affects(move, path)));
  const hintOf = ({ from }: Move) => `It moved to ${definition.moved?.[from.join(".")]}`.replace(/\s+/g, " ");
  // Otherwise adding a moved field would unlock an immutable one.
  const closed = excusing.map((move) => ({
    rule: `!has(oldSelf.spec) || ${isMistyped("oldSelf.spec")} || ${holds("oldSelf", move)} || !${holds("self", move)}`,
    message: `${move.from.join(".")} cannot be added. ${hintOf(move)}`,
  }));
  return {
    root: excusing.reduce((node, move) => withUntyped(node, move.from, hintOf(move)), root),
    rules: [...held, ...closed],
  };
}
