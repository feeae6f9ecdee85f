import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { runInChild } from "../../lib/hosts/polling/isolation.ts";
import { serveQueue } from "../../lib/hosts/standalone/channel.ts";
import { termOf } from "../../lib/hosts/standalone/term.ts";
import { MemoryWorkQueue } from "../../lib/queue/memory-work-queue.ts";
import { keyOf } from "../support/held-runs.ts";
import { scratchDirectory } from "../support/processes.ts";

/** What a worker does whose term ran out while its code blocked, and which was meanwhile sent these. */
async function afterBlocking(terms) {
  const child = fork(new URL("../support/term-follower.ts", import.meta.url), {
    stdio: ["pipe", "inherit", "inherit", "ipc"],
  });
  const said = [];
  child.on("message", (message) => said.push(message));
  const closed = once(child, "close");
  child.send({ term: termOf(0) });
  await once(child, "message");
  for (const term of terms) await new Promise((resolve) => child.send({ term }, resolve));
  child.stdin.end();
  const [, signal] = await closed;
  return [said.at(-1), signal];
}

test("a worker whose code blocked past its term goes on only if the leader has renewed it", async () => {
  assert.deepEqual(await Promise.all([afterBlocking([termOf(0), termOf(600_000)]), afterBlocking([termOf(0)])]), [
    ["acted after a lapse", null],
    ["blocking", "SIGKILL"],
  ]);
});

test("a dead worker's isolated key stays locked while its child ends, whichever of its messages says so", async () => {
  const queue = new MemoryWorkQueue();
  const message = (name, crashes) => ({ key: keyOf(name), attempt: 0, crashes });
  await queue.add([message("isolated"), message("isolated", 1), message("shared")]);
  const child = Object.assign(new EventEmitter(), { connected: true, send: () => child.emit("answer") });
  serveQueue(child, queue, () => {});
  child.emit("message", { id: 1, call: { verb: "lease", most: 10, seconds: 45 } });
  await once(child, "answer");
  child.emit("close");
  assert.deepEqual(
    (await queue.lease(10, 45)).map(({ message }) => message.key.name),
    ["shared"],
  );
});

test("a child process that ends or hangs before its run begins is no crash of its key", async (t) => {
  const { argv } = process;
  t.after(() => Object.assign(process, { argv }));
  const dir = scratchDirectory(t);
  const log = { error: t.mock.fn() };
  const run = (name, code, ms = 600_000) => {
    writeFileSync(join(dir, name), code);
    process.argv = [argv[0], join(dir, name)];
    return runInChild({ message: { key: keyOf("a"), attempt: 0 }, endAt: Date.now() + ms }, log);
  };
  const results = await Promise.all([
    run("ends.js", "process.exit(3)"),
    run("hangs.js", "setInterval(() => {}, 1000)", 100),
    run("crashes.js", "process.send({ began: true }, () => process.exit(3))"),
  ]);
  assert.deepEqual(results, ["interrupted", "interrupted", "crashed"]);
  assert.match(log.error.mock.calls.map((call) => call.arguments[0]).join(), /could not start.*exited with code 3/);
});
