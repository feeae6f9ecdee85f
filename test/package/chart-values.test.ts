import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { ConfigMap, controller, operator, Secret } from "levelset";
import { parseAllDocuments } from "yaml";
import * as z from "zod";
import shipped from "../../functions/operator.ts";
import { readTuning } from "../../lib/hosts/settings/settings.ts";
import { installationFor } from "../../lib/manifests/installation.ts";
import { stringifyJson } from "../../lib/model/json.ts";
import { commandsIn } from "../support/aws/project.ts";
import { helmIn, writeChart } from "../support/helm.ts";
import { shipping } from "../support/shipping.ts";

const dir = mkdtempSync(join(tmpdir(), "levelset-test-"));
after(() => rmSync(dir, { recursive: true, force: true }));
const helm = helmIn(dir);
const operators = { shipped, shipping: shipping() };
for (const [name, operator] of Object.entries(operators)) writeChart(operator, join(dir, name));

async function render(chart, values, namespace = "ops") {
  const { stdout } = await helm(["template", "release", join(dir, chart), `--namespace=${namespace}`], values);
  return parseAllDocuments(stdout, { version: "1.1" }).flatMap((each) => each.toJS({ maxAliasCount: 0 }) ?? []);
}

const HELMS_OWN =
  /^(helm\.sh\/|argocd\.|levelset\.dev\/mode$|app\.kubernetes\.io\/(name|instance|managed-by|version)$|imagePullPolicy$)/;
const UNORDERED = ["env", "ports", "webhooks", "subjects", "clusterRoleSelectors"];
const sorted = (list) => list.toSorted((a, b) => JSON.stringify(a).localeCompare(JSON.stringify(b)));

/** Leaves out what only Helm adds, and differences that mean nothing to the API server. */
function meaningOf(objects) {
  const plain = JSON.parse(stringifyJson(objects), (key, value) => {
    if (HELMS_OWN.test(key)) return undefined;
    if (["labels", "annotations"].includes(key) && Object.keys(value).length === 0) return undefined;
    if (key === "rules" && value[0]?.verbs) {
      const rights = value.flatMap(({ verbs, ...on }) => verbs.map((verb) => `${verb} ${Object.values(on)}`));
      return [...new Set(rights)].sort();
    }
    return UNORDERED.includes(key) && Array.isArray(value) ? sorted(value) : value;
  });
  const entries = plain.map((each) => [`${each.kind} ${each.metadata.namespace}/${each.metadata.name}`, each]);
  assert.equal(new Map(entries).size, entries.length, "an object is there twice");
  return Object.fromEntries(entries.filter(([, { kind }]) => kind !== "Namespace"));
}

const QUEUES = {
  LEVELSET_WORK_QUEUE_URL: "https://sqs.example.com/work.fifo",
  LEVELSET_TIMER_QUEUE_URL: "https://sqs.example.com/timer",
};
const PEM = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
const LAMBDA = { url: "https://abc.example.com/", secret: "0123456789abcdef" };

const CASES = [
  ["shipped", {}],
  ["shipped", { controllers: ["keycloak"] }],
  ["shipped", { mode: "sqs", settings: QUEUES, controllers: ["jaeger", "trigger"], namespaces: ["shop", "ops"] }],
  ["shipping", {}, "default"],
  ["shipping", { controllers: ["parcels"], namespaces: ["on", "123"], webhook: { admission: false } }],
  ["shipping", { controllers: ["depot"], namespaces: ["default"], webhook: { certificates: "cert-manager" } }],
  ["shipping", { namespaces: ["shop"], webhook: { certificates: "secret", caBundle: PEM } }],
  [
    "shipping",
    { settings: { LEVELSET_DEADLINE_SECONDS: "600", LEVELSET_TRACKING_URL: "https://a.example", A: "$(B) $$" } },
  ],
  ["shipping", { mode: "sqs", settings: { ...QUEUES, LEVELSET_PULSE_SECONDS: "5" } }],
  ["shipping", { mode: "relay", settings: QUEUES, webhook: LAMBDA }],
];

for (const [chart, values, namespace = "ops"] of CASES) {
  test(`the ${chart} chart makes what levelset manifests prints, with ${JSON.stringify(values)}`, async () => {
    const { mode = "standalone", controllers, namespaces, webhook = {} } = values;
    const installation = installationFor(operators[chart], {
      ...{ image: "example.com/operator:1", serve: mode !== "relay", standalone: mode === "standalone" },
      ...{ admission: webhook.admission ?? true, admissionUrl: webhook.url, admissionSecret: webhook.secret },
      ...{ certManager: webhook.certificates === "cert-manager", caBundle: webhook.caBundle },
      settings: {
        ...values.settings,
        LEVELSET_OPERATOR_NAMESPACE: namespace,
        ...(controllers && { LEVELSET_CONTROLLERS: controllers.join() }),
        ...(namespaces && { LEVELSET_NAMESPACES: namespaces.join() }),
      },
    });
    assert.deepEqual(meaningOf(await render(chart, values, namespace)), meaningOf(Object.values(installation).flat()));
  });
}

test("a user who chooses Keycloak gets nothing of the other systems", async () => {
  const objects = await render("shipped", { controllers: ["keycloak"] });
  const crds = objects.filter(({ kind }) => kind === "CustomResourceDefinition");
  assert.deepEqual(crds.map(({ spec }) => spec.names.kind).sort(), ["Keycloak", "KeycloakRealmImport"]);
  assert.doesNotMatch(JSON.stringify(objects.filter((each) => !crds.includes(each))), /knative|kafka|jaeger/i);
});

