import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "levelset/testing";
import { MemoryWorkQueue } from "../../lib/queue/memory-work-queue.ts";
import { containerCrashesEntry, containerCrashesIn } from "../../lib/schedule/invocations.ts";
import { Worker } from "../../lib/worker/worker.ts";
import { heartbeatWith, heldRuns, keyOf } from "../support/held-runs.ts";

const edit = (...key) => ({ key: keyOf(...key), attempt: 0 });
const many = (count, more) => Array.from({ length: count }, (_, index) => ({ ...edit(`k${index}`), ...more }));
const DONE = { outcome: "done", uid: "1", wakes: [], called: [] };

function started(t, slots, { queue = new MemoryWorkQueue(), supervision, ...options } = {}) {
  const runs = heldRuns(queue, options);
  const worker = new Worker(runs.runtime, slots, supervision && { mustEndBy() {}, ...supervision });
  t.after(() => {
    runs.endAll();
    return worker.stop();
  });
  return { ...runs, queue, worker };
}

/** A queue whose messages have each been leased this often by workers that died. */
async function afterDeaths(deaths, messages) {
  const queue = new MemoryWorkQueue();
  await queue.add(messages);
  for (let death = 0; death < deaths; death++) await queue.lease(100, 0);
  return queue;
}

describe("a worker", { concurrency: true }, () => {
  test("gives a lane nine tenths of its slots, starts a newcomer at once, and returns the excess", async (t) => {
    const { queue, start, names, told } = started(t, 40);
    await queue.add([...many(60), edit("bystander", "other")]);
    await start("bystander");
    assert.equal(names().length, 37);
    await until("the excess", () => told.flatMap(({ refused }) => refused).length === 24);
    await until("its keys to be free", () => queue.size === 37);
  });

  test("lets six runs of a lane wait for their objects while another lane is in use, and more if none is", async (t) => {
    const answered = Promise.withResolvers();
    const [alone, shared] = [0, 1].map(() => started(t, 40, { fetching: () => answered.promise }));
    await shared.queue.add([edit("bystander", "other")]);
    await shared.start("bystander");
    for (const { queue } of [alone, shared]) await queue.add(many(20));
    await Promise.all([alone.start("k19"), shared.start("k5")]);
    assert.equal(shared.names().length, 7);
    answered.resolve();
    await shared.start("k19");
  });

  test("starts an edit although its lane's retries fill the share, and before its sweeps", async (t) => {
    const { queue, start, end, names } = started(t, 40);
    await queue.add([...many(36, { cause: "retry" }), { ...edit("swept"), cause: "resync" }]);
    await start("k35");
    await queue.add([edit("first"), edit("second")]);
    await start("first");
    end("first");
    await start("second");
    assert.ok(!names().includes("swept"));
  });

  test("folds the messages of one key into one run, which keeps the longest backoff", async (t) => {
    const queue = await afterDeaths(0, [edit("a"), { ...edit("a"), attempt: 3, due: 1 }, edit("a")]);
    const { begun } = started(t, 40, { queue, ending: {} });
    await until("the queue to empty", () => queue.size === 0);
    assert.deepEqual(
      begun.map(({ attempt, cause }) => [attempt, cause]),
      [[3, "edit"]],
    );
  });

  test("runs keys side by side after one redelivery", async (t) => {
    const supervision = { isolate: () => assert.fail("Nothing is to be isolated.") };
    await started(t, 40, { queue: await afterDeaths(1, many(30)), supervision }).start("k29");
  });

  test("isolates keys after two, while other work goes on, and blames only the one that crashes there", async (t) => {
    const isolated = [];
    const innocent = Promise.withResolvers();
    const isolate = async ({ key, crashes }) => {
      isolated.push([key.name, crashes]);
      return key.name === "killer" ? "crashed" : innocent.promise;
    };
    const queue = await afterDeaths(2, [edit("killer"), edit("innocent")]);
    const { start, end, names } = started(t, 40, { queue, supervision: { isolate } });
    await queue.add([edit("bystander")]);
    await Promise.all([start("bystander"), start("killer")]);
    innocent.resolve({ outcome: "done", uid: "1", wakes: [], called: [] });
    const timers = t.mock.method(queue, "addLater");
    end("killer", { outcome: "crashed", next: { after: 1800, attempt: 0 } });
    assert.equal((await until("its timer", () => timers.mock.calls[0])).arguments[0][0].crashes, 2);
    assert.deepEqual(names().sort(), ["bystander", "killer"]);
    assert.deepEqual(isolated, [
      ["killer", undefined],
      ["innocent", undefined],
      ["killer", 1],
      ["killer", 2],
    ]);
  });

  test("does not count an isolated run that was interrupted from outside", async (t) => {
    const counts = [];
    const isolate = async ({ crashes }) =>
      counts.push(crashes) < 5 ? "interrupted" : { uid: "1", wakes: [], called: [] };
    const { queue } = started(t, 40, { queue: await afterDeaths(2, [edit("a")]), supervision: { isolate } });
    await until("the queue to empty", () => queue.size === 0);
    assert.deepEqual(counts, [undefined, 0, 0, 0, 0]);
  });

  test("counts seven deliveries as a crash only without the heartbeat Lease, and still runs the key", async (t) => {
    const away = { read: async () => undefined, write: async () => undefined };
    for (const [heartbeat, crashes] of [
      [heartbeatWith({}), 0],
      [away, 1],
    ]) {
      const isolate = t.mock.fn(async () => DONE);
      const queue = await afterDeaths(6, [edit("a")]);
      const { names } = started(t, 40, { queue, heartbeat, supervision: { isolate } });
      await until("the queue to empty", () => queue.size === 0);
      assert.deepEqual([isolate.mock.calls.map((call) => call.arguments[0].crashes), names()], [[crashes], []]);
    }
  });

  test("blames a key that kills the container, but not its neighbours, and retries it ever more rarely", async (t) => {
    let annotations = {};
    let [generation, build] = [1, "old"];
    const client = { until: () => client, get: async () => ({ metadata: { uid: "1", generation } }) };
    /** Runs a container until its queue is empty or the killer has run. Gives what happened in it. */
    async function container(...keys) {
      const story = [];
      const live = structuredClone(annotations);
      let isDead = false;
      async function isolate({ key: { name } }) {
        // Every run that can start beside this one does so meanwhile.
        await sleep(name === "killer" ? 20 : 40);
        if (isDead) return DONE;
        isDead = name === "killer";
        if (isDead) annotations = structuredClone(live);
        story.push(isDead ? "died" : `${name} done`);
        return DONE;
      }
      const queue = await afterDeaths(
        2,
        keys.map((name) => edit(name, name)),
      );
      const { names } = started(t, 40, {
        ...{ queue, client, heartbeat: heartbeatWith(live), ending: {} },
        supervision: { isolate, build: async () => build },
      });
      await until("the queue to empty", () => queue.size === 0);
      return [...story, ...names().map((name) => `${name} skipped`)].join(", ");
    }
    assert.equal(await container("a", "b", "killer"), "died");
    assert.equal(await container("a", "b", "killer"), "died");
    assert.equal(await container("a", "killer", "b"), "a done, died");
    assert.equal(await container("killer", "b"), "b done, killer skipped");
    const retries = [];
    for (const minutes of [29, 2, 59, 2]) {
      const crashes = containerCrashesIn(annotations, "usual/killer/killer");
      annotations = containerCrashesEntry("usual/killer/killer", { ...crashes, at: crashes.at - minutes * 60_000 });
      retries.push(await container("killer"));
    }
    assert.deepEqual(retries, ["killer skipped", "died", "killer skipped", "died"]);
    generation++;
    assert.deepEqual([await container("killer"), await container("killer")], ["died", "killer skipped"]);
    build = "new";
    assert.equal(await container("killer"), "died");
  });

  test("takes back a key's raised count when the API server returns, and meanwhile does not believe it", async (t) => {
    const annotations = {};
    const lease = heartbeatWith(annotations);
    const counts = [];
    let isAway = false;
    async function isolate() {
      counts.push(containerCrashesIn(annotations, "usual/shop/a").count);
      isAway = true;
      return DONE;
    }
    const heartbeat = { ...lease, write: async (entries) => (isAway ? undefined : lease.write(entries)) };
    const { queue } = started(t, 40, { heartbeat, supervision: { isolate } });
    for (const runs of [1, 2]) {
      await queue.add([{ ...edit("a"), crashes: 0 }]);
      await until("the run to end", () => counts.length === runs && queue.size === 0);
      isAway = false;
    }
    assert.deepEqual(counts, [1, 1]);
    await until("the count to go", () => Object.keys(annotations).length === 0);
  });

  test("takes back a key's raised count as soon as it is told to stop", async (t) => {
    const annotations = containerCrashesEntry("usual/shop/a", { count: 1, at: Date.now() });
    const count = () => containerCrashesIn(annotations, "usual/shop/a")?.count;
    const ended = Promise.withResolvers();
    t.after(() => ended.resolve(DONE));
    const supervision = { isolate: () => ended.promise };
    const { queue, worker } = started(t, 40, { heartbeat: heartbeatWith(annotations), supervision });
    await queue.add([{ ...edit("a"), crashes: 0 }]);
    await until("the run", () => count() === 2);
    void worker.stop();
    await until("the count to be as before", () => count() === 1);
  });

  test("starts no other run beside the one that decides whether a key kills the container", async (t) => {
    const annotations = containerCrashesEntry("usual/shop/a", { count: 2, at: Date.now() });
    const client = { until: () => client, get: t.mock.fn(async () => undefined) };
    const decided = Promise.withResolvers();
    const isolate = t.mock.fn(() => decided.promise);
    const options = { client, heartbeat: heartbeatWith(annotations), supervision: { isolate } };
    const { queue, start, end, names } = started(t, 40, options);
    await queue.add([edit("earlier"), { ...edit("a"), crashes: 0 }]);
    await until("the key to wait", () => client.get.mock.callCount() === 1);
    await queue.add([edit("later")]);
    await start("earlier");
    assert.equal(isolate.mock.callCount(), 0);
    end("earlier");
    await until("its run", () => isolate.mock.callCount() === 1);
    assert.deepEqual(names(), ["earlier"]);
    decided.resolve(DONE);
    await start("later");
    assert.deepEqual(annotations, {});
  });

  test("extends only the lease of a controller with a longer deadline, and runs nothing whose lease is lost", async (t) => {
    const { queue, start, names } = started(t, 40);
    const extend = t.mock.method(queue, "extend");
    extend.mock.mockImplementationOnce(async () => undefined);
    await queue.add([edit("lost", "shop", "patient"), edit("long", "shop", "patient"), edit("short")]);
    await Promise.all([start("long"), start("short")]);
    assert.deepEqual(names().sort(), ["long", "short"]);
    assert.deepEqual(
      extend.mock.calls.map(({ arguments: [[{ message }], seconds] }) => [message.key.name, seconds]),
      [
        ["lost", 620],
        ["long", 620],
      ],
    );
  });

  test("hands a timer that found the queue crowded to the relay, or to a new timer if there is none", async (t) => {
    for (const hasRelay of [true, false]) {
      const queue = new MemoryWorkQueue();
      const lease = queue.lease.bind(queue);
      queue.lease = async (...call) => (await lease(...call)).map((each) => ({ ...each, waitedMs: 9000 }));
      const timers = t.mock.method(queue, "addLater");
      const tellRelay = t.mock.fn(async () => hasRelay);
      await queue.add([{ ...edit("retry"), attempt: 2, due: 1 }, edit("edited")]);
      const { names } = started(t, 40, { queue, tellRelay, ending: {} });
      await until("the queue to empty", () => queue.size === 0);
      assert.deepEqual(names(), ["edited"]);
      assert.equal(tellRelay.mock.calls[0].arguments[0].returned[0].attempt, 2);
      assert.equal(timers.mock.callCount(), hasRelay ? 0 : 1);
    }
  });

  test("with no relay, runs a timer that finds the queue crowded a second time", async (t) => {
    const queue = new MemoryWorkQueue();
    const lease = queue.lease.bind(queue);
    queue.lease = async (...call) => (await lease(...call)).map((each) => ({ ...each, waitedMs: 9000 }));
    const timers = t.mock.method(queue, "addLater", (later) => queue.add(later));
    await queue.add([{ ...edit("retry"), attempt: 2, due: 1 }]);
    const { start, begun } = started(t, 40, { queue, tellRelay: async () => timers.mock.callCount() > 3 });
    await start("retry");
    assert.deepEqual([begun[0].attempt, timers.mock.callCount()], [2, 1]);
  });

  test("asks for its successor as soon as a run hangs, and frees that key only as the process ends", async (t) => {
    const supervision = { retiring: t.mock.fn(), retire: t.mock.fn(async () => {}) };
    const { queue, start, end, worker } = started(t, 40, { supervision });
    const timers = t.mock.method(queue, "addLater");
    await queue.add([edit("hangs"), edit("healthy")]);
    await start("healthy");
    end("hangs", { outcome: "failed", hung: true, next: { after: 60, attempt: 1 } });
    await until("the request", () => supervision.retiring.mock.callCount() === 1 && timers.mock.callCount() === 1);
    assert.equal(timers.mock.calls[0].arguments[0][0].crashes, 0, "Its retry runs in isolation.");
    assert.equal(supervision.retire.mock.callCount(), 0);
    end("healthy");
    await worker.stop();
    assert.equal(supervision.retire.mock.calls[0].arguments[0][0].message.key.name, "hangs");
    assert.equal(queue.size, 1);
  });

  test("never counts a timer queue that is away against a key", async (t) => {
    const queue = new MemoryWorkQueue();
    queue.addLater = async () => new Map([[0, new Error("away")]]);
    const lease = queue.lease.bind(queue);
    const leased = [];
    queue.lease = async (...call) => leased[leased.push(await lease(...call)) - 1];
    const supervision = { isolate: () => assert.fail("Nothing is to be isolated.") };
    const { begun } = started(t, 40, { queue, supervision, ending: { next: { after: 1, attempt: 1 } } });
    await queue.add([edit("a")]);
    await until("ten runs", async () => {
      await queue.extend(leased.splice(0).flat(), 0);
      return begun.length >= 10;
    });
  });
});
