import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { baselineOf, nextBaseline, storedIn } from "../../functions/keycloak/baseline.ts";
import { configurationOf } from "../../functions/keycloak/configuration.ts";
import { rolloutVerdictOf } from "../../functions/keycloak/health.ts";
import { DEFAULT_IMAGE, RELEASE, releaseOf } from "../../functions/keycloak/image.ts";
import { importPodOf, mayShareDatabase, realmSecretOf } from "../../functions/keycloak/import-job.ts";
import { Keycloak, KeycloakRealmImport } from "../../functions/keycloak/kinds.ts";
import { ingressOf, networkPolicyOf, serviceOf } from "../../functions/keycloak/network.ts";
import { podTemplateOf, withMemory } from "../../functions/keycloak/pod.ts";
import { needsRecreate, sharedDigestOf } from "../../functions/keycloak/recreate.ts";
import { digestOf } from "../../functions/keycloak/secrets.ts";
import { statefulSetOf } from "../../functions/keycloak/stateful-set.ts";
import { unsupportedOf, warningsOf } from "../../functions/keycloak/warnings.ts";
import { allFound, referencesOf } from "../../functions/kubernetes/pod-references.ts";
import { crdFor } from "../../lib/manifests/crd.ts";
import { openApiOf } from "../../lib/manifests/open-api.ts";
import { decode } from "../../lib/model/decode.ts";
import { needsUpstream, PLAIN, upstreamCrds } from "../support/keycloak.ts";

const metadata = { name: "sso", namespace: "shop" };
const complaint = (spec) => decode(Keycloak.definition, { metadata, spec }).message;

const asOptions = (options) => Object.entries(options).map(([name, value]) => ({ name, value }));
const inPod = (container, rest = {}) => ({
  unsupported: { podTemplate: { spec: { containers: [container], ...rest } } },
});
const secret = (name, values) => ({
  kind: "Secret",
  name,
  data: Object.fromEntries(Object.entries(values).map(([key, value]) => [key, btoa(value)])),
});

/** `live` is the StatefulSet that runs, and `inputs` are the Secrets and ConfigMaps that the pod uses. */
function build(spec, { live, inputs = [], key, annotations } = {}) {
  const keycloak = decode(Keycloak.definition, { metadata: { ...metadata, annotations }, spec });
  assert.ok(keycloak.valid, keycloak.message);
  const running = live && baselineOf(keycloak, live, new Set(), false);
  const baseline = nextBaseline(keycloak, DEFAULT_IMAGE, running);
  const configuration = configurationOf(keycloak, baseline, inputs);
  const pod = podTemplateOf(keycloak, configuration);
  const [server] = pod.spec.containers;
  const env = Object.fromEntries(server.env.map(({ name, value, valueFrom }) => [name, value ?? valueFrom]));
  const stops = live && needsRecreate(keycloak, configuration, { live, running, inputs, key });
  const plan = { baseline, pod, sharedDigest: sharedDigestOf(configuration.options, key), needsRecreate: stops };
  const { httpGet, tcpSocket } = server.readinessProbe;
  return {
    keycloak,
    configuration,
    pod,
    server,
    env,
    stops,
    set: statefulSetOf(keycloak, plan, live),
    probe: httpGet ? `${httpGet.scheme} ${httpGet.port} ${httpGet.path}` : `TCP ${tcpSocket.port}`,
    unsupported: unsupportedOf(keycloak, configuration),
    warnings: warningsOf(keycloak, configuration, DEFAULT_IMAGE),
  };
}

/** A StatefulSet of upstream's operator, which holds no baseline. */
function upstreamSet(container, replicas = 1) {
  const template = { spec: { containers: [container] } };
  return { metadata, spec: { replicas, selector: { matchLabels: {} }, template }, status: { replicas } };
}

