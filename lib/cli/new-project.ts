import { existsSync, globSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { runInstaller } from "../dev/installer.js";
import { ownLockfile, ownPackage } from "../dev/own-package.ts";
import { shellWord } from "../dev/shell.ts";
import { packOwnCopy } from "./pack-own-copy.ts";

/** The same in every project, so they are taken from the shipped operator. */
const ENTRY_POINTS = ["http", "reconcile", "relay", "timer"].map((name) => `functions/${name}.ts`);
const TEMPLATES = join(ownPackage.root, "lib/cli/templates");
const TARBALL = `vendor/levelset-${ownPackage.version}.tgz`;

function operatorNameOf(dir: string): string {
  const words = basename(dir)
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .match(/[a-z][a-z0-9]*|(?<=[a-z].*)\d+/g);
  const name = words?.join("-").slice(0, 30).replace(/-$/, "");
  // Under the name levelset, the package would import itself in place of the framework.
  return !name || name === "levelset" ? "my-operator" : name;
}

function manifest(name: string, template: string) {
  const { dependencies, devDependencies } = ownPackage;
  const usesPg = template === "postgres";
  return {
    name,
    private: true,
    type: "module",
    scripts: {
      start: "exec levelset dev",
      test: "exec levelset test",
      typecheck: "tsc",
      package: "exec levelset package",
      rehearse: "exec levelset rehearse",
      deploy: "exec levelset deploy",
    },
    dependencies: { levelset: `file:${TARBALL}`, ...(usesPg && { pg: devDependencies.pg }), zod: dependencies.zod },
    devDependencies: {
      "@types/node": devDependencies["@types/node"],
      ...(usesPg && { "@types/pg": devDependencies["@types/pg"] }),
      typescript: devDependencies.typescript,
    },
  };
}

/** Node runs the sources as they are, so the compiler only checks them. */
const TSCONFIG = {
  compilerOptions: {
    target: "es2024",
    lib: ["esnext"],
    module: "nodenext",
    types: ["node"],
    strict: true,
    erasableSyntaxOnly: true,
    verbatimModuleSyntax: true,
    allowImportingTsExtensions: true,
    skipLibCheck: true,
    noEmit: true,
  },
  include: ["functions", "test"],
};

/** The project's text files, by path. */
function filesOf(template: string, name: string): Map<string, string> {
  const read = (...path: string[]) => readFileSync(join(...path), "utf8");
  const fill = (text: string) => text.replaceAll("my-operator", name);
  const own = globSync("**/*.*", { cwd: join(TEMPLATES, template) });
  return new Map([
    ...own.map((path) => [path, fill(read(TEMPLATES, template, path))] as const),
    ...ENTRY_POINTS.map((path) => [path, read(ownPackage.root, path)] as const),
    ["README.md", fill(read(TEMPLATES, "README.md")).replaceAll("TEMPLATE", template)],
    ["serverless.yml", fill(read(TEMPLATES, "serverless.yml"))],
    ["package.json", `${JSON.stringify(manifest(name, template), null, 2)}\n`],
    ["tsconfig.json", `${JSON.stringify(TSCONFIG, null, 2)}\n`],
    [".gitignore", "node_modules/\ndist/\n.levelset/\n.serverless/\n"],
  ]);
}

export async function createProject(given: string, { template, install }: { template: string; install: boolean }) {
  const dir = resolve(given);
  const name = operatorNameOf(dir);
  const files = filesOf(template, name);
  const taken = [...files.keys(), TARBALL].filter((path) => existsSync(join(dir, path)));
  if (taken.length > 0) {
    throw new Error(`${given} already has ${taken.join(", ")}. Nothing was written. Name a new folder.`);
  }

  console.error(`Creating the operator ${name} in ${dir}…`);
  packOwnCopy(dirname(join(dir, TARBALL)));
  for (const [path, text] of files) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), text);
  }
  if (install) {
    const lockfile = join(dir, "package-lock.json");
    if (!existsSync(lockfile)) writeFileSync(lockfile, ownLockfile());
    const args = ["install", "--include=dev", "--no-audit", "--no-fund", "--loglevel=error"];
    if (await runInstaller("Installing npm dependencies…", "npm", args, { cwd: dir })) {
      throw new Error(`The project is written, but \`npm install\` failed. Run it again in ${dir}.`);
    }
  }
  const steps = [`cd ${shellWord(given)}`, ...(install ? [] : ["npm install"]), "npm start", "npm test"];
  console.log(`Done. The controller is in functions/${template}.ts. Next:\n\n  ${steps.join("\n  ")}`);
}
