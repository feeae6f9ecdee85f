import { distance } from "fastest-levenshtein";
import { MOVED_TO } from "./moves.ts";
import { formatPath, type Path } from "./path.ts";
import { accepts, choicesOf, fieldOf, type Schema, shapeOf } from "./shape.ts";
import { schemaAt, type UnknownField } from "./survey.ts";
import { either, literal } from "./wording.ts";

/** The value being validated. Paths start with `root`. */
export interface Subject {
  schema: Schema;
  value: unknown;
  root: Path;
  moved?: Readonly<Record<string, string>> | undefined;
}

const plain = (name: string) => name.toLowerCase().replace(/[-_ ]/g, "");
const letters = (name: string) => [...name].sort().join("");

/** The name that was probably meant: one that differs in case, in a few letters, or by two swapped letters. */
export function nearest(name: string, names: readonly string[], mostEdits = 3): string | undefined {
  if (name.length > 100) return undefined;
  const typed = plain(name);
  const allowed = Math.min(mostEdits, Math.floor(typed.length / 3));
  const near = names
    .map((each) => ({ each, edits: distance(typed, plain(each)) }))
    .filter(({ each, edits }) => edits <= allowed || (edits === 2 && letters(typed) === letters(plain(each))));
  return near.sort((a, b) => a.edits - b.edits)[0]?.each;
}

export function movedHint({ moved = {} }: Subject, path: Path): string | undefined {
  const dotted = path.filter((step) => typeof step === "string").join(".");
  const target = Object.hasOwn(moved, dotted) ? moved[dotted] : undefined;
  return target && `It moved to ${target.replace(MOVED_TO, "`$&`")}`;
}

/** Suggests a field of this name one level down or up, in case the YAML is wrongly indented. */
function misplacedHint({ path, parent }: UnknownField, { schema, value, root }: Subject): string | undefined {
  const name = String(path.at(-1));
  const below = Object.entries(parent.form === "object" ? parent.fields : {})
    .filter(([, field]) => fieldOf(shapeOf(field), name))
    .map(([field]) => [...path.slice(0, -1), field, name]);
  const above = path.slice(0, typeof path.at(-2) === "number" ? -3 : -2);
  const outer = path.length > root.length + 1 ? schemaAt(schema, value, above.slice(root.length)) : undefined;
  const paths = outer && fieldOf(shapeOf(outer), name) ? [...below, [...above, name]] : below;
  return paths.length > 0 ? `Did you mean ${either(paths.map((each) => `\`${formatPath(each)}\``))}?` : undefined;
}

export function unknownFieldHint(field: UnknownField, subject: Subject): string {
  const { path, parent } = field;
  const fields = parent.form === "object" ? Object.keys(parent.fields) : [];
  const meant = nearest(String(path.at(-1)), fields);
  return (
    movedHint(subject, path) ??
    (meant && `Did you mean \`${meant}\`?`) ??
    misplacedHint(field, subject) ??
    (fields.length > 0 && fields.length <= 6 ? `Remove it, or use ${either(fields)}` : "Remove it")
  );
}

function unquoted(text: string): unknown {
  if (/^(true|false)$/i.test(text)) return text.toLowerCase() === "true";
  // Without its quotes, 010 would be eight.
  return /^-?(0|[1-9][0-9]*)(\.[0-9]+)?$/.test(text) ? Number(text) : undefined;
}

/** Suggests a fix for a bad value, but only one that the schema would accept. */
export function valueHint(schema: Schema, value: unknown): string | undefined {
  if (value === null) return "Remove the empty item";
  if (value === undefined || accepts(schema, value)) return undefined;
  const choices = choicesOf(schema).filter((choice) => typeof choice === "string");
  if (typeof value === "string") {
    const bare = unquoted(value);
    if (bare !== undefined && accepts(schema, bare)) return "Remove the quotes";
    const meant = nearest(value, choices);
    if (meant) return `Did you mean ${literal(meant)}?`;
  } else if (typeof value !== "object") {
    // YAML reads on, off, yes and no as booleans too.
    const spellings = typeof value === "boolean" ? (value ? /^(true|on|yes|y)$/i : /^(false|off|no|n)$/i) : undefined;
    if (accepts(schema, String(value)) || choices.some((choice) => spellings?.test(choice))) return "Put it in quotes";
  }
  return accepts(schema, [value]) ? 'Make it an item of a list, with "- " before it' : undefined;
}