/** The fields of `theirs` that `ours` lacks or types differently. `open` are the paths below which anything goes. */
function gaps(theirs, ours, path, open) {
  if (!ours) return open.some((prefix) => path.startsWith(prefix)) ? [] : [path];
  if (theirs.type && ours.type && theirs.type !== ours.type) return [`${path} is ${ours.type}`];
  return [
    ...Object.entries(theirs.properties ?? {}).flatMap(([name, field]) =>
      gaps(field, ours.properties?.[name], `${path}.${name}`, open),
    ),
    ...(theirs.items ? gaps(theirs.items, ours.items, `${path}[]`, open) : []),
    ...(theirs.additionalProperties
      ? gaps(theirs.additionalProperties, ours.additionalProperties, `${path}.*`, open)
      : []),
  ];
}

test("our schemas have every field of upstream's CRDs, with its type", needsUpstream, () => {
  const template = "spec.unsupported.podTemplate";
  const open = [
    "spec.realm.",
    `${template}.metadata.managedFields[].`,
    `${template}.spec.volumes[].ephemeral.volumeClaimTemplate.metadata.managedFields[].`,
  ];
  const crds = upstreamCrds("crds");
  assert.equal(crds.length, 2);
  for (const { spec: crd } of crds) {
    const kind = [Keycloak, KeycloakRealmImport].find((each) => each.kind === crd.names.kind);
    const theirs = crd.versions[0].schema.openAPIV3Schema.properties;
    const { names, versions } = crdFor(kind).spec;
    assert.deepEqual(gaps(theirs.spec, openApiOf(kind.definition.spec, "spec"), "spec", open), []);
    assert.deepEqual(gaps(theirs.status, versions[0].schema.openAPIV3Schema.properties.status, "status", []), []);
    assert.deepEqual(names, crd.names);
    assert.deepEqual(versions.map(({ name }) => name).sort(), ["v2alpha1", "v2beta1"]);
    for (const { subresources } of versions) assert.deepEqual(subresources, crd.versions[0].subresources);
  }
});

test("the layout of release 18 is refused with where each field moved", () => {
  const message = complaint({ hostname: "a", tlsSecret: "b", serverConfiguration: [], disableDefaultIngress: true });
  assert.match(message, /spec\.hostname: .*? moved to `hostname\.hostname`/);
  assert.match(message, /spec\.tlsSecret: .*? moved to `http\.tlsSecret`/);
  assert.match(message, /spec\.serverConfiguration: .*? moved to `additionalOptions`/);
  assert.match(message, /spec\.disableDefaultIngress: .*? moved to `ingress\.enabled`, with the opposite value/);
  assert.match(complaint({ http: { tlsSecret: "INSECURE-DISABLE" } }), /spec\.http\.tlsSecret: .*http\.httpEnabled/);
});

test("fields that contradict each other are refused", () => {
  assert.match(complaint({ update: { strategy: "Explicit" } }), /spec\.update: .*needs a revision/);
  assert.match(complaint({ http: { httpPort: 9000 } }), /spec\.http\.httpPort: port 9000 .*httpManagement\.port/);
  assert.match(complaint({ db: { poolMinSize: 5, poolMaxSize: 2 } }), /spec\.db: poolMinSize may not exceed/);
});

test("a field outranks an option, which outranks a variable, and the losers are named", () => {
  const { env, unsupported } = build({
    ...PLAIN,
    db: { vendor: "postgres", host: "", poolMinSize: 0, passwordSecret: { name: "db", key: "password" } },
    additionalOptions: [
      { name: "db", value: "mysql" },
      { name: "log-level-org.hibernate", value: "debug" },
      { name: "cache", value: "local" },
    ],
    env: [{ name: "KC_CACHE", value: "ispn" }],
  });
  assert.equal(env.KC_DB, "postgres");
  assert.equal(env.KC_DB_POOL_MIN_SIZE, "0");
  assert.equal(env.KC_HOSTNAME_STRICT, "false");
  assert.ok(!("KC_DB_URL_HOST" in env));
  assert.deepEqual(env.KC_DB_PASSWORD, { secretKeyRef: { name: "db", key: "password" } });
  assert.equal(env.KCKEY_LOG_LEVEL_ORG_HIBERNATE, "log-level-org.hibernate");
  assert.equal(env.KC_CACHE, "local");
  assert.deepEqual(
    unsupported.map((note) => note.split(" ")[0]),
    ["spec.additionalOptions[0]", "spec.env[0]"],
  );
});

