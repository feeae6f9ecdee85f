import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, describe, test } from "node:test";
import { ConfigMap, Deployment, Secret } from "levelset";
import { startCluster } from "levelset/testing";
import { DryRun } from "../../lib/cli/invoke/dry-run.ts";
import { Client } from "../../lib/kube/client.ts";
import { update } from "../../lib/kube/update.ts";
import { Event, Lease } from "../../lib/model/builtins.ts";
import { cliFor, PROJECT } from "../support/cli.ts";
import hosting, { Database, Hook, Site } from "../support/hosting/functions/operator.ts";

// The operator is installed but not started, so whatever changes was changed by the CLI.
const cluster = await startCluster(hosting, { start: false });
after(() => cluster.stop());
const levelset = cliFor(cluster, { cwd: PROJECT });

async function versionsIn(ns) {
  const lists = await Promise.all(
    [Site, Database, Deployment, ConfigMap, Secret, Event].map((kind) => cluster.list(kind, ns)),
  );
  return lists.flat().map(({ kind, metadata }) => `${kind}/${metadata.name}@${metadata.resourceVersion}`);
}

/** Previews, checks that nothing changed, runs for real, and checks that the preview was true. */
async function previewThenRun(target, ns) {
  const before = await versionsIn(ns);
  const [preview] = (await levelset(`invoke ${target} -n ${ns} --dry-run -o json`)).json().runs;
  assert.deepEqual(await versionsIn(ns), before);
  const [real] = (await levelset(`invoke ${target} -n ${ns} -o json`)).json().runs;
  assert.notDeepEqual(await versionsIn(ns), before);
  const timeless = ({ ms: _ms, conditions, ...run }) => ({
    ...run,
    conditions: conditions.map(({ since: _since, ...rest }) => rest),
  });
  assert.deepEqual(timeless(preview), timeless(real));
  return preview;
}

const actionsOf = ({ writes }) => writes.map(({ action, kind, name }) => `${action} ${kind}/${name}`);
const diffOf = ({ writes }, kind) => writes.find((write) => write.kind === kind).diff.join("\n");

