import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { reasonToSuspend } from "../../functions/jaeger/children/jobs.ts";
import { servicesFor } from "../../functions/jaeger/children/network.ts";
import { planFor, podsOf } from "../../functions/jaeger/children/plan.ts";
import { ELASTICSEARCH, envOf, instance, PRODUCTION, podOf, STREAMING } from "../support/jaeger.ts";

const plan = (spec, name = undefined) => planFor(instance(spec, name));
const main = (workload) => podOf(workload).containers[0];
const deployments = (spec) =>
  Object.fromEntries(plan(spec).components.map((each) => [each.component, each.deployment]));
const ROLLOVER = {
  type: "elasticsearch",
  options: { es: { "server-urls": "http://a:9200,http://b:9200", "use-aliases": true, "index-prefix": "shop" } },
};

test("nested and flat options become sorted flags, and TLS settings switch TLS on", () => {
  const options = {
    "log-level": "debug",
    es: { tls: { ca: "/ca" }, "num-shards": 3 },
    tag: ["b", "a"],
    big: 9007199254740993n,
    none: null,
  };
  assert.deepEqual(main(deployments({ ...STREAMING, ingester: { options } }).ingester).args, [
    "--big=9007199254740993",
    "--es.num-shards=3",
    "--es.server-urls=http://es.example.test:9200",
    "--es.tls.ca=/ca",
    "--es.tls.enabled=true",
    "--log-level=debug",
    "--tag=b",
    "--tag=a",
  ]);
});

test("when streaming, the collector writes to Kafka and the ingester to storage", () => {
  const kafka = { producer: { brokers: "k:9092" }, consumer: { brokers: "k:9092" } };
  const storage = { ...ELASTICSEARCH, secretName: "es", options: { ...ELASTICSEARCH.options, kafka } };
  const { collector, ingester } = deployments({
    strategy: "Streaming",
    storage,
    collector: { kafkaSecretName: "sasl" },
  });
  assert.equal(envOf(main(collector)).SPAN_STORAGE_TYPE, "kafka");
  assert.deepEqual(main(collector).args, [
    "--kafka.producer.brokers=k:9092",
    "--sampling.strategies-file=/etc/jaeger/sampling/sampling.json",
  ]);
  assert.deepEqual(main(collector).envFrom, [{ secretRef: { name: "es" } }, { secretRef: { name: "sasl" } }]);
  assert.deepEqual(main(ingester).args, [
    "--es.server-urls=http://es.example.test:9200",
    "--kafka.consumer.brokers=k:9092",
  ]);
});

test("labels, annotations and scheduling fields reach every pod, and a component's win", () => {
  const shared = {
    labels: { team: "obs", tier: 1 },
    annotations: { audited: true },
    tolerations: [{ key: "spot", operator: "Exists" }],
    affinity: { podAntiAffinity: {} },
    resources: { limits: { cpu: 1, memory: "1Gi" } },
  };
  const collector = {
    labels: { team: "ingest" },
    nodeSelector: { disk: "ssd" },
    priorityClassName: "vip",
    resources: { limits: { cpu: 2 } },
  };
  const all = plan({ ...STREAMING, ...shared, storage: ROLLOVER, collector, agent: { strategy: "DaemonSet" } });
  assert.equal(podsOf(all).length, 9);
  for (const pod of podsOf(all))
    assert.deepEqual([pod.tolerations, pod.affinity], [shared.tolerations, shared.affinity]);
  const [first, ...others] = all.components.map(({ deployment }) => deployment);
  for (const { spec } of [...others, all.agent, all.setupJob, ...all.cronJobs.map((each) => each.spec.jobTemplate)]) {
    const { labels, annotations } = spec.template.metadata;
    assert.deepEqual([labels.team, labels.tier, annotations.audited], ["obs", "1", "true"]);
  }
  assert.equal(first.spec.template.metadata.labels.team, "ingest");
  assert.equal(first.spec.selector.matchLabels.team, undefined);
  assert.deepEqual([podOf(first).nodeSelector, podOf(first).priorityClassName], [{ disk: "ssd" }, "vip"]);
  assert.deepEqual(main(first).resources, { limits: { cpu: "2", memory: "1Gi" } });
});