test("probes follow the server's port, scheme and path", () => {
  const probeOf = (spec, options = {}) => build({ ...spec, additionalOptions: asOptions(options) }).probe;
  const tls = { http: { tlsSecret: "tls" } };
  assert.equal(probeOf({}), "HTTP 9000 /health/ready");
  assert.equal(probeOf({ ...tls, httpManagement: { port: 9003 } }), "HTTPS 9003 /health/ready");
  assert.equal(probeOf(tls, { "http-management-scheme": "http" }), "HTTP 9000 /health/ready");
  assert.equal(probeOf({}, { "http-relative-path": "auth/" }), "HTTP 9000 /auth/health/ready");
  assert.equal(
    probeOf({}, { "http-relative-path": "/a", "http-management-relative-path": "/" }),
    "HTTP 9000 /health/ready",
  );
  assert.equal(probeOf(tls, { "legacy-observability-interface": "true" }), "HTTPS 8443 /health/ready");
  assert.equal(probeOf({}, { "https-key-store-file": "/a.p12" }), "HTTPS 9000 /health/ready");
  assert.equal(probeOf({}, { "https-management-certificate-file": "/a.crt" }), "HTTPS 9000 /health/ready");
  assert.equal(probeOf(tls, { "https-client-auth": "required" }), "TCP 8443");
  assert.equal(
    probeOf(tls, { "https-client-auth": "required", "https-management-client-auth": "none" }),
    "HTTPS 9000 /health/ready",
  );
  assert.equal(probeOf({}, { "health-enabled": "false" }), "TCP 8080");
  assert.equal(build({ startupProbe: { periodSeconds: 4 } }).server.startupProbe.periodSeconds, 4);
});

test("probes and the Service follow each way to set an option", () => {
  const options = { "https-key-store-file": "/a.p12", "https-port": "9443", "http-management-port": "9001" };
  const each = (spell) => Object.entries(options).map(([name, value]) => spell(name, value));
  const short = (name) => name.toUpperCase().replaceAll("-", "_");
  const data = {
    ...Object.fromEntries(each((name, value) => [short(name), value])),
    "keycloak.conf": `#https-port=1\r\n${each((name, value) => `${name} = ${value}`).join("\r\n")}`,
  };
  const volumes = [{ name: "conf", configMap: { name: "conf" } }];
  const ways = {
    additionalOptions: { additionalOptions: asOptions(options) },
    env: { env: each((name, value) => ({ name: `KC_${short(name)}`, value })) },
    arguments: inPod({ args: ["start", ...each((name, value) => `--${name}=${value}`)] }),
    "split arguments": inPod({ args: ["--verbose", "start", ...each((name, value) => [`--${name}`, value]).flat()] }),
    valueFrom: inPod({
      env: each((name) => ({
        name: `KC_${short(name)}`,
        valueFrom: { configMapKeyRef: { name: "conf", key: short(name) } },
      })),
    }),
    envFrom: inPod({ envFrom: [{ prefix: "KC_", configMapRef: { name: "conf" } }] }),
    references: {
      ...inPod({ envFrom: [{ configMapRef: { name: "conf" } }] }),
      additionalOptions: each((name) => ({ name, value: `$(${short(name)})` })),
    },
    "keycloak.conf": inPod(
      { volumeMounts: [{ name: "conf", mountPath: "/opt/keycloak/conf/keycloak.conf", subPath: "keycloak.conf" }] },
      { volumes },
    ),
    "another file": inPod(
      { args: ["-cf", "/etc/sso/keycloak.conf", "start"], volumeMounts: [{ name: "conf", mountPath: "/etc/sso/" }] },
      { volumes },
    ),
    properties: {
      env: [{ name: "JAVA_OPTS_APPEND", value: each((name, value) => `-Dkc.${name}=${value}`).join(" ") }],
    },
  };
  for (const [way, spec] of Object.entries(ways)) {
    const { keycloak, configuration, probe } = build(spec, { inputs: [{ kind: "ConfigMap", name: "conf", data }] });
    const ports = serviceOf(keycloak, configuration, {}).spec.ports.map(({ name, port }) => `${name} ${port}`);
    assert.deepEqual([probe, ...ports], ["HTTPS 9001 /health/ready", "https 9443", "management 9001"], way);
  }
  const ranked = build({
    httpManagement: { port: 9002 },
    ...inPod({ args: ["start", "--http-management-port=9003"] }),
  });
  assert.equal(ranked.probe, "HTTP 9003 /health/ready");
  assert.equal(build({ ...PLAIN, additionalOptions: asOptions(options) }).configuration.main.name, "http");
});

