import assert from "node:assert/strict";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { everydayFiles, ROOT, scripts, separateFolders } from "../support/suites.ts";

const filesIn = (folder) => globSync(`${folder}/**/*.test.ts`, { cwd: ROOT, exclude: ["**/node_modules"] });

test("the scripts that .ci/run calls run every test file, and none twice", () => {
  const steps = readFileSync(join(ROOT, ".ci/run"), "utf8").split("\n");
  assert.ok(steps.includes("step npm test"));
  const separate = separateFolders.flatMap((folder) => {
    assert.ok(steps.includes(`step npm run test:${folder}`), `.ci/run does not call test:${folder}`);
    assert.equal(scripts[`test:${folder}`], `${scripts.test} test/${folder}`);
    return filesIn(`test/${folder}`);
  });
  assert.deepEqual([...everydayFiles(), ...separate].sort(), filesIn("test").sort());
});
