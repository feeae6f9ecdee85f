import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "levelset/testing";
import { holdEntry } from "../../lib/schedule/invocations.ts";
import { Invocation } from "../../lib/worker/invocation.ts";
import { heartbeatWith, heldRuns, keyOf } from "../support/held-runs.ts";

let ids = 0;
const delivery = (key, message, more) => ({
  message: { key: keyOf(...[key].flat()), attempt: 0, ...message },
  ...{ receipt: String(ids++), count: 1, waitedMs: 0, expiresAt: Infinity, ...more },
});

function lambda({ lostLeases = false, timersFail = false, ...options } = {}) {
  const sent = { now: [], later: [], leases: [] };
  const keep = (list) => async (messages) => list.push(...messages) && new Map();
  const queue = {
    add: async (messages) => (await keep(sent.now)(messages)) || new Map(),
    addLater: timersFail ? async () => new Map([[0, new Error("away")]]) : keep(sent.later),
    acknowledge: async () => {},
    async extend(_deliveries, seconds) {
      sent.leases.push(seconds);
      return lostLeases ? undefined : Date.now() + seconds * 1000;
    },
  };
  const annotations = {};
  const runs = heldRuns(queue, { heartbeat: heartbeatWith(annotations), mustEndBy() {}, ...options });
  const invoke = async (...deliveries) => (await new Invocation(runs.runtime, `id${ids++}`).handle(deliveries)).failed;
  return { ...runs, sent, annotations, invoke };
}

const RETRY = { outcome: "failed", next: { after: 1, attempt: 1 } };

test("when a folded run's timer cannot be sent, all of its messages return", async () => {
  const deliveries = [delivery("a"), delivery("a")];
  assert.deepEqual(await lambda({ timersFail: true, ending: RETRY }).invoke(...deliveries), deliveries);
});

test("a delivery that was throttled runs beside others on a new lease, and not at all without one", async () => {
  const throttled = [delivery(["a", "shop", "patient"], {}, { count: 2, expiresAt: 0 }), delivery("b")];
  const kept = lambda({ ending: {} });
  assert.deepEqual(await kept.invoke(...throttled), []);
  assert.deepEqual([kept.names(), kept.sent.leases], [["a", "b"], [620]]);
  const lost = lambda({ ending: {}, lostLeases: true });
  assert.deepEqual(await lost.invoke(...throttled), [throttled[0]]);
  assert.deepEqual(lost.names(), ["b"]);
});

test("a quick controller's lease is cut to its own deadline, so that a slow one does not lengthen its recovery", async () => {
  const { invoke, sent } = lambda({ ending: {} });
  await invoke(delivery("a"));
  assert.deepEqual(sent.leases, [45]);
});

test("after two deaths a key runs alone, and only a death there counts against it", async (t) => {
  const { invoke, sent, names, start, endAll } = lambda();
  t.after(endAll);
  const again = (count) =>
    delivery(
      "a",
      sent.now.findLast(({ key }) => key.name === "a"),
      { count },
    );
  const crashes = () => again().message.crashes;
  await invoke(delivery("a", {}, { count: 3 }));
  for (let throttles = 0; throttles < 5; throttles++) await invoke(again(2));
  assert.deepEqual([crashes(), names()], [0, []]);

  // This invocation does not end, as if its process had died.
  void invoke(again(1), delivery("b"));
  await start("a");
  assert.deepEqual([names(), sent.now.at(-1).key.name], [["a"], "b"]);
  await invoke(again(2));
  assert.equal(crashes(), 1);
  await invoke(again(2));
  assert.equal(crashes(), 1);
});

test("a change that arrives with a key's third crash is not swallowed by ReconcileCrashed", async () => {
  const ending = { outcome: "crashed", next: { after: 1800, attempt: 0 } };
  const { invoke, sent } = lambda({ ending, heartbeat: { read: async () => undefined, write: async () => undefined } });
  await invoke(delivery("a", { crashes: 2 }, { count: 2 }), delivery("a"));
  assert.deepEqual(
    sent.now.map(({ crashes }) => crashes),
    [3, undefined],
  );
  await invoke(...sent.now.map((message) => delivery("a", message)));
  const [{ due, crashes }] = sent.later;
  assert.ok(due - Date.now() <= 2000 && crashes === 2);
});

test("nor is that change lost where its key must make room for an isolated one, or its lane has its share", async () => {
  const { invoke, sent, names, annotations } = lambda({ ending: {}, cap: 2 });
  await invoke(delivery("isolated", { crashes: 0 }), delivery("a", { crashes: 3 }), delivery("a"));
  assert.equal(sent.now[0].crashes, 2);
  Object.assign(annotations, holdEntry("another", ["usual/shop"], Date.now() + 600_000));
  await invoke(delivery("skipped", { crashes: 3, slow: true }), delivery("refused", { slow: true }));
  assert.deepEqual(names(), ["isolated", "skipped"]);
});

test("crashes are counted where the functions may read the heartbeat Lease but not write it", async () => {
  const { invoke, sent } = lambda({ heartbeat: { read: async () => ({}), write: async () => undefined } });
  await invoke(delivery("a", { crashes: 0 }, { count: 2 }));
  assert.equal(sent.now[0].crashes, 1);
});

test("an isolated key whose object cannot be read keeps its count", async () => {
  const { invoke, sent } = lambda({ ending: { ...RETRY, uid: undefined } });
  await invoke(delivery("a", { crashes: 2 }));
  assert.equal(sent.later[0].crashes, 2);
});

test("a slow lane leaves one invocation free, also of keys that were sent before it was known to be slow", async () => {
  const { invoke, start, end, told, names, annotations } = lambda({ cap: 3 });
  const first = invoke(delivery("a"));
  await until("its lane to count as slow", () => Object.keys(annotations).length === 2);
  const second = invoke(delivery("b", { slow: true }));
  await start("b");
  await invoke(delivery("flagged", { slow: true }));
  const third = invoke(
    delivery("earlier", {}, { waitedMs: 9000 }),
    delivery(["bystander", "other"], {}, { waitedMs: 9000 }),
  );
  await start("bystander");
  assert.deepEqual(
    told.flatMap(({ refused }) => refused.map(({ key }) => key.name)),
    ["flagged", "earlier"],
  );
  for (const name of names()) end(name);
  await Promise.all([first, second, third]);
  assert.match(Object.keys(annotations).join(), /^slow\.levelset\.dev\/\w+$/);
});

test("a slow lane's retries leave one invocation of its share to its edits, and that takes none from other lanes", async (t) => {
  const { invoke, told, names, endAll } = lambda({ cap: 10 });
  t.after(endAll);
  const retry = (name) => delivery(name, { slow: true, cause: "retry" });
  /** Resolves once the invocation has ended, or has started a run. */
  async function offer(...deliveries) {
    const before = names().length;
    let hasEnded = false;
    void invoke(...deliveries).then(() => (hasEnded = true));
    await until("a run or a refusal", () => hasEnded || names().length > before);
  }
  for (let index = 0; index < 9; index++) await offer(retry(`r${index}`));
  await offer(retry("beside"), delivery("edited", { slow: true }));
  await offer(delivery("second", { slow: true }));
  assert.deepEqual(names().slice(7), ["r7", "edited"]);
  assert.deepEqual(
    told.flatMap(({ refused }) => refused.map(({ key }) => key.name)),
    ["r8", "beside", "second"],
  );
});
