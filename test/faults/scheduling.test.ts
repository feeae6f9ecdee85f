import assert from "node:assert/strict";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { conditionOf } from "levelset";
import { startCluster, startProcess, until } from "levelset/testing";
import { superviseHost } from "../../lib/dev/supervisor.ts";
import { Lease } from "../../lib/model/builtins.ts";
import { containerCrashesIn } from "../../lib/schedule/invocations.ts";
import operator, { Task } from "../support/crowd-operator.ts";
import { proxyKubeconfig } from "../support/proxied-kubeconfig.ts";

// The functions' account gets the rights of both modes.
const cluster = await startCluster(operator, { start: false, env: { LEVELSET_STANDALONE: "true" } });
after(() => cluster.stop());

const support = (file) => join(import.meta.dirname, "../support", file);
const CROWD_LOG = join(cluster.dir, "crowd.log");
writeFileSync(CROWD_LOG, "");
const withSqs = { ...cluster.operator.stack.functionsEnv, LEVELSET_STANDALONE: undefined, CROWD_LOG };
let processes = 0;
const nextLog = () => join(cluster.dir, `host-${processes++}.log`);

/** The processes in which that happened, in order. */
const pidsOf = (what, namespace, name = "") =>
  readFileSync(CROWD_LOG, "utf8")
    .split("\n")
    .filter((line) => line.startsWith(`${what} ${namespace}/${name}`))
    .map((line) => Number(line.split(" ")[2]));

let size = 0;
const make = (namespace, name, does = "nothing") =>
  cluster.apply(Task, name, namespace, { spec: { does, size: size++ } });
const settles = (namespace, name) => make(namespace, name).then(() => cluster.condition(Task, name, namespace));

async function ownNamespace(t) {
  const namespace = await cluster.namespace();
  t.after(() => cluster.kubectl(["delete", "tasks", "--all", "--wait=false", "-n", namespace]));
  return namespace;
}

async function host(t, env, entry) {
  const started = await superviseHost({
    role: "functions",
    module: support("crowd-operator.ts"),
    env,
    entry,
    log: nextLog(),
  });
  t.after(() => started.stop("SIGKILL"));
  return started;
}

async function replica(t, KUBECONFIG = withSqs.KUBECONFIG) {
  const env = {
    KUBECONFIG,
    CROWD_LOG,
    LEVELSET_STANDALONE: "true",
    LEVELSET_PORT: "0",
    LEVELSET_DEADLINE_SECONDS: "600",
  };
  const started = startProcess(process.execPath, [support("serve-crowd.ts")], { env, log: nextLog() });
  t.after(() => started.stop());
  await started.until(() => started.output().includes("Serving probes"));
  const [, port] = /"port":(\d+)/.exec(started.output());
  return {
    ...started,
    leads: () => started.output().includes("This replica leads."),
    get: (path) => fetch(`http://127.0.0.1:${port}${path}`),
  };
}

const leaderLease = () => cluster.get(Lease, "crowd-leader", "crowd-system");
const heartbeat = () => cluster.get(Lease, "crowd-relay", "crowd-system");
const shortenLease = async () =>
  (await leaderLease()) && cluster.patch(Lease, "crowd-leader", "crowd-system", { spec: { leaseDurationSeconds: 1 } });

test("standalone: a worker that dies is replaced with no election, and a clean stop hands over", async (t) => {
  const namespace = await ownNamespace(t);
  const first = await replica(t);
  await until("a leader", first.leads);
  const second = await replica(t);
  const { holderIdentity } = (await leaderLease()).spec;
  await make(namespace, "killer", "crash");
  await cluster.condition(Task, "killer", namespace, { status: "False", reason: "ReconcileCrashed" });
  await settles(namespace, "killer");
  assert.equal((await leaderLease()).spec.holderIdentity, holderIdentity);
  assert.deepEqual([second.leads(), (await second.get("/readyz")).status], [false, 200]);
  assert.match(await (await first.get("/metrics")).text(), /^levelset_worker_restarts_total 2$/m);

  // One run, in a child process, got as far as the author's counter.
  await until("the author's metric", async () =>
    /^tasks_total [1-9]/m.test(await (await first.get("/metrics")).text()),
  );

  await first.stop();
  assert.equal(await first.ended, "exited with code 0");
  assert.notEqual((await leaderLease()).spec.holderIdentity, holderIdentity);
  await settles(namespace, "killer");
  assert.ok(second.leads());
});

