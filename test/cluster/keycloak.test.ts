import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:https";
import { json } from "node:stream/consumers";
import { after, describe, test } from "node:test";
import { conditionOf, Ingress, Job, NetworkPolicy, Pod, Secret, Service, StatefulSet } from "levelset";
import { startCluster, until } from "levelset/testing";
import { Keycloak, KeycloakRealmImport, ServiceMonitor } from "../../functions/keycloak/kinds.ts";
import { selfSignedCertificate } from "../../lib/dev/certificate.ts";
import {
  keycloakOperator,
  needsUpstream,
  PLAIN,
  readyKeycloak,
  statefulSet,
  upstreamSamples,
} from "../support/keycloak.ts";

const cluster = await startCluster(keycloakOperator, { admission: true });
after(() => cluster.stop());

const UNCHECKED = { "levelset.dev/admission": "disabled" };
const DB = { vendor: "postgres", passwordSecret: { name: "db", key: "password" } };
const LABELS = {
  app: "keycloak",
  "app.kubernetes.io/instance": "sso",
  "app.kubernetes.io/managed-by": "keycloak-operator",
};
const names = async (kind, ns) => (await cluster.list(kind, ns)).map(({ metadata }) => metadata.name);
const change = (ns, spec) => cluster.patch(Keycloak, "sso", ns, { spec });
const setStatus = (ns, status) => cluster.patch(StatefulSet, "sso", ns, { status }, "status");
const alarms = (ns) =>
  cluster.operator.runs.filter(({ key, ready }) => key.namespace === ns && ready?.status === "False");
const importShop = (ns, rest = {}) =>
  cluster.apply(KeycloakRealmImport, "shop", ns, {
    spec: { keycloakCRName: "sso", realm: { realm: "shop" }, ...rest },
  });

