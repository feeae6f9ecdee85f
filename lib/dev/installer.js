// Plain JavaScript with no dependencies, because the launcher runs this on Node 20.
import { spawn } from "node:child_process";
import { once } from "node:events";

/**
 * Prints `progress` as one line, and runs an installer. The installer's own output is shown only if it fails. Both go to
 * stderr, so that a command's output can still be piped.
 *
 * @param {string} progress
 * @param {string} program
 * @param {readonly string[]} args
 * @param {{ cwd?: string, env?: NodeJS.ProcessEnv }} [options]
 * @returns {Promise<string | undefined>} How it failed, such as "exit 1". Undefined if it succeeded.
 */
export async function runInstaller(progress, program, args, options) {
  console.error(progress);
  const child = spawn(program, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding("utf8").on("data", (text) => {
      output += text;
    });
  }
  const cancel = () => child.kill();
  process.once("exit", cancel);
  const [code, signal] = await once(child, "close").finally(() => process.off("exit", cancel));
  if (code === 0) return undefined;
  if (output.trim()) console.error(output.trimEnd());
  return signal ?? `exit ${code}`;
}
