import { closeSync, globSync, openSync, readSync, statSync } from "node:fs";
import { join } from "node:path";
import { StringDecoder } from "node:string_decoder";

const POLL_MS = 300;

/**
 * Calls `changed` once the code under `dir` has stopped changing. It polls, because `fs.watch` on Linux loses
 * a file that an editor saves by renaming.
 */
export function watchSources(dir: string, changed: () => void): Disposable {
  const fingerprint = () =>
    globSync("**/*.{ts,mts,js,mjs,json,yaml,yml}", { cwd: dir, exclude: ["**/node_modules"] })
      .map((file) => `${file} ${statSync(join(dir, file), { throwIfNoEntry: false })?.ctimeMs}`)
      .join();
  let loaded = fingerprint();
  let last = loaded;
  return setInterval(() => {
    const before = last;
    last = fingerprint();
    if (last !== before || last === loaded) return;
    loaded = last;
    changed();
  }, POLL_MS);
}

/** Passes on each line that is added to a file from now on. */
export function followLog(path: string, onLine: (line: string) => void): Disposable {
  const file = openSync(path, "a+");
  const decoder = new StringDecoder();
  const chunk = Buffer.alloc(65_536);
  let position = statSync(path).size;
  let rest = "";
  const timer = setInterval(() => {
    for (let size = 1; size > 0; position += size) {
      size = readSync(file, chunk, 0, chunk.length, position);
      const lines = (rest + decoder.write(chunk.subarray(0, size))).split("\n");
      rest = lines.pop() ?? "";
      for (const line of lines) onLine(line);
    }
  }, POLL_MS);
  return {
    [Symbol.dispose]() {
      clearInterval(timer);
      closeSync(file);
    },
  };
}
