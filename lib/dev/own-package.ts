import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";

const manifest = fileURLToPath(import.meta.resolve("levelset/package.json"));

interface OwnPackage {
  root: string;
  version: string;
  dependencies: Record<string, string>;
  devDependencies: Record<string, string>;
}

/** The copy of Levelset that is running: a checkout, or an installed package. */
export const ownPackage: OwnPackage = { ...JSON.parse(readFileSync(manifest, "utf8")), root: dirname(manifest) };
