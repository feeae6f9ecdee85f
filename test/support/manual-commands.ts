// Checks the command lines in the manual with each program's own parser. None is run against a cluster or AWS.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import oslsCommands from "osls/lib/cli/commands-schema/aws-service.js";
import shipped from "../../functions/operator.ts";
import { parseAllowances } from "../../infra/deploy/target.ts";
import { createProgram } from "../../lib/cli/program.ts";
import { findKubernetesPrograms } from "../../lib/dev/kubernetes-programs.ts";
import { valuesFiles } from "../../lib/manifests/chart/values.ts";
import { PARTS } from "../../lib/manifests/installation.ts";
import { choose } from "../../lib/model/operator.ts";
import { parseFlags } from "../../lib/testing/faults/flags.ts";
import { keycloak } from "../faults/keycloak.ts";
import { helmIn } from "./helm.ts";
import { root } from "./manual.ts";

const run = promisify(execFile);
const { kubectl } = await findKubernetesPrograms();
const { scripts } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));

/** Values that a command looks at only after the parser has passed them. */
function checkValues(command, { only, controllers, allow }) {
  if (command === "deploy") parseAllowances(allow);
  if (command !== "manifests") return;
  for (const part of only?.split(",") ?? []) assert.ok(PARTS.includes(part), `--only does not take ${part}`);
  if (controllers) choose(shipped, controllers.split(","));
}

/** Throws what `levelset` would say of these arguments. Returns the command's name and options, and does not run it. */
export function parseLevelset(args) {
  const program = createProgram();
  let parsed = [];
  for (const command of [program, ...program.commands]) command.exitOverride().configureOutput({ writeErr() {} });
  for (const command of program.commands) {
    // Some commands pass unknown flags on to another program, which would hide a misspelt one.
    if (command.name() !== "test") command.allowUnknownOption(false).allowExcessArguments(false);
    command.action(() => {
      parsed = [command.name(), command.opts()];
    });
  }
  program.parse(args, { from: "user" });
  return parsed;
}

const flagsIn = (args) => args.filter((arg) => arg.startsWith("--")).map((arg) => arg.slice(2).split("=")[0]);

function checkTestFlags(args) {
  for (const flag of flagsIn(args)) assert.ok(process.allowedNodeEnvironmentFlags.has(flag), `node has no --${flag}`);
}

/** Real Helm, with a chart that has the shipped operator's values and their schema, but no templates to slow it. */
export function valuesCheckerIn(dir) {
  const chart = join(dir, "values-only");
  mkdirSync(chart, { recursive: true });
  const files = {
    "Chart.yaml": "apiVersion: v2\nname: x\nversion: 1.0.0\n",
    ...valuesFiles(shipped, "example.com/x:1"),
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(chart, name), text);
  return (flags, values) => helmIn(dir)(["template", chart, ...flags], values);
}

/** Returns a function that rejects if a shell script has a command that is wrong, or that nothing here can check. */
export function shellCheckerIn(dir, checkChartValues) {
  const env = { HOME: dir, KUBECONFIG: join(dir, "no-kubeconfig"), PATH: join(dir, "no-programs") };
  const withArguments = {
    start: (args) => programs.levelset(["dev", ...args]),
    test: checkTestFlags,
    deploy: (args) => programs.levelset(["deploy", ...args]),
    package: (args) => programs.levelset(["package", ...args]),
    rehearse: (args) => programs.levelset(["rehearse", ...args]),
    faults: (args) => parseFlags(args, { stories: [keycloak] }),
    simulate: (args) => run(process.execPath, [join(root, "test/simulation/main.ts"), ...args, "--schedules=1"]),
  };
  const programs = {
    cd: (args) => assert.equal(args.length, 1, "cd takes one folder"),
    levelset: (args) => checkValues(...parseLevelset(args)),
    // With --help, these two parse their command and flags, and do nothing else.
    kubectl: (args) => run(kubectl, [...args, "--help"], { env }),
    async helm(args) {
      await helmIn(dir)([...args, "--help"]);
      const sets = args.filter((arg, at) => arg.startsWith("--set") || /^--set[\w-]*$/.test(args[at - 1]));
      if (sets.length > 0) await checkChartValues(sets);
    },
    osls([name, ...args]) {
      assert.ok(oslsCommands.has(name), `osls has no command ${name}`);
      for (const flag of flagsIn(args)) assert.ok(oslsCommands.get(name).options[flag], `osls has no --${flag}`);
    },
    node([file, ...args]) {
      assert.equal(file, "test/faults.ts", `Nothing checks node ${file}`);
      parseFlags(args, { stories: [{ name: "site" }] });
    },
    npx: (words) => check(words),
    npm(words) {
      const [script, dashes, ...args] = words[0] === "run" ? words.slice(1) : words;
      assert.ok(words[0] === "run" || ["start", "test"].includes(script), `Nothing checks npm ${script}`);
      assert.ok(script in scripts, `package.json has no script ${script}`);
      if (dashes === undefined) return;
      assert.equal(dashes, "--", "npm keeps what comes before -- for itself");
      assert.ok(withArguments[script], `Nothing checks the arguments of npm run ${script}`);
      return withArguments[script](args);
    },
  };

  async function check([program, ...args]) {
    assert.ok(programs[program], `Nothing checks ${program}`);
    await programs[program](args);
  }

  // A real shell deals with quotes, pipes and comments. It finds no program, only functions that print their words.
  const printers = Object.keys(programs).map((name) => `${name}() { (IFS='\t'; printf '%s\\n' "${name}\t$*" >&3); }\n`);
  const checked = new Map();
  return async (script) => {
    const { stdout, stderr } = await run("/bin/sh", ["-c", `exec 3>&1\n${printers.join("")}${script}`], {
      cwd: dir,
      env,
    });
    assert.ok(stderr === "", stderr);
    for (const line of stdout.split("\n").filter(Boolean)) {
      await (checked.get(line) ?? checked.set(line, check(line.trimEnd().split("\t"))).get(line));
    }
  };
}
