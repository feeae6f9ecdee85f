import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { ConfigMap, conditionOf, controller, kind, operator, pending } from "levelset";
import { startCluster, until } from "levelset/testing";
import * as z from "zod";
import { connectFunctions } from "../../lib/hosts/connect.ts";
import { jsonLogger } from "../../lib/hosts/telemetry/log.ts";
import { ApiError } from "../../lib/kube/errors.ts";
import { Lease } from "../../lib/model/builtins.ts";
import { namesOf } from "../../lib/model/names.ts";
import { MemoryWorkQueue } from "../../lib/queue/memory-work-queue.ts";
import { reconcileKey } from "../../lib/reconcile/reconcile.ts";
import { WatchCache } from "../../lib/reconcile/watch-cache.ts";
import { Worker } from "../../lib/worker/worker.ts";
import { seeded } from "../support/random.ts";
import { describeReleased } from "./released.ts";

// No relay runs here: each test decides who runs, in what order, and where a process dies.

const Booking = kind("example.com/v1", "Booking", {
  spec: z.strictObject({ room: z.string().default("hall"), note: z.string().optional() }),
  conditions: ["Configured"],
  validate: ({ spec }) => (spec.note === "invalid" ? [{ path: "spec.note", message: "is invalid" }] : []),
});

const SYSTEM = "rooms-system";
const names = namesOf("rooms");
const wants = ({ metadata, spec }) => `${metadata.namespace}/${spec.room}`;
/** Every answer that a claim gave, and every thing that a finalize was told it held. */
const answers = [];
const cleaned = [];
const heirs = new Map();

function bookings(name) {
  return controller(Booking, {
    name,
    claims: true,
    finalizer: "example.com/booking",
    async reconcile(booking, ctx) {
      ctx.mark("Configured", booking.spec.note !== "early" || pending("Waiting", "No settings yet."));
      if (booking.spec.note === "early") return;
      const claim = await ctx.claim(wants);
      const holder = claim.held ? booking.metadata.name : claim.holder.name;
      answers.push({ thing: wants(booking), holder });
      if (claim.held) return;
      await ctx.releaseClaims();
      ctx.reject("Taken", holder);
    },
    async finalize(_, ctx) {
      cleaned.push(...ctx.claims);
      for (const thing of ctx.claims) heirs.set(thing, (await ctx.successor(thing, wants))?.name);
    },
  });
}

const rooms = operator({ name: "rooms", controllers: [bookings("booking")] });
const cluster = await startCluster(rooms, { start: false });
const hosts = [];
after(() => {
  for (const host of hosts) host.close();
  return cluster.stop();
});

/** `intercept` sits between the functions and the real API server. */
function connect(intercept, definition, installed) {
  const functions = connectFunctions(definition, installed.stack.functionsEnv, {
    log: jsonLogger("error", () => {}),
    wrapTransport: (real) => ({ ...real, request: (call) => intercept(call, () => real.request(call)) }),
  });
  hosts.push(functions);
  return functions;
}

function host(intercept = (_call, send) => send(), definition = rooms, installed = cluster.operator) {
  const functions = connect(intercept, definition, installed);
  const [only] = definition.controllers;
  return (namespace, name, more = {}) =>
    reconcileKey(functions, only, {
      key: { controller: only.name, namespace, name },
      attempt: 0,
      requestId: "test",
      ...more,
    });
}

const run = host();
const leaseOf = (thing) => cluster.get(Lease, names.claimLease(thing), SYSTEM);
const claimOn = async (thing) => JSON.parse((await leaseOf(thing)).metadata.annotations[names.claimAnnotation]);

/** Runs an object, and resolves to the holder that its status names. */
async function holderFor(ns, name, via = run) {
  await via(ns, name);
  const ready = conditionOf(await cluster.get(Booking, name, ns), "Ready");
  assert.notEqual(ready.status, "Unknown", ready.message);
  return ready.status === "True" ? name : ready.message;
}

const nextSecond = ({ metadata }) =>
  until("the next second", () => Date.now() > Date.parse(metadata.creationTimestamp) + 1100);

/** "old" is elected by "young", and has not run. */
async function offered() {
  const ns = await cluster.namespace();
  await nextSecond(await cluster.apply(Booking, "old", ns, { spec: {} }));
  await cluster.apply(Booking, "young", ns, { spec: {} });
  assert.equal(await holderFor(ns, "young"), "old");
  return ns;
}