test("no value from a Secret reaches a child or a message", () => {
  const values = { "http-relative-path": "/hidden", "db-url": "jdbc:hidden", "http-port": "31999" };
  const inputs = [secret("options", { ...values, KC_HTTP_RELATIVE_PATH: "/hidden", KC_HTTP_PORT: "31999" })];
  const fromSecret = (name) => ({ name, secret: { name: "options", key: name } });
  const envFrom = inPod({ envFrom: [{ secretRef: { name: "options" } }] });
  const indirect = asOptions({ "http-relative-path": "$(KC_HTTP_RELATIVE_PATH)/auth" });
  for (const spec of [
    { additionalOptions: Object.keys(values).map(fromSecret) },
    envFrom,
    { ...envFrom, additionalOptions: indirect },
  ]) {
    const { keycloak, configuration, set, probe, warnings, unsupported } = build({ ...PLAIN, ...spec }, { inputs });
    const network = [serviceOf, ingressOf, networkPolicyOf].map((of) => of(keycloak, configuration, {}));
    assert.doesNotMatch(JSON.stringify([set, network, warnings, unsupported, configuration.metrics]), /hidden|31999/);
    assert.deepEqual([probe, configuration.secretPorts], ["TCP 8080", ["http-port"]]);
    assert.match(warnings.join(), /the option http-relative-path comes from a Secret/);
  }
});

test("a variable of envFrom that another hides is named", () => {
  const inputs = [{ kind: "ConfigMap", name: "conf", data: { KC_CACHE: "local" } }];
  const { unsupported } = build(inPod({ envFrom: [{ configMapRef: { name: "conf" } }] }), { inputs });
  assert.match(unsupported.join(), /KC_CACHE of envFrom: ignored/);
});

test("the Service, the NetworkPolicy and the Ingress agree on the open ports", () => {
  const from = [{ ipBlock: { cidr: "10.0.0.0/8" } }];
  const { keycloak, configuration } = build({
    http: { tlsSecret: "tls", httpsPort: 9443, serviceHttpsPort: 443 },
    hostname: { hostname: "https://SSO.example.com:8443/auth" },
    ingress: { annotations: { "proxy-buffers": 4 } },
    networkPolicy: { https: from },
  });
  assert.deepEqual(
    serviceOf(keycloak, configuration, {}).spec.ports.map(({ name, port, targetPort }) => [name, port, targetPort]),
    [
      ["https", 443, 9443],
      ["management", 9000, 9000],
    ],
  );
  const rules = networkPolicyOf(keycloak, configuration, {}).spec.ingress;
  assert.deepEqual(
    rules.map(({ ports }) => ports.map(({ port }) => port)),
    [[9443], [9000], [7800, 57800]],
  );
  assert.deepEqual(rules[0].from, from);
  const ingress = ingressOf(keycloak, configuration);
  assert.equal(ingress.spec.rules[0].host, "sso.example.com");
  assert.equal(ingress.spec.defaultBackend.service.port.name, "https");
  assert.equal(ingress.metadata.annotations["proxy-buffers"], "4");
});

test("a custom image starts optimized, and one before release 26.3 finds its peers by DNS", () => {
  assert.ok(!build({}).server.args.includes("--optimized"));
  assert.ok(build({ image: "shop/sso:1.2" }).server.args.includes("--optimized"));
  assert.ok(!build({ image: "shop/sso:1.2", startOptimized: false }).server.args.includes("--optimized"));
  assert.equal(build({ image: "quay.io/keycloak/keycloak:26.2.5" }).env.KC_CACHE_STACK, "kubernetes");
  assert.equal(build({}).env.KC_CACHE_STACK, undefined);
});

