import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { devNull } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { readDocuments } from "../../lib/cli/check/documents.ts";
import { checkSource, formatReport } from "../../lib/cli/check/report.ts";
import { parseJson } from "../../lib/model/json.ts";
import { scratchDirectory } from "../support/processes.ts";
import { Mall, Shop } from "../support/shop.ts";

const HEAD = "apiVersion: example.com/v1\nkind: Shop\nmetadata:\n  name: a\n";
const GOOD = `${HEAD}spec:\n  image: x\n`;
const BAD = `${GOOD}  replicas: "2"\n`;
const QUOTES = 'error: Shop/a: spec.replicas: expected a number, got the string "2". Remove the quotes.';
const json = (spec) => JSON.stringify({ apiVersion: "example.com/v1", kind: "Shop", metadata: { name: "a" }, spec });
const linesFor = (text) => formatReport(checkSource([Shop, Mall], { file: "f", named: true, text })).split("\n");

/** Runs the command in a project whose operator has these kinds. */
function levelsetCheck(t, files, args, input = "") {
  const cwd = scratchDirectory(t);
  const operator = `export { default } from "${import.meta.resolve("../support/shop.ts")}";`;
  for (const [name, content] of Object.entries({ ...files, "functions/operator.ts": operator })) {
    mkdirSync(dirname(join(cwd, name)), { recursive: true });
    writeFileSync(join(cwd, name), content);
  }
  const main = join(import.meta.dirname, "../../lib/cli/main.ts");
  return spawnSync(process.execPath, [main, "check", ...args], { cwd, input, encoding: "utf8" });
}

test("scalars, keys, tags and merges are read as kubectl reads them", () => {
  const scalars =
    `y Y n yes No ON off oN true TRUE tRue ~ null Null nULL 0 -0 +1 010 089 -017 0o17 0O17 0x1F 0X1f -0xA 0b11 0b2 0x 1_000 1_ _1
    1.0 1.10 1. .5 -.5 .5_0 ._5 1e3 1E+3 1e-3 1e18 1e400 1e 12e03 0.1.2 1:30 2001-01-01 2001-01-01T10:00:00Z 9007199254740993
    9223372036854775807 -9223372036854775808 1,000 = + . .Infinity NaN '1' "no" 500m 1Gi`.split(/\s+/);
  const values = [
    ...scalars,
    "",
    "!!str 1",
    '!!int "2"',
    "!!float 1",
    "!!binary aGk=",
    "!custom 3",
    "|\n      1",
    ">-\n      no",
  ];
  const text = `${HEAD}spec:
  values:\n${values.map((value) => `    - ${value}\n`).join("")}
  keys: {y: 1, off: 2, 010: 3, 1.50: 4, "on": 5, twice: 1, twice: 2}
  first: &first {a: 1, b: 1}
  second: &second {b: 2, c: 2}
  merged: {a: 0, <<: [*first, *second], c: 3}
`;
  const printed = execFileSync("kubectl", ["label", "--local", `--kubeconfig=${devNull}`, "-o=json", "-f=-", "a=b"], {
    input: text,
    encoding: "utf8",
  });
  assert.deepEqual(readDocuments(text)[0].tree.value.spec, parseJson(printed).spec);
});

