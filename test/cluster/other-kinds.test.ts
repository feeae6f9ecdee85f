import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { ConfigMap, controller, kind, Lease, operator, Secret } from "levelset";
import { startCluster, startProcess, until } from "levelset/testing";
import * as z from "zod";
import { importKinds } from "../../lib/cli/import/run.ts";
import { freePort } from "../../lib/dev/ports.ts";
import { superviseHost } from "../../lib/dev/supervisor.ts";
import limits, { Query } from "../support/limited-operator.ts";

const text = { type: "string" };
const object = (properties, required = []) => ({ type: "object", properties, required });
const condition = object(
  {
    ...{ type: text, status: { ...text, enum: ["True", "False", "Unknown"] }, message: text },
    reason: { ...text, minLength: 1, pattern: "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$" },
    lastTransitionTime: { ...text, format: "date-time" },
    observedGeneration: { type: "integer" },
  },
  ["type", "status", "reason", "message", "lastTransitionTime"],
);
const conditions = {
  type: "array",
  items: condition,
  "x-kubernetes-list-type": "map",
  "x-kubernetes-list-map-keys": ["type"],
};
const schema = { openAPIV3Schema: object({ spec: object({ host: text }), status: object({ conditions }) }) };
const crd = {
  ...{
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: "gates.example.org" },
  },
  spec: {
    ...{ group: "example.org", scope: "Namespaced", names: { kind: "Gate", plural: "gates" } },
    versions: [{ name: "v1", served: true, storage: true, subresources: { status: {} }, schema }],
  },
};

// Within the package, so that "levelset" resolves.
const scratch = join(import.meta.dirname, "../../.levelset");
mkdirSync(scratch, { recursive: true });
const dir = mkdtempSync(join(scratch, "other-kinds-"));
writeFileSync(join(dir, "crd.json"), JSON.stringify(crd));
await importKinds([join(dir, "crd.json")], { output: join(dir, "gate.ts") });
const { Gate } = await import(join(dir, "gate.ts"));

const gates = controller(Gate, {
  patchesStatus: [Gate],
  reconcile: ({ metadata }, ctx) =>
    ctx.patchStatus(Gate, metadata.name, () => ({ conditions: [{ type: "Accepted", status: "True" }] })),
});

const Keeper = kind("example.com/v1", "Keeper", { spec: z.strictObject({}) });
const keepers = controller(Keeper, {
  owns: [ConfigMap],
  deletes: [Secret],
  async reconcile({ metadata: { name } }, ctx) {
    for (const secret of await ctx.list(Secret)) await ctx.delete(Secret, secret);
    await ctx.apply(ConfigMap, { metadata: { name }, data: { ours: "yes" } }, { adopt: true });
  },
});

/** The relay learns the Ready of one of these from managed fields, and of the other from the memo. */
const expiring = [true, false].map((kstatus) =>
  controller(
    kind("example.com/v1", kstatus ? "Pass" : "Ticket", { spec: z.strictObject({ days: z.int() }), kstatus }),
    {
      reconcile({ metadata, spec }, ctx) {
        const left = (Date.parse(metadata.creationTimestamp) - ctx.now()) / 1000 + spec.days * 86_400;
        if (left <= 0) ctx.reject("Expired", "Its time is up.");
        ctx.requeueAfter(left);
      },
    },
  ),
);

const cluster = await startCluster(operator({ name: "others", controllers: [gates, keepers, ...expiring] }), {
  crds: [crd],
});
const limited = await cluster.addOperator(limits, { start: false });
after(() => cluster.stop().then(() => rmSync(dir, { recursive: true })));

function runningAfterEachStep(log) {
  let running = 0;
  return [...readFileSync(log, "utf8")].map((sign) => (sign === "+" ? ++running : --running));
}