test("only a tag that can be a release of Keycloak is taken for one", () => {
  const releases = {
    "mirror:5000/keycloak:26.10.1-ubi@sha256:ab": "26.10.1",
    "sso:21.1.2": "21.1.2",
    "rhbk/keycloak-rhel9:24-10": "24",
    "rhbk/keycloak-rhel9:26.2-5": "26.2",
    "keycloak@sha256:ab": undefined,
    "mirror:24/keycloak": undefined,
    "sso:1.2": undefined,
    "sso:24.11.3": undefined,
    "sso:2024.1": undefined,
    "sso:23": undefined,
  };
  assert.deepEqual(Object.keys(releases).map(releaseOf), Object.values(releases));
});

test("without spec.image a server keeps its image, and hears of a newer default", () => {
  const advice = {
    "quay.io/keycloak/keycloak:26.0.8": / is newer/,
    "mirror/keycloak@sha256:ab": / may be newer/,
    "mirror/keycloak:26.10.0": /^$/,
  };
  for (const [image, warning] of Object.entries(advice)) {
    const { server, stops, warnings } = build(PLAIN, { live: upstreamSet({ image }) });
    assert.deepEqual([server.image, stops], [image, false]);
    assert.match(warnings.join(), warning);
  }
  const { server } = build(PLAIN, { live: build({ image: "shop/sso:1.2" }).set });
  assert.deepEqual([server.image, server.args.at(-1)], ["shop/sso:1.2", "--optimized"]);
  const byHand = build(PLAIN).set;
  byHand.spec.template.spec.containers[0].image = "keycloak:27.0.0";
  assert.equal(build(PLAIN, { live: byHand }).server.image, "keycloak:27.0.0");
});

test("an image that a webhook rewrote stops no pod, and a new one does", () => {
  const spec = { image: "quay.io/keycloak/keycloak:26.4.7" };
  for (const image of ["mirror/quay/keycloak:26.4.7", "mirror/other@sha256:ab"]) {
    const live = build(spec).set;
    live.spec.template.spec.containers[0].image = image;
    assert.deepEqual(
      [spec, {}, { image: "sso:2" }].map((each) => build(each, { live }).stops),
      [false, false, true],
    );
  }
  const atTakeover = (image) => build(spec, { live: upstreamSet({ image }) }).stops;
  assert.deepEqual(["mirror/keycloak:26.4.7@sha256:ab", "mirror/keycloak:26.4.6"].map(atTakeover), [false, true]);
});

test("all pods stop for the options on which they must agree, and for no others", () => {
  const base = { db: "postgres", "db-url-host": "a" };
  const stops = (after, before = {}) => {
    const [live, next] = [before, after].map((each) => ({ additionalOptions: asOptions({ ...base, ...each }) }));
    return build(next, { live: build(live).set }).stops;
  };
  const listed =
    "cache cache-config-file cache-stack cache-embedded-mtls-enabled cache-remote-host cache-remote-port db db-schema db-url db-url-database db-url-host db-url-port";
  assert.deepEqual(
    listed.split(" ").filter((name) => !stops({ [name]: "new" })),
    [],
  );
  for (const features of ["docker,multi-site:v1", "clusterless", "login:v1"]) assert.ok(stops({ features }), features);
  assert.ok(stops({ "features-disabled": "persistent-user-sessions" }));
  assert.ok(!stops({ features: "docker", "db-pool-max-size": "5", "log-level": "debug" }));
  assert.ok(!stops({ "db-url": "jdbc:postgresql://a/kc?ssl=true" }, { "db-url": "jdbc:postgresql://a/kc" }));

  const spec = { additionalOptions: [{ name: "db-url-host", secret: { name: "db", key: "host" } }] };
  const using = (host, key, live) => build(spec, { live, key, inputs: [secret("db", { host })] });
  const { set } = using("a", "key");
  assert.deepEqual([using("a", "key", set).stops, using("b", "key", set).stops], [false, true]);
  assert.equal(using("a", "key made after a restore", set).stops, false);
  assert.equal(using("a", "key", build({ additionalOptions: asOptions({ "db-url-host": "a" }) }).set).stops, false);
});