for (const [what, text, ...expected] of [
  [
    "several documents, empty ones and other kinds",
    `---\n# nothing\n---\napiVersion: v1\nkind: Pod\n---\n${BAD}---\n`,
    `f:13:3: ${QUOTES}`,
    "Checked 1 object: 1 error, 0 warnings. Skipped 1 of other kinds: Pod.",
  ],
  [
    "a List",
    `kind: List\napiVersion: v1\nitems:\n- ${json({ image: "x" })}\n- ${BAD.replaceAll("\n", "\n  ")}`,
    `f:11:5: ${QUOTES}`,
    "Checked 2 objects",
  ],
  [
    "a typed list",
    'kind: ShopList\napiVersion: example.com/v1\nitems:\n- metadata: {name: a}\n  spec: {image: x, replicas: "2"}',
    `f:5:20: ${QUOTES}`,
  ],
  [
    "a stream of JSON",
    `${json({ image: "}{" })}\n${json({ image: "x", replicas: "2" })}`,
    `f:2:90: ${QUOTES}`,
    "Checked 2 objects",
  ],
  [
    "a value that comes through an anchor",
    `${HEAD}status: &base\n  replicas: "2"\nspec:\n  <<: *base\n  image: x`,
    `f:6:3: ${QUOTES}`,
  ],
  ["a field that is missing", `${HEAD}spec:\n  replicas: 1`, "f:5:1: error: Shop/a: spec.image: is required."],
  [
    "a field that slipped out of the spec",
    `${GOOD}replicas: 1`,
    "f:7:1: error: Shop/a: replicas: unknown field. Did you mean `spec.replicas`?",
  ],
  [
    "a label that is not a string",
    `${HEAD}  labels: {beta: yes}\nspec: {image: x}`,
    "f:5:12: error: Shop/a: metadata.labels.beta: expected a string, got the boolean true. Put it in quotes.",
  ],
  [
    "an illegal name",
    GOOD.replace("name: a", "name: My_Shop"),
    "f:4:3: error: Shop/My_Shop: metadata.name: expected lower-case",
  ],
  ["no name", GOOD.replace("name: a", "namespace: a"), "f:3:1: error: Shop: metadata.name: is required."],
  [
    "a kind's own rule",
    GOOD.replace("name: a", "name: reserved"),
    "f:4:3: error: Shop/reserved: metadata.name: is taken.",
  ],
  [
    "a misspelt kind",
    GOOD.replace("Shop", "shop"),
    'f:2:1: error: shop/a: kind: example.com has no kind "shop". Did you mean `Shop`?',
  ],
  [
    "a misspelt group",
    GOOD.replace("example", "exampel"),
    'f:1:1: error: Shop/a: apiVersion: "exampel.com/v1" is not served. Did you mean `example.com/v1`?',
  ],
  [
    "an unknown version",
    GOOD.replace("v1", "v2"),
    'f:1:1: error: Shop/a: apiVersion: "example.com/v2" is not served. Use example.com/v1 or example.com/v1beta1.',
  ],
  [
    "a kind that no cluster could have",
    GOOD.replace("Shop", "Ｓhop"),
    "f:2:1: error: Ｓhop/a: kind: expected the name of a kind",
  ],
  [
    "an empty name",
    GOOD.replace("name: a", 'name: ""'),
    "f:4:3: error: Shop/: metadata.name: is required",
    "Checked 1 object: 1 error,",
  ],
  [
    "an empty name beside generateName",
    GOOD.replace("name: a", 'name: ""\n  generateName: a-'),
    "Checked 1 object: 0 errors,",
  ],
  ["a Markdown fence", `\`\`\`yaml\n${GOOD}\`\`\`\n`, "f:1:1: error: This line is the fence of a Markdown block."],
  ["a comment above JSON", '// mine\n{\n  "kind": "Shop"\n}', "f:1:1: error: A comment starts with # in YAML"],
  ["no kind", "apiVersion: v1", "f:1:1: error: kind: is required."],
  [
    "deprecations and a repeated key",
    `${GOOD.replace("v1", "v1beta1")}  size: 1\n  size: 2`,
    "f:1:1: warning: Shop/a: apiVersion: Use example.com/v1.",
    "f:8:3: warning: Shop/a: spec.size: is deprecated.",
    'f:8:3: warning: "size" is given twice.',
    "Checked 1 object: 0 errors, 3 warnings.",
  ],
  [
    "broken YAML before a bad document",
    `a:\n\tb: 1\n---\n${BAD}`,
    "f:2:1: error: Not valid YAML: Tabs are not allowed",
    `f:10:3: ${QUOTES}`,
  ],
  [
    "a schedule that looks like an alias",
    `${GOOD}  schedule: */5`,
    'f:7:13: error: No anchor "/5" comes before this alias. If it is text, put it in quotes.',
  ],
  [
    "a template",
    `${HEAD}spec:\n  image: {{ .Values.image }}`,
    "f:6:11: error: A key must be text. If this is a template, render it first.",
  ],
  ["a number that JSON lacks", `${GOOD}  replicas: .inf`, "f:7:13: error: JSON has no number .inf."],
  ["an anchor within itself", "a: &a [*a]", "f:1:8: error: This is nested too deeply"],
  ["UTF-16 with no byte order mark", Buffer.from(GOOD, "utf16le").toString(), "f:1:1: error: This is not UTF-8 text"],
  ["a name that would drive the terminal", BAD.replace("name: a", 'name: "\\e[2J"'), "f:4:3: error: Shop/\\u001b[2J: "],
]) {
  test(`check places and explains ${what}`, () => {
    const lines = linesFor(text);
    assert.deepEqual(
      expected.map((start, index) => lines[index]?.slice(0, start.length)),
      expected,
      lines.join("\n"),
    );
  });
}

test("aliases that multiply are refused", () => {
  const levels = Array.from({ length: 30 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]`);
  assert.match(linesFor(["a0: &a0 x", ...levels].join("\n"))[0], /expand to too many values/);
});

test("files give the same finding however they were saved, in folders and on standard input", (t) => {
  const utf16 = Buffer.from(`\ufeff${BAD.replaceAll("\n", "\r\n")}`, "utf16le");
  const saved = {
    "bom.yaml": `\ufeff${BAD}`,
    "cr.yaml": BAD.replaceAll("\n", "\r"),
    "deep/utf16be.yml": Buffer.from(utf16).swap16(),
    "utf16le.yaml": utf16,
  };
  const files = { ...saved, "values.yaml": "replicas: 1", "notes.txt": BAD, "node_modules/a.yaml": BAD };
  const { status, stdout } = levelsetCheck(t, files, [".", "-", "absent.yaml"], utf16);
  assert.deepEqual(stdout.trim().split("\n"), [
    ...[...Object.keys(saved), "<stdin>"].map((file) => `${file}:7:3: ${QUOTES}`),
    "absent.yaml: error: Cannot be read: no such file or directory.",
    "Checked 5 objects: 6 errors, 0 warnings. Skipped 1 of other kinds.",
  ]);
  assert.equal(status, 1);
});

test("warnings alone exit with 0, and -o json gives them as data", (t) => {
  const { status, stdout } = levelsetCheck(t, { "a.yaml": `${GOOD}  size: 1` }, ["-f", "a.yaml", "-o", "json"]);
  const finding = {
    severity: "warning",
    file: "a.yaml",
    line: 7,
    column: 3,
    object: "Shop/a",
    path: "spec.size",
    message: "is deprecated. Use replicas.",
  };
  assert.deepEqual(
    [status, JSON.parse(stdout)],
    [0, { checked: 1, skipped: 0, skippedKinds: [], findings: [finding] }],
  );
});

test("-o json escapes what would drive the terminal", (t) => {
  const { stdout } = levelsetCheck(t, {}, ["-o", "json"], GOOD.replace("name: a", 'name: "\\x9b2J"'));
  assert.equal(JSON.parse(stdout).findings[0].object, "Shop/\u009b2J");
  assert.ok(!stdout.includes("\u009b"));
});

test("empty input fails, since a step before it probably did", (t) => {
  const { status, stderr } = levelsetCheck(t, {}, []);
  assert.equal(status, 1);
  assert.match(stderr, /^error: Found no documents/);
});
