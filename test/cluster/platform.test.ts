import assert from "node:assert/strict";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { ConfigMap, CustomResourceDefinition, kind, Namespace, Pod } from "levelset";
import { startCluster, until } from "levelset/testing";
import * as z from "zod";
import { Discovery } from "../../lib/cli/cluster/discovery.ts";
import { checkVersions } from "../../lib/cli/doctor/versions.ts";
import { crdFor } from "../../lib/manifests/crd.ts";
import { cliFor } from "../support/cli.ts";
import platform, { Database, dropped } from "../support/platform/functions/operator.ts";

const GROUP = "platform.example.com";
const CRD = `databases.${GROUP}`;
const [Alpha, Beta] = ["v1alpha1", "v1beta1"].map((version) => ({ ...Database, apiVersion: `${GROUP}/${version}` }));

// The cluster begins as the first release left it: with objects stored as v1alpha1, some of them invalid.
const cluster = await startCluster({ name: "first", controllers: [] }, { start: false });
after(() => cluster.stop());
await cluster.admin.apply(crdFor(kind(Alpha.apiVersion, "Database", { spec: z.looseObject({}) })));
const old = await cluster.namespace();
const STORED = {
  good: { dbName: "billing", storage: { size: "5Gi" }, tier: "gold" },
  hopeless: { dbName: 1 },
  doomed: { dbName: "scratch" },
  mistyped: { dbName: [1], storage: { size: "5Gi" } },
  long: { dbName: "a".repeat(30), storage: { size: "5Gi" } },
};
await Promise.all(Object.entries(STORED).map(([name, spec]) => cluster.apply(Alpha, name, old, { spec })));
// Out of the operator's scope, so that only a migration rewrites it.
await cluster.apply(Alpha, "untouched", old, { metadata: { labels: { idle: "yes" } }, spec: { dbName: "quiet" } });
const running = await cluster.addOperator(platform, { admission: true, env: { LEVELSET_LABEL_SELECTOR: "!idle" } });

const levelset = cliFor(cluster, { cwd: join(import.meta.dirname, "../support/platform") });
const object = ({ apiVersion }, spec) => ({ apiVersion, kind: "Database", metadata: { name: "a" }, spec });

async function inNamespace(labels = {}) {
  const name = await cluster.namespace(labels);
  return {
    name,
    send: (verb, body, ...flags) => cluster.kubectl(["-n", name, verb, "-f", "-", ...flags], JSON.stringify(body)),
    specIn: async (version) => (await cluster.get(version, "a", name)).spec,
  };
}

