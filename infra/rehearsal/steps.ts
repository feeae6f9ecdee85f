import assert from "node:assert/strict";
import { join } from "node:path";
import { buildImage } from "../../lib/cli/build/image.ts";
import { findOsls } from "../../lib/dev/on-demand.ts";
import { until } from "../../lib/dev/until.ts";
import { WEBHOOK_KINDS, webhookName } from "../../lib/manifests/webhook.ts";
import { convertedKinds, needsWebhookServer, ownKinds } from "../../lib/model/operator.ts";
import { depthOf, drained, feedReconcile, queueUrl } from "./queues.ts";
import { CONSUMER, rehearsedParts } from "./release.ts";
import type { Release, Rig } from "./rig.ts";
import { type Samples, STEP_TIMEOUT } from "./samples.ts";

/** Thrown by a step that this project gives nothing to do. */
export class Skip extends Error {}

export interface Step {
  name: string;
  /** What the step proves if it passes. */
  claim: string;
  /** The step that must have passed first. */
  needs?: string;
  run(rig: Rig): Promise<unknown>;
}

function samplesOf({ samples }: Rig): Samples {
  if (!samples) throw new Skip("The project has no samples. Put some in samples/, or name them with --samples.");
  return samples;
}

function hasAdmission({ project, operator }: Rig): boolean {
  return ownKinds(operator).length > 0 && Reflect.get(rehearsedParts(project.root).levelset, "admission") !== false;
}

/** What the API server says to a spec that no schema accepts. */
function submitBadSpec(rig: Rig): Promise<string> {
  const [{ apiVersion = "", kind = "" } = {}] = ownKinds(rig.operator);
  const object = JSON.stringify({ apiVersion, kind, metadata: { name: "rehearsal" }, spec: "not an object" });
  return rig.kubectl(["create", "--dry-run=server", "--filename=-"], object).catch(String);
}

async function reconcileAgain(rig: Rig): Promise<void> {
  await rig.samples?.eraseStatus();
  await rig.samples?.ready();
}

/** The new functions must handle the messages that the old relay sent, before a new relay can sweep. */
async function upgradeWithMessagesWaiting(rig: Rig, next: Release): Promise<void> {
  const samples = samplesOf(rig);
  await feedReconcile(rig, false);
  await samples.eraseStatus();
  await until("messages to wait", () => depthOf(rig, "work.fifo"), STEP_TIMEOUT);
  const handled = Promise.withResolvers();
  rig.kubelet.beforeRollout = () =>
    feedReconcile(rig, true).then(samples.reconciled).then(handled.resolve, handled.reject);
  try {
    const upgraded = next.deployAndApply().then(() => handled.reject(new Error("The relay was not replaced.")));
    await Promise.all([handled.promise, upgraded]);
  } finally {
    rig.kubelet.beforeRollout = undefined;
    await feedReconcile(rig, true);
  }
  await samples.ready();
  assert.equal(await depthOf(rig, "work-dead.fifo"), 0, "The work queue has dead letters.");
}

/** Deploys without `--apply`, as users do who keep manifests in Git. Every release supports this. */
async function deployInSteps(rig: Rig, release: Release, ...flags: string[]): Promise<void> {
  const { registry, baseImage: base, caBundle, kubectl, namespace, operator } = rig;
  await release.deploy();
  const files = join(release.dir, ".serverless/image");
  const image = await buildImage({
    root: release.dir,
    files,
    base,
    image: `${registry.host}/earlier:1`,
    platforms: ["linux/amd64"],
  });
  const manifests = ["manifests", ...release.ofStage(), "--image", image, "--with-secret", "--ca-bundle", caBundle];
  await kubectl(["apply", "--filename=-"], await release.levelset(...manifests, ...flags));
  await kubectl(["rollout", "status", `deployment/${operator.name}-relay`, `--namespace=${namespace}`, "--timeout=5m"]);
}

/** The steps of docs/guides/migration.md. */
async function uninstall(rig: Rig): Promise<void> {
  const { kubectl, emulator, operator, kubelet, namespace } = rig;
  const release = rig.release();
  const remove = async (...flags: string[]) =>
    kubectl(["delete", "--ignore-not-found", "--filename=-"], await release.levelset("manifests", ...flags));
  if (convertedKinds(operator).length > 0) await release.levelset("migrate");
  await kubectl(["delete", "--ignore-not-found", WEBHOOK_KINDS, webhookName(operator)]);
  const stopped = [...kubelet.pods.values()].map(({ ended }) => ended);
  await remove(...release.ofStage(), "--only", "pods");
  await until("the relay to stop", () => kubelet.pods.size === 0);
  assert.deepEqual(await Promise.all(stopped), ["exited with code 0"], "The relay did not drain on SIGTERM.");
  await release.node(await findOsls(), ["remove", ...release.ofStage()]);
  await release.levelset("release", "--all", "--yes");
  await remove("--only", "rbac");
  if (ownKinds(operator).length > 0) await remove("--only", "crds");

  assert.deepEqual((await emulator.lambda.listFunctions({})).Functions, []);
  const { QueueUrls = [] } = await emulator.sqs.listQueues({});
  const consumers = [...(operator.consumers ?? []).map(({ name }) => name), CONSUMER];
  const isRetained = (url: string) =>
    consumers.some((name) => url.replace(/-dead$/, "").endsWith(`${rig.stack()}-${name}`));
  assert.deepEqual(
    QueueUrls.filter((url) => !isRetained(url)),
    [],
  );
  assert.equal(await kubectl(["get", "--ignore-not-found", "namespace", namespace]), "");
}

