import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { request } from "node:http";
import { createServer } from "node:https";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { CloudEvent, HTTP } from "cloudevents";
import { foreignKind } from "levelset";
import { startCluster, startProcess, until } from "levelset/testing";
import { ingress } from "../../functions/knative/events/handlers.ts";
import { selfSignedCertificate } from "../../lib/dev/certificate.ts";
import { cliFor } from "../support/cli.ts";
import { binary, inParallel, kept as keptBy, post, startSubscribers } from "../support/events.ts";
import operator, {
  Broker,
  Channel,
  crdOf,
  InMemoryChannel,
  refTo,
  roleFor,
  Subscription,
  Trigger,
} from "../support/knative.ts";

const Sink = foreignKind("sinks.example.com/v1", "Sink");
const cluster = await startCluster(operator, { crds: [crdOf(Sink), roleFor(Sink, "duck.knative.dev/addressable")] });
const subscribers = await startSubscribers();
after(() => {
  subscribers.stop();
  return cluster.stop();
});

const never = () => new Promise(() => {});
const failing = (status) => subscribers.add(() => ({ status }));
const to = ({ uri }) => ({ uri });
const kept = (id) => keptBy(cluster.operator, id);

/** Applies a Broker and its Triggers with kubectl, and waits until they are Ready. */
async function brokerWith(triggers, spec = {}) {
  const ns = await cluster.namespace();
  const object = (kind, name, spec) => ({ apiVersion: kind.apiVersion, kind: kind.kind, metadata: { name }, spec });
  const items = [object(Broker, "default", spec), ...triggers.map((each, index) => object(Trigger, `t${index}`, each))];
  await cluster.kubectl(
    ["apply", "-n", ns, "--validate=false", "-f", "-"],
    JSON.stringify({ apiVersion: "v1", kind: "List", items }),
  );
  for (const index of triggers.keys()) await cluster.condition(Trigger, `t${index}`, ns);
  const { url } = (await cluster.condition(Broker, "default", ns)).status.address;
  async function send(id, attributes = {}, mode = HTTP.binary) {
    const { headers, body } = mode(new CloudEvent({ id, source: "test", type: "order.placed", ...attributes }));
    assert.deepEqual(await post(url, headers, body), { status: 202, text: "" });
  }
  return { ns, url, send };
}