describe("claims", { concurrency: 6 }, () => {
  for (let seed = 1; seed <= 24; seed++) {
    test(`rivals in any order and batches, with ties and crashes, find one stable holder (seed ${seed})`, async () => {
      const { below, shuffled } = seeded(seed * 7919);
      const ns = await cluster.namespace();
      const rivals = ["a", "b", "c", "d", "e"].slice(0, 2 + below(4));
      const created = await Promise.all(shuffled(rivals).map((name) => cluster.apply(Booking, name, ns, { spec: {} })));
      const rank = ({ metadata }) => `${metadata.creationTimestamp} ${metadata.uid}`;
      const [expected] = created.toSorted((a, b) => (rank(a) < rank(b) ? -1 : 1)).map(({ metadata }) => metadata.name);
      await until("the API server's cache", async () => {
        const cached = await cluster.admin.client.list(Booking, { namespace: ns, notOlderThan: "0" });
        return cached.length === rivals.length;
      });

      // Its process dies at one call, before or after the API server has acted on it.
      const crashing = () => {
        let left = below(9);
        const lands = below(2) === 0;
        return host(async (_call, send) => {
          if (--left >= 0) return send();
          if (left === -1 && lands) await send();
          throw new Error("crashed");
        });
      };
      for (let round = 0; round < 2; round++) {
        for (const batch of Map.groupBy(shuffled(rivals), () => below(3)).values()) {
          await Promise.all(batch.map((name) => (below(3) === 0 ? run : crashing())(ns, name)));
        }
      }

      for (const name of shuffled(rivals)) assert.equal(await holderFor(ns, name), expected);
      const named = answers.filter(({ thing }) => thing === `${ns}/hall`).map(({ holder }) => holder);
      assert.deepEqual([...new Set(named)], [expected]);
    });
  }

  test("the Lease has the documented form", async () => {
    const ns = await offered();
    await run(ns, "old");
    const { uid } = (await cluster.get(Booking, "old", ns)).metadata;
    const { metadata, spec } = await leaseOf(`${ns}/hall`);
    const claim = { v: 1, thing: `${ns}/hall`, controller: "booking", kind: "Booking", namespace: ns, name: "old" };
    assert.deepEqual(JSON.parse(metadata.annotations["rooms.levelset.dev/claim"]), { ...claim, uid, accepted: true });
    assert.deepEqual(metadata.labels, { "rooms.levelset.dev/holder": uid });
    assert.deepEqual(spec, { holderIdentity: `Booking/${ns}/old` });
    assert.equal(names.claimLease("abc"), "rooms-claim-ba7816bf8f01cfea414140de5dae2223");
  });

  test("a holder is not displaced by an older rival, nor when its Lease is deleted", async () => {
    const ns = await cluster.namespace();
    await nextSecond(await cluster.apply(Booking, "old", ns, { spec: { room: "attic" } }));
    await cluster.apply(Booking, "young", ns, { spec: {} });
    assert.equal(await holderFor(ns, "young"), "young");
    await cluster.apply(Booking, "old", ns, { spec: { room: "hall" } });
    assert.equal(await holderFor(ns, "old"), "young");
    await cluster.delete(Lease, names.claimLease(`${ns}/hall`), SYSTEM);
    assert.equal(await holderFor(ns, "old"), "young");
  });

  for (const [what, change] of Object.entries({
    "is deleted": (ns) => cluster.delete(Booking, "old", ns),
    "wants something else": (ns) => cluster.patch(Booking, "old", ns, { spec: { room: "attic" } }),
    "turns invalid": (ns) => cluster.patch(Booking, "old", ns, { spec: { note: "invalid" } }),
    "is paused": (ns) =>
      cluster.patch(Booking, "old", ns, { metadata: { annotations: { "levelset.dev/paused": "true" } } }),
  })) {
    test(`an elected object that ${what} before it runs loses the claim`, async () => {
      const ns = await offered();
      await change(ns);
      assert.equal(await holderFor(ns, "young"), "young");
    });
  }

  test("a list that still shows a departed holder does not elect it again", async () => {
    const ns = await offered();
    const stale = await cluster.list(Booking, ns);
    await cluster.delete(Booking, "old", ns);
    const lagging = host(async (call, send) => {
      const body = await send();
      return call.action.verb === "list" && call.path.endsWith("/bookings") ? { ...body, items: stale } : body;
    });
    assert.equal(await holderFor(ns, "young", lagging), "young");
  });

  test("a successor is found although the API server's cache has yet to show it", async () => {
    const ns = await cluster.namespace();
    await cluster.apply(Booking, "leaving", ns, { spec: {} });
    await run(ns, "leaving");
    await cluster.delete(Booking, "leaving", ns);
    const stale = await cluster.list(Booking, ns);
    await cluster.apply(Booking, "late", ns, { spec: {} });
    const lagging = host(async (call, send) => {
      const body = await send();
      return call.path.endsWith("/bookings") && call.query?.resourceVersion ? { ...body, items: stale } : body;
    });
    await lagging(ns, "leaving");
    assert.equal(heirs.get(`${ns}/hall`), "late");
  });

  test("an elected object that never ran has nothing to clean up, and a holder has", async () => {
    const ns = await offered();
    await cluster.patch(Booking, "old", ns, { metadata: { finalizers: ["example.com/booking"] } });
    await cluster.delete(Booking, "old", ns);
    await run(ns, "old");
    assert.ok(!cleaned.includes(`${ns}/hall`));
    assert.equal(await holderFor(ns, "young"), "young");
    await cluster.delete(Booking, "young", ns);
    await run(ns, "young");
    assert.ok(cleaned.includes(`${ns}/hall`));
    assert.equal(await leaseOf(`${ns}/hall`), undefined);
  });

  test("a holder keeps the claim while it cleans up, and loses it if its finalizer is stripped", async () => {
    const ns = await offered();
    await run(ns, "old");
    await cluster.patch(Booking, "old", ns, { metadata: { finalizers: ["example.com/booking", "example.com/other"] } });
    await cluster.delete(Booking, "old", ns);
    assert.equal(await holderFor(ns, "young"), "old");
    await cluster.patch(Booking, "old", ns, { metadata: { finalizers: ["example.com/other"] } });
    assert.equal(await holderFor(ns, "young"), "young");
  });

  test("an object made again under the holder's name is not the holder", async () => {
    const ns = await offered();
    await nextSecond(await cluster.get(Booking, "young", ns));
    await cluster.delete(Booking, "old", ns);
    await cluster.apply(Booking, "old", ns, { spec: {} });
    assert.equal(await holderFor(ns, "old"), "young");
  });

  test("two holders can swap their things", async () => {
    const ns = await cluster.namespace();
    const book = (name, room) => cluster.apply(Booking, name, ns, { spec: { room } });
    await Promise.all([book("a", "east"), book("b", "west")]);
    await Promise.all([run(ns, "a"), run(ns, "b")]);
    await Promise.all([book("a", "west"), book("b", "east")]);
    assert.equal(await holderFor(ns, "a"), "b");
    assert.equal(await holderFor(ns, "b"), "b");
    assert.equal(await holderFor(ns, "a"), "a");
    assert.equal((await claimOn(`${ns}/west`)).name, "a");
  });

  test("a claim outlives the renaming of its controller", async () => {
    const ns = await offered();
    await run(ns, "old");
    const renamed = host(undefined, operator({ name: "rooms", controllers: [bookings("reservation")] }));
    assert.equal((await renamed(ns, "old")).ready.status, "True");
    assert.equal(await holderFor(ns, "young", renamed), "old");
  });

  test("a loser reads the Lease and its holder, and no list", async () => {
    const ns = await offered();
    const { reads } = await run(ns, "young");
    const expected = [`Lease ${names.claimLease(`${ns}/hall`)}`, "Booking old"];
    assert.deepEqual(
      reads.map(({ kind, name }) => `${kind} ${name}`),
      expected,
    );
  });

  test("a damaged Lease is named, and grants nothing", async () => {
    const ns = await offered();
    const name = names.claimLease(`${ns}/hall`);
    await cluster.patch(Lease, name, SYSTEM, { metadata: { annotations: { [names.claimAnnotation]: "{" } } });
    const { ready } = await run(ns, "old");
    assert.equal(ready.status, "Unknown");
    assert.match(ready.message, RegExp(`${name} does not hold a claim that can be read. Delete it`));
  });
});

