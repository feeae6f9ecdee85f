import assert from "node:assert/strict";
import { test } from "node:test";
import { markRootCauses } from "../../lib/cli/why/root-cause.ts";

function causesWith(reason) {
  const read = { relation: "reads", kind: "Deployment", name: "web", status: "Unknown", children: [] };
  const message = "The API server refused Deployment web.";
  const top = { kind: "Site", name: "shop", status: "False", reason, message, children: [read] };
  return markRootCauses(top).map(({ name }) => name);
}

test("a refused write is the fault of the object that asked for it, however unwell its target is", () => {
  for (const reason of ["PatchRefused", "ChildRefused", "ImmutableField"])
    assert.deepEqual(causesWith(reason), ["shop"]);
  assert.deepEqual(causesWith("ReasonOfTheAuthor"), ["web"]);
});
