import assert from "node:assert/strict";
import { once } from "node:events";
import { after, describe, test } from "node:test";
import { ConfigMap, conditionOf, kind, met, Namespace, operator, Pod, PublicError, Secret } from "levelset";
import { startCluster, until } from "levelset/testing";
import * as z from "zod";
import { catchStrayErrors } from "../../lib/reconcile/strays.ts";
import { Probe, readyHistory, runsIn, scripted } from "../support/scripted.ts";

const { controller, probe, namespaceWith } = scripted(() => cluster, Probe, { patches: [ConfigMap] });
const Tiered = kind("example.com/v1", "Tiered", {
  spec: z.strictObject({}),
  defaulted: { labels: ["tier", "zone"], annotations: ["team"] },
  defaults({ metadata }) {
    metadata.labels = { tier: "free", zone: "a", ...metadata.labels };
    metadata.annotations = { team: "none", ...metadata.annotations };
  },
});
const tiered = scripted(() => cluster, Tiered);
const cluster = await startCluster(operator({ name: "probes", controllers: [controller, tiered.controller] }), {
  env: { LEVELSET_DEADLINE_SECONDS: "8" },
});
after(() => cluster.stop());
catchStrayErrors({ ...console, error: (message) => after(() => assert.fail(message)) });

const FINALIZER = "probes.levelset.dev/probe";
const ready = (ns, expected = undefined) => cluster.condition(Probe, "p", ns, expected);
const touch = (ns) => cluster.patch(Probe, "p", ns, { metadata: { labels: { touched: String(Date.now()) } } });
const event = (ns, reason) =>
  until(`an Event ${reason}`, async () =>
    (await cluster.events(Probe, "p", ns)).find((each) => each.reason === reason),
  );

