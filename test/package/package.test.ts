import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { findPrograms } from "levelset/testing";
import { scratchDirectory } from "../support/processes.ts";
import { checkout, runCommand, startCommand, userEnv } from "../support/terminal.ts";
import { followTutorial } from "./tutorial.ts";

/** A user whose default Node is 20, whose kubectl matches the cluster, and whose own kubeconfig is a trap. */
async function oldMachine(dir) {
  const { node } = await findPrograms({
    programs: ["node"],
    packages: ["nodejs=20"],
    accepts: (path) => execFileSync(path, ["--version"], { encoding: "utf8" }).startsWith("v20."),
  });
  mkdirSync(join(dir, "bin"));
  for (const name of ["node", "npm", "npx"]) symlinkSync(join(dirname(node), name), join(dir, "bin", name));
  writeFileSync(join(dir, "kubeconfig"), "not a kubeconfig");
  const env = userEnv({ KUBECONFIG: join(dir, "kubeconfig"), KUBECACHEDIR: join(dir, "kube-cache") });
  return { ...env, PATH: `${join(dir, "bin")}:${env.PATH}` };
}

/** A repository of the files as they are now, so that uncommitted work is tested too. */
function cloneInto(dir) {
  const listed = execFileSync("git", ["ls-files", "-z", "-co", "--exclude-standard"], {
    cwd: checkout,
    encoding: "utf8",
  });
  for (const file of listed.split("\0").filter((file) => file && existsSync(join(checkout, file)))) {
    cpSync(join(checkout, file), join(dir, file));
  }
  const identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"];
  for (const args of [["init"], ["add", "."], ["commit", "--no-verify", "-m", "Snapshot"]]) {
    execFileSync("git", [...identity, ...args], { cwd: dir, stdio: "ignore" });
  }
  return dir;
}

test("where the default Node is 20, outside the checkout", async (t) => {
  const scratch = scratchDirectory(t);
  const env = await oldMachine(scratch);
  const clone = cloneInto(join(scratch, "clone"));
  const run = (cwd, line, code = 0) => runCommand(t, line.split(" "), { cwd, env }, code);
  assert.match(await run(scratch, "node --version"), /^v20\./);

  async function folderWith(name, ...sources) {
    const dir = join(scratch, name);
    mkdirSync(dir);
    // Without it, npm would install into the nearest folder above that has a node_modules.
    writeFileSync(join(dir, "package.json"), "{}");
    // The result must not depend on what was published today.
    cpSync(join(checkout, "package-lock.json"), join(dir, "package-lock.json"));
    await runCommand(t, ["npm", "install", ...sources], { cwd: dir, env });
    return dir;
  }

  await t.test("npm start on a fresh clone sets itself up, plays the demo, and stops on SIGTERM", async (t) => {
    const dev = startCommand(t, ["npm", "start"], { cwd: clone, env });
    await dev.prints(/Installing npm dependencies[\s\S]*^Ready/m);
    const [, outcome] = await dev.prints(/The demo is over: (.*?)\./);
    assert.match(outcome, process.env.CI ? /^\d+ played$/ : /^\d+ played(, \d+ skipped)?$/, dev.output);
    assert.equal(await dev.end("SIGTERM"), 0);
    assert.equal(await run(clone, "git status --short"), "");
  });

  await run(clone, `npm pack --pack-destination=${scratch}`);
  const { version, devDependencies } = JSON.parse(readFileSync(join(clone, "package.json"), "utf8"));
  const compiler = ["typescript", "@types/node", "pg", "@types/pg"].map((name) => `${name}@${devDependencies[name]}`);
  const home = await folderWith("from-tarball", join(scratch, `levelset-${version}.tgz`));

  await t.test("from the tarball, npx levelset dev runs the shipped operator, and stops on SIGTERM", async (t) => {
    const dev = startCommand(t, "npx levelset dev --dir state --no-demo --no-kafka".split(" "), { cwd: home, env });
    await dev.prints(/^Ready: operator levelset /m);
    const trigger = {
      apiVersion: "eventing.knative.dev/v1",
      kind: "Trigger",
      metadata: { name: "lonely" },
      spec: { subscriber: { uri: "http://example.com" } },
    };
    writeFileSync(join(home, "trigger.json"), JSON.stringify(trigger));
    await run(home, "kubectl --kubeconfig=state/kubeconfig apply -f trigger.json");
    await dev.prints(/Trigger\/lonely +\w+ +BrokerDoesNotExist/);
    await dev.end("SIGTERM");
    assert.match(dev.output, /Stopped\.\n/);
  });

  await t.test("a new project starts, tests, type-checks and packages as the tutorial says", async (t) => {
    const project = await followTutorial(t, home, env);
    const { dependencies } = JSON.parse(readFileSync(join(project, "package.json"), "utf8"));
    assert.equal(dependencies.levelset, `file:vendor/levelset-${version}.tgz`);
    const [theirs, ours] = [project, checkout].map((dir) =>
      JSON.parse(readFileSync(join(dir, "package-lock.json"), "utf8")),
    );
    const versionIn = ({ packages }, name) => packages[`node_modules/${name}`]?.version;
    assert.equal(theirs.name, "sites");
    assert.equal(versionIn(theirs, "@aws-sdk/core"), versionIn(ours, "@aws-sdk/core"));
    assert.equal(versionIn(theirs, "@platformatic/kafka"), undefined);
    assert.ok(existsSync(join(project, ".serverless/cloudformation-template-update-stack.json")));

    await t.test("the example in docs/guides/faults.md runs there, and its types resolve", async (t) => {
      const manual = readFileSync(join(checkout, "docs/guides/faults.md"), "utf8");
      const [, file, code] = /^```ts title="(.+)"\n([\s\S]*?)^```$/m.exec(manual);
      writeFileSync(join(project, file), code);
      await run(project, "npx tsc");
      const command = [process.execPath, file, "--seed=1", "--stops=0", "--sequences=1", "--noise=1", "--storm=0"];
      assert.match(await runCommand(t, command, { cwd: project, env }), /^3 passed, 0 failed$/m);
    });

    const page = join(project, "functions/page.ts");
    writeFileSync(page, readFileSync(page, "utf8").replace("reads: [Site],", "").replace("spec.text", "spec.txt"));
    assert.match(await run(project, "npx tsc", 2), /not assignable[\s\S]*Property 'txt' does not exist/);
    assert.match(await run(home, "npx levelset init sites", 1), /sites already has .*Nothing was written/);
  });

  await t.test("from a git URL, init makes the other examples, whose tests pass and whose types resolve", async () => {
    // The projects find their dependencies in the folder above, which saves two more installs.
    const dir = await folderWith("from-git", `git+file://${clone}`, ...compiler);
    for (const template of ["database", "mirror", "postgres"]) {
      await run(dir, `npx levelset init ${template} --template ${template} --no-install`);
      await run(join(dir, template), "npm run typecheck");
      await run(join(dir, template), "npx levelset check samples");
      assert.match(await run(join(dir, template), "npm test"), /pass [1-9]/);
    }
  });

  assert.equal(readFileSync(env.KUBECONFIG, "utf8"), "not a kubeconfig");
});