describe("delivery", { concurrency: 6 }, () => {
  test("events from the SDK, in either mode, arrive in binary mode as the SDK sent them", async () => {
    const sink = subscribers.add();
    const { send } = await brokerWith([{ subscriber: to(sink) }]);
    const attributes = {
      subject: "two words",
      time: "2030-01-31T12:00:00.000Z",
      tenant: "acme",
      datacontenttype: "application/json",
      data: { n: [1] },
    };
    await send("binary", attributes);
    await send("structured", attributes, HTTP.structured);
    for (const { headers, body, id } of await sink.gets(2)) {
      assert.equal(headers.prefer, "reply");
      assert.deepEqual(
        HTTP.toEvent({ headers, body: String(body) }).toJSON(),
        new CloudEvent({ id, source: "test", type: "order.placed", ...attributes }).toJSON(),
      );
    }
    assert.deepEqual(sink.ids(), ["binary", "structured"]);
  });

  test("bytes and extensions arrive unchanged, up to the size limit, and nothing is added", async () => {
    const sink = subscribers.add();
    const { url } = await brokerWith([{ subscriber: to(sink) }]);
    const bytes = randomBytes(256 * 1024);
    const headers = binary("bytes", { odd: 'a%20"b" caf\u00c3\u00a9', big: "9007199254740993" });
    assert.equal((await post(url, { ...headers, authorization: "private" }, bytes)).status, 202);
    const [got] = await sink.gets(1);
    assert.ok(got.body.equals(bytes));
    assert.deepEqual(
      Object.fromEntries(Object.entries(got.headers).filter(([name]) => /^(ce-|auth)/.test(name))),
      headers,
    );

    const data = '{ "2": 9007199254740993,\n"1": 1.0 }';
    await post(
      url,
      { "content-type": "application/cloudevents+json" },
      `{"specversion":"1.0","id":"s","source":"a","type":"b","data": ${data}}`,
    );
    assert.equal(String((await sink.gets(2))[1].body), data);
  });

  test("the ingress says why it refuses a request", async () => {
    const { url, ns } = await brokerWith([]);
    const requests = [
      [url, binary(""), "", 400, /id is missing/],
      [url, {}, "{}", 400, /neither the header ce-specversion/],
      [url, { "content-type": "application/cloudevents+json" }, "{", 400, /not JSON/],
      [url, binary("1", { knativebrokerttl: "1" }), "", 400, /run out/],
      [`${url}-not`, binary("1"), "", 404, new RegExp(`no Broker default-not in namespace ${ns}`)],
      [`${cluster.operator.urlOf(ingress)}/`, binary("1"), "", 404, /nothing here/],
      [url, binary("1"), Buffer.alloc(256 * 1024 + 1), 413, /256 KiB/],
      [url, binary("on the same connection"), "", 202, /^$/],
      [url, { ...binary("1"), "transfer-encoding": "chunked" }, Buffer.alloc(256 * 1024 + 1), 413, /256 KiB/],
      [url, { ...binary("1"), "transfer-encoding": "chunked" }, "small", 202, /^$/],
    ];
    for (const [target, headers, body, status, text] of requests) {
      const answer = await post(target, headers, body);
      assert.equal(answer.status, status, answer.text);
      assert.match(answer.text, text);
    }
    const [get, options] = await Promise.all(["GET", "OPTIONS"].map((method) => fetch(url, { method })));
    assert.deepEqual([get.status, options.status, options.headers.get("allow")], [405, 200, "POST, OPTIONS"]);

    const unfinished = request(url, { method: "POST", headers: { ...binary("1"), "content-length": 10 ** 9 } }).on(
      "error",
      () => {},
    );
    unfinished.write("only the start");
    assert.equal((await once(unfinished, "response"))[0].statusCode, 413);
    unfinished.destroy();
  });

  test("each Trigger gets the events that its filters pass", async () => {
    const cases = [
      [{}, ["a", "b", "c"]],
      [{ filter: { attributes: { type: "order.placed", region: "" } } }, ["a"]],
      [{ filter: { attributes: { type: "nothing" } }, filters: [{ prefix: { type: "order." } }] }, ["a", "b"]],
      [
        { filters: [{ any: [{ suffix: { type: ".paid" } }, { all: [{ not: { exact: { region: "eu" } } }] }] }] },
        ["b", "c"],
      ],
      [{ filters: [{ cesql: "type LIKE 'order.%' AND total > 100" }] }, ["b"]],
    ].map(([spec, ids]) => ({ spec, ids, sink: subscribers.add() }));
    const { send } = await brokerWith(cases.map(({ spec, sink }) => ({ ...spec, subscriber: to(sink) })));
    await send("a", { region: "eu", total: 99 });
    await send("b", { type: "order.paid", region: "eu", total: 101 });
    await send("c", { type: "Order.placed" });
    for (const { sink, ids } of cases) await sink.gets(ids.length);
    await send("last", { region: "us", total: 500 });
    for (const { sink, ids } of cases) await sink.gets(ids.length + 1);
    for (const { sink, ids } of cases) assert.deepEqual(sink.ids(), [...ids, "last"]);
  });

  test("an event sent the moment a Trigger shows Ready reaches it, while routes are cached", async () => {
    const busy = subscribers.add();
    const { ns, send } = await brokerWith([{ subscriber: to(busy) }]);
    for (const name of ["a", "b", "c"]) {
      const sink = subscribers.add();
      await send(`before-${name}`);
      await until("the routes to be read", () => busy.ids().includes(`before-${name}`));
      await cluster.apply(Trigger, name, ns, { spec: { subscriber: to(sink) } });
      await cluster.condition(Trigger, name, ns);
      await send(name);
      await until(`event ${name}`, () => sink.ids().includes(name));
    }
  });

  test("a failing subscriber is retried with its backoff, then dead-lettered with the cause, and the others get one copy", async () => {
    const [good, dead] = [subscribers.add(), subscribers.add((_got, count) => ({ status: count === 1 ? 503 : 200 }))];
    const bad = subscribers.add(() => ({ status: 500, body: "x".repeat(5000) }));
    const own = { retry: 2, backoffPolicy: "exponential", backoffDelay: "PT0.6S" };
    const { send } = await brokerWith([{ subscriber: to(good) }, { subscriber: to(bad), delivery: own }], {
      delivery: { retry: 9, deadLetterSink: to(dead) },
    });
    await send("e", { data: "text", datacontenttype: "text/plain" });
    const [, { headers, body }] = await dead.gets(2);
    assert.deepEqual(
      [headers["ce-knativeerrordest"], headers["ce-knativeerrorcode"], String(body)],
      [bad.uri, "500", "text"],
    );
    assert.equal(headers["ce-knativeerrordata"], btoa("x".repeat(768)));
    const [first, second, third] = bad.got.map(({ at }) => at);
    assert.ok(second - first >= 990 && third - second >= 1990, "0.6 s and 1.2 s are rounded up");
    await good.gets(1);
    assert.deepEqual([bad.got.length, good.got.length], [3, 1]);
  });

  test("only some answers are retried, no redirect is followed, and without a sink the event is kept", async () => {
    const elsewhere = subscribers.add();
    const redirect = subscribers.add(() => ({ status: 307, headers: { location: elsewhere.uri } }));
    const sinks = { 400: failing(400), 307: redirect, 404: failing(404), timeout: subscribers.add(never) };
    const triggers = Object.entries(sinks).map(([type, sink]) => ({
      filter: { attributes: { type } },
      subscriber: to(sink),
      // An answer that a busy machine delays must not count as none.
      ...(type !== "timeout" && { delivery: { retry: 1, timeout: "PT60S" } }),
    }));
    const { send } = await brokerWith(triggers, { delivery: { retry: 1, timeout: "PT3S" } });
    for (const type of Object.keys(sinks)) await send(`answer-${type}`, { type });
    for (const type of Object.keys(sinks)) await kept(`answer-${type}`);
    assert.deepEqual(
      [sinks[400], sinks[307], elsewhere, sinks[404], sinks.timeout].map(({ got }) => got.length),
      [1, 1, 0, 2, 2],
    );
    assert.match((await kept("answer-timeout")).message, /No answer came/);
  });

  test("a retry follows a corrected address, and ends with its Trigger", async () => {
    const [wrong, right, doomed] = [failing(404), subscribers.add(), failing(500)];
    const { ns, send } = await brokerWith([{ subscriber: to(wrong) }, { subscriber: to(doomed) }], {
      delivery: { retry: 500, backoffPolicy: "linear", backoffDelay: "PT1S" },
    });
    await send("patient");
    await Promise.all([wrong.gets(1), doomed.gets(1)]);
    await cluster.patch(Trigger, "t0", ns, { spec: { subscriber: to(right) } });
    await cluster.delete(Trigger, "t1", ns);
    await right.gets(1);
    assert.match((await kept("patient")).message, /Trigger .*t1 is gone/);
  });

  test("a reply with 200 enters the Broker, and one with 202 or without an event does not", async () => {
    const reply = (status, id) => subscribers.add(() => ({ status, headers: binary(id, { type: "reply" }), body: id }));
    const [replies, dead, plain] = [
      subscribers.add(),
      subscribers.add(),
      subscribers.add(() => ({ status: 200, body: "OK" })),
    ];
    const asked = [reply(200, "wanted"), reply(202, "unwanted"), plain, reply(200, "")];
    const { send } = await brokerWith(
      [
        ...asked.map((sink) => ({ filter: { attributes: { type: "order.placed" } }, subscriber: to(sink) })),
        { filter: { attributes: { type: "reply" } }, subscriber: to(replies) },
      ],
      { delivery: { retry: 1, backoffPolicy: "linear", backoffDelay: "PT1S", deadLetterSink: to(dead) } },
    );
    await send("question");
    const [{ id, headers }] = await dead.gets(1);
    assert.deepEqual(
      [id, headers["ce-knativeerrorcode"], headers["ce-knativeerrordest"]],
      ["question", "502", asked[3].uri],
    );
    await Promise.all([replies.gets(1), plain.gets(1)]);
    assert.deepEqual([replies.ids(), plain.got.length, dead.got.length], [["wanted"], 1, 1]);
  });

  test("a loop of replies ends at the limit, which subscribers never see", async () => {
    const echo = subscribers.add(({ id }) => ({ status: 200, headers: binary(id, { knativebrokerttl: "200" }) }));
    const { send } = await brokerWith([{ subscriber: to(echo) }]);
    await send("loop", { knativebrokerttl: 6 });
    assert.match((await kept("loop")).message, /run out/);
    assert.deepEqual(
      echo.got.map(({ headers }) => headers["ce-knativebrokerttl"]),
      Array(5).fill(undefined),
    );
  });

  test("a channel serves every Subscription, passes on replies, and retries the whole when a reply fails", async () => {
    const [audit, dead, onward, refusing] = [subscribers.add(), subscribers.add(), subscribers.add(), failing(503)];
    const replying = () => subscribers.add(() => ({ status: 200, headers: binary("answer") }));
    const [first, second] = [replying(), replying()];
    const { ns, send } = await brokerWith([{ subscriber: to(onward), filter: { attributes: { id: "answer" } } }]);
    await cluster.apply(Channel, "c", ns, { spec: { delivery: { retry: 1, deadLetterSink: to(dead) } } });
    const specs = {
      a: { subscriber: to(first), reply: { ref: refTo(Broker, "default") } },
      b: { subscriber: to(second), reply: to(refusing) },
      tap: { subscriber: to(audit), channel: refTo(InMemoryChannel, "default-kne-trigger") },
    };
    for (const [name, spec] of Object.entries(specs))
      await cluster.apply(Subscription, name, ns, { spec: { channel: refTo(Channel, "c"), ...spec } });
    for (const name of Object.keys(specs)) await cluster.condition(Subscription, name, ns);
    assert.equal(
      (await post((await cluster.condition(Channel, "c", ns)).status.address.url, binary("question"))).status,
      202,
    );
    const [{ id, headers }] = await dead.gets(1);
    assert.deepEqual(
      [id, headers["ce-knativeerrordest"], second.got.length, refusing.got.length],
      ["question", refusing.uri, 2, 2],
    );
    await send("direct");
    await Promise.all([audit.gets(2), onward.gets(1)]);
    assert.deepEqual([audit.ids(), onward.ids()], [["answer", "direct"], ["answer"]]);

    const host = `c-kn-channel.${ns}.svc.cluster.local`;
    assert.equal((await post(cluster.operator.urlOf(ingress), { ...binary("hosted"), host })).status, 202);
    await until("the event sent by the Service's name", () => first.ids().includes("hosted"));
  });

  test("an https subscriber is checked against CACerts", async (t) => {
    const { cert, key } = await selfSignedCertificate();
    const secure = await startSubscribers((listener) => createServer({ cert, key }, listener), "https://127.0.0.1");
    t.after(secure.stop);
    const [trusted, untrusted] = [secure.add(), secure.add()];
    const { send } = await brokerWith(
      [{ subscriber: { ...to(trusted), CACerts: cert } }, { subscriber: to(untrusted) }],
      { delivery: {} },
    );
    await send("tls");
    await trusted.gets(1);
    assert.match((await kept("tls")).message, /certificate/);
    assert.deepEqual(untrusted.got, []);
  });

  test("a subscriber that hangs on more events than a process has slots delays no other, and loses none", async () => {
    const release = Promise.withResolvers();
    const [hanging, prompt] = [subscribers.add(() => release.promise), subscribers.add()];
    const { url } = await brokerWith([{ subscriber: to(hanging) }, { subscriber: to(prompt) }], {
      delivery: { timeout: "PT60S" },
    });
    await inParallel(300, 10, (index) => post(url, binary(String(index))));
    await prompt.gets(300);
    assert.ok(hanging.got.length <= 40, `${hanging.got.length} requests were made, so some must have timed out first.`);
    release.resolve();
    await hanging.gets(300);
    assert.deepEqual([new Set(hanging.ids()).size, prompt.got.length], [300, 300]);
  });
});

