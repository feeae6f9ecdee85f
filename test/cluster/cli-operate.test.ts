import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, describe, test } from "node:test";
import { promisify } from "node:util";
import { ConfigMap, controller, Deployment, foreignKind, kind, Namespace, operator, Pod } from "levelset";
import { startCluster, until } from "levelset/testing";
import { parse } from "yaml";
import * as z from "zod";
import { depthOf } from "../../lib/dev/queues.ts";
import { sqsClient } from "../../lib/hosts/settings/aws.ts";
import { Event, Lease } from "../../lib/model/builtins.ts";
import { workEntry } from "../../lib/queue/entries.ts";
import { pulseEntry } from "../../lib/queue/pulse.ts";
import { Queue } from "../../lib/queue/sqs.ts";
import { cliFor, environmentOf, LAUNCHER, onTerminal, PROJECT } from "../support/cli.ts";
import hosting, { Database, Mailbox, Site } from "../support/hosting/functions/operator.ts";
import { blockOf } from "../support/manual.ts";

const cluster = await startCluster(hosting, { admission: true });
const sqs = sqsClient(cluster.operator.stack.functionsEnv);
after(() => cluster.stop().then(() => sqs.destroy()));
const levelset = cliFor(cluster);
const { queues } = cluster.operator.stack;
// The commands find the operator by its Lease.
await until("the first heartbeat", () => cluster.get(Lease, "hosting-relay", "hosting-system"));

const finalizersOf = async (type, name, ns) => (await cluster.get(type, name, ns)).metadata.finalizers ?? [];

async function ready(type, name, ns, body = { spec: {} }) {
  await cluster.apply(type, name, ns, body);
  return cluster.condition(type, name, ns);
}