describe("no blank status", { concurrency: true }, () => {
  test("a controller that throws leaves Ready Unknown with the error, and is retried until it works", async () => {
    let isBroken = true;
    const ns = await probe({
      reconcile(_probe, ctx) {
        if (isBroken) throw new Error("fetch failed", { cause: new Error("connection refused") });
        ctx.mark("Checked", true);
      },
    });
    const failed = await ready(ns, {
      status: "Unknown",
      reason: "ReconcileFailed",
      message: "fetch failed: connection refused",
    });
    assert.equal(failed.status.observedGeneration, 1);
    assert.equal(conditionOf(failed, "Reconciling").status, "True");
    await until("a retry", () =>
      cluster.operator.logs.some(({ key, attempt }) => key === `probe/${ns}/p` && attempt >= 2),
    );
    assert.equal((await cluster.events(Probe, "p", ns)).length, 1);
    isBroken = false;
    assert.deepEqual((await ready(ns)).status.conditions.map(({ type, status }) => `${type}=${status}`).sort(), [
      "Checked=True",
      "HasErrors=False",
      "Ready=True",
    ]);
    const line = cluster.operator.logs.find(({ key }) => key === `probe/${ns}/p`);
    assert.partialDeepStrictEqual(line, { uid: failed.metadata.uid, attempt: 0, outcome: "failed", level: "error" });
  });

  test("a controller that outlasts its deadline gets a status, and its ctx is revoked", async () => {
    const late = Promise.withResolvers();
    const ns = await probe({
      async reconcile(_probe, ctx) {
        await once(ctx.signal, "abort");
        await ctx.apply(ConfigMap, { metadata: { name: "late" } }).then(late.resolve, late.resolve);
      },
    });
    await ready(ns, { status: "Unknown", reason: "TimedOut", message: /deadline of 8 s/ });
    assert.match(String(await late.promise), /deadline/);
    assert.equal(await cluster.get(ConfigMap, "late", ns), undefined);
    await cluster.delete(Probe, "p", ns);
  });

  test("an effect that ignores the deadline makes its run a hung one, even if the controller has ended", async () => {
    const stuck = Promise.withResolvers();
    const ns = await probe({
      async reconcile(_probe, ctx) {
        await Promise.race([ctx.effect("wait", () => stuck.promise), once(ctx.signal, "abort")]);
        ctx.mark("Checked", true);
      },
    });
    const [first] = await until("a run", () => runsIn(cluster.operator, ns).length > 0 && runsIn(cluster.operator, ns));
    stuck.resolve();
    assert.equal(first.hung, true);
    await ready(ns);
  });

  test("a controller that marks nothing is not Ready", async () => {
    await ready(await probe({ reconcile() {} }), { status: "Unknown", reason: "NotChecked", message: /Checked/ });
  });

  test("erased status returns at the next wake, and other writers' conditions stay", async () => {
    const ns = await probe();
    await ready(ns);
    const theirs = { type: "Audited", status: "True" };
    await cluster.patch(Probe, "p", ns, { status: { observedGeneration: null, conditions: [theirs] } }, "status");
    await touch(ns);
    assert.deepEqual(conditionOf(await ready(ns), "Audited"), theirs);
  });

  test("a message that is too long is cut, not lost", async () => {
    const ns = await probe({ reconcile: (_probe, ctx) => ctx.reject("TooLong", "😀".repeat(400_000)) });
    await ready(ns, { status: "False", reason: "TooLong", message: /^(😀)+…$/u });
  });

  test("a negative condition that holds makes Ready False", async () => {
    const ns = await probe({
      reconcile(_probe, ctx) {
        ctx.mark("Checked", true);
        ctx.mark("HasErrors", met("CrashLoop", "A pod keeps crashing."));
      },
    });
    const stalled = await ready(ns, { status: "False", reason: "CrashLoop" });
    assert.equal(conditionOf(stalled, "Stalled").status, "True");
  });

  test("a missing permission is Unknown at first, then False, and names the verb and the resource", async () => {
    const role = "probes-functions";
    const other = scripted(() => cluster, Pod, { name: "pods", finalize: undefined });
    const name = "denied";
    const denied = await cluster.addOperator(operator({ name, controllers: [other.controller] }), { start: false });
    const { rules } = JSON.parse(
      await cluster.kubectl(["get", "clusterrole", role.replace("probes", name), "-o", "json"]),
    );
    const narrowed = rules.map((rule) => ({
      ...rule,
      resources: rule.resources.map((each) => each.replace("secrets", "nothing")),
    }));
    await cluster.kubectl([
      "patch",
      "clusterrole",
      `${name}-functions`,
      "--type=merge",
      "-p",
      JSON.stringify({ rules: narrowed }),
    ]);
    await denied.start();
    const ns = await other.namespaceWith({ reconcile: (_pod, ctx) => ctx.get(Secret, "any") });
    await until("a Pod", () => cluster.apply(Pod, "p", ns, { spec: { containers: [{ name: "c", image: "c" }] } }));
    // The API server hears of the narrowed role a moment late, and a run that it let through has no retry.
    const run = await until("a refusal", async () => {
      await denied.reconcile({ controller: "pods", namespace: ns, name: "p" });
      return runsIn(denied, ns).find(({ outcome }) => outcome === "forbidden");
    });
    assert.partialDeepStrictEqual(run, { ready: { status: "Unknown", reason: "Forbidden" }, next: { attempt: 1 } });
    assert.deepEqual(await cluster.events(Pod, "p", ns), []);
    await cluster.settle({ namespace: ns, forward: 10 });
    assert.equal(runsIn(denied, ns).findLast(({ ready }) => ready.status === "False").ready.reason, "Forbidden");
    assert.match(run.ready.message, new RegExp(`^Cannot get secrets in namespace ${ns}: the role lacks that verb`));
    await denied.stop();
  });
});