describe("while a reference does not resolve", { concurrency: true }, () => {
  const ref = (name) => ({ ref: refTo(Sink, name) });
  async function provide(name, ns, { uri }) {
    await cluster.apply(Sink, name, ns);
    await cluster.patch(Sink, name, ns, { status: { address: { url: uri } } }, "status");
  }
  const waits = (id) =>
    until(`${id} to wait`, () => cluster.operator.logs.some((line) => line.id === id && /waits/.test(line.message)));

  /** A listener `t` of either kind, which was Ready until the Sink `away` was deleted. */
  async function bereft(kind, spec, away, delivery = {}) {
    const ns = await cluster.namespace();
    const parent = kind === Trigger ? Broker : Channel;
    await provide("away", ns, away);
    await cluster.apply(parent, "default", ns, { spec: { delivery } });
    await cluster.apply(kind, "t", ns, {
      spec: kind === Trigger ? spec : { channel: refTo(Channel, "default"), ...spec },
    });
    await cluster.condition(kind, "t", ns);
    const { url } = (await cluster.condition(parent, "default", ns)).status.address;
    await cluster.delete(Sink, "away", ns);
    await cluster.condition(kind, "t", ns, { status: "False", message: /Sink away/ });
    const send = async (id) => assert.equal((await post(url, binary(id))).status, 202);
    return { send, giveBack: (subscriber) => provide("away", ns, subscriber) };
  }

  for (const kind of [Trigger, Subscription]) {
    test(`a ${kind.kind}'s events wait for its subscriber, with no retries set, and go to the new address`, async () => {
      const [before, now] = [subscribers.add(), subscribers.add()];
      const { send, giveBack } = await bereft(kind, { subscriber: ref("away") }, before);
      await send(`held-${kind.kind}`);
      await waits(`held-${kind.kind}`);
      await giveBack(now);
      await now.gets(1);
      assert.deepEqual(before.got, []);
    });

    test(`a ${kind.kind} whose subscriber stays away dead-letters its events`, async () => {
      const dead = subscribers.add();
      const { send } = await bereft(kind, { subscriber: ref("away") }, subscribers.add(), { deadLetterSink: to(dead) });
      await send("orphan");
      assert.match(atob((await dead.gets(1))[0].headers["ce-knativeerrordata"]), /has no address/);
    });

    for (const whose of ["own", "inherited"]) {
      test(`a ${kind.kind} delivers without its ${whose} dead-letter sink, and what fails waits for that`, async () => {
        const bad = `bad-${kind.kind}-${whose}`;
        const [sink, dead] = [subscribers.add(({ id }) => ({ status: id === bad ? 400 : 202 })), subscribers.add()];
        const delivery = { deadLetterSink: ref("away") };
        const spec = { subscriber: to(sink), ...(whose === "own" && { delivery }) };
        const { send, giveBack } = await bereft(kind, spec, subscribers.add(), whose === "own" ? {} : delivery);
        await Promise.all([send("good"), send(bad)]);
        await Promise.all([sink.gets(2), waits(bad)]);
        await giveBack(dead);
        await dead.gets(1);
        assert.deepEqual([sink.ids(), dead.ids()], [[bad, "good"], [bad]]);
      });
    }
  }

  test("a reply waits for its destination, and the subscriber is asked once", async () => {
    const [sink, onward] = [subscribers.add(() => ({ status: 200, headers: binary("answer") })), subscribers.add()];
    const { send, giveBack } = await bereft(Subscription, { subscriber: to(sink), reply: ref("away") }, onward);
    await send("asked-once");
    await waits("asked-once");
    await giveBack(onward);
    await onward.gets(1);
    assert.deepEqual([sink.ids(), onward.ids()], [["asked-once"], ["answer"]]);
  });

  test("the events of a Trigger whose spec became invalid wait until it is mended, and pass its filter", async () => {
    const sink = subscribers.add();
    const { ns, send } = await brokerWith([{ subscriber: to(sink), filter: { attributes: { type: "order.placed" } } }]);
    await cluster.patch(Trigger, "t0", ns, { spec: { filters: [{ cesql: "type ==" }] } });
    await cluster.condition(Trigger, "t0", ns, { reason: "InvalidSpec" });
    await send("unwanted", { type: "payroll" });
    await send("wanted");
    await until(
      "both to be put off",
      () => cluster.operator.logs.filter((line) => line.channel?.startsWith(`${ns}/`)).length >= 2,
    );
    await cluster.patch(Trigger, "t0", ns, { spec: { filters: null } });
    await sink.gets(1);
    assert.deepEqual(sink.ids(), ["wanted"]);
  });
});