test("an adopted cache stack stays until the spec names another, or a new release starts", () => {
  const env = asOptions({ KC_CACHE_STACK: "kubernetes", HTTPS_PROXY: "http://proxy", KC_LEFT_OVER: "x" });
  const taken = build({}, { live: upstreamSet({ image: "keycloak@sha256:ab", env }) });
  const outcome = (spec, live = taken.set) => {
    const { env, stops } = build(spec, { live });
    return [env.KC_CACHE_STACK, env.HTTPS_PROXY, stops];
  };
  assert.equal(taken.env.KC_LEFT_OVER, undefined);
  assert.deepEqual(outcome({}), ["kubernetes", "http://proxy", false]);
  const chosen = { additionalOptions: asOptions({ "cache-stack": "jdbc-ping" }) };
  assert.deepEqual(outcome(chosen), ["jdbc-ping", "http://proxy", true]);
  assert.deepEqual(outcome(chosen, upstreamSet({ image: "sso", env })), ["jdbc-ping", "http://proxy", true]);
  assert.deepEqual(outcome({ image: "keycloak:26.4.7" }), [undefined, "http://proxy", true]);
  assert.equal(outcome({ image: "keycloak:26.4.7", update: { strategy: "Explicit", revision: "1" } })[0], "kubernetes");
  assert.deepEqual(outcome({}, upstreamSet({ image: "keycloak:26.2.5" })), [undefined, undefined, false]);
});

test("a release before 25 is probed on its main port", () => {
  const old = build({ image: "keycloak:24.0.5", http: { tlsSecret: "tls" } });
  assert.equal(old.probe, "HTTPS 8443 /health/ready");
  assert.deepEqual(old.configuration.open, [{ name: "https", port: 8443 }]);
  assert.equal(old.env.KEYCLOAK_ADMIN_PASSWORD.secretKeyRef.name, "sso-initial-admin");

  const live = build({}, { live: upstreamSet({ image: "sso:1", ports: [{ containerPort: 8080 }] }) }).set;
  const probeOf = (spec, annotations) => build(spec, { live, annotations }).probe;
  assert.equal(probeOf({}), "HTTP 8080 /health/ready");
  assert.equal(probeOf({ image: "keycloak:25.0.6" }), "HTTP 9000 /health/ready");
  assert.equal(probeOf({ image: "sso:2" }), "TCP 8080");
  assert.equal(probeOf({ image: "sso:2" }, { [RELEASE]: "26.4" }), "HTTP 9000 /health/ready");

  const neverReady = upstreamSet({ image: "keycloak:24.0.5", ports: [{ name: "management" }] });
  neverReady.metadata = { annotations: { "keycloak.levelset.dev/template": "of Levelset 0.1" } };
  assert.equal(build({}, { live: neverReady }).probe, "HTTP 8080 /health/ready");
});

test("without spec.instances a server keeps its number of pods, even through an update that stops them", () => {
  assert.equal(build({}).set.spec.replicas, 1);
  const stopping = build({ image: "sso:2" }, { live: upstreamSet({ image: "sso:1" }, 3) }).set;
  assert.equal(stopping.spec.replicas, 0);
  assert.equal(build({ image: "sso:2" }, { live: stopping }).set.spec.replicas, 3);
});

test("a baseline that someone garbled counts as absent", () => {
  for (const text of ["", "{", "null", '{"v":1,"image":7}']) {
    assert.equal(storedIn({ metadata: { annotations: { "keycloak.levelset.dev/baseline": text } } }), undefined);
  }
});