describe("plain JavaScript", { concurrency: true }, () => {
  const circular = {};
  circular.self = circular;
  const revoked = Proxy.revocable({}, {});
  revoked.revoke();
  const throwing = (value) => () => Promise.reject(value);
  const mistakes = [
    [throwing(undefined), /^undefined$/],
    [throwing(""), /^''$/],
    [throwing({ message: "refused", headers: { authorization: "key" } }), /^refused$/],
    [throwing(Object.assign(new Error(), { message: { code: 7 } })), /code: 7/],
    [throwing(revoked.proxy), /Revoked Proxy/],
    [(ctx) => ctx.mark("Checked", false), /^Checked takes true, or/],
    [(ctx) => ctx.reject("Bad", new Error("no")), /^A message must be a string/],
    [(ctx) => ctx.event("Warning", "NoMessage"), /^A message must be a string/],
    [(ctx) => ctx.setStatus({ id: circular }), /^status.id cannot be written as JSON/],
    [(ctx) => ctx.need(Secret, undefined), /^The name of a Secret must be a string/],
    [(ctx) => ctx.apply(ConfigMap, {}), /^metadata.name of a ConfigMap must be a string/],
  ];

  test("whatever a controller throws or hands to ctx, status says so", async () => {
    const ns = await namespaceWith({ reconcile: ({ spec }, ctx) => mistakes[spec.size][0](ctx) });
    for (const [size, [, message]] of mistakes.entries()) {
      await cluster.apply(Probe, "p", ns, { spec: { size } });
      await ready(ns, { status: "Unknown", reason: "ReconcileFailed", message });
    }
    await cluster.delete(Probe, "p", ns);
  });

  test("a status field that the CRD refuses makes Ready False, and is one Event", async () => {
    const ns = await probe({
      reconcile(_probe, ctx) {
        ctx.setStatus({ id: 5 });
        ctx.mark("Checked", true);
      },
    });
    await ready(ns, { status: "False", reason: "StatusRefused", message: /id/ });
    await event(ns, "StatusRefused");
    await cluster.assertQuiet(Probe, "p", ns);
    assert.equal((await cluster.events(Probe, "p", ns)).length, 1);
  });

  test("a status that is too large leaves no Ready=True over stale fields", async () => {
    const ns = await probe({
      reconcile({ spec }, ctx) {
        ctx.setStatus({ id: "x".repeat(spec.size) });
        ctx.mark("Checked", true);
      },
    });
    await ready(ns);
    for (const size of [1_800_000, 4_000_000]) {
      await cluster.patch(Probe, "p", ns, { spec: { size } });
      await ready(ns, { status: "False", reason: "StatusTooLarge", message: /status\.id/ });
    }
    await cluster.patch(Probe, "p", ns, { spec: { size: 2 } });
    assert.equal((await ready(ns)).status.id, "xx");
  });

  test("a read set that does not fit the annotations makes Ready False, and is tried again", async () => {
    const reconcile = (_probe, ctx) => ctx.get(Secret, "any").then(() => ctx.mark("Checked", true));
    const ns = await probe({ reconcile }, { metadata: { annotations: { a: "x".repeat(256 * 1024 - 9) } }, spec: {} });
    await ready(ns, { status: "False", reason: "MetadataRefused" });
    assert.ok((await until("its report", () => runsIn(cluster.operator, ns).at(-1))).next.after >= 30);
    await cluster.patch(Probe, "p", ns, { metadata: { annotations: { a: null } } });
    await ready(ns);
  });

  test("a write that failed is not hidden by a catch", async () => {
    const ns = await probe({
      async reconcile(_probe, ctx) {
        await ctx.apply(ConfigMap, { metadata: { name: "theirs" } });
        await ctx.patch(ConfigMap, "theirs", () => ({ status: { phase: "Done" } })).catch(() => {});
        ctx.mark("Checked", true);
      },
    });
    await ready(ns, { status: "Unknown", message: /^ctx.patch cannot write the status of ConfigMap theirs/ });
    await cluster.delete(Probe, "p", ns);
  });

  test("every condition is a valid metav1.Condition", async () => {
    const ns = await probe({
      reconcile(_probe, ctx) {
        ctx.mark("Checked", true);
        ctx.mark("Note", met("it's 2 late!"));
      },
    });
    const { conditions } = (await ready(ns)).status;
    assert.deepEqual(conditions.map(({ type, reason, message }) => [type, reason, message]).sort(), [
      ["Checked", "Checked", ""],
      ["HasErrors", "AsExpected", ""],
      ["Note", "Its2Late", ""],
      ["Ready", "Ready", ""],
    ]);
  });

  test("what fails after its run is reported against its key, with Secret values blanked", async () => {
    const failures = [
      (error) => Promise.reject(error),
      (error) =>
        setImmediate(() => {
          throw error;
        }),
    ];
    for (const fail of failures) {
      const later = Promise.withResolvers();
      const ns = await namespaceWith({
        async reconcile(_probe, ctx) {
          await ctx.need(Secret, "login", "Checked");
          later.promise.then(() => fail(new RangeError("the notification to hunter2-hunter2 failed")));
        },
      });
      await cluster.apply(Secret, "login", ns, { stringData: { password: "hunter2-hunter2" } });
      await cluster.apply(Probe, "p", ns, { spec: {} });
      await ready(ns);
      later.resolve();
      assert.match((await event(ns, "UnhandledError")).message, /RangeError/);
      const logs = cluster.operator.logs.filter(({ key }) => key === `probe/${ns}/p`);
      assert.match(JSON.stringify(logs), /the notification to \[secret\] failed/);
      assert.doesNotMatch(JSON.stringify(logs), /hunter2/);
    }
  });

  test("a rejection that nobody handles during the run fails the run", async () => {
    const ns = await probe({
      async reconcile(_probe, ctx) {
        ["a"].forEach(async () => assert.fail("the loop failed"));
        await ctx.get(ConfigMap, "any");
        ctx.mark("Checked", true);
      },
    });
    await ready(ns, { status: "Unknown", message: "the loop failed" });
    await cluster.delete(Probe, "p", ns);
  });

  test("a call that is not awaited is finished with the run, and one that is cut off ends no process", async () => {
    const ns = await probe({
      reconcile({ spec }, ctx) {
        ctx.apply(ConfigMap, { metadata: { name: `child-${spec.size}` } });
        if (spec.size === 2) ctx.reject("Early", "The run ends before the call does.");
        ctx.mark("Checked", true);
      },
    });
    await ready(ns);
    assert.ok(await cluster.get(ConfigMap, "child-1", ns));
    await cluster.patch(Probe, "p", ns, { spec: { size: 2 } });
    await ready(ns, { reason: "Early" });
  });

  test("an isMine that throws shows on an object whose Ready is ours", async () => {
    const ns = await probe({ isMine: ({ spec }) => spec.size === 1 || assert.fail("cannot tell") });
    await ready(ns);
    await cluster.patch(Probe, "p", ns, { spec: { size: 2 } });
    await ready(ns, { status: "Unknown", message: "cannot tell" });
    await cluster.delete(Probe, "p", ns);
  });

  test("neither a rule that throws nor a cleanup that edits its argument holds the finalizer", async () => {
    const ns = await probe({ finalize: ({ metadata }) => void metadata.finalizers.pop() });
    await ready(ns);
    await cluster.patch(Probe, "p", ns, { spec: { code: "throws" } });
    await ready(ns, { message: /the rule is broken/ });
    await cluster.delete(Probe, "p", ns);
    await cluster.gone(Probe, "p", ns);
  });
});