test("redrive brings a refused event to a Trigger that was made again, and ends though another is refused anew", async () => {
  const sink = subscribers.add();
  const { ns, send } = await brokerWith([{ subscriber: to(failing(400)) }, { subscriber: to(failing(400)) }]);
  await send("refused");
  await until("both to be kept", () => cluster.operator.logs.filter(({ id }) => id === "refused").length === 2);
  await cluster.delete(Trigger, "t0", ns);
  await cluster.apply(Trigger, "t0", ns, { spec: { subscriber: to(sink) } });
  await cluster.condition(Trigger, "t0", ns);
  const { code, stderr } = await cliFor(cluster)("redrive");
  assert.equal(code, 0, stderr);
  assert.equal((await sink.gets(1))[0].id, "refused");
});

test("levelset serve takes events and delivers them", async (t) => {
  const sink = subscribers.add();
  const { url } = await brokerWith([{ subscriber: to(sink) }]);
  await cluster.operator.stop();
  t.after(() => cluster.operator.start());
  const env = { ...cluster.operator.stack.functionsEnv, LEVELSET_PORT: "0" };
  const script = join(import.meta.dirname, "../support/serve-knative.ts");
  const child = startProcess(process.execPath, [script], { env, log: join(cluster.dir, "serve.log") });
  try {
    await child.until(() => child.output().includes("Serving ingress"));
    assert.equal((await post(url, binary("served"))).status, 202);
    await sink.gets(1);
  } finally {
    await child.stop("SIGTERM");
  }
});

