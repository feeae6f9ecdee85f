import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { test } from "node:test";
import { controller, kind, operator } from "levelset";
import * as z from "zod";
import { admissionApp } from "../../lib/admission/app.ts";
import { listen } from "../../lib/hosts/serve/listen.ts";
import { webhookFor } from "../../lib/manifests/webhook.ts";
import { parseSelector } from "../../lib/model/selector.ts";
import shops from "../support/shop.ts";

const secret = "0123456789abcdef";
const app = admissionApp(shops, { secret, log: console });
const post = (body, path = `/${secret}`, to = app) => to.request(path, { method: "POST", body });
const shop = (spec, metadata = {}) => ({ metadata: { name: "a", ...metadata }, spec });

function review(object, more = {}) {
  const request = {
    uid: "u",
    kind: { group: "example.com", kind: "Shop" },
    operation: more.oldObject ? "UPDATE" : "CREATE",
    namespace: "ns",
    object,
    ...more,
  };
  return JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", request });
}

const responseTo = async (object, more = {}, to = app) =>
  (await (await post(review(object, more), undefined, to)).json()).response;

test("only the secret path answers", async () => {
  const body = review(shop({ image: "x" }));
  for (const path of ["/", "/0123456789abcdeg", `/${secret}/more`]) assert.equal((await post(body, path)).status, 404);
  assert.equal((await post(body)).status, 200);
  assert.equal((await post(body, "/", admissionApp(shops, { secret: undefined }))).status, 200);
});

test("a secret that is empty or short is an error, not an open door", () => {
  for (const weak of ["", "short", "with/slash/0123456789"])
    assert.throws(() => admissionApp(shops, { secret: weak }), /admission secret takes/);
});

for (const [what, body, status, message] of [
  ["empty", "", 400, /not JSON/],
  ["cut short", review(shop({})).slice(0, -5), 400, /not JSON/],
  ["something else", '{"kind":"Pod"}', 400, /not an AdmissionReview\. apiVersion/],
  ["without metadata", review({}), 400, /request\.object\.metadata/],
  ["too large", " ".repeat(8 * 2 ** 20), 413, /larger than 7 MiB/],
  ["too wide", `[${"0,".repeat(1e6)}0]`, 400, /more than 500000 values/],
  ["too deep to be worth reading to its end", "[".repeat(1e6), 400, /nested more than/],
  ["too deep", "[".repeat(1e5) + "]".repeat(1e5), 400, /nested more than/],
  [
    "too deep around a long integer",
    `${"[".repeat(1e5)}9223372036854775807${"]".repeat(1e5)}`,
    400,
    /nested more than/,
  ],
]) {
  test(`a body that is ${what} is refused with the cause`, async () => {
    const response = await post(body);
    assert.equal(response.status, status);
    assert.match(await response.text(), message);
  });
}

test("brackets, commas and quotes within a string count for nothing", async () => {
  const image = `\\"${"[{,".repeat(2e5)}\\`;
  assert.equal((await responseTo(shop({ image, region: "[".repeat(600) }, { annotations: { a: image } }))).uid, "u");
});

test("the patch holds only what is missing, and an object that has it all gets none", async () => {
  const spec = { image: "x", region: "eu", replicas: 1, http: { port: 80 }, ref: { name: "r" } };
  const { uid, patch } = await responseTo(shop(spec, { labels: { own: "label" } }));
  assert.equal(uid, "u");
  assert.deepEqual(JSON.parse(atob(patch)), [
    { op: "add", path: "/metadata/labels/example.com~1region", value: "eu" },
    { op: "add", path: "/spec/ref/namespace", value: "ns" },
  ]);
  assert.equal((await responseTo(shop({ image: "x", replicas: 1, http: { port: 80 }, memory: 2 }))).patch, undefined);
});

test("an immutable field may be corrected only if it was itself invalid", async () => {
  const fixed = shop({ image: "x", region: "eu" });
  assert.equal((await responseTo(fixed, { oldObject: shop({ image: "x", region: 5 }) })).allowed, true);
  assert.equal((await responseTo(fixed, { oldObject: shop({ image: 5, region: "eu" }) })).allowed, true);
  const { status } = await responseTo(fixed, { oldObject: shop({ image: 5, region: "us" }) });
  assert.match(status.message, /^spec.region: cannot be changed/);
});

test("an invalid object passes when it is being deleted, and a kind that the code does not know passes with a warning", async () => {
  assert.equal((await responseTo(shop({}, { deletionTimestamp: "2030-01-01T00:00:00Z" }))).allowed, true);
  const { allowed, warnings } = await responseTo(shop({}), { kind: { group: "example.com", kind: "Kiosk" } });
  assert.deepEqual([allowed, warnings.length], [true, 1]);
});

test("a kind's own code that throws refuses the object, and is logged", async () => {
  const Shop = kind("example.com/v1", "Shop", { spec: z.object({}), defaults: () => assert.fail("out of order") });
  const logged = [];
  const broken = admissionApp(operator({ name: "a", controllers: [controller(Shop, { reconcile() {} })] }), {
    secret,
    log: { error: (_, fields) => logged.push(fields) },
  });
  const { allowed, status } = await responseTo(shop({}), {}, broken);
  assert.equal(allowed, false);
  assert.match(status.message, /failed to check this object: .*out of order/);
  assert.match(logged[0].error, /out of order/);
});

test("a connection outlasts the API server's 90 idle seconds, but does not hold up a stop", {
  timeout: 60_000,
}, async () => {
  let [port, stopping, isLast] = [0, undefined, false];
  function fetch() {
    if (isLast) stopping = server.stop();
    return new Response("ok");
  }
  const log = { info: (_, fields) => ({ port } = fields) };
  const server = await listen({ name: "admission", app: { fetch }, host: "127.0.0.1", port: 0 }, log);
  const socket = connect(port, "127.0.0.1");
  const ask = () => {
    socket.write("GET / HTTP/1.1\r\nHost: a\r\n\r\n");
    return once(socket, "data");
  };
  const [first] = await ask();
  isLast = true;
  await ask();
  await stopping;
  assert.ok(Number(/keep-alive: timeout=(\d+)/i.exec(first)[1]) > 90);
});

test("the configuration follows the address and the operator's scope", () => {
  const first = (options) => webhookFor(shops, { namespace: "home", ...options }).webhooks[0];
  assert.deepEqual(first({ url: "https://a.example/", secret }).clientConfig, { url: `https://a.example/${secret}` });
  const scoped = first({ service: { name: "s" }, namespaces: ["a"], selector: parseSelector("tier=web,!legacy") });
  assert.deepEqual(scoped.clientConfig, { service: { name: "s", namespace: "home", port: 443, path: "/" } });
  assert.deepEqual(scoped.namespaceSelector.matchExpressions[1].values, ["a"]);
  assert.deepEqual(scoped.objectSelector.matchExpressions, [
    { key: "tier", operator: "In", values: ["web"] },
    { key: "legacy", operator: "DoesNotExist" },
  ]);
});