describe("no false alarm", { concurrency: true }, () => {
  const reconcile = (_probe, ctx) => ctx.need(Secret, "token", "Checked");

  test("a missing reference is Unknown at first, and a timer turns it False", async () => {
    const ns = await probe({ reconcile });
    const { metadata, status } = await ready(ns, { status: "False", reason: "SecretNotFound", message: /token/ });
    const since = conditionOf({ status }, "Ready").lastTransitionTime;
    assert.ok(Date.parse(since) - Date.parse(metadata.creationTimestamp) >= 5000, "False came within five seconds");
    assert.partialDeepStrictEqual(readyHistory(cluster.operator, ns)[0], {
      status: "Unknown",
      reason: "SecretNotFound",
    });
  });

  test("a reference that follows its object by a moment never shows False", async () => {
    const ns = await probe({
      // The Secret comes just after the first run has missed it, however long this test takes to notice.
      reconcile: (object, ctx) =>
        reconcile(object, ctx).finally(() => cluster.apply(Secret, "token", object.metadata.namespace)),
    });
    await ready(ns);
    const history = () => readyHistory(cluster.operator, ns).map(({ status, reason }) => `${status} ${reason}`);
    await until("the operator to hear of its own write", () => history().some((each) => each.startsWith("True")));
    assert.match(history().join(), /^Unknown SecretNotFound,True \w+$/);
  });
});