describe("a Keycloak", { concurrency: true }, () => {
  test("comes up with all its children and no alarm, scales, and drops the children that are turned off", async () => {
    const ns = await cluster.namespace();
    const { status } = await readyKeycloak(cluster, ns);
    assert.deepEqual([alarms(ns), await cluster.events(Keycloak, "sso", ns)], [[], []]);
    assert.equal(status.instances, 1);
    assert.deepEqual(Object.fromEntries(status.selector.split(",").map((pair) => pair.split("="))), LABELS);
    for (const type of ["HasErrors", "RollingUpdate"]) assert.equal(conditionOf({ status }, type).status, "False");
    assert.deepEqual(await Promise.all([Service, Ingress, NetworkPolicy, Secret].map((kind) => names(kind, ns))), [
      ["sso-discovery", "sso-service"],
      ["sso-ingress"],
      ["sso-network-policy"],
      ["sso-initial-admin"],
    ]);
    await cluster.kubectl(["scale", "kc/sso", "--replicas=3", "-n", ns]);
    await statefulSet(cluster, "sso", ns, ({ spec }) => spec.replicas === 3);
    await change(ns, { ingress: { enabled: false }, networkPolicy: { enabled: false } });
    await cluster.settle({ namespace: ns });
    await cluster.gone(Ingress, "sso-ingress", ns);
    await cluster.gone(NetworkPolicy, "sso-network-policy", ns);
  });

  test("names a missing Secret or key, recovers, rolls once for a new value, and shows no value", async () => {
    const ns = await cluster.namespace();
    await cluster.apply(Keycloak, "sso", ns, { spec: { ...PLAIN, db: DB } });
    await cluster.condition(Keycloak, "sso", ns, { reason: "SecretNotFound", message: /Secret db does not exist/ });
    await cluster.apply(Secret, "db", ns, { stringData: { other: "x" } });
    await cluster.condition(Keycloak, "sso", ns, { status: "False", message: /^Secret db has no key password/ });
    assert.deepEqual(await names(StatefulSet, ns), []);
    await cluster.patch(Secret, "db", ns, { stringData: { password: "first-value" } });
    await readyKeycloak(cluster, ns, { db: DB });

    const generationAfter = async (patch) => {
      await cluster.patch(Secret, "db", ns, patch);
      await cluster.operator.reconcile({ controller: "keycloak", namespace: ns, name: "sso" });
      return (await cluster.get(StatefulSet, "sso", ns)).metadata.generation;
    };
    assert.equal(await generationAfter({ metadata: { labels: { a: "b" } }, stringData: { other: "y" } }), 1);
    await cluster.patch(Secret, "db", ns, { stringData: { password: "second-value" } });
    await statefulSet(cluster, "sso", ns, ({ metadata }) => metadata.generation > 1);
    assert.equal(await generationAfter({}), 2);

    const admin = atob((await cluster.get(Secret, "sso-initial-admin", ns)).data.password);
    const shown = await cluster.kubectl(["get", "kc,sts,svc,ing,netpol,events", "-n", ns, "-o", "json"]);
    for (const value of ["first-value", "second-value", admin]) {
      for (const spelling of [value, btoa(value), hash("sha256", value), hash("md5", value)]) {
        assert.ok(!(shown + JSON.stringify(cluster.operator.logs)).includes(spelling), `${value} is shown`);
      }
    }

    assert.ok(await cluster.get(Secret, "sso-digest-key", ns));
    await change(ns, { db: { passwordSecret: null } });
    await statefulSet(cluster, "sso", ns, ({ metadata }) => metadata.generation > 2);
    await until("the digest key to go", async () => {
      await cluster.makeReady(StatefulSet, "sso", ns);
      await cluster.settle({ namespace: ns });
      return !(await cluster.get(Secret, "sso-digest-key", ns));
    });
  });

  test("whose Service is someone else's still gets its NetworkPolicy", async () => {
    const ns = await cluster.namespace();
    await cluster.apply(Service, "sso-service", ns, { spec: { ports: [{ port: 1 }] } });
    await cluster.apply(Keycloak, "sso", ns, { spec: PLAIN });
    await cluster.condition(Keycloak, "sso", ns, { status: "False", reason: "ChildConflict" });
    assert.deepEqual(await names(NetworkPolicy, ns), ["sso-network-policy"]);
  });

  test("makes the Service and Ingress for which its missing certificate may be waiting", async () => {
    const ns = await cluster.namespace();
    const spec = { ...PLAIN, http: { tlsSecret: "issued" }, ingress: { tlsSecret: "issued" } };
    await cluster.apply(Keycloak, "sso", ns, { spec });
    await cluster.condition(Keycloak, "sso", ns, { reason: "SecretNotFound" });
    assert.deepEqual(await Promise.all([Service, Ingress, StatefulSet].map((kind) => names(kind, ns))), [
      ["sso-discovery", "sso-service"],
      ["sso-ingress"],
      [],
    ]);
  });

  test("keeps its admin Secret, even while another is named", async () => {
    const ns = await cluster.namespace();
    await readyKeycloak(cluster, ns);
    const made = await cluster.get(Secret, "sso-initial-admin", ns);
    assert.deepEqual([made.type, atob(made.data.username)], ["kubernetes.io/basic-auth", "temp-admin"]);
    await cluster.apply(Secret, "mine", ns, { stringData: { username: "root", password: "chosen-by-me" } });
    await change(ns, { bootstrapAdmin: { user: { secret: "mine" } } });
    await cluster.condition(Keycloak, "sso", ns, { reason: "RollingOut" });
    assert.deepEqual(await cluster.get(Secret, "sso-initial-admin", ns), made);
  });

  test("that is deleted and made again has the password and the release that its database knows", async () => {
    const ns = await cluster.namespace();
    await readyKeycloak(cluster, ns, { image: "keycloak:26.6.1", startOptimized: false });
    const made = await cluster.get(Secret, "sso-initial-admin", ns);
    await cluster.delete(Keycloak, "sso", ns);
    await cluster.gone(StatefulSet, "sso", ns);
    await readyKeycloak(cluster, ns);
    assert.deepEqual(await cluster.get(Secret, "sso-initial-admin", ns), made);
    assert.equal((await cluster.get(StatefulSet, "sso", ns)).spec.template.spec.containers[0].image, "keycloak:26.6.1");
  });

  test("whose image a webhook moves to a mirror keeps its pods", async (t) => {
    const ns = await cluster.namespace({ mirror: "on" });
    const { cert, key } = await selfSignedCertificate();
    const rewrite = [{ op: "replace", path: "/spec/template/spec/containers/0/image", value: "mirror/sso@sha256:ab" }];
    const webhook = createServer({ cert, key }, async (request, reply) => {
      const { apiVersion, kind, request: asked } = await json(request);
      const response = { uid: asked.uid, allowed: true, patchType: "JSONPatch", patch: btoa(JSON.stringify(rewrite)) };
      reply.setHeader("content-type", "application/json").end(JSON.stringify({ apiVersion, kind, response }));
    }).listen(0, "127.0.0.1");
    await once(webhook, "listening");
    t.after(async () => {
      await cluster.kubectl(["delete", "mutatingwebhookconfiguration", "mirror"]);
      webhook.close().closeAllConnections();
    });
    await cluster.admin.apply({
      apiVersion: "admissionregistration.k8s.io/v1",
      kind: "MutatingWebhookConfiguration",
      metadata: { name: "mirror" },
      webhooks: [
        {
          name: "mirror.example.com",
          admissionReviewVersions: ["v1"],
          sideEffects: "None",
          namespaceSelector: { matchLabels: { mirror: "on" } },
          clientConfig: { url: `https://127.0.0.1:${webhook.address().port}`, caBundle: btoa(cert) },
          rules: [
            { apiGroups: ["apps"], apiVersions: ["v1"], operations: ["CREATE", "UPDATE"], resources: ["statefulsets"] },
          ],
        },
      ],
    });
    await cluster.apply(Keycloak, "sso", ns, { spec: { ...PLAIN, image: "sso:1" } });
    await until("the webhook to act", async () => {
      const set = await cluster.patch(StatefulSet, "sso", ns, { metadata: { labels: { at: String(Date.now()) } } });
      return set.spec.template.spec.containers[0].image.startsWith("mirror/");
    });
    await cluster.settle({ namespace: ns });
    await cluster.makeReady(StatefulSet, "sso", ns);
    await cluster.condition(Keycloak, "sso", ns);
    await cluster.assertQuiet(Keycloak, "sso", ns);
    assert.equal((await cluster.get(StatefulSet, "sso", ns)).spec.replicas, 1);
  });

  test("names a failing pod, and once corrected, the pod to delete", async () => {
    const ns = await cluster.namespace();
    await cluster.apply(Keycloak, "sso", ns, { spec: PLAIN });
    const { template } = (await statefulSet(cluster, "sso", ns)).spec;
    await setStatus(ns, { observedGeneration: 1, replicas: 1, currentRevision: "a", updateRevision: "a" });
    const labels = { ...template.metadata.labels, "controller-revision-hash": "a" };
    await until("a pod", () => cluster.apply(Pod, "sso-0", ns, { metadata: { labels }, spec: template.spec }));
    const waiting = { reason: "CrashLoopBackOff" };
    const crashing = { name: "keycloak", image: "i", imageID: "", ready: false, restartCount: 5, state: { waiting } };
    await cluster.patch(Pod, "sso-0", ns, { status: { containerStatuses: [crashing] } }, "status");
    await cluster.condition(Keycloak, "sso", ns, { type: "HasErrors", status: "True", message: /sso-0.*crashing/ });

    await change(ns, { db: { poolMaxSize: 5 } });
    const { metadata } = await statefulSet(cluster, "sso", ns, (set) => set.metadata.generation > 1);
    await setStatus(ns, { observedGeneration: metadata.generation, updateRevision: "b" });
    await cluster.condition(Keycloak, "sso", ns, { status: "False", message: /kubectl delete pod sso-0 / });
    await cluster.condition(Keycloak, "sso", ns, { type: "RollingUpdate", status: "True" });
    await cluster.delete(Pod, "sso-0", ns);
    await cluster.condition(Keycloak, "sso", ns, { status: "Unknown", message: /Waiting for more replicas/ });
  });

  test("stops all pods for a new image or database, or with Explicit for a new revision", async () => {
    const ns = await cluster.namespace();
    await readyKeycloak(cluster, ns);
    const update = async (spec, isRecreate) => {
      await change(ns, spec);
      await cluster.condition(Keycloak, "sso", ns, { reason: isRecreate ? "Recreating" : "RollingOut" });
      assert.equal((await cluster.get(StatefulSet, "sso", ns)).spec.replicas, isRecreate ? 0 : 1);
      if (isRecreate) await cluster.makeReady(StatefulSet, "sso", ns);
      await statefulSet(cluster, "sso", ns, (set) => set.spec.replicas === 1);
      await cluster.makeReady(StatefulSet, "sso", ns);
      const ready = await cluster.condition(Keycloak, "sso", ns);
      assert.equal(conditionOf(ready, "RecreateUpdateUsed").status, isRecreate ? "True" : "False");
    };
    await update({ image: "sso:2" }, true);
    await update({ db: { schema: "other" } }, true);
    await update({ proxy: { headers: "xforwarded" } }, false);
    await update({ update: { strategy: "Explicit", revision: "1" } }, true);
    await update({ image: "sso:3" }, false);
    assert.deepEqual(alarms(ns), []);
  });

  test("names the fields that are not acted on, and gets its ServiceMonitor when that CRD arrives", async () => {
    const ns = await cluster.namespace();
    const { status } = await readyKeycloak(cluster, ns, {
      admin: { tlsSecret: "client" },
      serviceMonitor: { interval: "1m" },
      imagePullSecrets: [{ name: "registry" }],
      additionalOptions: [{ name: "metrics-enabled", value: "true" }],
    });
    const said = (type) => conditionOf({ status }, type).message;
    assert.match(said("UnsupportedFields"), /^spec\.admin\.tlsSecret.*spec\.serviceMonitor/);
    assert.equal(said("Warnings"), "spec.imagePullSecrets: Secret registry does not exist.");
    await cluster.condition(Keycloak, "sso", ns, { type: "HasErrors", status: "False", message: /^warning: / });
    assert.doesNotMatch(JSON.stringify(cluster.operator.logs), /The watch on ServiceMonitor/);
    const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
    await cluster.admin.apply({
      apiVersion: "apiextensions.k8s.io/v1",
      kind: "CustomResourceDefinition",
      metadata: { name: "servicemonitors.monitoring.coreos.com" },
      spec: {
        group: "monitoring.coreos.com",
        scope: "Namespaced",
        names: { kind: "ServiceMonitor", plural: "servicemonitors" },
        versions: [{ name: "v1", served: true, storage: true, schema }],
      },
    });
    const [endpoint] = (await until("the monitor", () => cluster.get(ServiceMonitor, "sso", ns))).spec.endpoints;
    assert.deepEqual([endpoint.port, endpoint.path, endpoint.interval], ["management", "/metrics", "1m"]);
  });

  test("does not show a path or a port that a Secret holds", async () => {
    const ns = await cluster.namespace();
    await cluster.apply(Secret, "options", ns, {
      stringData: { "http-relative-path": "/hidden", "http-port": "31999" },
    });
    const from = (...keys) => ({
      additionalOptions: keys.map((key) => ({ name: key, secret: { name: "options", key } })),
    });
    await readyKeycloak(cluster, ns, from("http-relative-path"));
    await change(ns, from("http-relative-path", "http-port"));
    await cluster.condition(Keycloak, "sso", ns, { status: "False", reason: "PortInSecret", message: /http-port/ });
    assert.equal((await cluster.get(StatefulSet, "sso", ns)).metadata.generation, 1);
    const shown = await cluster.kubectl(["get", "kc,sts,svc,ing,netpol,cm,events", "-n", ns, "-o", "json"]);
    assert.doesNotMatch(shown, /\/hidden|\b31999\b/);
  });

  test("with the longest name still gets legal children", async () => {
    const ns = await cluster.namespace();
    const name = `1.${"long-name.".repeat(25)}x`;
    await cluster.apply(Keycloak, name, ns, { spec: PLAIN });
    await cluster.condition(Keycloak, name, ns, { reason: "RollingOut" });
  });
});