export const STEPS: Step[] = [
  {
    name: "install",
    claim: "one command installs all, in a new account, for a deployer with only the printed rights",
    async run(rig) {
      const release = rig.release();
      rig.keys = await rig.emulator.keysFor(await release.deploy("--print-policy"));
      await release.deployAndApply();
      rig.defaults.zipsFrom = release.dir;
      const template = JSON.stringify(await rig.emulator.templateOf(rig.stack()));
      assert.ok(!/ReservedConcurrentExecutions/.test(template), "A new account has no concurrency to reserve.");
      assert.ok(!/AWS::Lambda::Version/.test(template), "Each release would leave versions behind.");
    },
  },
  {
    name: "converge",
    claim: "the samples become Ready through the relay, the queue and the deployed function",
    needs: "install",
    run: (rig) => samplesOf(rig).apply().then(samplesOf(rig).ready),
  },
  {
    name: "admit",
    claim: "the webhook's function refuses a bad spec",
    needs: "install",
    async run(rig) {
      if (!hasAdmission(rig)) throw new Skip("The project has no admission webhook.");
      assert.match(await submitBadSpec(rig), /admission webhook .* denied the request/);
    },
  },
  {
    name: "retry",
    claim: "runs that failed come back through the timer",
    needs: "converge",
    async run(rig) {
      const samples = samplesOf(rig);
      const before = rig.emulator.output().length;
      rig.eks.isDown = true;
      try {
        await samples.eraseStatus();
        // Only a timer's message counts attempts.
        const hasRetried = () => /"attempt":[1-9]/.test(rig.emulator.output().slice(before));
        await until("a retry in the function's log", hasRetried, STEP_TIMEOUT);
      } finally {
        rig.eks.isDown = false;
      }
      await samples.ready();
    },
  },
  {
    name: "rotate-ca",
    claim: "warm functions follow a rotation of the cluster's CA",
    needs: "converge",
    run: (rig) => rig.eks.rotateCa().then(() => reconcileAgain(rig)),
  },
  {
    name: "doctor",
    claim: "doctor finds nothing wrong",
    needs: "install",
    run: async (rig) => assert.match(await rig.release().levelset("doctor", "--timeout=120"), /No failures/),
  },
  {
    name: "refuse",
    claim: "a deployment that would move the stage, or leave the webhook unanswered, is refused",
    needs: "install",
    async run(rig) {
      await assert.rejects(rig.release().deploy("--cluster", "other"), /would move it to other/);
      if (!hasAdmission(rig) || needsWebhookServer(rig.operator, false)) return;
      await assert.rejects(rig.release({ levelset: { admission: false } }).deploy(), /--allow webhook-removal/);
    },
  },
  {
    name: "upgrade",
    claim: "the same command upgrades, with messages waiting, to a release that adds a consumer",
    needs: "converge",
    run: (rig) => upgradeWithMessagesWaiting(rig, rig.release({ addsConsumer: true })),
  },
  {
    name: "roll-back",
    claim: "the same command rolls back and turns admission off; the consumer's queues stay, and writes go on",
    needs: "upgrade",
    async run(rig) {
      const send = async (queue: string) =>
        rig.emulator.sqs.sendMessage({ QueueUrl: await queueUrl(rig, queue), MessageBody: '{"v":1,"message":"kept"}' });
      await send(`${CONSUMER}-dead`);
      await rig.release({ levelset: { admission: false } }).deployAndApply();
      assert.equal(await depthOf(rig, `${CONSUMER}-dead`), 1);
      await send(CONSUMER);
      assert.doesNotMatch(await submitBadSpec(rig), /webhook/);
      await reconcileAgain(rig);
    },
  },
  {
    name: "take-up",
    claim: "a later deployment, of a package built earlier, takes those queues up again, and handles what waited there",
    needs: "roll-back",
    async run(rig) {
      assert.equal(await depthOf(rig, CONSUMER), 1);
      const release = rig.release({ addsConsumer: true });
      await release.levelset("package", ...release.ofStage(), "--package=built");
      await release.deploy("--package=built");
      await drained(rig, CONSUMER);
      assert.equal(await depthOf(rig, `${CONSUMER}-dead`), 1);
    },
  },
  {
    name: "uninstall",
    claim: "the documented steps leave only the consumers' queues",
    needs: "install",
    run: uninstall,
  },
];

/** `checkout` is the project at `ref`, if Git has that. */
export function earlierReleaseStep(ref: string, checkout: string | undefined): Step {
  return {
    name: "from",
    claim: `a stack that ${ref} made is upgraded with messages waiting, and rolled back`,
    async run(rig) {
      if (!checkout) throw new Skip(`Git does not have ${ref} here.`);
      const samples = samplesOf(rig);
      if (rig.kubelet.pods.size > 0) await uninstall(rig);
      Object.assign(rig, { stage: "earlier", keys: {} });
      const earlier = rig.release({}, checkout);
      await deployInSteps(rig, earlier);
      await samples.apply();
      await samples.ready();
      await upgradeWithMessagesWaiting(rig, rig.release());
      await deployInSteps(rig, rig.release({ zipsFrom: earlier.dir }, checkout), "--only", "rbac,pods,admission");
      await reconcileAgain(rig);
    },
  };
}
