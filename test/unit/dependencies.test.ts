import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cpSync, globSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { importDefault, ON_DEMAND } from "../../lib/dev/on-demand.ts";
import { scratchDirectory } from "../support/processes.ts";

const root = join(import.meta.dirname, "../..");
const read = (...path) => readFileSync(join(...path), "utf8");
const { dependencies, devDependencies } = JSON.parse(read(root, "package.json"));
const onDemand = Object.values(ON_DEMAND).flatMap(({ names }) => names);

test("a user's project gets no Kafka client, no deployment tools and at most 240 packages", () => {
  const installed = Object.entries(JSON.parse(read(root, "package-lock.json")).packages)
    .filter(([path, { dev, optional }]) => path && !dev && !optional)
    .map(([path]) => path.split("node_modules/").at(-1));
  const unwanted = installed.filter((name) => /kafka|osls|prettier|client-(ec2|iam|lambda|cloudformation)/.test(name));
  assert.deepEqual(unwanted, []);
  assert.ok(installed.length > 100 && installed.length <= 240, `${installed.length} packages`);
});

test("the code imports exactly the dependencies and the packages that are installed on demand", () => {
  const imported = new Set();
  for (const file of globSync("{lib,infra,functions}/**/*.{ts,js}", { cwd: root, exclude: ["lib/cli/templates"] })) {
    const imports = read(root, file).matchAll(
      /(?:^(?:import .*|\}) from |import(?:\.meta\.resolve)?\()"((?:@[\w-]+\/)?\w[\w-]*)["/]/gm,
    );
    for (const [, name] of imports) if (name !== "levelset") imported.add(name);
  }
  assert.deepEqual([...imported].sort(), [...Object.keys(dependencies), ...onDemand].sort());
  for (const name of onDemand) assert.match(devDependencies[name], /^\^[1-9]\d*\.\d+\.\d+$/, name);
});

test("a package comes from the project if its version fits, and else from one install into the cache", async (t) => {
  const dir = scratchDirectory(t);
  const [name] = ON_DEMAND.import.names;
  function write(path, text) {
    mkdirSync(join(dir, path, ".."), { recursive: true });
    writeFileSync(join(dir, path), text, { mode: 0o755 });
  }
  function provide(folder, version) {
    write(`${folder}/node_modules/${name}/package.json`, JSON.stringify({ version }));
    write(`${folder}/node_modules/${name}/index.js`, `module.exports = "${folder}";`);
  }
  cpSync(join(root, "lib/dev"), join(dir, "project/lib/dev"), { recursive: true });
  const own = { name: "levelset", type: "module", exports: { "./package.json": "./package.json" } };
  write("project/package.json", JSON.stringify({ ...own, devDependencies: { [name]: "^2.9.0" } }));
  write("project/package-lock.json", "locked");
  const load = `withPackages("import", () => import("${name}"))`;
  write(
    "project/lib/main.js",
    `import { withPackages } from "./dev/on-demand.ts"; console.log((await ${load}).default);`,
  );
  const env = { PATH: `${dir}/bin:/usr/bin:/bin`, LEVELSET_CACHE: join(dir, "cache") };
  const run = () => promisify(execFile)(process.execPath, [join(dir, "project/lib/main.js")], { env });

  write("bin/npm", "#!/bin/sh\necho offline; exit 1");
  await assert.rejects(run(), new RegExp(`offline[^]*\\(exit 1\\).*npm install --save-dev ${name}@\\^2\\.9\\.0`));
  provide("project", "2.10.0");
  assert.deepEqual({ ...(await run()) }, { stdout: "project\n", stderr: "" });

  provide("project", "3.0.0");
  provide("registry", "2.9.0");
  write("bin/npm", `#!/bin/sh\ngrep locked package-lock.json && cp -r '${dir}/registry/node_modules' .`);
  const stderr = "Installing the type generator from npm. This happens once.\n";
  assert.deepEqual({ ...(await run()) }, { stdout: "registry\n", stderr });
  rmSync(join(dir, "project/node_modules"), { recursive: true });
  assert.deepEqual({ ...(await run()) }, { stdout: "registry\n", stderr: "" });
});

test("an import with no extension, or with .js, is told the file's name", async (t) => {
  const dir = scratchDirectory(t);
  writeFileSync(join(dir, "site.ts"), "export default 1;");
  const importing = (name, specifier) => {
    writeFileSync(join(dir, name), `export { default } from "${specifier}";`);
    return importDefault(join(dir, name));
  };
  await assert.rejects(importing("bare.mts", "./site"), /as site\.ts\.$/);
  await assert.rejects(importing("js.mts", "./site.js"), /as site\.ts\.$/);
  await assert.rejects(importing("absent.mts", "./blog"), /absent\.mts$/);
});