describe("a bad object hurts only itself", () => {
  test("it is reported once, keeps its children, is not retried, and can be deleted", async () => {
    const invalid = [];
    const finalized = [];
    const ns = await probe({
      async reconcile({ metadata }, ctx) {
        await ctx.apply(ConfigMap, { metadata: { name: metadata.name } });
        ctx.mark("Checked", true);
      },
      onInvalid(_probe, _ctx, message) {
        invalid.push(message);
        throw new Error("onInvalid is broken too");
      },
      finalize: ({ spec }) => void finalized.push(spec),
    });
    await ready(ns);
    await cluster.apply(Probe, "p", ns, { spec: { code: "bad", sise: 2 } });
    const bad = await ready(ns, {
      status: "False",
      reason: "InvalidSpec",
      message: /(?=.*spec\.code)(?=.*spec\.sise)/s,
    });
    assert.equal(invalid[0], conditionOf(bad, "Ready").message);
    assert.equal((await event(ns, "InvalidSpec")).type, "Warning");
    await cluster.apply(Probe, "neighbour", ns, { spec: {} });
    await cluster.condition(Probe, "neighbour", ns);
    await cluster.assertQuiet(Probe, "p", ns);
    assert.equal(runsIn(cluster.operator, ns, "p").at(-1).next, undefined);
    assert.ok(await cluster.get(ConfigMap, "p", ns));
    await cluster.delete(Probe, "p", ns);
    await cluster.gone(Probe, "p", ns);
    assert.deepEqual(finalized, [undefined]);
  });
});

describe("deletion finishes", { concurrency: true }, () => {
  test("the finalizer is there before reconcile runs, and only ours is removed", async () => {
    const seen = [];
    const reconcile = async ({ metadata }, ctx) => {
      seen.push((await cluster.get(Probe, "p", metadata.namespace)).metadata.finalizers);
      ctx.mark("Checked", true);
    };
    const ns = await probe({ reconcile }, { metadata: { finalizers: ["example.com/theirs"] }, spec: {} });
    await ready(ns);
    assert.deepEqual(seen[0], ["example.com/theirs", FINALIZER]);
    await cluster.delete(Probe, "p", ns);
    await until(
      "our finalizer to go",
      async () => (await cluster.get(Probe, "p", ns)).metadata.finalizers.length === 1,
    );
    assert.deepEqual((await cluster.get(Probe, "p", ns)).metadata.finalizers, ["example.com/theirs"]);
  });

  test("a cleanup that fails or waits keeps its finalizer and says why", async () => {
    let finalize = () => assert.fail("the bucket is not empty");
    const ns = await probe({ finalize: (object, ctx) => finalize(object, ctx) });
    await ready(ns);
    await cluster.delete(Probe, "p", ns);
    await ready(ns, { status: "Unknown", reason: "CleanupFailed", message: /bucket is not empty/ });
    finalize = (_probe, ctx) => ctx.wait("Emptying", 1);
    await ready(ns, { status: "Unknown", reason: "Emptying" });
    finalize = () => {};
    await cluster.gone(Probe, "p", ns);
  });

  test("a cleanup waits for what it needs, until their namespace takes them together", async () => {
    const cleaned = [];
    const ns = await namespaceWith({
      async finalize({ metadata: { name } }, ctx) {
        await ctx.need(Secret, `login-${name}`, { leftBehind: `bucket ${name}` });
        cleaned.push(name);
      },
    });
    for (const name of ["p", "q"]) {
      await cluster.apply(Probe, name, ns, { spec: {} });
      await cluster.condition(Probe, name, ns);
      await cluster.delete(Probe, name, ns);
      await cluster.condition(Probe, name, ns, { status: "False", reason: "SecretNotFound" });
    }
    await cluster.apply(Secret, "login-p", ns);
    await cluster.gone(Probe, "p", ns);
    await cluster.delete(Namespace, ns);
    await until("the other to be let go", async () => {
      await cluster.operator.reconcile({ controller: "probe", namespace: ns, name: "q" });
      return !(await cluster.get(Probe, "q", ns));
    });
    assert.deepEqual(cleaned, ["p"]);
    const warnings = cluster.operator.logs.filter(({ key, level }) => key === `probe/${ns}/q` && level === "warn");
    assert.match(warnings[0].message, /Secret login-q is gone.* Left behind: bucket q\.$/);
  });

  test("a cleanup does not wait for its own child, which nothing would make again", async () => {
    const ns = await probe({
      reconcile: (_probe, ctx) =>
        ctx.apply(ConfigMap, { metadata: { name: "c" } }).then(() => ctx.mark("Checked", true)),
      async finalize(_probe, ctx) {
        await cluster.delete(ConfigMap, "c", ns).catch(() => {});
        await ctx.need(ConfigMap, "c");
      },
    });
    await ready(ns);
    await cluster.delete(Probe, "p", ns);
    await cluster.gone(Probe, "p", ns);
  });

  test("a namespace goes, with its paused and its disowned objects", async () => {
    let isMine = true;
    const finalized = new Set();
    const ns = await probe({ isMine: () => isMine, finalize: ({ metadata }) => void finalized.add(metadata.name) });
    await cluster.apply(Probe, "paused", ns, { spec: {} });
    await Promise.all([ready(ns), cluster.condition(Probe, "paused", ns)]);
    await cluster.patch(Probe, "paused", ns, { metadata: { annotations: { "levelset.dev/paused": "true" } } });
    await cluster.condition(Probe, "paused", ns, { type: "Paused", status: "True" });
    isMine = false;
    await cluster.delete(Namespace, ns);
    await cluster.gone(Namespace, ns);
    assert.deepEqual([...finalized].sort(), ["p", "paused"]);
  });
});

