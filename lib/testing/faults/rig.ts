import { setMaxListeners } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { startControlPlane } from "../../dev/control-plane.ts";
import { Admin } from "../../dev/install.ts";
import { startSqsEmulator } from "../../dev/sqs-emulator.ts";
import { prepareStack } from "../../dev/stack.ts";
import { until } from "../../dev/until.ts";
import { unless } from "../../kube/errors.ts";
import { Lease, Secret } from "../../model/builtins.ts";
import { declaredKinds } from "../../model/controller.ts";
import { kindId, type Resource } from "../../model/kind.ts";
import { namesOf } from "../../model/names.ts";
import type { RawObject, Seconds } from "../../model/object.ts";
import type { Operator } from "../../model/operator.ts";
import { recordOf } from "../../reconcile/claim-lease.ts";
import { startApiProxy } from "./api-proxy.ts";
import { Emulator } from "./emulator.ts";
import { Fleet } from "./fleet.ts";
import { Journal } from "./journal.ts";
import { type MirrorListener, mirror } from "./mirror.ts";
import { startSqsProxy } from "./sqs-proxy.ts";
import type { FaultSuite } from "./story.ts";
import { Traffic } from "./traffic.ts";

const DEADLINE: Seconds = 15;
const CENSUS_MS = 200;

export type Rig = Awaited<ReturnType<typeof assemble>>;

async function assemble(suite: FaultSuite, cleanUp: AsyncDisposableStack) {
  const operator: Operator = (await import(pathToFileURL(suite.module).href)).default;
  const dir = mkdtempSync(join(tmpdir(), "levelset-faults-"));
  let keepsLog = false;
  cleanUp.defer(() => rmSync(keepsLog ? join(dir, "etcd") : dir, { recursive: true, force: true }));
  const controlPlane = cleanUp.adopt(await startControlPlane({ dir }), ({ stop }) => stop());
  const sqs = cleanUp.adopt(await startSqsEmulator(), ({ stop }) => stop());
  const admin = cleanUp.adopt(new Admin(controlPlane.kubeconfig), ({ transport }) => transport.close());
  const settings = { LEVELSET_DEADLINE_SECONDS: String(DEADLINE), LEVELSET_WATCH_SECONDS: "8", ...suite.env };
  const stack = await prepareStack({ operator, admin, dir, env: { ...settings, ...sqs.env } });
  await controlPlane.restartControllerManager();

  const traffic = new Traffic();
  const emulator = cleanUp.adopt(new Emulator(sqs.endpoint), (each) => each.close());
  const apiProxy = cleanUp.adopt(await startApiProxy(admin, traffic), ({ close }) => close());
  const sqsProxy = cleanUp.adopt(await startSqsProxy(emulator, traffic), ({ close }) => close());

  const log = join(dir, "operator.log");
  const journal = cleanUp.adopt(new Journal(log, traffic), (each) => each.close());
  const env = {
    AWS_ENDPOINT_URL_SQS: sqsProxy.url,
    LEVELSET_LOG_LEVEL: "info",
    NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE || join(dir, "compile-cache"),
  };
  const fleet = new Fleet({ module: suite.module, stack, log, env, route: await apiProxy.openRoute() });
  cleanUp.defer(() => fleet.stop());
  await fleet.start();

  const stopped = cleanUp.adopt(new AbortController(), (each) => each.abort());
  setMaxListeners(0, stopped.signal);
  /** By namespace: who is told of its objects, and of the claims that they hold. */
  const listeners = new Map<string, MirrorListener>();
  const names = namesOf(operator.name);
  const listenerOf = (object: RawObject) => {
    const isClaim = object.metadata.annotations?.[names.claimAnnotation] !== undefined;
    return listeners.get((isClaim ? recordOf(names, object) : object.metadata).namespace ?? "");
  };
  const route: MirrorListener = {
    saw: (resource, object) => listenerOf(object)?.saw(resource, object),
    lost: (resource, object) => listenerOf(object)?.lost(resource, object),
  };
  const told = suite.stories.flatMap((story) => story.steps("any")).flatMap(({ apply = [] }) => apply);
  const kinds: Resource[] = [
    ...[Lease, Secret, ...told.map(([kind]) => kind)],
    ...operator.controllers.flatMap((each) => [each.kind, ...declaredKinds(each)]),
  ];
  for (const resource of new Map(kinds.map((kind) => [kindId(kind), kind])).values()) {
    if (resource.namespaced) await unless([404], mirror(admin, resource, route, stopped.signal));
  }

  let lookedAt = 0;
  /** A schedule with a message or a retry in the queues is not at rest. */
  async function takeCensus(): Promise<void> {
    const started = performance.now();
    const { work, timer } = stack.queues;
    if (fleet.replicas.length === 0) {
      const timers = await emulator.contents(timer.url);
      const retries = timers.filter(({ attempt, crashes }) => attempt > 0 && crashes === undefined);
      for (const { key } of [...retries, ...(await emulator.contents(work.url))]) traffic.partyOf(key)?.touch();
    }
    journal.catchUp();
    await sqsProxy.releaseFromTheDead();
    lookedAt = started;
  }
  void (async () => {
    while (!stopped.signal.aborted)
      await takeCensus().then(
        () => sleep(CENSUS_MS),
        () => sleep(CENSUS_MS),
      );
  })();

  return {
    ...{
      suite,
      operator,
      admin,
      controlPlane,
      stack,
      traffic,
      emulator,
      apiProxy,
      sqsProxy,
      journal,
      fleet,
      listeners,
    },
    /** When the queues and the log were last looked at, by `performance.now`. Nothing is known of the time since. */
    lookedAt: () => lookedAt,
    /** From now on two standalone replicas run the operator. Resolves once one leads. */
    async goStandalone(): Promise<void> {
      if (fleet.replicas.length > 0) return;
      const alone = { ...settings, ...sqs.env, LEVELSET_STANDALONE: "true" };
      const routes = [await apiProxy.openRoute(), await apiProxy.openRoute()];
      await fleet.replaceByReplicas(await prepareStack({ operator, admin, dir, env: alone, keepCrds: true }), routes);
      await until("a leader", () => routes.some((route) => route.watchedAt() > 0));
    },
    /** Keeps the operator's log after `stop`, and gives its path. */
    keepLog(): string {
      keepsLog = true;
      return log;
    },
    stop: () => cleanUp.disposeAsync(),
  };
}

/** Starts all that schedules share: a control plane, the SQS emulator, the proxies, a relay and two workers. */
export async function startRig(suite: FaultSuite): Promise<Rig> {
  const cleanUp = new AsyncDisposableStack();
  return assemble(suite, cleanUp).catch(async (error: unknown) => {
    await cleanUp.disposeAsync();
    throw error;
  });
}