test("Helm's usual values reach the pods", async () => {
  const pod = {
    imagePullSecrets: [{ name: "pull" }],
    tolerations: [{ key: "spot", operator: "Exists" }],
    nodeSelector: { disk: "true" },
    affinity: { podAntiAffinity: {} },
    priorityClassName: "high",
  };
  const labelSelector = {
    matchLabels: { tier: "web" },
    matchExpressions: [
      { key: "zone", operator: "NotIn", values: ["a", "b"] },
      { key: "old", operator: "DoesNotExist" },
    ],
  };
  const objects = await render("shipping", {
    ...{ ...pod, labelSelector, replicas: 3, image: { repository: "example.com/mine", tag: 20260101 } },
    ...{ podLabels: { team: "a" }, podSecurityContext: { runAsUser: null }, resources: { limits: { memory: "2Gi" } } },
    settings: { LEVELSET_RESYNC_SECONDS: 2_000_000, CLUSTERS: { main: [1] } },
    extraEnv: [{ name: "PASSWORD", valueFrom: { secretKeyRef: { name: "a", key: "b" } } }],
    extraVolumes: [{ name: "ca", configMap: { name: "ca" } }],
    extraVolumeMounts: [{ name: "ca", mountPath: "/etc/ca" }],
    podAnnotations: { team: "a" },
    serviceAccount: { annotations: { role: "mine" } },
    podDisruptionBudget: { enabled: false },
    serviceMonitor: { enabled: true, labels: { release: "prometheus" } },
    crds: { install: false },
  });
  const one = (wanted) => objects.find(({ kind }) => kind === wanted);
  const { replicas, template } = one("Deployment").spec;
  const [container] = template.spec.containers;
  assert.partialDeepStrictEqual(template, { metadata: { labels: { team: "a" } }, spec: pod });
  assert.deepEqual(template.spec.volumes, [
    { name: "tmp", emptyDir: {} },
    { name: "ca", configMap: { name: "ca" } },
  ]);
  assert.deepEqual(
    container.volumeMounts.map(({ mountPath }) => mountPath),
    ["/tmp", "/etc/ca"],
  );
  assert.deepEqual(template.metadata.annotations, {
    "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": "tmp",
    team: "a",
  });
  assert.deepEqual([replicas, template.spec.securityContext.runAsUser], [3, undefined]);
  assert.partialDeepStrictEqual(container, {
    image: "example.com/mine:20260101",
    resources: { limits: { memory: "2Gi" } },
  });
  const env = Object.fromEntries(container.env.map(({ name, value, valueFrom }) => [name, value ?? valueFrom]));
  assert.partialDeepStrictEqual(env, { LEVELSET_RESYNC_SECONDS: "2000000", CLUSTERS: '{"main":[1]}', PASSWORD: {} });
  assert.partialDeepStrictEqual(readTuning(operators.shipping, env).scope.selector, [
    { key: "tier", values: ["web"], negated: false },
    { key: "zone", values: ["a", "b"], negated: true },
    { key: "old", negated: true },
  ]);
  assert.deepEqual(one("MutatingWebhookConfiguration").webhooks[0].objectSelector, labelSelector);
  assert.deepEqual(one("ServiceAccount").metadata.annotations, { role: "mine" });
  assert.equal(one("ServiceMonitor").metadata.labels.release, "prometheus");
  assert.deepEqual([one("PodDisruptionBudget"), one("CustomResourceDefinition")], [undefined, undefined]);
});

test("a bad value is refused by name, and an emptied one is not", async () => {
  for (const [values, message] of [
    [{ replica: 1 }, /replica/],
    [{ controllers: ["parcle"] }, /controllers.*parcels/s],
    [{ namespaces: ["Shop"] }, /namespaces/],
    [{ mode: "sqs" }, /mode sqs needs settings.LEVELSET_WORK_QUEUE_URL/],
    [{ mode: "relay", settings: QUEUES }, /mode relay needs webhook.url/],
    [{ webhook: { certificates: "secret" } }, /needs webhook.caBundle/],
    [{ settings: { LEVELSET_NAMESPACES: "shop" } }, /use the value namespaces/],
  ]) {
    await assert.rejects(render("shipping", values), message);
  }
  const emptied = ["settings", "namespaces", "controllers", "labelSelector", "tolerations", "podLabels", "extraEnv"];
  assert.deepEqual(
    await render("shipping", Object.fromEntries(emptied.map((name) => [name, null]))),
    await render("shipping"),
  );
  await helm(["lint", "--strict", join(dir, "shipping")]);
});

test("the values list a controller's settings, and the notes warn of a required one that is not set", async () => {
  const settings = z.object({ FOLDER: z.string(), COPIES: z.coerce.number().default(1) });
  const controllers = [controller(ConfigMap, { name: "files", settings, reconcile() {} })];
  controllers.push(controller(Secret, { name: "other", reconcile() {} }));
  const chart = writeChart(operator({ name: "files", controllers }), join(dir, "files"));
  assert.match(readFileSync(join(chart, "values.yaml"), "utf8"), /# - FOLDER \(required\)\n# - COPIES\n/);
  const notes = async (values) => (await helm(["install", "files", chart, "--dry-run=client"], values)).stdout;
  assert.match(await notes({ settings: { FOLDR: "/tmp" } }), /settings.FOLDER is not set/);
  for (const values of [{ settings: { FOLDER: 0 } }, { controllers: ["other"] }])
    assert.doesNotMatch(await notes(values), /is not set/);
});

test("levelset chart overwrites no chart of the user's", async () => {
  mkdirSync(join(dir, "mine"));
  writeFileSync(join(dir, "mine/Chart.yaml"), "name: mine");
  await assert.rejects(commandsIn(dir)(["chart", "mine"]), /mine holds files that `levelset chart` did not write/);
  assert.equal(readFileSync(join(dir, "mine/Chart.yaml"), "utf8"), "name: mine");
});