describe("one at a time, nothing lost", { concurrency: true }, () => {
  test("a key never runs twice at once, and its last change is seen", async () => {
    let running = 0;
    let most = 0;
    const ns = await probe({
      async reconcile({ spec }, ctx) {
        most = Math.max(most, ++running);
        await ctx
          .apply(ConfigMap, { metadata: { name: "size" }, data: { size: String(spec.size) } })
          .finally(() => running--);
        ctx.mark("Checked", true);
      },
    });
    const key = { controller: "probe", namespace: ns, name: "p" };
    for (let size = 2; size <= 15; size++) {
      await Promise.all([
        cluster.patch(Probe, "p", ns, { spec: { size } }),
        cluster.operator.reconcile(key),
        cluster.operator.reconcile(key),
      ]);
    }
    await ready(ns);
    assert.equal((await cluster.get(ConfigMap, "size", ns)).data.size, "15");
    assert.equal(most, 1);
  });

  test("an object re-created under the same name during a reconcile gets nothing of the old one's", async () => {
    const [entered, proceed] = [Promise.withResolvers(), Promise.withResolvers()];
    const ns = await probe({
      async reconcile({ spec, metadata }, ctx) {
        if (spec.size === 1) {
          entered.resolve();
          await proceed.promise;
          ctx.setStatus({ id: "old" });
        }
        await ctx.apply(ConfigMap, { metadata: { name: "child" }, data: { uid: metadata.uid } });
        if (spec.size === 1) ctx.reject("Old", "This is about the first object.");
        ctx.mark("Checked", true);
      },
    });
    await entered.promise;
    await cluster.patch(Probe, "p", ns, { metadata: { finalizers: null } });
    await cluster.delete(Probe, "p", ns);
    const { metadata } = await cluster.apply(Probe, "p", ns, { spec: { size: 2 } });
    proceed.resolve();
    assert.equal((await ready(ns)).status.id, undefined);
    assert.equal((await cluster.get(ConfigMap, "child", ns)).data.uid, metadata.uid);
    assert.deepEqual(
      readyHistory(cluster.operator, ns).filter(({ status }) => status === "False"),
      [],
    );
  });

  test("a checkpoint is stored at once, even if the spec has moved on", async () => {
    const stored = Promise.withResolvers();
    await probe({
      async reconcile({ metadata: { namespace }, status }, ctx) {
        if (status?.id) return;
        await cluster.patch(Probe, "p", namespace, { spec: { size: 5 } });
        await ctx.checkpoint({ id: "bucket-1" });
        stored.resolve(await cluster.get(Probe, "p", namespace));
      },
    });
    assert.equal((await stored.promise).status.id, "bucket-1");
  });

  test("a default does not replace a label or annotation that was set during the run", async () => {
    const edits = [{ metadata: { labels: { tier: "gold" }, annotations: { team: "shop" } } }];
    const ns = await tiered.probe({
      async reconcile({ metadata }) {
        for (const edit of edits.splice(0)) await cluster.patch(Tiered, "p", metadata.namespace, edit);
      },
    });
    const { labels, annotations } = (await cluster.condition(Tiered, "p", ns)).metadata;
    assert.deepEqual([labels, annotations.team], [{ tier: "gold", zone: "a" }, "shop"]);
  });

  test("a fresh change does not wait for a timer that is far away", async () => {
    const ns = await probe({
      reconcile: ({ spec }, ctx) => (spec.size === 1 ? ctx.wait("Later", 3600) : ctx.mark("Checked", true)),
    });
    await ready(ns, { status: "Unknown", reason: "Later" });
    await cluster.patch(Probe, "p", ns, { spec: { size: 2 } });
    await ready(ns);
  });

  test("a slow key does not hold the lock of its batch-mate", async () => {
    const proceed = Promise.withResolvers();
    const ns = await namespaceWith({
      async reconcile({ metadata }, ctx) {
        if (metadata.name === "slow") await proceed.promise;
        ctx.mark("Checked", true);
      },
    });
    await Promise.all(["slow", "p"].map((name) => cluster.apply(Probe, name, ns, { spec: {} })));
    await ready(ns);
    await cluster.patch(Probe, "p", ns, { spec: { size: 2 } });
    await ready(ns);
    assert.deepEqual(runsIn(cluster.operator, ns, "slow"), []);
    proceed.resolve();
  });
});

