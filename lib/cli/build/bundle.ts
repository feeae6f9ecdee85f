import { cpSync, createWriteStream, globSync, readFileSync, rmSync, statSync } from "node:fs";
import { extname, join, resolve, sep } from "node:path";
import { pipeline } from "node:stream/promises";
import { build, type Metafile, type Plugin } from "esbuild";
import { ZipFile } from "yazl";

/** Libraries written as CommonJS still require Node's own modules. */
const REQUIRE = 'const require=process.getBuiltinModule("node:module").createRequire(import.meta.url);';

/** Equal sources give equal zips, so a deployment leaves an unchanged function alone. */
const ZIPPED = { mtime: new Date(2000, 0, 1), mode: 0o100644, forceDosTimestamp: true };

/**
 * An `import` of one of Node's modules runs all of its lazy getters: for node:http, that loads a whole fetch client.
 * Taken as CommonJS, each export loads when it is first used.
 */
const lazyBuiltins: Plugin = {
  name: "lazy-builtins",
  setup({ onResolve, onLoad }) {
    onResolve(
      { filter: /^(node:)?(http|tls|crypto|fs|fs\/promises|inspector|worker_threads|util|net|process)$/ },
      ({ path, kind }) =>
        kind === "import-statement" ? { path, namespace: "builtin", sideEffects: false } : undefined,
    );
    onLoad({ filter: /./, namespace: "builtin" }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule("${path}");`,
    }));
  },
};

/** KubeConfig takes two helpers from the index of client-node's 16 MB of generated code, which every bundle would parse. */
const withoutGeneratedClients: Plugin = {
  name: "without-generated-clients",
  setup({ onResolve }) {
    const path = join(import.meta.dirname, `../../kube/client-node-helpers${extname(import.meta.filename)}`);
    onResolve({ filter: /^\.\/gen\/index\.js$/ }, ({ importer }) =>
      importer.endsWith("/client-node/dist/config.js") ? { path } : undefined,
    );
  },
};

const isFile = (path: string) => statSync(path, { throwIfNoEntry: false })?.isFile();

/**
 * Bundles one entry point into `outdir/NAME.mjs`, with source maps. Whatever is imported with `import()` lands in a
 * chunk of its own, which costs a cold start nothing.
 */
export async function bundle(root: string, entry: string, name: string, outdir: string): Promise<Metafile> {
  const { metafile } = await build({
    absWorkingDir: root,
    entryPoints: { [name]: entry },
    outdir,
    outExtension: { ".js": ".mjs" },
    chunkNames: "chunks/[name]-[hash]",
    bundle: true,
    splitting: true,
    platform: "node",
    target: "node24",
    format: "esm",
    // With the AWS SDK's ES modules, tree shaking keeps only the commands in use.
    mainFields: ["module", "main"],
    conditions: extname(import.meta.filename) === ".ts" ? ["levelset-source", "module"] : ["module"],
    define: { "process.env.LEVELSET_PACKAGED": "true" },
    banner: { js: REQUIRE },
    // Names stay, so that a stack trace can be read without the maps, which Node is slow to load.
    minifySyntax: true,
    minifyWhitespace: true,
    sourcemap: true,
    sourcesContent: false,
    plugins: [lazyBuiltins, withoutGeneratedClients],
    metafile: true,
    logLevel: "silent",
  });
  const outputs = new Map(Object.entries(metafile.outputs).map(([path, output]) => [resolve(root, path), output]));
  // esbuild also writes chunks for the `import()` calls in code that it has shaken out.
  const used = new Set([resolve(outdir, `${name}.mjs`)]);
  for (const file of used) {
    const { imports = [], inputs = {} } = outputs.get(file) ?? {};
    for (const { path, external } of imports) if (!external) used.add(resolve(root, path));
    copyAssets(
      file,
      Object.keys(inputs).map((input) => resolve(root, input)),
      outdir,
    );
  }
  for (const file of outputs.keys()) if (!used.has(file.replace(/\.map$/, ""))) rmSync(file);
  return metafile;
}

/** Libraries find their WebAssembly and the like by `new URL(path, import.meta.url)`, which esbuild does not follow. */
function copyAssets(file: string, sources: readonly string[], outdir: string): void {
  for (const [, path = ""] of readFileSync(file, "utf8").matchAll(/new URL\(\s*"(\.[^"]+)",\s*import\.meta\.url/g)) {
    const asset = sources.map((source) => resolve(source, "..", path)).find(isFile);
    const target = resolve(file, "..", path);
    if (asset && target.startsWith(resolve(outdir) + sep)) cpSync(asset, target);
  }
}

export async function zipFolder(dir: string, path: string): Promise<void> {
  const zip = new ZipFile();
  const files = globSync("**", { cwd: dir }).filter((file) => isFile(join(dir, file)));
  for (const file of files.sort()) zip.addFile(join(dir, file), file, ZIPPED);
  zip.end();
  await pipeline(zip.outputStream, createWriteStream(path));
}