test("a change of sampling rolls the collector and not the query service", () => {
  const before = deployments(PRODUCTION);
  const after = deployments({
    ...PRODUCTION,
    sampling: { options: { default_strategy: { type: "ratelimiting", param: 5 } } },
  });
  assert.notDeepEqual(after.collector.spec.template, before.collector.spec.template);
  assert.deepEqual(after.query, before.query);
});

test("Elasticsearch's jobs get its address, prefix and retention", () => {
  const { setupJob, cronJobs } = plan({
    storage: { ...ROLLOVER, esIndexCleaner: { numberOfDays: 2 }, esRollover: { readTTL: "90m" } },
  });
  assert.deepEqual(
    cronJobs.map((job) => [job.metadata.name, job.spec.schedule, main(job).args]),
    [
      ["traces-spark-dependencies", "55 23 * * *", undefined],
      ["traces-es-index-cleaner", "55 23 * * *", ["2", "http://a:9200"]],
      ["traces-es-rollover", "0 0 * * *", ["rollover", "http://a:9200"]],
      ["traces-es-lookback", "0 0 * * *", ["lookback", "http://a:9200"]],
    ],
  );
  assert.deepEqual(envOf(main(cronJobs[1])), { INDEX_PREFIX: "shop", ROLLOVER: "true" });
  assert.deepEqual(envOf(main(cronJobs[3])), { INDEX_PREFIX: "shop", UNIT: "minutes", UNIT_COUNT: "90" });
  assert.deepEqual(main(setupJob).args, ["init", "http://a:9200"]);
});

test("options on components start no rollover, and a cleaner that would miss their indices does not start", () => {
  const spec = (options) => instance({ ...PRODUCTION, collector: { options } }).spec;
  const { setupJob, cronJobs } = plan(spec({ "es.use-aliases": true, "es.index-prefix": "prod" }));
  assert.deepEqual([setupJob, cronJobs.length, envOf(main(cronJobs[1]))], [undefined, 2, {}]);
  assert.match(reasonToSuspend(cronJobs[1], spec({ "es.index-prefix": "prod" }), new Set()), /another es.index-prefix/);
  assert.match(reasonToSuspend(cronJobs[1], spec({}), new Set(["ES_INDEX_PREFIX"])), /another es.index-prefix/);
  assert.equal(reasonToSuspend(cronJobs[1], spec({ "es.use-aliases": true }), new Set()), undefined);
});

test("Spark gets only its own volumes, and every scheduled run has a deadline", () => {
  const volumes = (name) => ({ volumes: [{ name, emptyDir: {} }], volumeMounts: [{ name, mountPath: `/${name}` }] });
  const { cronJobs } = plan({ ...volumes("shared"), storage: { ...ROLLOVER, dependencies: volumes("own") } });
  assert.deepEqual(
    { volumes: podOf(cronJobs[0]).volumes, volumeMounts: main(cronJobs[0]).volumeMounts },
    volumes("own"),
  );
  assert.deepEqual(
    cronJobs.map(({ spec }) => spec.jobTemplate.spec.activeDeadlineSeconds),
    [82_800, 3600, 3600, 3600],
  );
});

test("no variable of ours hides one that the query service or Spark takes from the storage Secret", () => {
  const jaeger = instance({ strategy: "production", storage: { type: "elasticsearch", secretName: "es" } });
  const { components, cronJobs } = planFor(jaeger, new Set(["ES_SERVER_URLS", "ES_NODES", "JAEGER_SERVICE_NAME"]));
  assert.equal(envOf(main(components[1].deployment)).JAEGER_SERVICE_NAME, undefined);
  assert.equal(envOf(main(cronJobs[0])).ES_NODES, undefined);
});

