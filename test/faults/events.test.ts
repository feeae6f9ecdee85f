import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { SetQueueAttributesCommand } from "@aws-sdk/client-sqs";
import { startCluster, until } from "levelset/testing";
import { depthOf } from "../../lib/dev/queues.ts";
import { superviseHost } from "../../lib/dev/supervisor.ts";
import { sqsClient } from "../../lib/hosts/settings/aws.ts";
import { binary, inParallel, post, startSubscribers } from "../support/events.ts";
import operator, { Broker, Trigger } from "../support/knative.ts";

const cluster = await startCluster(operator);
const subscribers = await startSubscribers();
after(() => {
  subscribers.stop();
  return cluster.stop();
});

test("of 10,000 accepted events none is lost, while workers are killed and one subscriber fails at random", async (t) => {
  const COUNT = 10_000;
  const arrived = { steady: new Set(), flaky: new Set() };
  const steady = subscribers.add(({ id }) => void arrived.steady.add(id));
  const flaky = subscribers.add(({ id }) => (Math.random() < 0.1 ? { status: 503 } : void arrived.flaky.add(id)));
  const ns = await cluster.namespace();
  await cluster.apply(Broker, "default", ns, { spec: { delivery: { retry: 20 } } });
  for (const [name, { uri }] of Object.entries({ steady, flaky })) {
    await cluster.apply(Trigger, name, ns, { spec: { subscriber: { uri } } });
    await cluster.condition(Trigger, name, ns);
  }
  const { url } = (await cluster.condition(Broker, "default", ns)).status.address;

  await cluster.operator.stop();
  const { functionsEnv: env } = cluster.operator.stack;
  const sqs = sqsClient(env);
  t.after(() => sqs.destroy());
  const queues = [env.LEVELSET_EVENTS_QUEUE_URL, env.LEVELSET_RETRIES_QUEUE_URL];
  for (const QueueUrl of queues)
    await sqs.send(new SetQueueAttributesCommand({ QueueUrl, Attributes: { VisibilityTimeout: "10" } }));
  const module = join(import.meta.dirname, "../support/knative.ts");
  const worker = await superviseHost({ role: "functions", module, env, log: join(cluster.dir, "worker.log") });
  t.after(() => worker.stop("SIGKILL"));

  const killing = (async () => {
    for (const share of [0.05, 0.25, 0.5]) {
      await until(`${share} of the events`, () => arrived.steady.size > share * COUNT, 900);
      await worker.current().stop("SIGKILL");
    }
  })();
  // A sender whose request was cut off sends again, as it was never told 202.
  await inParallel(COUNT, 40, (index) =>
    until(`event ${index} to be accepted`, async () => (await post(url, binary(String(index)))).status === 202),
  );
  await killing;
  await until("every event at both", () => arrived.steady.size === COUNT && arrived.flaky.size === COUNT, 900);
  assert.equal(worker.restarts(), 3);
  for (const queue of queues) assert.equal(await depthOf(sqs, `${queue}-dead`), 0);
  t.diagnostic(`${steady.got.length - COUNT} duplicates at the steady subscriber`);
});