describe("versions", { concurrency: true }, () => {
  test("an object stored in an old version is reconciled, keeps its own form, and is cleaned up by its name", async () => {
    const { spec } = await cluster.condition(Database, "good", old);
    assert.deepEqual(spec, { databaseName: "billing", storage: "5Gi" });
    const seen = await cluster.get(Alpha, "good", old);
    assert.deepEqual([seen.spec, seen.status.address], [STORED.good, "postgres://billing"]);
    await cluster.condition(Database, "doomed", old);
    await cluster.delete(Alpha, "doomed", old);
    await cluster.gone(Database, "doomed", old);
    assert.ok(dropped.includes("scratch"));
  });

  test("the test kit applies through the version that a body names, and gives the kind's own", async () => {
    const body = { apiVersion: Alpha.apiVersion, spec: STORED.good };
    const { spec } = await cluster.apply(Database, "a", await cluster.namespace(), body);
    assert.deepEqual(spec, { databaseName: "billing", storage: "5Gi" });
  });

  test("what fits no schema stops no list, says why, loses nothing, and can be corrected or deleted", async () => {
    const invalid = (name, message) => cluster.condition(Database, name, old, { reason: "InvalidSpec", message });
    await invalid("mistyped", /^spec.dbName: expected a string.*written in version "v1alpha1"/);
    await invalid("long", /result of up is invalid at spec.databaseName/);
    for (const version of [Alpha, Beta, Database]) assert.ok((await cluster.list(version, old)).length >= 3);
    await cluster.patch(Beta, "mistyped", old, { metadata: { labels: { a: "b" }, finalizers: ["example.com/hold"] } });
    assert.deepEqual((await cluster.get(Alpha, "mistyped", old)).spec, STORED.mistyped);
    await cluster.delete(Database, "mistyped", old);
    await cluster.patch(Database, "mistyped", old, { metadata: { finalizers: null } });
    await cluster.gone(Database, "mistyped", old);

    await cluster.patch(Alpha, "long", old, { spec: { dbName: "short" } });
    assert.deepEqual((await cluster.condition(Database, "long", old)).spec, { databaseName: "short", storage: "5Gi" });
  });

  test("no kind of write through an old version loses a new field", async () => {
    const { name, send, specIn } = await inNamespace();
    const spec = { databaseName: "shop", storage: "1Gi", backups: 3, users: [{ name: "ann", isAdmin: true }] };
    await cluster.apply(Database, "a", name, { spec });
    await cluster.condition(Database, "a", name);
    const file = object(Alpha, { dbName: "shop", storage: { size: "1Gi" }, users: [{ name: "ann" }] });
    for (const flags of [["apply"], ["apply", "--server-side", "--force-conflicts"], ["replace"]]) {
      await send(flags[0], file, ...flags.slice(1));
      assert.deepEqual(await specIn(Database), spec, flags.join(" "));
    }
    await cluster.patch(Alpha, "a", name, { spec: { users: [{ name: "bob" }, { name: "ann" }] } });
    await cluster.patch(Beta, "a", name, { spec: { replicas: 2 } });
    assert.deepEqual(await specIn(Database), { ...spec, users: [{ name: "bob" }, ...spec.users] });
    assert.deepEqual(await specIn(Beta), { name: "shop", replicas: 2 });
    assert.equal((await cluster.condition(Database, "a", name)).status.id, "db-1");
    await cluster.assertQuiet(Database, "a", name);
  });

  test("server-side apply can move from an old version to the new, and drops what it stops naming", async () => {
    const { send, specIn } = await inNamespace();
    await send("apply", object(Alpha, { dbName: "shop", users: [{ name: "ann" }] }), "--server-side");
    await send("apply", object(Database, { databaseName: "shop", backups: 2 }), "--server-side");
    assert.deepEqual(await specIn(Database), { databaseName: "shop", storage: "1Gi", backups: 2 });
  });

  test("admission speaks of an old version's own fields, holds immutable ones, and lets validate read", async () => {
    const { name, send } = await inNamespace();
    await assert.rejects(send("apply", object(Alpha, { dbName: "a", teir: "x" })), /spec.teir: unknown.*`tier`/);
    await cluster.apply(ConfigMap, "reserved", name, { data: { root: "yes" } });
    await assert.rejects(send("apply", object(Alpha, { dbName: "root" })), /spec.databaseName: is reserved/);
    await send("apply", object(Alpha, { dbName: "a" }));
    await assert.rejects(send("apply", object(Alpha, { dbName: "b" })), /cannot be changed/);
  });

  test("fields too large for an annotation survive a write, and a client that drops them is refused", async () => {
    const { name, send, specIn } = await inNamespace({ "levelset.dev/admission": "disabled" });
    const spec = { databaseName: "big", storage: "1Gi", users: [{ name: "a".repeat(300_000) }] };
    await cluster.apply(Database, "a", name, { spec });
    await cluster.patch(Beta, "a", name, { spec: { replicas: 2 } });
    await cluster.condition(Database, "a", name);
    await assert.rejects(send("replace", object(Beta, { name: "big" })), /more than this version can hold/);
    assert.deepEqual(await specIn(Database), spec);
  });
});