describe("an import", { concurrency: true }, () => {
  test("waits for a ready server, runs one Job and is done, with no alarm", async () => {
    const ns = await cluster.namespace();
    const sidecar = { name: "proxy", image: "proxy" };
    const podTemplate = { spec: { containers: [{}, sidecar] } };
    await cluster.apply(Keycloak, "sso", ns, {
      spec: { ...PLAIN, db: { vendor: "mysql" }, unsupported: { podTemplate } },
    });
    await importShop(ns, { realm: { realm: "shop", clients: [{ clientId: "till", futureField: 1 }] } });
    await cluster.condition(KeycloakRealmImport, "shop", ns, { status: "Unknown", reason: "KeycloakNotReady" });
    assert.deepEqual(await names(Job, ns), []);
    await cluster.makeReady(StatefulSet, "sso", ns);
    await cluster.condition(KeycloakRealmImport, "shop", ns, { type: "Started", status: "True" });
    const { data } = await cluster.get(Secret, "sso-shop-realm", ns);
    assert.deepEqual(JSON.parse(atob(data["shop-realm.json"])).clients, [{ clientId: "till", futureField: 1 }]);
    const job = await cluster.get(Job, "shop", ns);
    const { metadata, spec } = job.spec.template;
    assert.equal(metadata.labels.app, "keycloak-realm-import");
    assert.deepEqual([spec.containers.length, spec.initContainers[0].restartPolicy], [1, "Always"]);
    await cluster.makeReady(Job, "shop", ns);
    await cluster.condition(KeycloakRealmImport, "shop", ns, { type: "Done", status: "True" });
    assert.deepEqual(alarms(ns), []);

    await cluster.delete(Keycloak, "sso", ns);
    await importShop(ns, { realm: { realm: "shop", enabled: true } });
    const changed = await cluster.condition(KeycloakRealmImport, "shop", ns);
    assert.match(conditionOf(changed, "Warnings").message, /spec changed after Job shop/);
    assert.deepEqual((await cluster.get(Job, "shop", ns)).spec, job.spec);
  });

  test("names a missing Keycloak, a missing placeholder and a failed Job, and runs again once that is deleted", async () => {
    const ns = await cluster.namespace();
    const expect = (wanted) => cluster.condition(KeycloakRealmImport, "shop", ns, wanted);
    await importShop(ns, { placeholders: { TILL: { secret: { name: "till", key: "secret" } } } });
    await expect({ reason: "KeycloakNotFound", message: /Keycloak sso does not exist/ });
    await readyKeycloak(cluster, ns);
    await expect({ message: /^Secret till does not exist/ });
    await cluster.apply(Secret, "till", ns, { stringData: { secret: "till-secret" } });
    await expect({ type: "Warnings", message: /no shared database/ });
    const conditions = ["FailureTarget", "Failed"].map((type) => ({
      type,
      status: "True",
      reason: "BackoffLimitExceeded",
    }));
    const status = { failed: 7, startTime: "2030-01-01T00:00:00Z", conditions };
    await cluster.patch(Job, "shop", ns, { status }, "status");
    await expect({ type: "HasErrors", status: "True", message: /^Import Job failed/ });
    await cluster.delete(Job, "shop", ns);
    await expect({ status: "Unknown", reason: "JobRunning" });
  });

  test("restarts servers before 26.5.4 once, unless that would lose their data", async () => {
    const generationAfterImport = async (image, vendor) => {
      const ns = await cluster.namespace();
      await readyKeycloak(cluster, ns, { image, startOptimized: false, db: { vendor } });
      await importShop(ns);
      await cluster.makeReady(Job, "shop", ns);
      await cluster.condition(KeycloakRealmImport, "shop", ns);
      await cluster.settle({ namespace: ns });
      await cluster.delete(KeycloakRealmImport, "shop", ns);
      await cluster.gone(Job, "shop", ns);
      await cluster.assertQuiet(Keycloak, "sso", ns);
      return (await cluster.get(StatefulSet, "sso", ns)).metadata.generation;
    };
    const generations = await Promise.all([
      generationAfterImport("keycloak:26.4.7", "postgres"),
      generationAfterImport("keycloak:26.5.4", "postgres"),
      generationAfterImport("keycloak:26.4.7", "dev-file"),
    ]);
    assert.deepEqual(generations, [2, 1, 1]);
  });

  test("does not take someone else's Job for its own", async () => {
    const ns = await cluster.namespace();
    const template = { spec: { restartPolicy: "Never", containers: [{ name: "backup", image: "backup" }] } };
    await cluster.apply(Job, "shop", ns, { spec: { template } });
    await cluster.makeReady(Job, "shop", ns);
    await importShop(ns);
    await cluster.condition(KeycloakRealmImport, "shop", ns, { status: "False", reason: "ChildConflict" });
  });
});

