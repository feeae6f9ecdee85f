import { execFileSync } from "node:child_process";
import { cpSync, globSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ownPackage } from "../dev/own-package.ts";

/** Writes the running copy of Levelset into `destination` as a tarball, under the name that npm gives it. */
export function packOwnCopy(destination: string): void {
  const { root } = ownPackage;
  // The copy is built already, and where it goes there may be no compiler.
  const { scripts: _, ...manifest } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  const stage = mkdtempSync(join(tmpdir(), "levelset-pack-"));
  try {
    const fromSource = import.meta.filename.endsWith(".ts");
    const patterns = [...manifest.files, "LICENSE", "README.md"].filter((name) => !(fromSource && name === "dist"));
    for (const path of globSync(patterns, { cwd: root }))
      cpSync(join(root, path), join(stage, path), { recursive: true });
    if (fromSource) {
      const build = ["-p", "tsconfig.build.json", "--noCheck", "--outDir", join(stage, "dist")];
      execFileSync(join(root, "node_modules/.bin/tsc"), build, { cwd: root, stdio: ["ignore", 2, 2] });
    }
    writeFileSync(join(stage, "package.json"), JSON.stringify(manifest, null, 2));
    mkdirSync(destination, { recursive: true });
    execFileSync("npm", ["pack", "--loglevel=error", `--pack-destination=${destination}`], { cwd: stage });
  } finally {
    rmSync(stage, { recursive: true, force: true });
  }
}
