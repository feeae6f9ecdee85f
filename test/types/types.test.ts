import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";

const root = join(import.meta.dirname, "../..");
const compile = (project) =>
  spawnSync(join(root, "node_modules/.bin/tsc"), ["-p", project], { cwd: root, encoding: "utf8" });

test("misuse of the public API does not compile, and proper use does", () => {
  const tsc = compile("test/types");
  assert.equal(tsc.status, 0, tsc.stdout + tsc.stderr);
});

test("the compiler says where to declare a kind", () => {
  const advice = compile("test/types/undeclared").stdout.match(
    /(?<=Property '"Add this kind to the controller's )\w+/g,
  );
  assert.deepEqual(advice, ["reads", "owns", "patches"]);
});