test("each of upstream's samples gets its children and stays quiet, or a precise message", needsUpstream, async () => {
  const refusals = {
    "test-serialization-keycloak-cr.c4a0a01b.yml": /spec\.tlsSecret: .*moved to `http\.tlsSecret`/,
    "test-serialization-keycloak-cr.091ec956.yml": /spec\.update\.revision: .*Put it in quotes/,
    "test-serialization-keycloak-cr-with-empty-list.5ffdbd9b.yml":
      /spec\.features\.enabled\[0\]: .*Remove the empty item/,
  };
  const problems = {
    "test-serialization-keycloak-cr-telemetry.0cd25266.yml": /^Secret tracing-secret does not exist/,
    "incorrect-realm.5ffdbd9b.yaml": /^Keycloak example-kc2 does not exist/,
    "operators-tandem_example-realm.yaml": /^Keycloak example-kc does not exist/,
  };
  const check = async ({ file, yaml, object }) => {
    const ns = await cluster.namespace();
    const applying = cluster.kubectl(["apply", "-n", ns, "-f", "-"], yaml);
    if (refusals[file]) return void (await assert.rejects(applying, refusals[file]));
    await applying;
    const kind = object.kind === "Keycloak" ? Keycloak : KeycloakRealmImport;
    const { name } = object.metadata;
    if (!problems[file]) await cluster.makeReady(StatefulSet, name, ns);
    await cluster.condition(kind, name, ns, problems[file] ? { status: "False", message: problems[file] } : undefined);
    return [kind, name, ns];
  };
  const stored = (await Promise.all(upstreamSamples().map(check))).filter(Boolean);
  assert.equal(stored.length, 5);
  await Promise.all(stored.map((object) => cluster.assertQuiet(...object)));
});