describe("with the operator running", { concurrency: 3 }, () => {
  test("why follows reads to the root cause, past one that is optional", async () => {
    const ns = await cluster.namespace();
    await cluster.apply(Database, "main", ns, { spec: { password: "login" } });
    await cluster.apply(Site, "shop", ns, { spec: { database: "main", image: "web:1", pages: ["home"] } });
    await cluster.condition(Site, "shop", ns, { status: "False" });
    await cluster.settle({ namespace: ns, forward: 0 });
    const { stdout, stderr } = await levelset(`why site shop -n ${ns}`);
    const timeless = (text) => text.replace(/for \d+[ms]\w*/g, "for a while");
    const capture = `$ levelset why site/shop -n ${ns}\n${stdout}`.replaceAll(ns, "test-1");
    for (const page of ["README.md", "docs/guides/troubleshooting.md"])
      assert.equal(timeless(capture), timeless(blockOf(page, "$ levelset why")), page);
    assert.equal(stderr, "");
  });

  test("the guides' commands add Argo CD's health checks, and get past the webhook", async () => {
    const shell = `levelset() { (cd "$PROJECT" && "$NODE" "$LAUNCHER" "$@"); }\n`;
    const env = { ...environmentOf(cluster), PROJECT, LAUNCHER, NODE: process.execPath };
    const follow = (page, text) =>
      promisify(execFile)("sh", ["-ec", shell + blockOf(`docs/guides/${page}.md`, text)], { cwd: cluster.dir, env });
    for (const name of ["argocd", "shop"]) await cluster.kubectl(["create", "namespace", name]);

    await cluster.apply(ConfigMap, "argocd-cm", "argocd", { data: { url: "https://argocd.example.com" } });
    await follow("gitops", "--argocd");
    const { data } = await cluster.get(ConfigMap, "argocd-cm", "argocd");
    assert.ok(data.url && data["resource.customizations.health.hosting.example.com_Site"]);

    const misspelt = { apiVersion: Site.apiVersion, kind: "Site", metadata: { name: "x" }, spec: { imgae: "web" } };
    const submit = () =>
      cluster.kubectl(["create", "-n", "shop", "--dry-run=server", "-f", "-"], JSON.stringify(misspelt));
    await assert.rejects(submit, /spec.imgae/);
    await follow("admission", "kubectl label");
    await until("the webhook to be skipped", submit);
  });

  test("why goes down to a Pod, and as far as a user with fewer rights may look", async () => {
    const ns = await cluster.namespace();
    await cluster.apply(Site, "shop", ns, { spec: { image: "web:typo" } });
    const deployment = await until("the Deployment", () => cluster.get(Deployment, "shop", ns));
    const under = ({ apiVersion, kind, metadata: { name, uid } }) => ({
      ownerReferences: [{ apiVersion, kind, name, uid }],
    });
    const { selector, template } = deployment.spec;
    const set = await cluster.apply(foreignKind("apps/v1", "ReplicaSet"), "shop-1", ns, {
      metadata: under(deployment),
      spec: { selector, template },
    });
    await until("the Pod", () => cluster.apply(Pod, "shop-1-a", ns, { metadata: under(set), spec: template.spec }));
    const state = { waiting: { reason: "ImagePullBackOff", message: "No such image." } };
    await cluster.patch(Pod, "shop-1-a", ns, { status: { containerStatuses: [{ name: "web", state }] } }, "status");
    await cluster.settle({ namespace: ns, forward: 0 });
    assert.match(
      (await levelset(`why site/shop -n ${ns}`)).stdout,
      /\n\nRoot cause: Pod\/shop-1-a: Container web: No such image.\n$/,
    );

    const { KUBECONFIG } = cluster.operator.stack.functionsEnv;
    const { stdout, stderr } = await levelset(`why site/shop -n ${ns}`, { env: { KUBECONFIG } });
    assert.match(stdout, /ReplicaSet\/\* +\(you may not read it\).*Root cause: Deployment\/shop/s);
    assert.equal(stderr, "");
  });

  test("why shows what each finalizer of a terminating namespace waits for, and release lets go of ours alone", async (t) => {
    const ns = await cluster.namespace();
    await ready(Database, "main", ns, {
      metadata: { finalizers: ["example.com/audit"] },
      spec: { stuck: true, instance: "pg-1" },
    });
    await cluster.delete(Namespace, ns);
    await cluster.condition(Database, "main", ns, { reason: "CleanupFailed" });
    const { stdout } = await levelset(`why ns/${ns}`);
    assert.match(stdout, /finalizer kubernetes.*waits for Database\/main/s);
    assert.match(stdout, /finalizer example.com\/audit .*added by levelset.admin.*root cause/);
    assert.match(
      stdout,
      /finalizer hosting.levelset.dev\/database {2}CleanupFailed.*root cause\n.*The backup is still running/,
    );

    const refused = await levelset(`release db/main -n ${ns}`);
    assert.match(
      refused.stdout,
      /left behind: whatever controller database would clean up\n.*left behind: pg-1.*\n.*db-main/,
    );
    assert.deepEqual([refused.code, /no terminal.*--yes/.test(refused.stderr)], [1, true]);
    async function answer(keys) {
      const terminal = onTerminal(t, cluster, `release db/main -n ${ns}`);
      await until("the question", () => terminal.output.includes("[y/N]"));
      terminal.type(keys);
      return `${await terminal.ended} ${terminal.output}`;
    }
    assert.match(await answer("\r"), /^1 .*Nothing was changed/s);
    assert.equal((await finalizersOf(Database, "main", ns)).length, 2);
    assert.match(await answer("y\r"), /^0 .*Database\/main in \S+ released/s);
    assert.deepEqual(await finalizersOf(Database, "main", ns), ["example.com/audit"]);
  });

  test("status lists the worst first, and text from the cluster cannot drive the terminal", async () => {
    const ns = await cluster.namespace();
    await ready(Database, "a-fine", ns);
    await cluster.apply(Site, "b-slow", ns, { spec: { image: "web:1" } });
    await cluster.apply(Database, "c-broken", ns, { spec: { trouble: "Red \u001b[31m\u009b2J\u202e\nnext line" } });
    await cluster.apply(ConfigMap, "d-banner", ns, { metadata: { labels: { banner: "" } } });
    await cluster.apply(ConfigMap, "unhandled", ns);
    await cluster.condition(Database, "c-broken", ns, { status: "False" });
    await cluster.settle({ namespace: ns, forward: 0 });
    const [text, json] = [await levelset(`status -n ${ns}`), await levelset("status db -A -o json")];
    assert.deepEqual(
      text.stdout
        .split("\n")
        .slice(1, -3)
        .map((line) => line.split(/ +/).slice(1, 3).join(" ")),
      ["Database/c-broken False", "Site/b-slow Unknown", "ConfigMap/d-banner -", "Database/a-fine True"],
    );
    assert.match(text.stdout, /Red \\u001b\[31m\\u009b2J\\u202e next line\n.*A banner needs data.text/s);
    assert.equal(
      json.json().items.find(({ name }) => name === "c-broken").message,
      "Red \u001b[31m\u009b2J\u202e\nnext line",
    );
    assert.doesNotMatch((text.stdout + json.stdout).replaceAll("\n", ""), /[\p{Cc}\p{Cf}]/u);
  });

  test("an apply keeps the characters that YAML would refuse or fold", async () => {
    const data = { text: "a\u007f \u0085 \u009b \u2028 \ufeff \uffff z" };
    assert.deepEqual((await cluster.apply(ConfigMap, "odd", await cluster.namespace(), { data })).data, data);
  });

  test("status --watch shows a change", async (t) => {
    const ns = await cluster.namespace();
    await ready(Database, "main", ns);
    const watch = spawn(process.execPath, [LAUNCHER, "status", "-n", ns, "-w"], { env: environmentOf(cluster) });
    const ended = once(watch, "exit");
    t.after(() => Promise.all([ended, watch.kill()]));
    let seen = "";
    watch.stdout.on("data", (chunk) => {
      seen += chunk;
    });
    await until("the first table", () => seen.includes("1 ready"));
    await cluster.patch(Database, "main", ns, { spec: { trouble: "Disk full." } });
    await until("the second table", () => /False +Trouble .*Disk full/.test(seen));
  });

  test("status --watch redraws on a terminal, and Ctrl-C leaves the cursor showing", async (t) => {
    const ns = await cluster.namespace();
    await ready(Database, "main", ns);
    const terminal = onTerminal(t, cluster, `status -n ${ns} --watch`);
    await until("the first table", () => terminal.output.includes("1 ready"));
    const from = terminal.output.length;
    await cluster.apply(Database, "main", ns, { spec: { trouble: "Disk full." } });
    await until("the second table", () => terminal.output.includes("Disk full"));
    assert.ok(terminal.output.slice(from).includes("\x1b[2K"), "The first table was not erased.");
    terminal.type("\x03");
    await terminal.ended;
    assert.ok(!terminal.output.includes("\x1b[?25l"));
  });

  test("pause holds changes back, resume lifts every pause, and retry runs the object again", async () => {
    const ns = await cluster.namespace();
    await ready(Database, "main", ns);
    await levelset(`pause databases --all -n ${ns}`);
    await cluster.patch(Database, "main", ns, {
      metadata: { annotations: { "example.com/hold": "true" } },
      spec: { trouble: "Later." },
    });
    await cluster.condition(Database, "main", ns, { reason: "Paused" });
    assert.match((await levelset(`retry db/main -n ${ns}`)).stdout, /failed: it is paused/);
    await levelset(`resume db/main -n ${ns}`);
    await cluster.condition(Database, "main", ns, { reason: "Trouble" });
    await cluster.settle({ namespace: ns, forward: 0 });
    const runs = () => cluster.operator.runs.filter(({ key }) => key.namespace === ns).length;
    const before = runs();
    await levelset(`retry db/main -n ${ns}`);
    await until("one more run", () => runs() > before);
  });

  test("a real invoke warns of settings that it lacks, and that the operator may run at the same time", async () => {
    const ns = await cluster.namespace();
    await ready(Database, "main", ns);
    assert.match(
      (await levelset(`invoke db/main -n ${ns}`, { cwd: PROJECT })).stderr,
      /lacks settings.*HOSTING_REGION.*is running, and this takes no lock/s,
    );
  });

  test("kubeconfigs merge as in kubectl, and a context gives the namespace", async () => {
    const ns = await cluster.namespace();
    await ready(Database, "main", ns);
    const config = parse(readFileSync(cluster.kubeconfig, "utf8"));
    const extra = join(cluster.dir, "extra.kubeconfig");
    writeFileSync(
      extra,
      JSON.stringify({
        ...config,
        contexts: [
          { name: "team", context: { ...config.contexts[0].context, namespace: ns } },
          // As `kubectl config set-context half-made` leaves it.
          { name: "half-made", context: { cluster: "", user: "" } },
        ],
      }),
    );
    const env = { KUBECONFIG: [cluster.kubeconfig, join(cluster.dir, "absent"), extra].join(delimiter) };
    const { object, rootCauses } = (
      await levelset("why databases.v1.hosting/main --context team -o json", { env })
    ).json();
    assert.deepEqual([object.namespace, object.status, rootCauses], [ns, "True", []]);
  });

  test("a mistake gets one line that names the way out", async () => {
    const ns = await cluster.namespace();
    await cluster.apply(ConfigMap, "misplaced", ns);
    for (const [line, expected, env] of [
      ["why databse/x", /no kind "databse". Did you mean "database"\?/],
      ["why cm/misplaced", RegExp(`add -n ${ns}`)],
      [`pause cm/misplaced -n ${ns}`, /No controller handles ConfigMap\/misplaced/],
      ["release", /or pass --all/],
      ["status --context nope", /no context "nope"/],
      ["status", /no kubeconfig at .*\.kube.config/, { KUBECONFIG: "" }],
    ]) {
      const { code, stderr } = await levelset(line, { env });
      assert.match(stderr, expected);
      assert.deepEqual([code, stderr.trim().split("\n").length], [1, 1]);
    }
  });

  test("an empty namespace is not taken for all of them", async () => {
    const { code, stdout, stderr } = await levelset("release --all --dry-run --namespace=");
    assert.deepEqual([code, stdout], [1, ""]);
    assert.match(stderr, /--namespace.*Expected the name of a namespace/);
  });
});

// These act on the whole installation, so they take turns.
describe("doctor, redrive and an uninstall", () => {
  const doctor = async (flags = "", options = { cwd: PROJECT }) => {
    const { code, json } = await levelset(`doctor -o json${flags}`, options);
    const of = (check) =>
      json()
        .findings.filter((each) => each.check === check)
        .map(({ result, message, fix }) => `${result}: ${message} ${fix}`)
        .join("\n");
    return { code, of, findings: json().findings };
  };

  test("doctor passes a healthy operator, and its canary leaves nothing behind", async () => {
    const { code, stdout } = await levelset("doctor --timeout 90", { cwd: PROJECT });
    assert.deepEqual(
      stdout.match(/^\S \w+/gm),
      ["Heartbeat", "CRDs", "Permissions", "Queues", "Webhook", "Canary"].map((check) => `✔ ${check}`),
    );
    assert.deepEqual([code, stdout.endsWith("No failures, 0 warnings.\n")], [0, true]);
    assert.deepEqual(await cluster.list(Event, "hosting-system"), []);
    assert.equal(
      (await cluster.get(Lease, "hosting-relay", "hosting-system")).metadata.annotations["levelset.dev/canary"],
      undefined,
    );
  });

  test("doctor names a pruned field, a lost right, a dead letter, a broken webhook and where the canary stopped", async (t) => {
    const ns = await cluster.namespace();
    await ready(Database, "dead", ns);
    await cluster.operator.stop("functions");
    const edit = (target, patch) => cluster.kubectl(["patch", target, "--type=json", "-p", JSON.stringify([patch])]);
    await edit("crd/databases.hosting.example.com", {
      op: "remove",
      path: "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/id",
    });
    const role = JSON.parse(await cluster.kubectl(["get", "clusterrole/hosting-functions", "-o=json"]));
    await edit("clusterrole/hosting-functions", {
      op: "remove",
      path: `/rules/${role.rules.findIndex(({ resources }) => resources[0] === Deployment.plural)}`,
    });
    const webhook = "mutatingwebhookconfiguration/hosting.levelset.dev";
    t.after(async () => {
      await cluster.kubectl(["delete", webhook]);
      await cluster.operator.start("functions");
      await cluster.settle({ namespace: ns, forward: 0 });
    });
    await edit(webhook, { op: "remove", path: "/webhooks/0/clientConfig/caBundle" });
    const { url } = JSON.parse(await cluster.kubectl(["get", webhook, "-o=json"])).webhooks[0].clientConfig;
    await edit(webhook, {
      op: "replace",
      path: "/webhooks/0/clientConfig/url",
      value: new URL("/wrong-s3cret", url).href,
    });
    const key = { controller: "database", namespace: ns, name: "dead" };
    await new Queue(sqs, queues.work.deadLetters).send([
      workEntry({ key, attempt: 3 }),
      workEntry({ key: { ...key, controller: "gone" }, attempt: 0 }),
      pulseEntry({ spinning: 0, problems: 0 }),
    ]);
    await new Queue(sqs, queues.timer.deadLetters).send([{ MessageBody: "junk" }]);

    // The API server acts on each edit a moment later, and a busy relay may need longer than the canary waits.
    const namesEveryFault = async () => {
      const { code, of, findings } = await doctor(" --timeout 3s");
      assert.equal(code, 1);
      assert.match(of("CRDs"), /^warning: databases.hosting.example.com prunes status.id:/);
      assert.match(
        of("Permissions"),
        /^failed: hosting-functions may not get\/list\/create\/patch\/delete deployments.apps\./,
      );
      assert.match(of("Queues"), /failed: The work queue has 3 dead letters.*levelset redrive/);
      assert.match(of("Webhook"), /^failed: The API server cannot call it.*https:.*certificate/);
      assert.doesNotMatch(of("Webhook"), /s3cret/);
      assert.match(of("Canary"), /^failed: The relay picked it up, but no function answered/);
      assert.ok(findings.every(({ result, fix }) => result === "ok" || fix));
      return true;
    };
    await until("doctor to name every fault", namesEveryFault, 180);
  });

  test("redrive sends dead letters back, and deletes unreadable ones only when told to", async () => {
    const runs = () => cluster.operator.runs.filter(({ key }) => key.name === "dead").length;
    const before = runs();
    const depths = () => Promise.all([depthOf(sqs, queues.work.deadLetters), depthOf(sqs, queues.timer.deadLetters)]);
    assert.match((await levelset("redrive --dry-run")).stdout, /4 dead letters: .*1 would be redriven/);
    assert.deepEqual(await depths(), [3, 1]);
    assert.match((await levelset("redrive")).stdout, /gone\/\S+ +kept: no controller takes this key/);
    assert.deepEqual(await depths(), [1, 1]);
    await until("the redriven key to run", () => runs() > before);
    await levelset("redrive --discard");
    assert.deepEqual(await depths(), [0, 0]);
  });

  test("a consumer's dead letters show in doctor, and go back whole to that consumer, unprinted", async () => {
    const dead = `${cluster.operator.stack.functionsEnv.LEVELSET_BUILDS_QUEUE_URL}-dead`;
    // Two of these would not fit in one batch.
    const large = JSON.stringify({ v: 1, message: "private ".repeat(75_000) });
    for (const MessageBody of [large, large, "private junk"]) await new Queue(sqs, dead).send([{ MessageBody }]);
    assert.match((await doctor(" --timeout 90")).of("Queues"), /failed: The builds queue has 3 dead letters/);
    const { stdout } = await levelset("redrive");
    assert.match(stdout, /3 dead letters: (2 redriven, 1 kept|1 kept, 2 redriven)/);
    assert.doesNotMatch(stdout, /private/);
    const built = () => cluster.operator.logs.filter(({ message }) => message === "Built 600000 characters.");
    await until("both to be handled", () => built().length === 2);
    const lost = await levelset("redrive", { env: { LEVELSET_BUILDS_QUEUE_URL: `${dead}-absent` } });
    assert.deepEqual([lost.code, /builds queue is left out/.test(lost.stderr)], [1, true]);
    await levelset("redrive --discard");
    assert.equal(await depthOf(sqs, dead), 0);
  });

  test("among several operators one is chosen, and a canary needs no source and no right beyond its scope", async () => {
    const Note = kind("notes.example.com/v1", "Note", { spec: z.strictObject({}) });
    const notes = operator({ name: "notes", controllers: [controller(Note, { reconcile() {} })] });
    await cluster.addOperator(notes, { env: { LEVELSET_NAMESPACES: "notebook" } });
    await until("its heartbeat", () => cluster.get(Lease, "notes-relay", "notes-system"));
    assert.match((await levelset("redrive")).stderr, /--operator: hosting, notes/);
    const { code, of } = await doctor(" --operator notes --timeout 90");
    assert.equal(code, 0);
    assert.match(of("Canary"), /^ok/);
    assert.match(of("CRDs"), /skipped: .*source/);
  });

  test("once the relay has stopped, why warns, and release --all frees all that is ours and nothing else", async () => {
    const ns = await cluster.namespace();
    const shared = { finalizers: ["example.com/mailbox"] };
    await ready(Database, "main", ns, { metadata: { finalizers: ["hosting.levelset.dev/renamed"] }, spec: {} });
    await ready(Mailbox, "ours", ns, { spec: { class: "ours" } });
    await ready(Mailbox, "adopted", ns, { metadata: shared, spec: { class: "ours" } });
    await cluster.apply(Mailbox, "theirs", ns, { metadata: shared, spec: { class: "theirs" } });
    await ready(Mailbox, "taken-back", ns, { spec: { class: "ours" } });
    await cluster.settle({ namespace: ns, forward: 0 });
    await cluster.operator.stop();
    await cluster.patch(
      Mailbox,
      "taken-back",
      ns,
      { status: { conditions: [{ type: "Ready", status: "True", reason: "Theirs" }] } },
      "status",
    );
    await cluster.patch(Lease, "hosting-relay", "hosting-system", {
      spec: { renewTime: "2020-01-01T00:00:00.000000Z" },
    });
    assert.match(
      (await levelset(`why db/main -n ${ns}`)).stderr,
      /heartbeat of hosting's relay is stale.*status may be out of date/,
    );

    const { stdout } = await levelset("release --all --operator hosting --yes");
    assert.match(stdout, /Mailbox\/theirs in \S+\n {2}keep +example.com\/mailbox \(another operator/);
    const left = () =>
      Promise.all([
        finalizersOf(Database, "main", ns),
        ...["ours", "adopted", "theirs", "taken-back"].map((name) => finalizersOf(Mailbox, name, ns)),
      ]);
    assert.deepEqual(await left(), [[], [], [], shared.finalizers, shared.finalizers]);

    // With the Lease gone too, the project's source says what is ours.
    await cluster.delete(Lease, "hosting-relay", "hosting-system");
    await levelset("release --all --operator hosting --shared --yes", { cwd: PROJECT });
    assert.deepEqual(await left(), [[], [], [], [], []]);

    const manifests = await levelset("manifests --only admission,pods,rbac", { cwd: PROJECT });
    await cluster.kubectl(["delete", "--ignore-not-found", "--wait=false", "-f", "-"], manifests.stdout);
    const installed = "clusterroles,clusterrolebindings,mutatingwebhookconfigurations";
    assert.doesNotMatch(await cluster.kubectl(["get", installed, "-o=name"]), /hosting/);
    assert.equal((await cluster.list(Mailbox, ns)).length, 4);
  });
});
