// Plain JavaScript with no dependencies, because the launcher runs this on Node 20.
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readlinkSync, rmSync, statSync, symlinkSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

/** After this long an attempt counts as abandoned, since its process id may have been reused. */
const longestFillMs = 30 * 60_000;

function cacheRoot() {
  const { LEVELSET_CACHE, XDG_CACHE_HOME } = process.env;
  return resolve(LEVELSET_CACHE || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "levelset"));
}

/** @param {number} pid */
export function isRunning(pid) {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return /** @type {NodeJS.ErrnoException} */ (error).code === "EPERM";
  }
}

/**
 * Whether another attempt is under way. Clears away those whose process is gone.
 * @param {string} link
 * @param {string} mine
 */
function hasOtherAttempt(link, mine) {
  const attempts = dirname(mine);
  let found = false;
  for (const name of readdirSync(attempts).filter((name) => name !== basename(mine))) {
    const attempt = join(attempts, name);
    const started = statSync(attempt, { throwIfNoEntry: false })?.mtimeMs ?? 0;
    if (isRunning(Number.parseInt(name, 10)) && Date.now() - started < longestFillMs) found = true;
    else if (!existsSync(link)) rmSync(attempt, { recursive: true, force: true, maxRetries: 5 });
  }
  return found;
}

/**
 * A directory in the user's cache, which `fill` creates once however many processes ask. An interrupted or failed
 * `fill` is never taken for a finished one. Put the version of the content in `name`.
 *
 * @example
 * const jars = await cachedDirectory("broker-4.1.0", (dir) => downloadJarsInto(dir));
 *
 * @param {string} name
 * @param {(dir: string) => Promise<unknown>} fill Must create `dir`. It is never moved, so it may hold its own path.
 * @param {string} [root] In place of the user's cache.
 * @returns {Promise<string>}
 */
export async function cachedDirectory(name, fill, root = cacheRoot()) {
  const link = join(root, name, "current");
  const attempts = join(root, name, "attempts");
  let waited = 0;
  while (!existsSync(link)) {
    mkdirSync(attempts, { recursive: true });
    // Each process creates its folder before it looks for others, so two never both install.
    const mine = mkdtempSync(join(attempts, `${process.pid}-`));
    let published = false;
    try {
      if (!hasOtherAttempt(link, mine) && !existsSync(link)) {
        await fill(join(mine, "files"));
        if (!existsSync(join(mine, "files"))) throw new Error(`Nothing was put in the cache for ${name}.`);
        rmSync(link, { force: true });
        symlinkSync(join(mine, "files"), link);
        published = true;
      }
    } finally {
      if (!published) rmSync(mine, { recursive: true, force: true });
    }
    if (published) break;
    if (++waited === 5) console.error(`Waiting for another process to fetch ${name}…`);
    await sleep(100 + Math.random() * 400);
  }
  return readlinkSync(link);
}