test(
  "upstream's fullest sample, once corrected, gets children that the API server accepts",
  needsUpstream,
  async () => {
    const ns = await cluster.namespace();
    const { spec } = upstreamSamples().find(({ file }) => file.includes("091ec956")).object;
    spec.update.revision = "1";
    spec.db.usernameSecret.name = spec.db.passwordSecret.name = "something";
    const keys = "tls.crt tls.key username password client-id client-secret usernameSecretKey passwordSecretKey".split(
      " ",
    );
    const stringData = Object.fromEntries(keys.map((key) => [key, "a-value"]));
    for (const name of ["my-tls-secret", "my-secret", "something", "else"])
      await cluster.apply(Secret, name, ns, { stringData });
    await cluster.kubectl(["create", "configmap", "my-config-map", "--from-literal=file.xml=x", "-n", ns]);
    await readyKeycloak(cluster, ns, spec);
    await cluster.assertQuiet(Keycloak, "sso", ns);
  },
);

test("beside 100 invalid Keycloaks the valid ones converge, and none is retried", async () => {
  const ns = await cluster.namespace(UNCHECKED);
  const mistakes = [{ tlsSecret: "tls" }, { instnces: 2 }, { http: { enabled: true } }, { serverConfiguration: [] }];
  const storing = Array.from({ length: 100 }, (_, n) =>
    until("admission to be skipped", () => cluster.apply(Keycloak, `bad-${n}`, ns, { spec: mistakes[n % 4] })),
  );
  await Promise.all([...storing, readyKeycloak(cluster, ns)]);
  await cluster.settle({ namespace: ns });
  const reasons = (await cluster.list(Keycloak, ns)).map((each) => conditionOf(each, "Ready").reason);
  assert.equal(reasons.filter((reason) => reason === "InvalidSpec").length, 100);
  const runs = cluster.operator.runs.filter(({ key }) => key.namespace === ns && key.name.startsWith("bad-"));
  assert.equal(runs.length, 100);
  assert.deepEqual(
    runs.filter(({ next }) => next),
    [],
  );
  assert.deepEqual(await names(StatefulSet, ns), ["sso"]);
});
