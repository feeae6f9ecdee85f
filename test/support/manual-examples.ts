// Checks the code blocks of the manual, each by its language.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import pMap from "p-map";
import { parse } from "yaml";
import shipped from "../../functions/operator.ts";
import { readConfig } from "../../infra/config.ts";
import { stackFor } from "../../infra/stack.ts";
import { checkSource } from "../../lib/cli/check/report.ts";
import { Site } from "../../lib/cli/templates/site/functions/site.ts";
import { root } from "./manual.ts";
import { shellCheckerIn, valuesCheckerIn } from "./manual-commands.ts";

const run = promisify(execFile);

/** What an example may import from beside it. */
const NEIGHBOURS = [
  "lib/cli/templates/site/functions/site.ts",
  "lib/cli/templates/site/functions/operator.ts",
  "test/support/gateway.ts",
];

/** Gives a page a project of its own, in which a block with a title is that file. Adds `file` to each `ts` block. */
function writeProject(dir, { path, blocks }) {
  const project = path.replace(/\.md$/, "");
  return blocks.map((block) => {
    if (block.language !== "ts") return { ...block, path };
    for (const file of NEIGHBOURS) {
      cpSync(join(root, file), join(dir, project, "functions", basename(file)), { force: false });
    }
    const file = join(project, block.title ?? `functions/line-${block.line}.ts`);
    mkdirSync(dirname(join(dir, file)), { recursive: true });
    writeFileSync(join(dir, file), block.code);
    return { ...block, path, file };
  });
}

/** Makes "levelset" mean this checkout, for the compiler and for Node. */
function writePackage(dir, files) {
  cpSync(join(root, "package.json"), join(dir, "package.json"));
  for (const name of ["lib", "node_modules"]) symlinkSync(join(root, name), join(dir, name));
  const { exports } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  const sourceOf = (subpath) => [`levelset${subpath.slice(1)}`, [join(root, exports[subpath]["levelset-source"])]];
  const paths = Object.fromEntries([".", "./hosts", "./testing"].map(sourceOf));
  const config = { extends: join(root, "tsconfig.json"), compilerOptions: { paths }, include: [], files };
  writeFileSync(join(dir, "tsconfig.json"), JSON.stringify(config));
}

/** Runs a program that prints its failures, and gives each to the block whose file it names. */
async function failuresOf([program, ...args], pattern, dir, blocks) {
  const env = { ...process.env, NODE_TEST_CONTEXT: undefined };
  const { code, stdout, stderr } = await run(program, args, { cwd: dir, env }).catch((failure) => failure);
  if (code === undefined) return [];
  return (stdout.match(pattern) ?? [stdout + stderr]).map((message) => {
    const { path = program, line = 0 } = blocks.find(({ file }) => message.includes(file)) ?? {};
    return { path, line, message };
  });
}

function compile(dir, blocks) {
  return failuresOf([join(root, "node_modules/.bin/tsc"), "--pretty", "false"], /^\S.*(\n .*)*/gm, dir, blocks);
}

function runTests(dir, blocks) {
  const flags = ["--conditions=levelset-source", "--test", "--test-isolation=none", "--test-reporter=tap"];
  return failuresOf(
    [process.execPath, ...flags, ...blocks.map(({ file }) => file)],
    /^not ok.*(\n .*)*/gm,
    dir,
    blocks,
  );
}

const isTest = ({ file }) => file.endsWith(".test.ts");

/** It needs no cluster, deployment or code of the reader's. test/package runs the tutorial's test and the fault story. */
const canRun = ({ code }) => !/startCluster|runFaults|"levelset\/hosts"|^declare const .*: Controller/m.test(code);

/** Loading an example runs the checks of `kind`, `controller` and `operator`. */
async function load(dir, block) {
  return canRun(block) && !isTest(block) ? import(pathToFileURL(join(dir, block.file)).href) : {};
}

function checkManifest(text, kinds) {
  const { checked, findings } = checkSource(kinds, { file: "", text, named: true });
  assert.ok(findings.length === 0, findings.map(({ path, message }) => `${path}: ${message}`).join(" "));
  assert.ok(checked > 0, "This is of a kind that no example defines.");
}

function checkServerless({ levelset, functions = {}, provider = {} }) {
  stackFor(shipped, { stack: "sites-prod", region: "eu-west-1", config: readConfig(levelset), provider, functions });
}

const SERVERLESS_KEYS = ["service", "provider", "plugins", "levelset", "functions"];

/** Each thing that is wrong with a code block of these pages, as `{ path, line, message }`. It writes in `dir`. */
export async function problemsIn(pages, dir) {
  const blocks = pages.flatMap((page) => writeProject(dir, page));
  const modules = blocks.filter(({ file }) => file);
  writePackage(
    dir,
    modules.map(({ file }) => file),
  );
  const checkChartValues = valuesCheckerIn(dir);
  const checkShell = shellCheckerIn(dir, checkChartValues);

  async function kindsOn(path) {
    const loaded = await Promise.allSettled(
      modules.filter((each) => each.path === path).map((each) => load(dir, each)),
    );
    return [...loaded.flatMap(({ value }) => Object.values(value ?? {})).filter((each) => each.definition), Site];
  }

  const checks = {
    ts: (block) => load(dir, block),
    sh: ({ code }) => checkShell(code),
    // Commands after a prompt, and their output.
    console: ({ code }) => checkShell(code.match(/(?<=^\$ ).*\n/gm).join("")),
    // Output, or a drawing.
    text() {},
    async yaml({ code, path }) {
      const value = parse(code);
      if (code.startsWith("# values.yaml")) return checkChartValues([], value);
      if (value.apiVersion) return checkManifest(code, await kindsOn(path));
      const isServerless = Object.keys(value).every((key) => SERVERLESS_KEYS.includes(key));
      assert.ok(isServerless, "Nothing checks this YAML: it is no manifest, serverless.yml or `# values.yaml`.");
      checkServerless(value);
    },
  };

  async function problemOf(block) {
    const { language, path, line } = block;
    try {
      assert.ok(checks[language], `Nothing checks a block in the language "${language}". Mark output as text.`);
      await checks[language](block);
      return [];
    } catch ({ message }) {
      return [{ path, line, message }];
    }
  }

  const tests = modules.filter(isTest).filter(canRun);
  const found = [compile(dir, modules), runTests(dir, tests), pMap(blocks, problemOf, { concurrency: 4 })];
  return (await Promise.all(found)).flat(2);
}
