import { type Document, parseAllDocuments, type YAMLError } from "yaml";
import { type Diagnostic, Tree, Unreadable } from "./tree.ts";

/** A document, or why it cannot be read. Its offsets count from `start`. */
export type Reading = { start: number } & ({ tree: Tree } | { problem: Diagnostic });

/** Where each object of a JSON stream starts, as jq prints them: one after another, with no `---`. */
function jsonStarts(text: string): number[] {
  if (!/^\s*\{\s*"/.test(text)) return [0];
  const starts = [0];
  let depth = 0;
  for (const { 0: token, index } of text.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|\{|\}(?:\s*(?=\{))?/g)) {
    if (token === "{") depth++;
    else if (token.startsWith("}") && --depth === 0 && text[index + token.length] === "{")
      starts.push(index + token.length);
  }
  return starts;
}

const ADVICE: Partial<Record<YAMLError["code"], string>> = {
  TAB_AS_INDENT: " Use spaces.",
  BLOCK_AS_IMPLICIT_KEY: ' Check the indentation, and put a value that holds ": " in quotes.',
  MULTILINE_IMPLICIT_KEY: ' Each key needs a ":" and an ordinary space after it.',
  BAD_ALIAS: " Put a value that starts with * or & in quotes.",
};

/** Messages for lines that are not YAML, by prefix. The parser would report a missing colon, which misleads. */
const STRAY_LINES = [
  ["```", "This line is the fence of a Markdown block. Remove it."],
  ["//", "A comment starts with # in YAML, and JSON has none. Remove this line."],
] as const;

function diagnosticOf({ pos: [offset], message, code }: YAMLError, text: string): Diagnostic {
  const [, stray] = STRAY_LINES.find(([lead]) => text.startsWith(lead, offset)) ?? [];
  return { offset, message: stray ?? `Not valid YAML: ${message}.${ADVICE[code] ?? ""}` };
}

function read(document: Document, text: string, start: number): Reading {
  // Later errors mostly follow from the first.
  const [error] = document.errors;
  if (error) return { start, problem: diagnosticOf(error, text) };
  try {
    return { start, tree: new Tree(document) };
  } catch (problem) {
    if (problem instanceof Unreadable) return { start, problem };
    throw problem;
  }
}

/** The documents of a YAML or JSON file, without the empty ones. */
export function readDocuments(text: string): Reading[] {
  if (text.includes("\0")) {
    const message = "This is not UTF-8 text, nor UTF-16 with a byte order mark. Save it as UTF-8.";
    return [{ start: 0, problem: { offset: 0, message } }];
  }
  // YAML ends a line at a lone CR too, which the parser does not know.
  const lines = text.replace(/\r(?!\n)/g, "\n");
  return jsonStarts(lines)
    .flatMap((start, index, starts) => {
      const part = lines.slice(start, starts[index + 1]);
      const documents = parseAllDocuments(part, { schema: "failsafe", uniqueKeys: false, prettyErrors: false });
      return documents.map((document) => read(document, part, start));
    })
    .filter((reading) => !("tree" in reading) || reading.tree.value !== null);
}
