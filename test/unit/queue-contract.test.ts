import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "levelset/testing";
import { createQueue } from "../../lib/dev/queues.ts";
import { startSqsEmulator } from "../../lib/dev/sqs-emulator.ts";
import { Poller } from "../../lib/hosts/polling/poller.ts";
import { sqsClient } from "../../lib/hosts/settings/aws.ts";
import { jsonLogger } from "../../lib/hosts/telemetry/log.ts";
import { MemoryWorkQueue } from "../../lib/queue/memory-work-queue.ts";
import { Queue } from "../../lib/queue/sqs.ts";
import { SqsWorkQueue } from "../../lib/queue/sqs-work-queue.ts";
import { handleTimers } from "../../lib/queue/timer.ts";
import { serve } from "../support/aws/serve.ts";

const log = jsonLogger("error");
const message = (name, more) => ({ key: { controller: "c", namespace: "shop", name }, attempt: 0, ...more });
const namesOf = (deliveries) => deliveries.map(({ message }) => message.key.name);

async function onSqs(t) {
  const emulator = await startSqsEmulator();
  const sqs = sqsClient(emulator.env);
  const queueOf = async (name, fifo) => new Queue(sqs, (await createQueue(sqs, name, { fifo, visibility: 600 })).url);
  const queues = { work: await queueOf("work", true), timer: await queueOf("timer", false) };
  const handle = (event) => handleTimers({ queues, log, now: Date.now }, event);
  const timers = new Poller({ queue: queues.timer, log, concurrency: 10, handle });
  t.after(() => timers.stop().then(emulator.stop));
  return new SqsWorkQueue(queues, log, Date.now);
}

async function next(queue, seconds = 600) {
  return until("a delivery", async () => {
    const deliveries = await queue.lease(10, seconds);
    return deliveries.length > 0 && deliveries;
  });
}

const CONTRACT = {
  async "a key's next message waits until its lease is acknowledged, and other keys do not"(queue) {
    await queue.add([message("a")]);
    const first = await next(queue);
    await queue.add([message("a", { attempt: 3, cause: "retry", marker: "m", slow: true }), message("b")]);
    assert.deepEqual(namesOf(await next(queue)), ["b"]);
    await queue.acknowledge(first);
    const [second] = await next(queue);
    assert.deepEqual(second.message, message("a", { attempt: 3, cause: "retry", marker: "m", slow: true }));
    assert.equal(second.count, 1);
  },

  async "a lease that runs out brings the message back, and cannot be extended"(queue) {
    await queue.add([message("a")]);
    const [first] = await next(queue, 1);
    const [again] = await next(queue);
    assert.ok(Date.now() >= first.expiresAt);
    assert.deepEqual([again.message, again.count], [message("a"), 2]);
    assert.equal(await queue.extend([first], 600), undefined);
  },

  async "an extension sets when the lease ends"(queue) {
    await queue.add([message("a")]);
    const expiresAt = await queue.extend(await next(queue), 1);
    assert.equal((await next(queue))[0].count, 2);
    assert.ok(Date.now() >= expiresAt);
  },

  async "timers of one key and due time merge, and none comes early"(queue) {
    const due = Date.now() + 3000;
    await queue.addLater([message("a", { due }), message("a", { due }), message("last", { due: due + 1500 })]);
    const seen = [];
    while (!seen.includes("last")) {
      const deliveries = await next(queue);
      assert.ok(Date.now() >= due);
      seen.push(...namesOf(deliveries));
      await queue.acknowledge(deliveries);
    }
    assert.deepEqual(seen.sort(), ["a", "last"]);
  },

  async "any number of messages goes in, and a lease takes no more than it asks for"(queue) {
    assert.equal((await queue.add(Array.from({ length: 25 }, (_, index) => message(`k${index}`)))).size, 0);
    const all = await queue.lease(3, 600);
    assert.equal(all.length, 3);
    while (all.length < 25) all.push(...(await next(queue)));
    assert.equal(new Set(namesOf(all)).size, 25);
  },
};

test("the work queue's contract", { concurrency: true }, async (t) => {
  const queues = { SQS: onSqs, memory: () => new MemoryWorkQueue() };
  await Promise.all(
    Object.entries(queues).flatMap(([name, open]) =>
      Object.entries(CONTRACT).map(([claim, check]) => t.test(`${name}: ${claim}`, async (t) => check(await open(t)))),
    ),
  );
});

test("when SQS drops connections, each entry fails with the queue and the cause", async (t) => {
  const endpoint = await serve(t, (request) => request.socket.destroy());
  const keys = { AWS_ACCESS_KEY_ID: "local", AWS_SECRET_ACCESS_KEY: "local" };
  const sqs = sqsClient({ ...keys, AWS_REGION: "us-east-1", AWS_ENDPOINT_URL: endpoint });
  const errors = await new Queue(sqs, `${endpoint}/0/work.fifo`).send([{ MessageBody: "a" }, { MessageBody: "b" }]);
  assert.deepEqual([...errors.keys()], [0, 1]);
  assert.match(errors.get(1).message, /Cannot send to the queue .*work\.fifo: .*(socket hang up|ECONNRESET)/);
});
