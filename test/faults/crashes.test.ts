import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { startCluster, until } from "levelset/testing";
import { Database } from "../../lib/cli/templates/database/functions/database.ts";
import { startPretendCloud } from "../../lib/cli/templates/database/test/pretend-cloud.ts";
import { depthOf } from "../../lib/dev/queues.ts";
import { superviseHost } from "../../lib/dev/supervisor.ts";
import { sqsClient } from "../../lib/hosts/settings/aws.ts";
import { crdFor } from "../../lib/manifests/crd.ts";
import { Queue } from "../../lib/queue/sqs.ts";
import { liveThroughCrash } from "../support/database-life.ts";
import operator, { Unruly } from "../support/unruly-operator.ts";

const cluster = await startCluster(operator, { start: false, env: { LEVELSET_DEADLINE_SECONDS: "2" } });
const { functionsEnv: env, queues } = cluster.operator.stack;
const sqs = sqsClient(env);
await cluster.operator.start("relay");
after(() => cluster.stop().then(() => sqs.destroy()));

/** Stands for the wait until the leases run out. */
async function endLeases() {
  const { url } = queues.work;
  const { messages } = await (await fetch(new URL(`/_fauxqs/queues/${url.split("/").at(-1)}`, url))).json();
  if (messages.inflight.length > 0) await new Queue(sqs, url).hide(messages.inflight, 0);
}

async function startWorker(t) {
  const log = join(cluster.dir, `${t.name.replace(/\W/g, "")}.log`);
  const module = join(import.meta.dirname, "../support/unruly-operator.ts");
  const worker = await superviseHost({ role: "functions", module, env, log });
  t.after(() => worker.stop().then(endLeases));
  void (async () => {
    for (let restarts = 0; !t.signal.aborted; restarts++) {
      await worker.current().ended.then(endLeases);
      await until("a new process", () => t.signal.aborted || worker.restarts() > restarts);
    }
  })().catch(() => {});
  return { ...worker, log: () => readFileSync(log, "utf8") };
}

const make = (ns, name, does) => cluster.apply(Unruly, name, ns, { spec: { does } });

test("a key that kills its process ends as ReconcileCrashed, spares its batch-mates, and recovers on a change", async (t) => {
  const ns = await cluster.namespace();
  const mates = ["a", "b", "c", "d"];
  await Promise.all([make(ns, "killer", "crash"), ...mates.map((name) => make(ns, name, "nothing"))]);
  await until("one batch", async () => (await depthOf(sqs, queues.work.url)) === 5);
  const worker = await startWorker(t);
  await cluster.condition(Unruly, "killer", ns, { status: "False", reason: "ReconcileCrashed" });
  for (const name of mates) await cluster.condition(Unruly, name, ns);
  // A receive that the dead process had left open can take the place of its second death.
  assert.ok([1, 2].includes(worker.restarts()));
  assert.equal(worker.log().match(/ran alone/g).length, 3);
  // Its status is evidence enough, so a later wake-up ends no shared process.
  const restarts = worker.restarts();
  await cluster.patch(Unruly, "killer", ns, { metadata: { labels: { woken: "yes" } } });
  await until("one more crash", () => worker.log().match(/ran alone/g).length > 3);
  assert.equal(worker.restarts(), restarts);
  await make(ns, "killer", "nothing");
  await cluster.condition(Unruly, "killer", ns);
});

test("a controller that blocks its process has it ended", async (t) => {
  const worker = await startWorker(t);
  const ns = await cluster.namespace();
  await make(ns, "blocker", "block");
  await until("the watchdog", () => /blocked this process/.test(worker.log()));
  await make(ns, "blocker", "nothing");
  await cluster.condition(Unruly, "blocker", ns);
});

test("a message that cannot be read fails alone", async (t) => {
  const worker = await startWorker(t);
  const bodies = ["not json", '{"v":2,"key":"unruly/a/b","attempt":0}', '{"v":1,"key":"retired/a/b","attempt":0}'];
  await new Queue(sqs, queues.work.url).send(
    bodies.map((MessageBody, index) => ({
      MessageBody,
      MessageGroupId: `g${index}`,
      MessageDeduplicationId: `d${index}`,
    })),
  );
  const ns = await cluster.namespace();
  await make(ns, "fine", "nothing");
  await cluster.condition(Unruly, "fine", ns);
  const refusals = () => worker.log().match(/dead-letter queue/g)?.length;
  await until("each to be refused", () => refusals() >= 3);
  await endLeases();
  await until("each to come back", () => refusals() >= 6);
  assert.match(worker.log(), /No controller takes the key retired\/a\/b/);
});

test("the database example keeps its id and password, and leaks nothing, whichever write it dies at", async (t) => {
  const cloud = await startPretendCloud();
  t.after(cloud.stop);
  await cluster.admin.apply(crdFor(Database));
  const stage = { cluster, cloud, namespace: await cluster.namespace() };
  await until("the CRD", () => cluster.apply(Database, "first", stage.namespace, { spec: {} }));
  const crashes = [];
  for (let crashAt = 0; await liveThroughCrash(t, stage, { crashAt, deletesAtOnce: true }); crashAt++) {
    crashes.push(await liveThroughCrash(t, stage, { crashAt, deletesAtOnce: false }));
  }
  assert.match(crashes.join(), /secrets.*after POST cloud,before PATCH \S+status.*after DELETE cloud/);
});
