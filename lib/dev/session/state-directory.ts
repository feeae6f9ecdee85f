import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import type { Environment } from "../../hosts/settings/settings.ts";
import { isRunning } from "../cache.js";
import { shellWord } from "../shell.ts";

/** Locks the state folder for this process. Without one it makes a temporary folder, which `release` deletes. */
export function claimStateDirectory(given: string | undefined): { dir: string; release(): void } {
  const dir = given === undefined ? mkdtempSync(join(tmpdir(), "levelset-dev-")) : resolve(given);
  mkdirSync(join(dir, "logs"), { recursive: true });
  const lock = join(dir, "dev.pid");
  const holder = existsSync(lock) ? Number(readFileSync(lock, "utf8")) : 0;
  if (holder > 0 && holder !== process.pid && isRunning(holder)) {
    throw new Error(
      `${dir} is in use by process ${holder}. Stop that, or pass another --dir. If it is no \`levelset dev\`, delete ${lock}.`,
    );
  }
  writeFileSync(lock, String(process.pid));
  return {
    dir,
    release: () => rmSync(given === undefined ? dir : lock, { recursive: true, force: true, maxRetries: 5 }),
  };
}

/** Writes `dir/env`, which a shell can source. */
export function writeEnvFile(dir: string, env: Environment): void {
  const lines = Object.entries(env).map(([name, value]) =>
    value === undefined ? `unset ${name}\n` : `export ${name}=${shellWord(value)}\n`,
  );
  writeFileSync(join(dir, "env"), lines.join(""), { mode: 0o600 });
}
