import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { digest, namesOf } from "../../lib/model/names.ts";
import { ABSENT, formatReadSet } from "../../lib/model/read-set.ts";
import { Children } from "../../lib/relay/children.ts";
import { Handled } from "../../lib/relay/handled.ts";
import { OnDemand } from "../../lib/relay/on-demand.ts";
import { Readers } from "../../lib/relay/readers.ts";
import { RecentChanges } from "../../lib/relay/recent-changes.ts";
import { StatusRepairs } from "../../lib/relay/status-repairs.ts";
import { conditionKeysOf, statusChange, statusWritersOf } from "../../lib/relay/status-writers.ts";
import { scripted } from "../support/scripted.ts";

const names = namesOf("probes");
const { controller } = scripted();
const KEY = "probe/shop/p";
const OWNER = digest("probe/p");
const read = (name, more) => ({ apiVersion: "v1", kind: "Secret", namespace: "shop", name, ...more });
const change = (type, name, more, owners = []) => ({
  kind: "Secret",
  type,
  owners,
  metadata: { namespace: "shop", name, resourceVersion: "5", ...more },
});
const entry = (manager, second, status, operation = "Update") => ({
  manager,
  operation,
  time: new Date(second * 1000).toISOString(),
  fieldsV1: { "f:status": status },
});

test("a selector and the children wake only for their own objects", () => {
  const readers = new Readers();
  const reads = [read("", { labels: { a: "1", b: "2" } }), read("", { owned: true })];
  for (const each of reads) readers.add(KEY, each);
  const wakes = (...given) => readers.of(change("MODIFIED", "x", ...given)).has(KEY);
  assert.equal(wakes({ labels: { a: "1", b: "2", c: "3" } }), true);
  assert.equal(wakes({ labels: { a: "1" } }), false);
  assert.equal(wakes({ labels: { a: "1", b: "2" }, namespace: "other" }), false);
  assert.equal(wakes({}, [OWNER]), true);
  assert.equal(wakes({}, [digest("probe/q")]), false);
  assert.equal(wakes({ namespace: "other" }, [OWNER]), false);
  for (const each of reads) readers.remove(KEY, each);
  assert.deepEqual(readers.ofKind("Secret"), []);
});

test("a child wakes its owner for all but the owner's own creation and apply", () => {
  const children = new Children(names);
  const see = (type, second, labels = { [names.ownerLabel]: OWNER }) =>
    children.see(type, { uid: "c", labels, managedFields: [entry(names.fieldManager, second, {}, "Apply")] });
  assert.deepEqual(see("ADDED", 1), []);
  assert.deepEqual(see("MODIFIED", 1), [OWNER]);
  assert.deepEqual(see("MODIFIED", 2), []);
  assert.deepEqual(see("MODIFIED", 1), [OWNER], "an old copy");
  assert.deepEqual(see("MODIFIED", 1, {}), [OWNER], "the label is removed");
  assert.deepEqual(see("MODIFIED", 3), [OWNER], "an adoption");
  assert.deepEqual(see("DELETED", 4), [OWNER]);
});

/** What the relay makes of an object's second version, when `between` happens after its first. */
function secondVersion(metadata, between = () => {}, first = {}) {
  const recent = new RecentChanges();
  recent.changed(change("ADDED", "old"));
  const index = {
    add() {},
    remove() {},
    now: () => recent.now,
    mayHaveChanged: (...given) => recent.mayHaveChanged(...given),
  };
  const handled = new Handled(controller, names, {}, index);
  const object = { namespace: "shop", name: "p", uid: "u", generation: 1 };
  handled.see(KEY, { ...object, resourceVersion: "1", ...first });
  between(recent, handled);
  return handled.see(KEY, { ...object, resourceVersion: "2", ...metadata });
}
const recording = (reads, after = "1") => ({
  annotations: { [names.readSetAnnotation(controller)]: formatReadSet("u", reads, { after }) },
});

for (const [claim, reads, event, expected] of [
  ["a change before the wake-up", [read("old")], change("ADDED", "other"), "same"],
  ["a change that the run saw", [read("a", { version: "5" })], change("MODIFIED", "a"), "same"],
  ["a deletion that the run saw", [read("a", { version: ABSENT })], change("DELETED", "a"), "same"],
  ["a change that it missed", [read("a", { version: "4" })], change("MODIFIED", "a"), "stale"],
  ["an arrival that it missed", [read("a", { version: ABSENT, existence: true })], change("ADDED", "a"), "stale"],
  ["a deletion that it missed", [read("a", { version: "5" })], change("DELETED", "a"), "stale"],
  ["a change with no version to compare", [read("a")], change("MODIFIED", "a"), "stale"],
  ["a change within a list", [read("")], change("ADDED", "a"), "stale"],
  [
    "an arrival in a selector",
    [read("", { labels: { a: "1" } })],
    change("ADDED", "a", { labels: { a: "1" } }),
    "stale",
  ],
  ["an arrival beside a selector", [read("", { labels: { a: "1" } })], change("ADDED", "a"), "same"],
  ["the run's new child", [read("", { owned: true })], change("ADDED", "a"), "same"],
  ["an edit of its child", [read("", { owned: true })], change("MODIFIED", "a", {}, [OWNER]), "stale"],
]) {
  test(`after ${claim}, a new read set is ${expected}`, () => {
    assert.equal(
      secondVersion(recording(reads), (recent) => recent.changed(event)),
      expected,
    );
  });
}

