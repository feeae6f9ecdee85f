import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";

export const ROOT = join(import.meta.dirname, "../..");
export const { scripts } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));

/** The folders of test/ that have a script of their own, `test:FOLDER`. */
export const separateFolders = Object.keys(scripts).flatMap((name) => name.match(/^test:(.+)/)?.[1] ?? []);

/** What `npm test` runs: every test file that no other script does. */
export function everydayFiles() {
  return globSync("test/**/*.test.ts", { cwd: ROOT, exclude: ["**/node_modules"] })
    .filter((file) => !separateFolders.includes(file.split("/")[1]))
    .sort();
}