describe("policies", { concurrency: true }, () => {
  const pod = (namespace, image, metadata = {}) =>
    cluster.admin.client.create(Pod, {
      metadata: { generateName: "p-", namespace, ...metadata },
      spec: { containers: [{ name: "a", image }], automountServiceAccountToken: false },
    });

  test("a policy reads, refuses and mutates within its namespaces, which cannot opt out", async () => {
    const [guarded, open] = [
      await cluster.namespace({ guarded: "yes", "levelset.dev/admission": "disabled" }),
      await cluster.namespace(),
    ];
    await cluster.apply(ConfigMap, "registry", guarded, { data: { prefix: "example.com/" } });
    const { metadata } = await until("a Pod", () => pod(guarded, "example.com/a"));
    assert.equal(metadata.annotations["example.com/creator"], "admin");
    await assert.rejects(pod(guarded, "example.org/a"), /"registries.platform.levelset.dev".*use the team's registry/);
    const debug = { spec: { ephemeralContainers: [{ name: "debug", image: "example.org/a" }] } };
    await assert.rejects(cluster.patch(Pod, metadata.name, guarded, debug, "ephemeralcontainers"), /team's registry/);
    assert.equal((await until("a Pod", () => pod(open, "example.org/a"))).metadata.annotations, undefined);
    assert.equal((await cluster.get(Namespace, open)).metadata.labels.seen, "yes");
  });

  test("a policy spares kube-system and the operator's namespace", async () => {
    const rude = (namespace) => cluster.apply(ConfigMap, "note", namespace, { data: { rude: "yes" } });
    await assert.rejects(rude("default"), /be polite/);
    await Promise.all(["kube-system", "platform-system"].map(rude));
  });

  test("an object that breaks a policy can lose its finalizer, but not be edited while it goes", async () => {
    const name = await cluster.namespace();
    const { metadata } = await until("a Pod", () => pod(name, "example.org/a", { finalizers: ["example.com/hold"] }));
    await cluster.patch(Namespace, name, undefined, { metadata: { labels: { guarded: "yes" } } });
    await cluster.delete(Pod, metadata.name, name);
    const edit = (patch) => cluster.patch(Pod, metadata.name, name, patch);
    let images = 0;
    const change = () => edit({ spec: { containers: [{ name: "a", image: `example.org/${images++}` }] } });
    await until("the refusal", () =>
      change().then(
        () => false,
        (error) => /team's registry/.test(error.message),
      ),
    );
    await edit({ metadata: { finalizers: null } });
    await cluster.gone(Pod, metadata.name, name);
  });
});

test("import writes the kinds of an API group from the cluster", async () => {
  const { stdout, stderr } = await levelset(`import ${GROUP} --api-version v1alpha1`);
  assert.match(
    stdout,
    /dbName\?: string.*foreignKind<DatabaseBody, "Database">\("platform.example.com\/v1alpha1"/s,
    stderr,
  );
});

describe("the end of a version", () => {
  const storedVersions = async () => (await cluster.get(CustomResourceDefinition, CRD)).status.storedVersions;
  const doctor = async (check) => {
    const { findings } = (await levelset("doctor --operator platform -o json")).json();
    return findings
      .filter((each) => each.check === check)
      .map(({ result, message, fix }) => `${result}: ${message} ${fix}`)
      .join("\n");
  };

  test("doctor says to migrate, and migrate trims storedVersions only once every object is converted", async () => {
    assert.match(await doctor("Versions"), /^ok: .*\nwarning: An uninstall.*Run `levelset migrate`/);
    assert.deepEqual(await storedVersions(), ["v1alpha1", "v1"]);
    const stuck = await levelset("migrate databases");
    assert.equal(stuck.code, 1);
    assert.match(stuck.stdout, /hopeless.*cannot be converted from v1alpha1.*1 failed, so storedVersions stays/s);
    assert.deepEqual(await storedVersions(), ["v1alpha1", "v1"]);

    await cluster.patch(Database, "hopeless", old, { spec: { databaseName: "mended", dbName: null } });
    await cluster.condition(Database, "hopeless", old);
    const done = await levelset("migrate --operator platform");
    assert.match(done.stdout, /All are stored as v1\./, done.stderr);
    assert.deepEqual(await storedVersions(), ["v1"]);
  });

  test("doctor misses a policy that is not registered, and a conversion webhook that is down", async () => {
    await cluster.kubectl(["delete", "validatingwebhookconfiguration", "platform.levelset.dev"]);
    assert.match(await doctor("Policies"), /^failed: The validate of policy registries is not registered/);
    await running.close();
    await cluster.kubectl(["delete", "mutatingwebhookconfiguration", "platform.levelset.dev"]);
    const session = { client: cluster.admin.client, discovery: new Discovery(cluster.admin.transport) };
    const [{ message }] = await checkVersions({ session, operator: platform, hasSource: true });
    assert.match(message, /cannot be converted: conversion webhook/);
  });

  test("after a migration, objects are read, released and deleted without the webhook", async () => {
    await cluster.controlPlane.restartApiServer();
    assert.equal(
      (await until("the API server", () => cluster.get(Database, "untouched", old))).spec.databaseName,
      "quiet",
    );
    const released = await levelset(`release --all --yes --operator platform -n ${old}`);
    assert.equal(released.code, 0, released.stdout + released.stderr);
    assert.doesNotMatch(released.stderr, /conversion webhook/);
    await cluster.delete(Database, "good", old);
    await cluster.gone(Database, "good", old);
  });

  test("once the old versions are removed, migrate lets server-side apply work on their objects", async () => {
    await cluster.admin.apply(crdFor({ ...Database, definition: { ...Database.definition, versions: undefined } }));
    const apply = () => cluster.apply(Database, "untouched", old, { spec: { databaseName: "quiet", backups: 1 } });
    await until(
      "the apply to fail for want of the version",
      () =>
        apply().then(
          () => false,
          ({ message }) => /invalid group\/version/.test(message) || assert.fail(message),
        ),
      20,
    );
    assert.equal((await levelset("migrate databases")).code, 0);
    const { metadata } = await apply();
    assert.ok(metadata.managedFields.every(({ apiVersion }) => apiVersion === Database.apiVersion));
  });
});
