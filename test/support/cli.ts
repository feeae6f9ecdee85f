import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { shellWord } from "../../lib/dev/shell.ts";

export const LAUNCHER = join(import.meta.dirname, "../../lib/cli/launcher.js");
export const PROJECT = join(import.meta.dirname, "hosting");

/** An environment that leads to the test's cluster and emulator, and never to the user's own. */
export function environmentOf(cluster) {
  const aws = Object.entries(cluster.operator.stack.functionsEnv).filter(([name]) => name.startsWith("AWS_"));
  return {
    PATH: process.env.PATH,
    HOME: cluster.dir,
    KUBECONFIG: cluster.kubeconfig,
    NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE,
    ...Object.fromEntries(aws),
  };
}

/** Runs the real CLI: by default in a folder that holds no operator's source. */
export function cliFor(cluster, defaults = {}) {
  return (line, options = {}) =>
    new Promise((resolve) => {
      const { cwd = cluster.dir, env } = { ...defaults, ...options };
      const args = [LAUNCHER, ...line.split(" ")];
      execFile(process.execPath, args, { cwd, env: { ...environmentOf(cluster), ...env } }, (error, stdout, stderr) => {
        if (process.env.LEVELSET_TEST_LOG) console.error(`$ levelset ${line}\n${stdout}${stderr}`);
        resolve({ code: error?.code ?? 0, stdout, stderr, json: () => JSON.parse(stdout) });
      });
    });
}

/** Starts the real CLI on a terminal of 120 by 30, which util-linux's `script` provides. */
export function onTerminal(t, cluster, line) {
  const command = [process.execPath, LAUNCHER, ...line.split(" ")].map(shellWord).join(" ");
  const child = spawn("script", ["-qefc", `stty cols 120 rows 30; exec ${command}`, "/dev/null"], {
    cwd: cluster.dir,
    env: { ...environmentOf(cluster), TERM: "xterm", NO_COLOR: "1" },
  });
  const terminal = {
    output: "",
    type: (keys) => child.stdin.write(keys),
    ended: once(child, "close").then(([code]) => code),
  };
  child.stdout.setEncoding("utf8").on("data", (text) => {
    terminal.output += text;
  });
  t.after(() => child.kill());
  return terminal;
}