describe("invoke", { concurrency: 3 }, () => {
  test("a run prints its reads, writes, conditions and next run", async () => {
    const ns = await cluster.namespace();
    await cluster.apply(Secret, "login", ns, {});
    await cluster.apply(Database, "main", ns, { spec: { password: "login" } });
    const { stdout, code } = await levelset(`invoke db/main -n ${ns}`);
    assert.equal(code, 0);
    assert.match(stdout, /Reads\n {2}Secret\/login\n\nWrites\n {2}update +Database\/main\n/);
    assert.match(stdout, /\+ +- hosting.levelset.dev\/database\n.*\+ +id: db-main\n/s);
    assert.match(stdout, /Conditions\n +Ready +True\n +PasswordFound +True\n\nNext run\n +Within 60m/);
    assert.equal((await cluster.get(Database, "main", ns)).status.id, "db-main");
  });

  test("a dry run is true of a finalizer, a claim, a checkpoint and a cleanup", async () => {
    const ns = await cluster.namespace();
    await cluster.apply(Database, "main", ns, { spec: { instance: `${ns}-pg` } });
    const created = await previewThenRun("db/main", ns);
    assert.match(actionsOf(created).join(), /^update Database\/main,create Lease\/hosting-claim-\w+$/);
    assert.match(diffOf(created, "Database"), /finalizers.*id: db-main/s);
    await cluster.delete(Database, "main", ns);
    const finalized = await previewThenRun("db/main", ns);
    assert.match(actionsOf(finalized).join(), /^delete Lease\/hosting-claim-\w+,update Database\/main$/);
    assert.equal(finalized.gone, true);
  });

  test("in a dry run, a second write of status leaves an object its managed fields", async () => {
    const ns = await cluster.namespace();
    const created = await cluster.apply(Database, "main", ns, { spec: {} });
    const client = new Client(new DryRun(cluster.admin.transport, ns), "test");
    const write = (seen, id) => update(client, Database, seen, () => ({ status: { id } }), { subresource: "status" });
    const first = await write(created, "one");
    const second = await write(first, "two");
    assert.equal(second.status.id, "two");
    assert.ok(first.metadata.managedFields.length > 0);
    assert.deepEqual(second.metadata.managedFields, first.metadata.managedFields);
  });

  test("a dry run shows what adoption removes and keeps, and then a re-creation and a pruning", async () => {
    const ns = await cluster.namespace();
    const { metadata } = await cluster.apply(Site, "shop", ns, { spec: { image: "web:2", pages: ["home"] } });
    const labels = { app: "site" };
    const env = [
      { name: "MODE", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } },
      { name: "LEGACY", value: "1" },
    ];
    const containers = [
      { name: "web", image: "web:1", env, resources: { limits: { cpu: "1" } } },
      { name: "old-sidecar", image: "x" },
    ];
    const owner = { apiVersion: Site.apiVersion, kind: "Site", name: "shop", uid: metadata.uid, controller: true };
    await new Client(cluster.admin.transport, "old-operator").create(Deployment, {
      metadata: { name: "shop", namespace: ns, ownerReferences: [owner], annotations: { "old/hash": "1" } },
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers } } },
    });
    await cluster.patch(Deployment, "shop", ns, { spec: { replicas: 5 } });

    const adopted = diffOf(await previewThenRun("site/shop", ns), "Deployment");
    for (const gone of ["old/hash", "LEGACY", "old-sidecar", "cpu", "valueFrom"])
      assert.match(adopted, RegExp(`^-.*${gone}`, "m"));
    assert.doesNotMatch(adopted, /^[-+].*replicas/m);

    await cluster.patch(Site, "shop", ns, { spec: { app: "other", pages: [] } });
    const replaced = await previewThenRun("site/shop", ns);
    assert.deepEqual(actionsOf(replaced), ["replace Deployment/shop", "update Site/shop"]);
    assert.match(JSON.stringify(replaced.log), /ConfigMap home is no longer asked for, and will be deleted/);

    await cluster.makeReady(Deployment, "shop", ns);
    await cluster.patch(Site, "shop", ns, { spec: { pages: ["sale"] } });
    assert.ok(actionsOf(await previewThenRun("site/shop", ns)).includes("delete ConfigMap/home"));
  });

  test("a Secret's value shows in no diff and no log line, wherever it is copied", async () => {
    const ns = await cluster.namespace();
    await cluster.apply(Secret, "login", ns, { stringData: { password: "first-s3cret" } });
    await cluster.apply(Site, "shop", ns, { spec: { secret: "login" } });
    const first = await levelset(`invoke site/shop -n ${ns}`);
    assert.match(first.stdout, /URL: "\[secret\]".*login: me:\[secret\].*using \[secret\]/s);
    await cluster.patch(Secret, "login", ns, { stringData: { password: "second-s3cret" } });
    const second = await levelset(`invoke site/shop -n ${ns} --dry-run`);
    assert.match(second.stdout, /\+ +URL: "\[secret\] \(changed\)".*\+ +login: me:\[secret\] \(changed\)/s);
    for (const { stdout, stderr } of [first, second])
      assert.doesNotMatch(stdout + stderr, RegExp(`s3cret|${btoa("db:")}`));
  });

  test("a dry run reads from outside and changes nothing there, however the controller calls", async (t) => {
    const methods = [];
    const server = createServer((request, response) => response.end(String(methods.push(request.method))));
    await once(server.listen(0, "127.0.0.1"), "listening");
    t.after(() => server.close());
    const ns = await cluster.namespace();
    const url = `http://127.0.0.1:${server.address().port}/hooks`;
    for (const by of ["effect", "fetch", "http", "program"]) await cluster.apply(Hook, by, ns, { spec: { url, by } });

    const { runs, warnings } = (await levelset(`invoke hooks --all -n ${ns} --dry-run -o json`)).json();
    const direct = " (called directly, not through ctx.effect)";
    assert.deepEqual(
      runs.map(({ outcome, stoppedAt, writes }) => [outcome, stoppedAt, writes]),
      ["register the hook", `POST ${url}${direct}`, `DELETE ${url}${direct}`, `run ${process.execPath}${direct}`].map(
        (what) => ["stopped", what, []],
      ),
    );
    assert.deepEqual([methods, warnings], [["GET", "GET", "GET", "GET"], []]);

    await cluster.apply(Hook, "socket", ns, { spec: { url, by: "socket" } });
    assert.match(
      (await levelset(`invoke hook/socket -n ${ns} --dry-run`)).stderr,
      /connected to 127.0.0.1:\d+. A dry run cannot tell/,
    );
    await levelset(`invoke hook effect fetch http program -n ${ns}`);
    assert.deepEqual(
      methods.filter((method) => method !== "GET"),
      ["POST", "POST", "DELETE", "PUT"],
    );
  });

  test("a takeover's preview elects one holder, even before the operator's namespace exists", async () => {
    const ns = await cluster.namespace();

    for (const name of ["a", "b"]) await cluster.apply(Database, name, ns, { spec: { instance: `${ns}-pg` } });
    await cluster.patch(Database, "b", ns, { status: { conditions: [{ type: "Ready", status: "True" }] } }, "status");
    const { stdout, code } = await levelset(`invoke --all --dry-run -n ${ns}`, {
      env: { LEVELSET_OPERATOR_NAMESPACE: "to-come" },
    });
    assert.equal(code, 0);
    assert.match(stdout, /Database\/a in \S+ was rejected.*\n +Ready=False Taken: Database b holds/);
    assert.match(stdout, /Database\/b in \S+ ran to its end/);
    assert.match(stdout, /Previewed 2 reconciles: .*1 to create, 1 with Ready=False/);
    assert.deepEqual(await cluster.list(Lease, "to-come"), []);
  });

  test("a paused object runs only with --ignore-pause, and stays paused", async () => {
    const ns = await cluster.namespace();
    await cluster.apply(Database, "main", ns, {
      metadata: { annotations: { "levelset.dev/paused": "true" } },
      spec: { instance: `${ns}-pg` },
    });
    assert.match((await levelset(`invoke db/main -n ${ns}`)).stdout, /is paused; --ignore-pause/);
    await levelset(`invoke db/main -n ${ns} --ignore-pause`);
    const { metadata, status } = await cluster.get(Database, "main", ns);
    assert.deepEqual([metadata.annotations["levelset.dev/paused"], status.id], ["true", "db-main"]);
  });

  test("a run that fails shows its stack and its retry, and exits with 1", async () => {
    const ns = await cluster.namespace();
    await cluster.apply(Database, "main", ns, {
      metadata: { finalizers: ["hosting.levelset.dev/database"] },
      spec: { stuck: true },
    });
    await cluster.delete(Database, "main", ns);
    const { code, stdout } = await levelset(`invoke db/main -n ${ns}`);
    assert.equal(code, 1);
    assert.match(stdout, /error The backup is still running.\n +at .*operator.ts:\d+.*Within 1s/s);
  });

  test("--all changes nothing without --dry-run", async () => {
    const { code, stderr } = await levelset("invoke --all");
    assert.deepEqual([code, /need --dry-run/.test(stderr)], [1, true]);
  });
});
