import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { connect } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { Secret } from "levelset";
import { selfSignedCertificate } from "../../lib/dev/certificate.ts";
import { until } from "../../lib/dev/until.ts";
import { Client } from "../../lib/kube/client.ts";
import { proxyFor } from "../../lib/kube/connection.ts";
import { kubeconfigCredentials } from "../../lib/kube/credentials.ts";
import { httpTransport } from "../../lib/kube/transport.ts";
import { listAndWatch } from "../../lib/kube/watch.ts";
import { scratchDirectory } from "../support/processes.ts";

// These servers give answers that a real API server cannot be made to give on demand.

const call = { action: { verb: "get", resource: "things" }, method: "GET", path: "/" };

async function portOf(t, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return server.address().port;
}

async function transportTo(t, respond, credentials = async () => ({})) {
  const server = `http://127.0.0.1:${await portOf(t, createServer(respond))}`;
  const plain = { server, tls: {}, headers: {}, refreshAt: Infinity };
  const transport = httpTransport(async (wasRefused) => ({ ...plain, ...(await credentials(wasRefused)) }));
  t.after(transport.close);
  return transport;
}

function credentialsOf(directory, user) {
  const file = join(directory, "kubeconfig");
  const config = {
    "current-context": "a",
    contexts: [{ name: "a", context: { cluster: "a", user: "a" } }],
    clusters: [{ name: "a", cluster: { server: "https://cluster.invalid" } }],
    users: [{ name: "a", user }],
  };
  writeFileSync(file, JSON.stringify(config));
  return kubeconfigCredentials((loaded) => loaded.loadFromFile(file));
}

test("a token that cannot be read again serves until the server refuses it", async (t) => {
  let [readings, code] = [0, 200];
  const credentials = async () => (readings++ === 0 ? { refreshAt: 0 } : assert.fail("the store is away"));
  const transport = await transportTo(t, (_request, response) => response.writeHead(code).end("{}"), credentials);
  for (let each = 0; each < 3; each++) assert.deepEqual(await transport.request(call), {});
  assert.equal(readings, 2);
  code = 401;
  await assert.rejects(transport.request(call), /the store is away/);
});

test("a 503 is tried again only with Retry-After", async (t) => {
  const answers = [[503, { "retry-after": "1" }], [200], [503], [200]];
  const transport = await transportTo(t, (_request, response) => response.writeHead(...answers.shift()).end("{}"));
  assert.deepEqual(await transport.request(call), {});
  await assert.rejects(transport.request(call), { code: 503 });
});

test("a read from a watch cache that is behind fails at once, in spite of Retry-After", async (t) => {
  const urls = [];
  const transport = await transportTo(t, ({ url }, response) => {
    urls.push(url);
    response.writeHead(504, { "retry-after": "1" }).end();
  });
  const read = new Client(transport, "test").get(Secret, { namespace: "a", name: "b" }, { notOlderThan: "7" });
  await assert.rejects(read, { code: 504 });
  assert.deepEqual(urls, ["/api/v1/namespaces/a/secrets/b?resourceVersion=7"]);
});

test("a call has the URL's host and password, unless there is a token, and each value of a repeated header", async (t) => {
  const echo = createServer(({ headersDistinct }, response) => response.end(JSON.stringify(headersDistinct)));
  const host = `127.0.0.1:${await portOf(t, echo)}`;
  function sentWith(headers) {
    const transport = httpTransport(async () => ({
      server: `http://jo:p%40ss@${host}`,
      tls: {},
      headers,
      refreshAt: Infinity,
    }));
    return transport.request(call).finally(transport.close);
  }
  const plain = await sentWith({ "Impersonate-Group": ["a", "b"] });
  assert.deepEqual(
    [plain.host, plain.authorization, plain["impersonate-group"]],
    [[host], [`Basic ${btoa("jo:p@ss")}`], ["a", "b"]],
  );
  assert.deepEqual((await sentWith({ Authorization: "Bearer t" })).authorization, ["Bearer t"]);
  await assert.rejects(sentWith({ Authorization: "Bearer t\r\nImpersonate-User: root" }), /Invalid character/);
});

for (const [method, times] of [
  ["GET", 2],
  ["POST", 1],
]) {
  test(`after a reset, a ${method} has been sent ${times === 1 ? "once" : "again"}`, async (t) => {
    let received = 0;
    const transport = await transportTo(t, ({ url, socket }, response) =>
      url === "/reset" && received++ === 0 ? socket.resetAndDestroy() : response.end("{}"),
    );
    await transport.request(call);
    await Promise.allSettled([transport.request({ ...call, method, path: "/reset" })]);
    assert.equal(received, times);
  });
}

test("lists and watches get past an expired continue token, on a server that knows only plain JSON", async (t) => {
  const item = (name) => ({ metadata: { name, resourceVersion: "1" } });
  const transport = await transportTo(t, ({ url, headers }, response) => {
    const answer = (body) => response.end(`${JSON.stringify(body)}\n`);
    if (!headers.accept.split(",").includes("application/json")) response.writeHead(406).end();
    else if (url.includes("watch=")) answer({ type: "ADDED", object: item("c") });
    else if (url.includes("continue=")) response.writeHead(410).end();
    else if (url.includes("limit=")) answer({ items: [item("a")], metadata: { resourceVersion: "1", continue: "x" } });
    else answer({ items: [item("a"), item("b")], metadata: { resourceVersion: "1" } });
  });
  const client = new Client(transport, "test");
  assert.equal((await client.list(Secret, { metadataOnly: true })).length, 2);

  const seen = new Set();
  const done = Promise.withResolvers();
  void listAndWatch(
    client,
    { resource: Secret, renewWithin: 1, signal: t.signal },
    {
      listing() {},
      listed: ({ name }) => seen.add(name),
      synced() {},
      reached() {},
      changed: (_type, { name }) => done.resolve([...seen, name]),
      failed: done.reject,
    },
  );
  assert.deepEqual(await done.promise, ["a", "b", "c"]);
});

