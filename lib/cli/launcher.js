#!/usr/bin/env node
// The package's `bin`. It runs on Node 20 with nothing installed, and hands over to the CLI on Node 24.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { constants } from "node:os";
import { delimiter, dirname, join, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { runInstaller } from "../dev/installer.js";
import { findPrograms } from "../dev/programs.js";

const SOURCE_CONDITION = "--conditions=levelset-source";

/** A project's operator imports the project's copy of Levelset, so that copy must also be the one that runs it. */
function findRoot() {
  const own = fileURLToPath(new URL("../..", import.meta.url));
  if (process.argv[2] === "init") return own;
  try {
    return dirname(createRequire(join(process.cwd(), sep)).resolve("levelset/package.json"));
  } catch {
    return own;
  }
}

const root = findRoot();
// Node strips no types under node_modules, and the packed package has no sources.
const fromSource = existsSync(join(root, "lib/cli/main.ts")) && !root.split(sep).includes("node_modules");
const main = join(root, fromSource ? "lib/cli/main.ts" : "dist/lib/cli/main.js");

/** @type {import("node:child_process").ChildProcess | undefined} */
let child;

/** @param {NodeJS.Signals} signal */
const exitCodeFor = (signal) => 128 + constants.signals[signal];

/** @param {string} version */
const isRecent = (version) => Number.parseInt(version.slice(1), 10) >= 24;

async function findNode() {
  if (isRecent(process.version)) return process.execPath;
  const { node } = await findPrograms({
    programs: ["node"],
    packages: ["nodejs=24"],
    accepts: (path) => isRecent(spawnSync(path, ["--version"], { encoding: "utf8" }).stdout ?? ""),
    advice: `This is Node ${process.version}: put Node 24 or later (https://nodejs.org) on PATH`,
  });
  return node;
}

function hasDependencies() {
  const { dependencies, devDependencies } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  // npm writes .package-lock.json last, so an interrupted install lacks it.
  const wanted = [".package-lock.json", ...Object.keys({ ...dependencies, ...devDependencies })];
  return wanted.every((name) => existsSync(join(root, "node_modules", name)));
}

/** In a checkout, `--script FILE` gives the benchmark and the like the same set-up as the CLI. */
function entryArguments() {
  const args = process.argv.slice(2);
  return fromSource && args[0] === "--script" ? args.slice(1) : [main, ...args];
}

async function launch() {
  const node = await findNode();
  const env = { ...process.env };
  if (node !== process.execPath) env.PATH = `${dirname(node)}${delimiter}${env.PATH}`;
  if (fromSource && !hasDependencies()) {
    const args = ["install", "--no-save", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"];
    const failure = await runInstaller("Installing npm dependencies…", "npm", args, { cwd: root, env });
    if (failure) throw new Error(`\`npm install\` failed in ${root} (${failure}).`);
  }
  const inherited = (env.NODE_OPTIONS ?? "").replaceAll(SOURCE_CONDITION, "");
  env.NODE_OPTIONS = `${inherited} ${fromSource ? SOURCE_CONDITION : ""}`.trim();
  // The channel carries nothing. It closes if this process is killed, which tells the CLI to stop.
  child = spawn(node, entryArguments(), { env, stdio: ["inherit", "inherit", "inherit", "ipc"] });
  const [code, signal] = await once(child, "exit");
  child = undefined;
  return code ?? exitCodeFor(signal);
}

/** @param {NodeJS.Signals} signal */
const forward = (signal) => (child ? child.kill(signal) : process.exit(exitCodeFor(signal)));
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, forward);

// npx runs us through a shell, which dies of a signal and does not pass it on.
if (/^\W?levelset\b[^&]*$/.test(process.env.npm_lifecycle_script ?? "")) {
  const shell = process.ppid;
  setInterval(() => process.ppid === shell || forward("SIGTERM"), 500).unref();
}

try {
  process.exitCode = await launch();
} catch (error) {
  console.error(`error: ${error instanceof Error ? error.message : error}`);
  process.exitCode = 1;
}