describe("no borrowed authority", { concurrency: true }, () => {
  test("ctx stays in the object's namespace", async () => {
    const ns = await probe({ reconcile: (_probe, ctx) => ctx.get(Secret, "any", { namespace: "kube-system" }) });
    await ready(ns, { status: "False", reason: "NamespaceNotAllowed", message: /kube-system/ });
    assert.ok(!cluster.operator.calls.some(({ call }) => call.path.includes("kube-system")));
  });

  test("a name cannot lead a call to another path", async () => {
    const found = [];
    const ns = await probe({
      async reconcile(_probe, ctx) {
        for (const name of ["../../default/secrets/x", "..", "", "x?watch=1", "x#", "%2e%2e"])
          found.push(await ctx.get(Secret, name));
        ctx.mark("Checked", true);
      },
    });
    await ready(ns);
    assert.deepEqual(new Set(found), new Set([undefined]));
  });

  test("a Secret's value reaches no status, Event or log, and retries do not change status", async () => {
    const password = 'hunter2 "quoted" & more';
    const ns = await namespaceWith({
      async reconcile(_probe, ctx) {
        const { data } = await ctx.need(Secret, "login");
        const value = Buffer.from(data.password, "base64").toString();
        ctx.log.info(`logging in with ${value}`, { data, nested: [{ value }] });
        throw new TypeError(`Invalid URL: db://u:${encodeURIComponent(value)}@host (${JSON.stringify(value)})`);
      },
    });
    await cluster.apply(Secret, "login", ns, { stringData: { password } });
    await cluster.apply(Probe, "p", ns, { spec: {} });
    const failed = await ready(ns, { status: "Unknown", message: /^TypeError .* request [0-9a-f-]{36}\.$/ });
    const warning = await event(ns, "ReconcileFailed");
    await until("a retry", () => runsIn(cluster.operator, ns).length >= 3);
    const logs = cluster.operator.logs.filter(({ key }) => key === `probe/${ns}/p`);
    assert.doesNotMatch(JSON.stringify([failed, warning, logs]), new RegExp(`hunter2|${btoa(password).slice(0, 12)}`));
    const explained = logs.find(({ requestId, error }) => error && warning.message.includes(requestId));
    assert.match(explained.error, /Invalid URL: db:\/\/u:\[secret\]@host/);
    assert.equal(readyHistory(cluster.operator, ns).length, 1);
    await cluster.delete(Probe, "p", ns);
  });

  test("after a Secret was read, status gives an error's code, or a message that is meant for it", async () => {
    const cause = Object.assign(new RangeError("password hunter2-hunter2 is wrong"), { code: "28P01" });
    const endings = [
      [() => Promise.reject(cause), /^RangeError with code 28P01 after reading a Secret/],
      [() => Promise.reject(new PublicError("The password is wrong.", { cause })), /^The password is wrong\.$/],
      [(ctx) => ctx.reject("Refused", cause.message), /^password \[secret\] is wrong$/],
    ];
    const ns = await namespaceWith({
      reconcile: ({ spec }, ctx) => ctx.need(Secret, "login").then(() => endings[spec.size][0](ctx)),
    });
    await cluster.apply(Secret, "login", ns, { stringData: { password: "hunter2-hunter2" } });
    for (const [size, [, message]] of endings.entries()) {
      await cluster.apply(Probe, "p", ns, { spec: { size } });
      await ready(ns, { message });
    }
  });
});