test("after an outage a watch lists again, since etcd may have been restored meanwhile", async (t) => {
  const transport = await transportTo(t, ({ url }, response) => {
    if (url.includes("limit=500")) response.end('{"items":[],"metadata":{"resourceVersion":"1"}}');
    else response.writeHead(503).end();
  });
  let lists = 0;
  const listener = { listing() {}, synced: () => lists++, reached() {}, failed() {} };
  void listAndWatch(new Client(transport, "test"), { resource: Secret, renewWithin: 1, signal: t.signal }, listener);
  await until("a second list", () => lists === 2);
});

test("a kubeconfig's tokenFile is read afresh, and all of its impersonation is sent", async (t) => {
  const directory = scratchDirectory(t);
  const as = { as: "jo", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": { "x.io/team": ["c"] } };
  const credentials = credentialsOf(directory, { tokenFile: "token", ...as });
  await assert.rejects(credentials(), /Cannot read the kubeconfig's tokenFile/);
  for (const token of ["first", "second"]) {
    writeFileSync(join(directory, "token"), `${token}\r\n`);
    assert.deepEqual((await credentials()).headers, {
      Authorization: `Bearer ${token}`,
      "Impersonate-User": "jo",
      "Impersonate-Uid": "7",
      "Impersonate-Group": ["a", "b"],
      "Impersonate-Extra-x.io%2Fteam": ["c"],
    });
  }
});

test("an exec plugin runs again only when its token has expired or was refused", async (t) => {
  t.mock.timers.enable({ apis: ["Date"], now: 0 });
  const directory = scratchDirectory(t);
  const runs = join(directory, "runs");
  const answer = JSON.stringify({ status: { token: "t", expirationTimestamp: new Date(3_600_000) } });
  const exec = { command: "sh", args: ["-c", 'printf x >>"$0"; echo "$1"', runs, answer] };
  const credentials = credentialsOf(directory, { exec });
  const runsAt = async (minute, wasRefused) => {
    t.mock.timers.setTime(minute * 60_000);
    assert.equal((await credentials(wasRefused)).headers.Authorization, "Bearer t");
    return readFileSync(runs).length;
  };
  assert.deepEqual([await runsAt(0), await runsAt(30), await runsAt(31, true), await runsAt(61)], [1, 1, 2, 3]);
});

test("HTTPS_PROXY carries calls in a tunnel, which still checks the cluster's certificate", async (t) => {
  const { cert, key } = await selfSignedCertificate(["cluster.invalid"]);
  const port = await portOf(
    t,
    createTlsServer({ cert, key }, (_request, response) => response.end("{}")),
  );
  const tunnels = [];
  const proxy = createServer().on("connect", ({ url }, near) => {
    tunnels.push(url);
    near.write("HTTP/1.1 200 OK\r\n\r\n");
    const far = connect(port, "127.0.0.1");
    near.pipe(far).pipe(near);
    for (const socket of [near, far]) socket.on("error", () => {});
    t.after(() => far.destroy() && near.destroy());
  });
  const env = { HTTPS_PROXY: `127.0.0.1:${await portOf(t, proxy)}` };
  const trusting = (ca) =>
    httpTransport(
      async () => ({ server: "https://cluster.invalid", tls: { ca }, headers: {}, refreshAt: Infinity }),
      env,
    );
  const transport = trusting(cert);
  t.after(transport.close);
  for (let each = 0; each < 2; each++) assert.deepEqual(await transport.request(call), {});
  assert.deepEqual(tunnels, ["cluster.invalid:443"]);
  await assert.rejects(trusting(undefined).request(call), ({ cause }) => /self-signed/.test(cause.message));
});

test("NO_PROXY is read by Go's rules", () => {
  const env = {
    https_proxy: "http://proxy.invalid",
    NO_PROXY: "10.96.0.0/12, A.test,.b.test,c.test:6443,fd00::1,1.2.3.4/99",
  };
  const isDirect = (host) => proxyFor(new URL(`https://${host}`), env) === undefined;
  const direct = [
    "10.96.0.1",
    "a.test",
    "x.a.test",
    "x.b.test",
    "c.test:6443",
    "[fd00::1]",
    "127.0.0.1:1",
    "[::1]",
    "localhost",
  ];
  assert.deepEqual(direct.filter(isDirect), direct);
  assert.deepEqual(["10.0.0.1", "xa.test", "b.test", "c.test", "[fd00::2]"].filter(isDirect), []);
  const url = new URL("https://a.test");
  assert.equal(proxyFor(url, { ...env, NO_PROXY: "*" }), undefined);
  assert.throws(() => proxyFor(url, { HTTPS_PROXY: "socks5://proxy.invalid" }), /HTTPS_PROXY must be an http/);
});