test("a change while the key still waited in the relay costs no second run, and one after it was sent does", () => {
  const missed = change("MODIFIED", "a");
  const after = (...steps) =>
    secondVersion(recording([read("a")]), (recent, handled) => {
      for (const step of steps) step === "sent" ? handled.willRun(KEY) : recent.changed(step);
    });
  assert.deepEqual([after(missed, "sent"), after("sent", missed)], ["same", "stale"]);
});

test("a new read set wakes after a gap in a watch, and when no run wrote it", () => {
  assert.equal(
    secondVersion(recording([read("a")]), (recent) => recent.listed("Secret")),
    "stale",
  );
  assert.equal(secondVersion(recording([read("a")], "0")), "changed");
  assert.equal(secondVersion({}, undefined, recording([read("a")])), "changed");
});

test("our finalizer wakes its object when it is removed, and not when it is added", () => {
  const finalizers = [names.finalizer(controller)];
  assert.equal(secondVersion({ finalizers }), "same");
  assert.equal(secondVersion({}, undefined, { finalizers }), "changed");
  assert.equal(secondVersion({ finalizers: ["example.com/other"] }), "changed");
});

test("managed fields tell who changed status", () => {
  const owning = (type) => ({ "f:conditions": { [`k:{"type":"${type}"}`]: { "f:status": {} } } });
  const whole = { "f:conditions": {}, "f:observedGeneration": {} };
  const [list, rest] = [{ "f:conditions": {} }, { "f:observedGeneration": {} }];
  const us = (second, status) => entry(names.fieldManager, second, status);
  const writers = (managedFields) =>
    statusWritersOf({ managedFields }, names.fieldManager, conditionKeysOf(controller));
  for (const [claim, before, after, expected] of [
    ["our write", [us(1, whole)], [us(2, rest)], undefined],
    ["our repair", [us(1, rest), entry("x", 1, list)], [us(1, whole)], undefined],
    ["an erasure", [us(1, whole)], [], "overwritten"],
    ["an overwrite", [us(1, whole)], [us(1, rest), entry("x", 2, list)], "overwritten"],
    ["another operator's write", [us(1, whole)], [us(1, rest), entry("levelset-b", 1, list)], undefined],
    ["their own condition", [us(1, rest)], [us(1, rest), entry("x", 2, owning("Scanned"))], undefined],
    ["an edit of a restored Ready", [entry("x", 2, owning("Ready"))], [entry("x", 2, owning("Ready"))], "edited"],
    ["an erasure of a restored status", [entry("x", 2, whole)], [], "edited"],
  ]) {
    assert.equal(statusChange(writers(before), writers(after)), expected, claim);
  }
});

test("a status that keeps being overwritten is repaired ever more slowly, and at once again after peace", (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  let wakes = 0;
  const repairs = new StatusRepairs(() => wakes++);
  const wakesAfter = (seconds) => {
    repairs.request(KEY, "overwritten");
    t.mock.timers.tick(seconds * 1000);
    return wakes;
  };
  assert.deepEqual([0, 0, 0, 0, 0, 29].map(wakesAfter), [1, 2, 3, 4, 5, 5]);
  assert.match(repairs.problems()[0], /overwriting the status of probe\/shop\/p/);
  assert.deepEqual([1, 59, 1].map(wakesAfter), [6, 6, 7]);
  t.mock.timers.tick(60_000);
  assert.equal(wakesAfter(0), 8);
});

test("a namespace that names hundreds of kinds takes no watch or look-up from another", async (t) => {
  t.mock.timers.enable({ apis: ["setInterval"] });
  const started = [];
  const onDemand = new OnDemand({ discover: async (type) => type }, ({ kind }) => {
    started.push(kind);
    return () => {};
  });
  const round = async () => {
    await nextTurn();
    t.mock.timers.tick(2000);
    await nextTurn();
  };
  const demand = (kind, home) => onDemand.add({ apiVersion: "a.io/v1", kind }, home);
  for (let index = 0; index < 500; index++) demand(`Greedy${index}`, "greedy");
  demand("Early", "modest");
  await round();
  assert.ok(started.includes("Early"));
  await round();
  assert.equal(started.length, 50);
  demand("Late", "modest");
  await round();
  assert.deepEqual(started.slice(50), ["Late"]);
});
