import {
  type Alias,
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  type Node,
  type Pair,
  type Scalar,
  visit,
  type YAMLMap,
} from "yaml";
import type { Path } from "../../model/schema/path.ts";
import { quote } from "../../model/schema/path.ts";
import { readScalar } from "./scalars.ts";

/** A message about a position in a file. */
export interface Diagnostic {
  offset: number;
  message: string;
}

export class Unreadable extends Error implements Diagnostic {
  readonly offset: number;

  constructor(node: unknown, message: string) {
    super(message);
    this.offset = offsetOf(node) ?? 0;
  }
}

/** An object holds at most 3 MiB, so more values than this can only come from nested YAML aliases. */
const MOST_ALIASED_VALUES = 1_000_000;
const DEEPEST = 500;

function offsetOf(node: unknown): number | undefined {
  return isNode(node) ? node.range?.[0] : undefined;
}

function scalarOf(node: Scalar): unknown {
  const text = node.source ?? "";
  const tag = node.tag?.replace("tag:yaml.org,2002:", "");
  if (tag === "binary") return Buffer.from(text, "base64").toString();
  const isTyped = tag ? ["int", "float", "bool", "null"].includes(tag) : node.type === "PLAIN";
  const value = isTyped ? readScalar(text) : text;
  if (Number.isNaN(value)) throw new Unreadable(node, `JSON has no number ${text}. Put it in quotes.`);
  return value;
}

/** One YAML document as kubectl reads it, with the place of each value. */
export class Tree {
  readonly value: unknown;
  /** Duplicate keys. kubectl silently keeps the last one. */
  readonly repeats = new Map<number, Diagnostic>();
  readonly #root: unknown;
  readonly #targets = new Map<Alias, Node | undefined>();
  #budget = MOST_ALIASED_VALUES;

  constructor(document: Document) {
    const anchors = new Map<string, Node>();
    visit(document, {
      Node: (_, node) => {
        this.#budget++;
        if (isAlias(node)) this.#targets.set(node, anchors.get(node.source));
        else if (node.anchor) anchors.set(node.anchor, node);
      },
    });
    this.#root = document.contents;
    this.value = this.#read(this.#root, 0);
    this.#budget = Infinity;
  }

  /** The offset of a field's key, or of the nearest thing above it that is there. */
  locate(path: Path): number {
    let node = this.#root;
    let offset = offsetOf(node) ?? 0;
    for (const step of path) {
      const parent = this.#follow(node, 0);
      const pair = isMap(parent) ? this.#fields(parent, 0).get(String(step)) : undefined;
      node = isSeq(parent) ? parent.items[Number(step)] : pair?.value;
      offset = offsetOf(pair?.key ?? node) ?? offset;
    }
    return offset;
  }

  #follow(node: unknown, depth: number): unknown {
    if (depth > DEEPEST) throw new Unreadable(node, "This is nested too deeply, or an anchor contains itself.");
    if (this.#budget-- < 0) throw new Unreadable(node, "The aliases in this document expand to too many values.");
    if (!isAlias(node)) return node;
    const target = this.#targets.get(node);
    if (target) return target;
    throw new Unreadable(
      node,
      `No anchor ${quote(node.source)} comes before this alias. If it is text, put it in quotes.`,
    );
  }

  /** A later key wins, even one that `<<` brings in. Within one `<<`, the first map wins. */
  #fields(map: YAMLMap, depth: number): Map<string, Pair> {
    const fields = new Map<string, Pair>();
    const written = new Set<string>();
    for (const pair of map.items) {
      if (isScalar(pair.key) && pair.key.type === "PLAIN" && pair.key.source === "<<") {
        for (const item of isSeq(pair.value) ? pair.value.items.toReversed() : [pair.value]) {
          const merged = this.#follow(item, depth);
          if (!isMap(merged)) throw new Unreadable(pair.key, "<< takes a map or a list of maps.");
          for (const [name, inner] of this.#fields(merged, depth + 1)) fields.set(name, inner);
        }
        continue;
      }
      const key = this.#read(pair.key, depth + 1);
      if (typeof key === "object") {
        throw new Unreadable(pair.key ?? map, "A key must be text. If this is a template, render it first.");
      }
      const [name, offset = 0] = [String(key), offsetOf(pair.key)];
      if (written.has(name))
        this.repeats.set(offset, { offset, message: `${quote(name)} is given twice. The last one wins.` });
      written.add(name);
      fields.set(name, pair);
    }
    return fields;
  }

  #read(given: unknown, depth: number): unknown {
    const node = this.#follow(given, depth);
    if (isSeq(node)) return node.items.map((item) => this.#read(item, depth + 1));
    if (!isMap(node)) return isScalar(node) ? scalarOf(node) : null;
    return Object.fromEntries(
      [...this.#fields(node, depth)].map(([name, { value }]) => [name, this.#read(value, depth + 1)]),
    );
  }
}
