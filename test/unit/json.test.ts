import assert from "node:assert/strict";
import { test } from "node:test";
import { deepCopy } from "../../lib/model/json.ts";

test("a deep copy is equal to its original, and shares nothing with it", () => {
  const make = () => ({
    list: [{ size: 2n ** 60n }, null],
    when: new Date(0),
    ...JSON.parse('{"__proto__":{"polluted":true}}'),
  });
  const original = make();
  const copy = deepCopy(original);
  assert.deepEqual(copy, original);
  copy.list[0].size = 1;
  copy.when.setTime(1);
  Object.getOwnPropertyDescriptor(copy, "__proto__").value.polluted = false;
  assert.deepEqual(original, make());
});