test("a run that returns early, and is not Ready, keeps its claim", async () => {
  const ns = await cluster.namespace();
  await cluster.apply(Booking, "a", ns, { spec: {} });
  await run(ns, "a");
  await cluster.apply(Booking, "a", ns, { spec: { note: "early" } });
  assert.equal((await run(ns, "a")).ready.reason, "Waiting");
  assert.equal((await claimOn(`${ns}/hall`)).name, "a");
});

describe("runs whose calls are interfered with", () => {
  const Reader = kind("example.com/v1", "Reader", { spec: z.strictObject({}), status: z.object({ seen: z.string() }) });
  const reader = controller(Reader, {
    owns: [ConfigMap],
    async reconcile({ metadata: { annotations } }, ctx) {
      const shared = await ctx.get(ConfigMap, "shared");
      ctx.setStatus({ seen: shared?.data.value });
      if (shared) shared.data.value = "edited by a careless author";
      const write = annotations?.write ?? "apply";
      for (const name of annotations?.children.split(",") ?? []) await ctx[write](ConfigMap, { metadata: { name } });
    },
  });
  const readers = operator({ name: "readers", controllers: [reader] });
  let running = null;
  before(async () => {
    running = await cluster.addOperator(readers, { start: false });
  });
  const via = (intercept = undefined) => host(intercept, readers, running);

  async function readersIn(...names) {
    const ns = await cluster.namespace();
    for (const name of names) await cluster.apply(Reader, name, ns, { spec: {} });
    return ns;
  }

  test("an outage keeps retries short, and the refusals of a starting API server are not False", async () => {
    const ns = await readersIn("a");
    const isWrite = (call) => call.method !== "GET";
    for (const isLost of [() => true, isWrite]) {
      const down = via((call, send) => (isLost(call) ? Promise.reject(new Error("connection refused")) : send()));
      assert.deepEqual((await down(ns, "a", { attempt: 9 })).next, { after: 10, attempt: 2 });
    }
    const starting = via((call, send) =>
      call.action.resource === "configmaps" ? Promise.reject(new ApiError(403, call.action, "forbidden")) : send(),
    );
    const statuses = [];
    for (const attempt of [9, 2, 3, 0]) statuses.push((await starting(ns, "a", { attempt })).ready.status);
    assert.deepEqual(statuses, ["Unknown", "Unknown", "False", "False"]);
  });

  test("runs share a GET only if it began after their messages came", async () => {
    const ns = await readersIn("a", "b", "c");
    await cluster.apply(ConfigMap, "shared", ns, { data: { value: "old" } });
    const [answered, proceed] = [Promise.withResolvers(), Promise.withResolvers()];
    let gets = 0;
    let hasObject = false;
    const runOne = via(async (call, send) => {
      const body = await send();
      hasObject ||= call.path.endsWith("/b");
      if (!call.path.endsWith("/shared") || ++gets > 1) return body;
      answered.resolve();
      return proceed.promise.then(() => body);
    });
    const receivedAt = performance.now();
    const first = runOne(ns, "a", { receivedAt });
    await answered.promise;
    const second = runOne(ns, "b", { receivedAt });
    await until("the second run to have its object", () => hasObject);
    await cluster.patch(ConfigMap, "shared", ns, { data: { value: "new" } });
    await runOne(ns, "c", { receivedAt: performance.now() });
    proceed.resolve();
    await Promise.all([first, second]);
    const seen = (await cluster.list(Reader, ns)).map(({ status }) => status.seen);
    assert.deepEqual([seen, gets], [["old", "old", "new"], 2]);
  });

  /** Notes the `resourceVersion` that each GET of a Reader asks for. */
  const notingReads = (asked) => (call, send) => {
    if (call.method === "GET" && call.path.includes("/readers/")) asked.push(call.query?.resourceVersion);
    return send();
  };
  const versionOf = async (name, ns) => (await cluster.get(Reader, name, ns)).metadata.resourceVersion;

  test("a worker with a backlog reads from the watch cache, no older than a write that followed the messages", async () => {
    const ns = await readersIn("a", "b", "c");
    const asked = [];
    const functions = connect(notingReads(asked), readers, running);
    const queue = new MemoryWorkQueue();
    await queue.add(
      ["a", "b", "c"].map((name) => ({ key: { controller: reader.name, namespace: ns, name }, attempt: 0 })),
    );
    const newest = Number(await versionOf("c", ns));
    const worker = new Worker({ ...functions, queue }, 2);
    await until("the backlog to drain", () => queue.size === 0).finally(() => worker.stop());
    assert.equal(asked[0], undefined);
    assert.ok(asked.some(Boolean), "no read came from the cache");
    for (const version of asked.filter(Boolean)) assert.ok(Number(version) > newest);
    for (const each of await cluster.list(Reader, ns)) assert.equal(conditionOf(each, "Ready").status, "True");
  });

  test("a backlog does not read from the watch cache after an edit in another lane", async () => {
    const [ns, other] = [await readersIn("a", "b", "c"), await readersIn("a")];
    const asked = [];
    const functions = connect(notingReads(asked), readers, running);
    const queue = new MemoryWorkQueue();
    const messageFor = (namespace, name, cause) => ({
      key: { controller: reader.name, namespace, name },
      attempt: 0,
      cause,
    });
    await queue.add([messageFor(other, "a", "edit"), ...["a", "b", "c"].map((name) => messageFor(ns, name, "resync"))]);
    // The clock stands, so that the edit stays recent on a slow machine.
    const now = Date.now();
    const worker = new Worker({ ...functions, queue, now: () => now }, 2);
    await until("the backlog to drain", () => queue.size === 0).finally(() => worker.stop());
    assert.deepEqual(asked, [undefined, undefined, undefined, undefined]);
  });

  test("a write that was sent before a message came does not make the watch cache fresh for it", async () => {
    const ns = await readersIn("a", "b");
    const [asked, watchCache] = [[], new WatchCache()];
    let receivedAt = 0;
    const runOne = via((call, send) => {
      if (call.method === "PATCH") receivedAt = performance.now();
      return notingReads(asked)(call, send);
    });
    await runOne(ns, "a", { watchCache, receivedAt: 0 });
    await runOne(ns, "b", { watchCache, receivedAt });
    await runOne(ns, "b", { watchCache, receivedAt: 0 });
    assert.deepEqual(asked.map(Boolean), [false, false, true]);
  });

  test("a write that changed nothing does not make the watch cache fresh", async () => {
    const ns = await readersIn("a", "b");
    const [asked, watchCache] = [[], new WatchCache()];
    await via()(ns, "a");
    // So that the next run has a status to write.
    await cluster.apply(ConfigMap, "shared", ns, { data: { value: "new" } });
    const before = await versionOf("a", ns);
    const runOne = via((call, send) => {
      // As when the CRD prunes all that was written.
      if (call.method === "PATCH") call.body = { metadata: { resourceVersion: call.body.metadata.resourceVersion } };
      return notingReads(asked)(call, send);
    });
    for (const name of ["a", "b"]) await runOne(ns, name, { watchCache, receivedAt: 0 });
    assert.deepEqual([asked, await versionOf("a", ns)], [[undefined, undefined], before]);
  });

  test("a watch cache that is behind fails no run, and is not asked again", async () => {
    const ns = await readersIn("a", "b");
    const [asked, watchCache] = [[], new WatchCache()];
    // As after a restore of etcd, the API server waits for a version that does not come.
    const resourceVersion = String(Number(await versionOf("b", ns)) + 1_000_000);
    watchCache.noteWrite(Reader, { sentAt: 1, resourceVersion });
    const runOne = via(notingReads(asked));
    for (const name of ["a", "b"])
      assert.equal((await runOne(ns, name, { watchCache, receivedAt: 0 })).outcome, "done");
    assert.deepEqual(asked, [resourceVersion, undefined, undefined]);
  });

  for (const write of ["apply", "ensure"]) {
    test(`${write} does not give a child back to an owner that orphaned it during the run`, async () => {
      const ns = await readersIn("a");
      await cluster.patch(Reader, "a", ns, { metadata: { annotations: { children: "kept", write } } });
      await via()(ns, "a");
      const ownersOf = async () => (await cluster.get(ConfigMap, "kept", ns)).metadata.ownerReferences;
      assert.equal((await ownersOf()).length, 1);
      const runOne = via(async (call, send) => {
        if (call.path.endsWith("/shared")) {
          await cluster.kubectl(["delete", "reader", "a", "-n", ns, "--cascade=orphan", "--wait=false"]);
          // As the garbage collector does, once it knows the kind.
          await cluster.patch(ConfigMap, "kept", ns, { metadata: { ownerReferences: null } });
        }
        return send();
      });
      assert.equal((await runOne(ns, "a")).outcome, "superseded");
      assert.equal(await ownersOf(), undefined);
    });
  }

  test("a child is pruned although the run that made it died before it could say so", async () => {
    const ns = await readersIn("a");
    const want = (children) => cluster.patch(Reader, "a", ns, { metadata: { annotations: { children } } });
    await want("one");
    await via()(ns, "a");
    await want("one,two");
    let isDead = false;
    const dying = via(async (call, send) => {
      const body = isDead ? assert.fail("the process is dead") : await send();
      isDead = call.method === "PATCH" && call.path.endsWith("/two");
      return body;
    });
    await dying(ns, "a");
    assert.ok(await cluster.get(ConfigMap, "two", ns));
    await want("one");
    const { next } = await via()(ns, "a");
    await via()(ns, "a", { due: Date.now() + next.after * 1000 });
    assert.equal(await cluster.get(ConfigMap, "two", ns), undefined);
  });
});

describeReleased(cluster);