describe("in one cluster", { concurrency: true }, () => {
  test("Accepted is written on an imported kind, beside another writer's condition, and starts no loop", async () => {
    const ns = await cluster.namespace();
    await cluster.apply(Gate, "g", ns, { spec: {} });
    await cluster.condition(Gate, "g", ns, { type: "Accepted", status: "True", reason: "Accepted" });
    const theirs = {
      type: "Theirs",
      status: "False",
      reason: "No",
      message: "",
      lastTransitionTime: "2020-01-01T00:00:00Z",
    };
    await cluster.patch(Gate, "g", ns, { status: { conditions: [theirs] } }, "status");
    await cluster.patch(Gate, "g", ns, { spec: { host: "a" } });
    const { status } = await cluster.condition(Gate, "g", ns, { type: "Accepted", status: "True" });
    assert.deepEqual([status.conditions[0], status.conditions[1].observedGeneration], [theirs, 2]);
    await cluster.assertQuiet(Gate, "g", ns);
  });

  test("a deletion leaves an Event, and only an object without a controller is adopted", async () => {
    const ns = await cluster.namespace();
    const { metadata } = await cluster.apply(ConfigMap, "free", ns, { data: { theirs: "yes" } });
    const ownerReferences = [
      { apiVersion: "v1", kind: "ConfigMap", name: "free", uid: metadata.uid, controller: true },
    ];
    await cluster.apply(ConfigMap, "taken", ns, { metadata: { ownerReferences } });
    await cluster.apply(Secret, "old", ns);
    await cluster.apply(Keeper, "free", ns, { spec: {} });
    await cluster.condition(Keeper, "free", ns);
    const adopted = await cluster.get(ConfigMap, "free", ns);
    assert.deepEqual(
      [adopted.data, adopted.metadata.ownerReferences[0].kind],
      [{ ours: "yes", theirs: "yes" }, "Keeper"],
    );
    await cluster.gone(Secret, "old", ns);
    await until("the Event", async () =>
      (await cluster.events(Keeper, "free", ns)).some(({ reason }) => reason === "Deleted"),
    );
    await cluster.apply(Keeper, "taken", ns, { spec: {} });
    await cluster.condition(Keeper, "taken", ns, { reason: "ChildConflict" });
  });

  test("a limit holds across processes, a crash and finalize, and a counter outlives its worker", async (t) => {
    const ns = await cluster.namespace();
    const log = join(dir, "runs");
    await limited.start("relay");
    const ports = [await freePort(), await freePort()];
    const servers = ports.map((port) =>
      startProcess(process.execPath, [join(import.meta.dirname, "../support/serve-limited.ts")], {
        log: join(dir, `${port}.log`),
        env: {
          ...limited.stack.functionsEnv,
          LEVELSET_PORT: `${port}`,
          LEVELSET_HOST: "127.0.0.1",
          LEVELSET_DEADLINE_SECONDS: "5",
        },
      }),
    );
    t.after(() => Promise.all(servers.map((server) => server.stop("SIGKILL"))));
    const get = (port, path) => fetch(`http://127.0.0.1:${port}${path}`);
    await Promise.all(
      servers.map((server, index) => server.until(async () => (await get(ports[index], "/readyz")).ok)),
    );
    const counted = async () => {
      const pages = await Promise.all(ports.map(async (port) => (await get(port, "/metrics")).text()));
      return pages.reduce((sum, page) => sum + Number(/^queries_total (\d+)/m.exec(page)?.[1] ?? 0), 0);
    };
    const names = [..."abcdefgh"];
    const isFree = async () =>
      !(await cluster.list(Lease, "limits-system")).some(({ metadata }) => /concurrency/.test(metadata.name));

    await Promise.all(names.map((name) => cluster.apply(Query, name, ns, { spec: { log } })));
    for (const name of names) await cluster.condition(Query, name, ns);
    assert.deepEqual(await cluster.events(Query, "h", ns), []);
    await Promise.all(names.map((name) => cluster.delete(Query, name, ns)));
    for (const name of names) await cluster.gone(Query, name, ns);
    await until("the Lease to go", isFree);
    const steps = runningAfterEachStep(log);
    assert.deepEqual([Math.max(...steps), steps.length >= 32], [2, true]);
    await until("every run to be counted", async () => (await counted()) === steps.length / 2);

    await cluster.apply(Query, "crash", ns, { spec: { log, crashOnce: true } });
    await cluster.condition(Query, "crash", ns);
    await until("the Lease to go", isFree);
    await until("the count to go on", async () => (await counted()) > steps.length / 2);
  });
});

test("a limit holds on Lambda, within an invocation and across them", async (t) => {
  const ns = await cluster.namespace();
  const log = join(dir, "lambda-runs");
  await limited.start("relay");
  const support = (file) => join(import.meta.dirname, "../support", file);
  const lambda = await superviseHost({
    ...{ role: "functions", module: support("limited-operator.ts"), entry: support("lambda-process.ts") },
    env: { ...limited.stack.functionsEnv, LEVELSET_CAPACITY: "30" },
    log: join(dir, "lambda.log"),
  });
  t.after(() => lambda.stop("SIGKILL"));
  const names = [..."abcdefghijkl"];
  await Promise.all(names.map((name) => cluster.apply(Query, name, ns, { spec: { log } })));
  for (const name of names) await cluster.condition(Query, name, ns);
  const steps = runningAfterEachStep(log);
  assert.deepEqual([Math.max(...steps), steps.length >= 24], [2, true]);
});

test("time can be moved on, and objects are counted by Ready across deletions and restarts", async () => {
  await limited.stop();
  const ns = await cluster.namespace();
  const counts = (...expected) =>
    until(`counts of ${expected}`, () => {
      for (const { name } of expiring) {
        const own = cluster.operator.objectCounts().filter((each) => each.controller === name);
        assert.deepEqual(
          own.map(({ count }) => count),
          expected,
        );
      }
      return true;
    });
  for (const { kind } of expiring)
    for (const days of [1, 2, 9]) await cluster.apply(kind, `d${days}`, ns, { spec: { days } });
  await counts(3, 0, 0);
  await cluster.advance(3 * 86_400);
  await counts(1, 2, 0);
  await cluster.operator.stop();
  for (const { kind } of expiring) await cluster.delete(kind, "d1", ns);
  for (const { kind } of expiring) await cluster.apply(kind, "new", ns, { spec: { days: 9 } });
  await cluster.operator.start("relay");
  await counts(1, 1, 1);
  for (const { kind } of expiring) await cluster.delete(kind, "d2", ns);
  await counts(1, 0, 1);
});