test("standalone, whatever would deliver events says NeedsSQS, and is Ready again with SQS", async (t) => {
  const { ns } = await brokerWith([{ subscriber: to(subscribers.add()) }]);
  await cluster.apply(Channel, "c", ns);
  await cluster.apply(Subscription, "s", ns, {
    spec: { channel: refTo(Channel, "c"), subscriber: to(subscribers.add()) },
  });
  await cluster.condition(Subscription, "s", ns);
  await cluster.operator.stop();
  const env = {
    KUBECONFIG: cluster.kubeconfig,
    LEVELSET_STANDALONE: "true",
    LEVELSET_NAMESPACES: ns,
    LEVELSET_PORT: "0",
  };
  const script = join(import.meta.dirname, "../support/serve-knative.ts");
  const child = startProcess(process.execPath, [script], { env, log: join(cluster.dir, "standalone.log") });
  const backToSqs = () => child.stop().then(() => cluster.operator.start());
  t.after(backToSqs);
  const all = [
    [Broker, "default"],
    [Trigger, "t0"],
    [Channel, "c"],
    [InMemoryChannel, "c"],
    [Subscription, "s"],
  ];
  for (const [kind, name] of all) {
    // A Channel only passes on the state of its InMemoryChannel.
    const reason = kind === Channel ? "ChannelFailure" : "NeedsSQS";
    await cluster.condition(kind, name, ns, { status: "False", reason, message: /without SQS/ });
  }
  assert.match(child.output(), /"level":"error".*cannot run .* without SQS/);
  assert.doesNotMatch(child.output(), /Serving ingress/);
  await backToSqs();
  for (const [kind, name] of all) await cluster.condition(kind, name, ns);
});
