import { globSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { getSystemErrorMessage } from "node:util";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";

/** `named`: the user asked for this very file, so it must hold Kubernetes objects. A folder may hold others too. */
export type Source = { file: string; named: boolean } & ({ text: string } | { problem: string });

function open(file: string, named: boolean): Source[] {
  try {
    if (!statSync(file).isDirectory()) return [{ file, named, text: legacyHookDecode(readFileSync(file)) }];
    const found = named ? globSync("**/*.{yaml,yml,json}", { cwd: file, exclude: ["**/node_modules"] }) : [];
    return found.sort().flatMap((inner) => open(join(file, inner), false));
  } catch (error) {
    const { errno } = error as NodeJS.ErrnoException;
    if (errno === undefined) throw error;
    return [{ file, named, problem: `Cannot be read: ${getSystemErrorMessage(errno)}.` }];
  }
}

/** Reads files, folders and `-` (standard input). */
export async function* sourcesOf(paths: readonly string[]): AsyncGenerator<Source> {
  for (const path of new Set(paths)) {
    if (path === "-") yield { file: "<stdin>", named: true, text: legacyHookDecode(await buffer(process.stdin)) };
    else yield* open(path, true);
  }
}