test("Cassandra's schema Job gets the first server, the keyspace and the TTL in seconds", () => {
  const options = { cassandra: { servers: "c1,c2", keyspace: "traces" } };
  const { setupJob } = plan({
    storage: { type: "cassandra", options, cassandraCreateSchema: { traceTTL: "1h", timeout: "10m" } },
  });
  assert.deepEqual(envOf(main(setupJob)), {
    MODE: "prod",
    DATACENTER: "test",
    CQLSH_HOST: "c1",
    CQLSH_PORT: "9042",
    KEYSPACE: "traces",
    TRACE_TTL: "3600",
  });
  assert.equal(setupJob.spec.activeDeadlineSeconds, 600);
});

test("a storage plugin is installed beside a release that can still run it", () => {
  const pod = podOf(deployments({ storage: { type: "grpc-plugin", grpcPlugin: { image: "plugin:1" } } }).allInOne);
  assert.equal(pod.containers[0].image, "jaegertracing/all-in-one:1.57.0");
  assert.deepEqual(
    pod.initContainers.map(({ image, volumeMounts }) => [image, volumeMounts[0].mountPath]),
    [["plugin:1", "/plugin"]],
  );
});

test("the Ingress follows hosts and the base path, and is withheld where the OAuth proxy was to guard it", () => {
  const ingress = { hosts: ["a.example.test"], secretName: "tls" };
  const { spec } = plan({ ingress, allInOne: { options: { "query.base-path": "/jaeger" } } }).ingress;
  assert.deepEqual(
    [spec.rules[0].host, spec.rules[0].http.paths[0].path, spec.tls],
    ["a.example.test", "/jaeger", [{ secretName: "tls" }]],
  );
  assert.equal(plan({}).ingress.spec.defaultBackend.service.name, "traces-query");
  assert.equal(plan({ ingress: { security: "oauth-proxy" } }).ingress, undefined);
  assert.equal(plan({ ingress: { enabled: false } }).ingress, undefined);
});

test("the collector's Service names TLS in its port, follows a moved port, and drops OTLP when that is off", () => {
  const options = { collector: { "otlp.enabled": false, "grpc.tls.cert": "/c", "http-server.host-port": ":8080" } };
  const [service] = servicesFor(instance({ ...PRODUCTION, collector: { options } }), "collector", {});
  assert.deepEqual(
    service.spec.ports.map(({ name, port, targetPort }) => `${name} ${port}:${targetPort}`),
    [
      "http-zipkin 9411:9411",
      "tls-grpc-jaeger 14250:14250",
      "http-c-tchan-trft 14267:14267",
      "http-c-binary-trft 14268:8080",
      "admin-http 14269:14269",
    ],
  );
});

test("another process, in another locale and with the keys in another order, builds the same bytes", () => {
  const options = { Zeta: 1, alpha: { z: 1, aa: 2 }, "log-level": "info" };
  const spec = {
    ...STREAMING,
    storage: ROLLOVER,
    query: { options },
    ui: { options },
    sampling: { options },
    agent: { strategy: "DaemonSet", options },
  };
  const reversed = JSON.stringify(spec, (_, value) =>
    value?.constructor === Object ? Object.fromEntries(Object.entries(value).reverse()) : value,
  );
  const script = `
    import { planFor } from "${import.meta.resolve("../../functions/jaeger/children/plan.ts")}";
    import { instance } from "${import.meta.resolve("../support/jaeger.ts")}";
    process.stdout.write(JSON.stringify(planFor(instance(${reversed}))));`;
  const env = { ...process.env, LC_ALL: "da_DK.UTF-8", TZ: "Asia/Tokyo" };
  const output = execFileSync(process.execPath, ["--conditions=levelset-source", "--input-type=module", "-e", script], {
    env,
  });
  assert.equal(String(output), JSON.stringify(plan(spec)));
});