test("standalone: after a partition, even with its Lease deleted, or a freeze, the old leader starts no effect beside the new one, and exits", async (t) => {
  const namespace = await ownNamespace(t);
  const kubeconfig = join(cluster.dir, "partitioned.kubeconfig");
  copyFileSync(withSqs.KUBECONFIG, kubeconfig);
  const proxy = await proxyKubeconfig(kubeconfig);
  t.after(proxy.close);
  /** The processes that ticked, each once for every stretch of its own. */
  const stretches = () => pidsOf("tick", namespace).filter((pid, at, all) => pid !== all[at - 1]);
  const partitioned = await replica(t, kubeconfig);
  await make(namespace, "a", "tick");
  await until("its effects", () => stretches().length === 1);

  await until("its heartbeat", heartbeat);
  proxy.cut();
  await cluster.delete(Lease, "crowd-leader", "crowd-system");
  const frozen = await replica(t);
  await until("the second leader's effects", () => stretches().length >= 2);
  assert.equal(await partitioned.ended, "exited with code 1");

  await replica(t);
  // The whole process group, as when a machine is paused.
  process.kill(-frozen.pid, "SIGSTOP");
  await until("the third leader's effects", () => stretches().length >= 3).finally(() =>
    process.kill(-frozen.pid, "SIGCONT"),
  );
  assert.equal(await frozen.ended, "exited with code 1");
  assert.equal(stretches().length, 3);
});

test("standalone: a key that kills the whole container ends as ReconcileCrashed, and the others run", async (t) => {
  const namespace = await ownNamespace(t);
  const neighbours = ["a", "b"];
  await Promise.all([make(namespace, "killer", "crashContainer"), ...neighbours.map((name) => make(namespace, name))]);
  const isBlamed = async () =>
    conditionOf(await cluster.get(Task, "killer", namespace), "Ready")?.reason === "ReconcileCrashed";
  const leaders = [];
  let isDead = true;
  /** Does the kubelet's job, and shortens the wait for the dead leader's Lease. */
  async function restartOrCheck(check) {
    if (!isDead) return leaders.length > 7 || check();
    await shortenLease();
    leaders.push(await replica(t));
    isDead = false;
    void leaders.at(-1).ended.then(() => (isDead = true));
  }
  const restartUntil = (what, check) => until(what, () => restartOrCheck(check), 240);
  await restartUntil("ReconcileCrashed", isBlamed);
  assert.equal(leaders.length, 6);
  for (const name of neighbours) await settles(namespace, name);

  // The next leader's sweep does not run it either.
  await leaders.at(-1).stop("SIGKILL");
  await restartUntil("a sweep", () => /ended its process three times/.test(leaders.at(-1).output()));
  assert.equal(pidsOf("run", namespace, "killer").length, 5);
  await settles(namespace, "killer");
  const count = async () => containerCrashesIn((await heartbeat()).metadata.annotations, `task/${namespace}/killer`);
  await until("its count to go", async () => !(await count()));
});

test("an operator moves from standalone to SQS and back, and leaves no object behind", async (t) => {
  const namespace = await ownNamespace(t);
  const editAll = () => Promise.all(Array.from({ length: 50 }, (_, index) => make(namespace, `t${index}`)));
  const allSettle = () =>
    until("every status", async () =>
      (await cluster.list(Task, namespace)).every(
        (each) => each.status?.observedGeneration === each.metadata.generation,
      ),
    );
  const standalone = await replica(t);
  await settles(namespace, "t0");
  await Promise.all([editAll(), standalone.stop()]);

  const worker = await host(t, withSqs);
  await cluster.operator.start("relay");
  await allSettle();
  await Promise.all([editAll(), cluster.operator.stop("relay"), worker.stop()]);

  await replica(t);
  await allSettle();
});

test("a polling worker has a successor while it waits to end with a run that hangs", async (t) => {
  const [namespace, other] = [await ownNamespace(t), await ownNamespace(t)];
  const worker = await host(t, { ...withSqs, LEVELSET_DEADLINE_SECONDS: "3" });
  await cluster.operator.start("relay");
  t.after(() => cluster.operator.stop("relay"));
  await make(namespace, "a", "hang");
  await until("two retries", () => pidsOf("run", namespace).length >= 3);
  await settles(other, "bystander");
  assert.equal(worker.restarts(), 1, "Each retry hung in a process of its own.");
  assert.equal(new Set(pidsOf("run", namespace)).size, pidsOf("run", namespace).length);
  await settles(namespace, "a");
  await worker.stop();
});

test("on Lambda with a cap, a bystander waits for no hanging run once their lane is known to be slow", async (t) => {
  const [namespace, other] = [await ownNamespace(t), await ownNamespace(t)];
  await Promise.all(Array.from({ length: 100 }, (_, index) => make(namespace, `t${index}`, "stall")));
  await host(t, { ...withSqs, LEVELSET_DEADLINE_SECONDS: "15", LEVELSET_CAPACITY: "30" }, support("lambda-process.ts"));
  await cluster.operator.start("relay");
  const timedOut = async () =>
    (await cluster.list(Task, namespace)).filter((each) => conditionOf(each, "Ready")?.reason === "TimedOut").length;
  await until("the first deadline", timedOut);
  const firstWave = await until("the first runs to end, and the next to start", async () => {
    const [ended, started] = [await timedOut(), pidsOf("run", namespace).length];
    return started >= ended + 10 && ended === (await timedOut()) && ended >= 20 && ended;
  });
  const before = pidsOf("run", namespace).length;
  for (let edit = 0; edit < 3; edit++) await settles(other, "bystander");
  assert.ok(firstWave <= 30 && before <= 50, `${firstWave} ended, of ${before} that started.`);
  assert.ok((await timedOut()) <= 30, "The bystander waited for the second deadline.");
});