test("an import reaches the database that the server's arguments name, and leaves the server's ports alone", () => {
  const { keycloak, set } = build({
    db: { host: "a" },
    ...inPod({ args: ["start", "--db=mysql", "--db-url-host", "b"] }),
  });
  const [job] = importPodOf({ spec: { realm: { realm: "r" } } }, keycloak, set).containers;
  const valuesOf = (wanted) => job.env.filter(({ name }) => name === wanted).map(({ value }) => value);
  assert.deepEqual(["KC_DB", "KC_DB_URL_HOST", "KC_HTTP_MANAGEMENT_PORT"].map(valuesOf), [["mysql"], ["b"], ["0"]]);
  assert.deepEqual([job, build({}).server].map(mayShareDatabase), [true, false]);
});

test("default memory never contradicts the user's", () => {
  const memory = (given) =>
    Object.values(withMemory(given))
      .map((each) => each.memory)
      .sort();
  assert.deepEqual(memory(), ["1700Mi", "2Gi"]);
  assert.deepEqual(memory({ limits: { memory: "1G" } }), ["1G", "1G"]);
  assert.deepEqual(memory({ requests: { memory: "4Gi" } }), ["4Gi", "4Gi"]);
  assert.deepEqual(memory({ requests: { memory: 1e9 } }), [1e9, "2Gi"]);
});

test("a pod template is merged, and what it may not override is named", () => {
  const { pod, server, unsupported } = build({
    scheduling: { priorityClassName: "low", tolerations: [{ key: "a" }] },
    unsupported: {
      podTemplate: {
        metadata: { name: "mine", labels: { team: "id", app: "other" } },
        spec: {
          priorityClassName: "high",
          containers: [{ image: "mine", ports: [{ containerPort: 8080, name: "http" }] }, { image: "proxy" }],
        },
      },
    },
  });
  assert.deepEqual([pod.metadata.labels.team, pod.metadata.labels.app], ["id", "keycloak"]);
  assert.deepEqual([pod.spec.priorityClassName, pod.spec.tolerations], ["high", [{ key: "a" }]]);
  assert.deepEqual(
    pod.spec.containers.map(({ image }) => image),
    [DEFAULT_IMAGE, "proxy"],
  );
  assert.deepEqual(
    server.ports.map(({ name }) => name),
    ["http", "https", "management"],
  );
  assert.match(unsupported.join(), /podTemplate\.metadata\.name: ignored.*containers\[0\]\.image: ignored/);
});

test("every field of the spec changes a child or is named as unsupported", () => {
  const example = (node, name) => {
    if (node.enum) return node.enum[1];
    if (node.items) return [example(node.items, name)];
    if (node.additionalProperties) return { some: example(node.additionalProperties, name) };
    if (node.properties) return Object.fromEntries(Object.entries(node.properties).map(([n, f]) => [n, example(f, n)]));
    return { boolean: true, integer: 7, number: 0.5, object: {} }[node.type] ?? (node.pattern ? "3Gi" : "text");
  };
  const output = (spec) => {
    const { keycloak, configuration, set, unsupported } = build(spec);
    const network = [serviceOf, ingressOf, networkPolicyOf].map((of) => of(keycloak, configuration, {}));
    return JSON.stringify([set, network, unsupported, importPodOf({ spec: { realm: { realm: "r" } } }, keycloak, set)]);
  };
  const base = { http: { httpEnabled: true, tlsSecret: "tls" } };
  // The controller itself acts on these, which the cluster tests show.
  const switches = ["ingress.enabled", "networkPolicy.enabled", "http.httpEnabled"];
  const unheeded = Object.entries(example(openApiOf(Keycloak.definition.spec, "spec"))).flatMap(([name, value]) => {
    const isGroup = typeof value === "object" && !Array.isArray(value);
    const cases = isGroup
      ? Object.entries(value).map(([field, inner]) => [`${name}.${field}`, { ...base[name], [field]: inner }])
      : [[name, value]];
    return cases
      .filter(([path]) => !switches.includes(path))
      .filter(([, given]) =>
        [given, given === true ? false : given].every((each) => output({ ...base, [name]: each }) === output(base)),
      )
      .map(([path]) => path);
  });
  assert.deepEqual(unheeded, []);
});

