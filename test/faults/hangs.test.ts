import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { startCluster, until } from "levelset/testing";
import { superviseHost } from "../../lib/dev/supervisor.ts";
import { Emulator } from "../../lib/testing/faults/emulator.ts";
import { answer, serveLoopback } from "../../lib/testing/faults/http.ts";
import operator, { Unruly } from "../support/unruly-operator.ts";

const cluster = await startCluster(operator, { start: false, env: { LEVELSET_DEADLINE_SECONDS: "2" } });
const { functionsEnv } = cluster.operator.stack;
const emulator = new Emulator(functionsEnv.AWS_ENDPOINT_URL_SQS);
await cluster.operator.start("relay");
after(() => cluster.stop().then(() => emulator.close()));

/** SQS, which carries out the first deletion of a work message that `isChosen`, and never answers it. */
function silentAtDeletion(isChosen, onDeletion) {
  const bodies = new Map();
  let deletions = 0;
  return serveLoopback(async ({ headers }, body, response) => {
    const input = JSON.parse(body);
    const isWork = input.QueueUrl.endsWith(".fifo") && headers["x-amz-target"].includes("Delete");
    const isHit = isWork && input.Entries?.some(({ ReceiptHandle }) => isChosen(bodies.get(ReceiptHandle) ?? ""));
    if (isHit) onDeletion(headers);
    const output = await emulator.call(headers["x-amz-target"].replace("AmazonSQS.", ""), input);
    for (const { ReceiptHandle, Body } of output.Messages ?? []) bodies.set(ReceiptHandle, Body);
    if (!isHit || deletions++ > 0) answer(response, 200, output, { "content-type": "application/x-amz-json-1.0" });
  });
}

for (const [host, entry] of [
  ["polling", undefined],
  ["Lambda", join(import.meta.dirname, "../support/lambda-process.ts")],
]) {
  test(`on the ${host} host, a run that hangs gets a status, and does nothing once its key is free`, async (t) => {
    const ns = await cluster.namespace();
    const deletions = [];
    const sqs = await silentAtDeletion(
      (body) => body.includes(`${ns}/sleeper`) && steps() > 0,
      (headers) => deletions.push({ headers, steps: steps() }),
    );
    const worker = await superviseHost({
      ...{ role: "functions", entry, module: join(import.meta.dirname, "../support/unruly-operator.ts") },
      env: { ...functionsEnv, AWS_ENDPOINT_URL_SQS: sqs.url },
      log: join(cluster.dir, `${host}.log`),
    });
    // A polling host waits for its last receive, which would otherwise take the next test's message.
    t.after(() => worker.stop().then(sqs.close));
    const first = worker.current();
    const steps = () => first.output().split(`Still here in ${first.pid}.`).length - 1;

    await cluster.apply(Unruly, "sleeper", ns, { spec: { does: "hang" } });
    await until("the run to hang", () => steps() > 0);
    await cluster.condition(Unruly, "sleeper", ns, { status: "Unknown", reason: "TimedOut" });
    await cluster.apply(Unruly, "sleeper", ns, { spec: { does: "nothing" } });
    await until("a new process", () => worker.restarts() > 0);
    assert.equal(await first.ended, "exited with code 1");
    assert.equal(steps(), deletions[0].steps);
    assert.ok(deletions.length > 1, "A deletion that got no answer is tried again.");
    assert.match(deletions[0].headers.authorization, /^AWS4-HMAC-SHA256 Credential=.*Signature=\w{64}$/);
    await cluster.condition(Unruly, "sleeper", ns);
  });
}
