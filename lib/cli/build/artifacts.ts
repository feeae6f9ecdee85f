import { copyFileSync, existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { extname, join, relative } from "node:path";
import { ownPackage } from "../../dev/own-package.ts";
import { bundle, zipFolder } from "./bundle.ts";

function sourceOf(root: string, module: string): string {
  const path = [".ts", ".js", ".mts", ".mjs"].map((extension) => join(root, module + extension)).find(existsSync);
  if (!path)
    throw new Error(
      `${module}.ts is missing. Levelset's docs/reference/serverless.md shows what an entry point holds.`,
    );
  return path;
}

/** Builds `.serverless/NAME.zip`, in which the handler has the path that it has in the project. */
export async function packageFunction(root: string, name: string, handler: string): Promise<string> {
  const module = handler.slice(0, -extname(handler).length);
  const zip = join(root, ".serverless", `${name}.zip`);
  const dir = join(root, ".serverless", "bundles", name);
  rmSync(dir, { recursive: true, force: true });
  const entry = sourceOf(root, module);
  await bundle(root, entry, relative(root, entry).slice(0, -extname(entry).length), dir);
  await zipFolder(dir, zip);
  return relative(root, zip);
}

/** Builds `.serverless/image`: a container file, with the relay and `serve` as bundles. */
export async function packageImage(root: string): Promise<void> {
  const dir = join(root, ".serverless", "image");
  const serve = join(root, ".serverless", "serve.mjs");
  mkdirSync(dir, { recursive: true });
  const lines = ['import { serve } from "levelset/hosts";', 'import operator from "../functions/operator.ts";'];
  writeFileSync(serve, [...lines, "await serve(operator);"].join("\n"));
  await Promise.all([
    bundle(root, sourceOf(root, "functions/relay"), "index", join(dir, "relay")),
    bundle(root, serve, "index", join(dir, "serve")),
  ]).finally(() => rmSync(serve));
  copyFileSync(join(ownPackage.root, "infra/Dockerfile"), join(dir, "Dockerfile"));
}