test("another process builds the same bytes, in whatever order the maps were written", () => {
  const entries = ["a", "b", "c"].map((name) => [name, { secret: { name } }]);
  const specOf = (list) => ({
    truststores: Object.fromEntries(list),
    tracing: { enabled: true, resourceAttributes: Object.fromEntries(list.map(([name]) => [name, 1])) },
  });
  const { set } = build(specOf(entries));
  const from = (file) => JSON.stringify(import.meta.resolve(`../../functions/keycloak/${file}.ts`));
  const script = `
    import { nextBaseline } from ${from("baseline")};
    import { sharedDigestOf } from ${from("recreate")};
    import { configurationOf } from ${from("configuration")};
    import { podTemplateOf } from ${from("pod")};
    import { statefulSetOf } from ${from("stateful-set")};
    const keycloak = ${JSON.stringify(build(specOf(entries.toReversed())).keycloak)};
    const baseline = nextBaseline(keycloak, "${DEFAULT_IMAGE}");
    const configuration = configurationOf(keycloak, baseline);
    const plan = { baseline, pod: podTemplateOf(keycloak, configuration), sharedDigest: sharedDigestOf(configuration.options) };
    process.stdout.write(JSON.stringify(statefulSetOf(keycloak, plan)));`;
  const theirs = execFileSync(process.execPath, ["--input-type=module", "--eval", script], { encoding: "utf8" });
  assert.equal(theirs, JSON.stringify(set));
});

test("the digest of a Secret cannot be made without the key", () => {
  const digest = (password, key) => digestOf([{ kind: "Secret", name: "db", data: { password } }], key);
  assert.equal(digest("a", "k"), digest("a", "k"));
  assert.equal(new Set([digest("a", "k"), digest("b", "k"), digest("a", "other")]).size, 3);
});

test("every kind of reference in a pod is found, and an optional one may be absent", () => {
  const references = referencesOf({
    serviceAccountName: "account",
    priorityClassName: "class",
    initContainers: [{ envFrom: [{ configMapRef: { name: "whole" } }] }],
    containers: [{ env: [{ valueFrom: { secretKeyRef: { name: "maybe", key: "k", optional: true } } }] }],
    volumes: [{ secret: { secretName: "files" } }, { projected: { sources: [{ secret: { name: "part" } }] } }],
  });
  assert.deepEqual(allFound(references).message.match(/\w+ \w+(?= does not exist)/g), [
    "ConfigMap whole",
    "Secret files",
    "Secret part",
    "ServiceAccount account",
    "PriorityClass class",
  ]);
});

test("a pod that is only starting or waiting for a node raises no alarm", () => {
  const live = { metadata: { name: "sso", generation: 1 }, spec: { replicas: 1 }, status: { observedGeneration: 1 } };
  const verdictFor = (status) => rolloutVerdictOf(live, [{ metadata: { name: "sso-0" }, status }]);
  const container = (rest) => ({ containerStatuses: [{ name: "keycloak", restartCount: 0, ...rest }] });
  assert.equal(verdictFor(container({ state: { waiting: { reason: "ContainerCreating" } } })).status, "Unknown");
  const unschedulable = { type: "PodScheduled", status: "False", reason: "Unschedulable", message: "No memory." };
  assert.match(verdictFor({ conditions: [unschedulable] }).message, /sso-0 cannot be scheduled: No memory/);
  assert.equal(verdictFor({ conditions: [unschedulable] }).status, "Unknown");
  const looping = verdictFor(container({ state: { waiting: { reason: "CrashLoopBackOff", message: "a secret" } } }));
  assert.equal(looping.reason, "PodFailing");
  assert.deepEqual(verdictFor(container({ state: { running: {} }, restartCount: 4, started: false })), looping);
});

test("a realm keeps its long numbers, and any name gives a legal Secret", () => {
  const realm = { realm: "My Shop/$(HOME)", notBefore: 9007199254740993n };
  const { metadata: made, data } = realmSecretOf({ metadata, spec: { keycloakCRName: "sso", realm } });
  const [[file, content]] = Object.entries(data);
  assert.match(made.name, /^[a-z][a-z0-9-]+$/);
  assert.match(file, /^[\w.-]+-realm\.json$/);
  assert.equal(atob(content), '{"realm":"My Shop/$(HOME)","notBefore":9007199254740993}');
});