describe("objects that are left alone", { concurrency: true }, () => {
  test("a paused object says so, is not reconciled, and resumes", async () => {
    const sizes = new Set();
    const ns = await probe({
      reconcile({ spec }, ctx) {
        sizes.add(spec.size);
        ctx.mark("Checked", true);
      },
    });
    await ready(ns);
    await cluster.patch(Probe, "p", ns, { metadata: { annotations: { "levelset.dev/paused": "true" } } });
    assert.equal(conditionOf(await ready(ns, { type: "Paused", status: "True" }), "Ready").status, "True");
    await cluster.patch(Probe, "p", ns, { spec: { size: 2 } });
    await ready(ns, { status: "Unknown", reason: "Paused" });
    assert.deepEqual([...sizes], [1]);
    await cluster.patch(Probe, "p", ns, { metadata: { annotations: { "levelset.dev/paused": null } } });
    assert.equal(conditionOf(await ready(ns), "Paused"), undefined);
  });

  test("another operator's object gets no status and no finalizer, until what decided that changes", async () => {
    const ns = await probe({ isMine: async (_probe, ctx) => Boolean(await ctx.exists(Secret, "ours")) });
    await until("a run", () => runsIn(cluster.operator, ns).length > 0);
    const { metadata, status } = await cluster.get(Probe, "p", ns);
    assert.equal(metadata.finalizers, undefined);
    assert.equal(status?.conditions, undefined);
    await cluster.apply(Secret, "ours", ns);
    await ready(ns);
  });
});

test("a patch that the API server finds invalid is reported, and is retried slowly", async () => {
  const ns = await namespaceWith({
    reconcile: (_probe, ctx) => ctx.patch(ConfigMap, "theirs", () => ({ metadata: { labels: { "not a label": "" } } })),
  });
  await cluster.apply(ConfigMap, "theirs", ns);
  await cluster.apply(Probe, "p", ns, { spec: {} });
  const refusal = { status: "False", reason: "PatchRefused", message: /ConfigMap theirs: .*not a label/ } as const;
  await cluster.condition(Probe, "p", ns, refusal);
  await cluster.settle({ namespace: ns, forward: 0 });
  assert.equal(runsIn(cluster.operator, ns).at(-1).next.after, 30);
});

describe("calls that are made beside a refused one", { concurrency: true }, () => {
  /** The other branch goes on only after the refusal, and is reading until then. */
  async function beside(act) {
    const ns = await namespaceWith({
      reconcile(_probe, ctx) {
        let isRefused = false;
        const refused = ctx.patch(ConfigMap, "theirs", () => ({ metadata: { labels: { "not a label": "" } } }));
        async function other() {
          while (!isRefused) await ctx.get(ConfigMap, "theirs");
          await act(ctx);
        }
        return Promise.all([refused.finally(() => (isRefused = true)), other()]);
      },
    });
    await cluster.apply(ConfigMap, "theirs", ns);
    await cluster.apply(Probe, "p", ns, { spec: {} });
    await ready(ns, { status: "False", reason: "PatchRefused" });
    await cluster.settle({ namespace: ns, forward: 0 });
    return {
      data: (await cluster.get(ConfigMap, "theirs", ns)).data,
      next: runsIn(cluster.operator, ns).at(-1).next.after,
    };
  }

  test("are finished", async () => {
    const ended = await beside((ctx) => ctx.patch(ConfigMap, "theirs", () => ({ data: { done: "yes" } })));
    assert.deepEqual(ended, { data: { done: "yes" }, next: 30 });
  });

  test("are finished if they are effects too", async () => {
    const wasCutOff = Promise.withResolvers();
    await beside((ctx) =>
      ctx.effect("work outside", async (signal) => {
        await cluster.get(Namespace, "default");
        wasCutOff.resolve(signal.aborted);
      }),
    );
    assert.equal(await wasCutOff.promise, false);
  });

  test("are tried again if they fail, and do not hide the refusal", async () => {
    const ended = await beside((ctx) => ctx.patch(ConfigMap, "theirs", () => assert.fail("not now")));
    assert.deepEqual(ended, { data: undefined, next: 30 });
  });
});
