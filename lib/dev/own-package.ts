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

/**
 * With this in its folder, `npm install` takes the releases that Levelset was tested with, and leaves out those not asked
 * for. The newest ones can be broken, or half published. The packed package has it in `dist`.
 */
export const ownLockfile = () => readFileSync(new URL("../../package-lock.json", import.meta.url), "utf8");
