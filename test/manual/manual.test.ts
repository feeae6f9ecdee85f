import assert from "node:assert/strict";
import { existsSync, globSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { anchorsIn, readManual, relativeLinksIn, root } from "../support/manual.ts";
import { parseLevelset } from "../support/manual-commands.ts";
import { problemsIn } from "../support/manual-examples.ts";
import { scratchDirectory } from "../support/processes.ts";

const pages = readManual();
const anchors = new Map(pages.map(({ path, prose }) => [path, anchorsIn(prose)]));

function leadsSomewhere(from, link) {
  const [file, anchor] = link.split("#");
  const target = file ? join(dirname(from), file) : from;
  return existsSync(join(root, target)) && (anchor === undefined || anchors.get(target)?.has(anchor) === true);
}

test("every relative link leads to a file, and to a heading that it has", () => {
  const links = pages.flatMap(({ path, prose }) => relativeLinksIn(prose).map((link) => [path, link]));
  assert.ok(links.length > 100);
  assert.deepEqual(
    links.filter(([path, link]) => !leadsSomewhere(path, link)).map(([path, link]) => `${path}: ${link}`),
    [],
  );
  assert.deepEqual(
    ["#limits", "#no-such-heading", "no-such-page.md"].map((link) => leadsSomewhere("README.md", link)),
    [true, false, false],
  );
});

test("every page that code or configuration names exists", () => {
  const files = globSync(["*.yml", "{lib,functions,infra,test}/**/*.{ts,js,yml,md}"], { cwd: root });
  const mentions = files.flatMap((file) => {
    const named = readFileSync(join(root, file), "utf8").match(/(?<![\w/])(levelset\/)?docs\/[\w/-]+\.md/g) ?? [];
    return named.map((page) => [file, page.replace("levelset/", "")]);
  });
  assert.ok(mentions.length > 5);
  assert.deepEqual(
    mentions.filter(([, page]) => !existsSync(join(root, page))),
    [],
  );
});

test("the index links to every page of the manual", () => {
  const index = pages.find(({ path }) => path === "docs/README.md");
  const listed = relativeLinksIn(index.prose).map((link) => join("docs", link));
  const manual = pages.filter((page) => page !== index && page.path.startsWith("docs/")).map(({ path }) => path);
  assert.deepEqual([...new Set(listed)].sort(), manual);
});

/** Blocks that are wrong on purpose, each with what must be said of it. They show that every check can fail. */
const WRONG = [
  ["ts", 'import { nothing } from "levelset";', /no exported member 'nothing'/],
  ["ts", 'import { cronSchedule } from "levelset";\ncronSchedule().parse("often");', /cron/i],
  ["ts", 'import { test } from "node:test";\ntest("x", () => Promise.reject(7007));', /7007/, "test/wrong.test.ts"],
  ["sh", "npx levelset wy site/shop", /unknown command 'wy'/],
  ["sh", "levelset why", /missing required argument/],
  ["sh", "levelset doctor site/shop", /too many arguments/],
  ["sh", "levelset manifests --only roles | kubectl apply -f -", /--only does not take roles/],
  ["sh", "npm run deploy -- --stag prod", /unknown option '--stag'/],
  ["sh", "npm run deploy --stage prod", /npm keeps/],
  ["sh", "npm run ship", /no script ship/],
  ["sh", "npm run faults -- --noise=some", /--noise: expected a whole number/],
  ["sh", "npm test -- --test-name=x", /node has no --test-name/],
  ["sh", "npx osls remove --stag prod", /osls has no --stag/],
  ["sh", "kubectl apply --file x.yaml", /unknown flag: --file/],
  ["sh", "helm install x ./chart --create-ns", /unknown flag: --create-ns/],
  ["sh", "helm install x ./chart --set 'controllers={keycloack}'", /controllers/],
  ["sh", "curl example.com | levelset check", /curl.*not found/],
  ["console", "$ levelset status --wach\nNothing is handled.", /unknown option '--wach'/],
  ["yaml", "# values.yaml\nreplica: 2", /replica/],
  ["yaml", "levelset: { runIn: pods }", /levelset.runIn/],
  ["yaml", "levelset: { settings: { LEVELSET_DEADLINE_SECONDS: 9000 } }", /LEVELSET_DEADLINE_SECONDS/],
  ["yaml", "functions: { reconciler: { memorySize: 1024 } }", /functions.reconciler needs a handler/],
  ["yaml", "{ apiVersion: example.com/v1, kind: Site, metadata: { name: x }, spec: { imgae: x } }", /spec.imgae/],
  ["yaml", "{ apiVersion: example.com/v1, kind: Unheard, metadata: { name: x } }", /no example defines/],
  ["yaml", "colour: red", /Nothing checks this YAML/],
  ["json", "{}", /Nothing checks/],
  ["", "levelset status", /Nothing checks/],
];

test("every example compiles, runs or passes its program's parser, and one that nothing checks is refused", async (t) => {
  const blocks = WRONG.map(([language, code, , title], at) => ({ language, code: `${code}\n`, title, line: at }));
  // The figures' pages and those of the shipped operators have only their TypeScript checked.
  const isChecked = (path) => /^(README|docs\/(?!operators|reference\/(cost|performance)))/.test(path);
  const examples = pages.map(({ path, blocks }) => ({
    path,
    blocks: blocks.filter(({ language }) => language === "ts" || isChecked(path)),
  }));
  const problems = await problemsIn([...examples, { path: "wrong.md", blocks }], scratchDirectory(t));
  const ofManual = problems.filter(({ path }) => path !== "wrong.md");
  assert.equal(ofManual.map(({ path, line, message }) => `${path}:${line}: ${message}`).join("\n"), "");
  for (const [at, [, code, expected]] of WRONG.entries()) {
    const messages = problems
      .filter(({ line, path }) => path === "wrong.md" && line === at)
      .map(({ message }) => message);
    assert.match(messages.join("\n"), expected, `${code} gave: ${messages}`);
  }
});

test("a command that is named within a sentence exists, and has the flags that it is given", () => {
  function faultOf(line) {
    try {
      parseLevelset(line.split(/\s+/));
    } catch ({ code, message }) {
      // A sentence may leave arguments out.
      if (code.startsWith("commander.unknown")) return message;
    }
  }
  const mentions = pages
    .filter(({ path }) => path !== "CHANGELOG.md")
    .flatMap(({ path, prose }) =>
      [...prose.matchAll(/`(?:npx )?levelset ([a-z][^`|>]*)/g)].map(([, line]) => [path, line.trim()]),
    );
  assert.ok(mentions.length > 50);
  assert.deepEqual(
    mentions.filter(([, line]) => faultOf(line)),
    [],
  );
  assert.match(faultOf("redrive --dry"), /unknown option/);
});
