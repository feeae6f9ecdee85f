import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, test } from "node:test";
import { promisify } from "node:util";
import { onFreePort } from "../../lib/dev/ports.ts";
import { startProcess } from "../../lib/dev/process.ts";
import { eventually, isAlive, scratchDirectory } from "../support/processes.ts";

const moduleUrl = (name) => JSON.stringify(import.meta.resolve(`../../lib/dev/${name}`));

/** A machine whose PATH holds nothing but the given shell scripts. */
function machine(t, scripts = {}) {
  const dir = scratchDirectory(t);
  mkdirSync(join(dir, "bin"));
  for (const [name, body] of Object.entries(scripts)) {
    writeFileSync(join(dir, "bin", name), `#!/bin/sh\nPATH=/usr/bin:/bin\n${body}`, { mode: 0o755 });
  }
  const env = { PATH: join(dir, "bin"), LEVELSET_CACHE: join(dir, "cache"), DIR: dir };
  const find = (extra = "") => {
    const script = `import { findPrograms } from ${moduleUrl("programs.js")};
      console.log((await findPrograms({ programs: ["tool"], packages: ["tools=2"], ${extra} })).tool);`;
    return promisify(execFile)(process.execPath, ["--input-type=module", "-e", script], { env });
  };
  return { dir, env, find, installs: () => readFileSync(join(dir, "installs"), "utf8").trim().split("\n") };
}

// Stands in for `micromamba create --yes --prefix DIR …`. It waits while the file `hold` exists.
const installer = `mkdir -p "$4/bin"; echo "$*" >> "$DIR/installs"
  while [ -e "$DIR/hold" ]; do sleep 0.1; done
  [ ! -e "$DIR/offline" ] && touch "$4/bin/tool" && chmod +x "$4/bin/tool"`;

describe("finding programs", { concurrency: true }, () => {
  test("one on PATH is used, unless it is turned down", async (t) => {
    const { dir, find } = machine(t, { tool: "", conda: installer });
    assert.equal((await find()).stdout.trim(), join(dir, "bin/tool"));
    assert.ok(!existsSync(join(dir, "cache")));
    assert.ok((await find("accepts: () => false")).stdout.startsWith(join(dir, "cache")));
  });

  test("with no installer, the error says what to install", async (t) => {
    await assert.rejects(machine(t).find(), /Cannot find tool\. Put tool on PATH, or install micromamba.*tools=2/);
  });

  test("processes that ask at once share one install, from conda-forge alone", async (t) => {
    const { dir, find, installs } = machine(t, { micromamba: installer });
    writeFileSync(join(dir, "hold"), "");
    const asking = [find(), find(), find()];
    let waiting = 0;
    for (const { child } of asking) child.stderr.on("data", (text) => /Waiting for another/.test(text) && waiting++);
    // The one that installs may have waited too, if they all announced themselves at once.
    await eventually(() => waiting >= 2);
    rmSync(join(dir, "hold"));
    assert.equal(new Set((await Promise.all(asking)).map(({ stdout }) => stdout)).size, 1);
    assert.equal(installs().length, 1);
    assert.match(installs()[0], /--override-channels --channel conda-forge tools=2$/);
  });

  test("an install prints one line, and the installer's output only if it fails", async (t) => {
    const { dir, find } = machine(t, { micromamba: `seq 200; echo "no such package" >&2; ${installer}` });
    writeFileSync(join(dir, "offline"), "");
    await assert.rejects(find(), ({ stderr }) => /^200$/m.test(stderr) && /^no such package$/m.test(stderr));
    rmSync(join(dir, "offline"));
    const { stdout, stderr } = await find();
    assert.equal(stderr, "Installing tools=2 from conda-forge. This happens once.\n");
    assert.match(stdout, /^.*tool\n$/);
  });

  test("an install that failed or was killed is done again, and cleared away", async (t) => {
    const { dir, find, installs } = machine(t, { mamba: installer });
    writeFileSync(join(dir, "offline"), "");
    await assert.rejects(find(), /could not install tools=2 \(exit 1\)/);

    writeFileSync(join(dir, "hold"), "");
    const killed = find();
    killed.catch(() => {});
    await eventually(() => installs().length === 2);
    killed.child.kill("SIGKILL");
    await once(killed.child, "exit");
    for (const name of ["hold", "offline"]) rmSync(join(dir, name));

    const tool = (await find()).stdout.trim();
    assert.equal(installs().length, 3);
    assert.ok(existsSync(tool));
    assert.equal(readdirSync(join(dirname(tool), "../../..")).length, 1);
  });

  test("KUBEBUILDER_ASSETS comes before PATH, and PATH supplies what it lacks", async (t) => {
    const assets = machine(t, { etcd: "", "kube-apiserver": "", kubectl: "" }).env.PATH;
    const { env } = machine(t, { etcd: "", kubectl: "", "kube-controller-manager": "" });
    const script = `console.log(JSON.stringify(await (await import(${moduleUrl("kubernetes-programs.ts")})).findKubernetesPrograms()))`;
    const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", script], {
      env: { ...env, KUBEBUILDER_ASSETS: assets },
    });
    assert.deepEqual(JSON.parse(stdout), {
      etcd: join(assets, "etcd"),
      "kube-apiserver": join(assets, "kube-apiserver"),
      "kube-controller-manager": join(env.PATH, "kube-controller-manager"),
      kubectl: join(assets, "kubectl"),
    });
  });
});

describe("servers", { concurrency: true }, () => {
  test("a server and its children end when their parent is killed", async (t) => {
    const log = join(scratchDirectory(t), "log");
    const script = `import { startProcess } from ${moduleUrl("process.ts")};
      startProcess("sh", ["-c", "sleep 300 & echo $$ $!; wait"], { log: ${JSON.stringify(log)} });`;
    const parent = spawn(process.execPath, ["--input-type=module", "-e", script]);
    const pids = (await eventually(() => readFileSync(log, "utf8").match(/\d+/g))).map(Number);
    assert.deepEqual(pids.map(isAlive), [true, true]);
    parent.kill("SIGKILL");
    await eventually(() => !pids.some(isAlive));
  });

  test("a server that fails is reported with the end of its log", async (t) => {
    const server = startProcess("sh", ["-c", "echo no such flag >&2; exit 3"], {
      log: join(scratchDirectory(t), "log"),
    });
    await assert.rejects(
      server.until(() => false),
      /sh exited with code 3\. The end of .*log:\nno such flag/,
    );
  });

  test("a lost race for a port is run again, and no other failure is", async () => {
    const ports = [];
    const won = await onFreePort(async (port) => {
      if (ports.push(port) < 3) throw new Error("bind: address already in use");
      return port;
    });
    assert.equal(won, ports[2]);
    const fails = test.mock.fn(() => Promise.reject(new Error("bad flag")));
    await assert.rejects(onFreePort(fails), /bad flag/);
    assert.equal(fails.mock.callCount(), 1);
  });
});
