import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type ControlPlane, startControlPlane } from "../dev/control-plane.ts";
import { Admin, type Applicable } from "../dev/install.ts";
import { findKubernetesPrograms } from "../dev/kubernetes-programs.ts";
import { type SqsEmulator, startSqsEmulator } from "../dev/sqs-emulator.ts";
import { until } from "../dev/until.ts";
import { Event, Namespace } from "../model/builtins.ts";
import { type Decoded, type Kind, kindId } from "../model/kind.ts";
import type { Condition, Labels, RawObject, Seconds } from "../model/object.ts";
import type { Operator } from "../model/operator.ts";
import { conditionOf } from "../model/readiness.ts";
import { type OperatorOptions, RunningOperator } from "./running-operator.ts";
import { readyStatusOf } from "./workloads.ts";

export interface ClusterOptions extends OperatorOptions {
  /** Applied first. A CRD among them stays in place of the operator's own, unless its kind has `versions`. */
  crds?: readonly Applicable[];
  /** Runs the Deployment, StatefulSet and Job controllers, and marks their pods ready. */
  simulatePods?: boolean;
}

/** What a condition should be. `type` is Ready unless given. */
export interface Expected {
  type?: string;
  status?: Condition["status"];
  reason?: string;
  message?: string | RegExp;
}

/** A real control plane with an operator running against it. Its methods act as the administrator. */
export class TestCluster {
  /** The path of the administrator's kubeconfig. */
  readonly kubeconfig: string;
  /** @internal */
  readonly admin: Admin;
  /** @internal */
  readonly controlPlane: ControlPlane;
  /** @internal */
  readonly dir: string;
  readonly #sqs: SqsEmulator;
  readonly #operators: RunningOperator[] = [];
  #namespaces = 0;

  /** @internal */
  constructor(dir: string, controlPlane: ControlPlane, sqs: SqsEmulator) {
    this.dir = dir;
    this.controlPlane = controlPlane;
    this.kubeconfig = controlPlane.kubeconfig;
    this.admin = new Admin(controlPlane.kubeconfig);
    this.#sqs = sqs;
  }

  /** The operator given to `startCluster`. */
  get operator(): RunningOperator {
    return this.#operators[0] ?? assert.fail("The cluster has no operator.");
  }

  /** Installs and starts one more operator. */
  async addOperator(definition: Operator, options: OperatorOptions = {}): Promise<RunningOperator> {
    const env = { ...this.#sqs.env, ...options.env };
    const running = await RunningOperator.install(definition, this.admin, this.dir, { ...options, env });
    this.#operators.push(running);
    await this.controlPlane.restartControllerManager();
    if (options.start !== false) await running.start();
    return running;
  }

  /** Creates a namespace for one test, and resolves to its name. */
  async namespace(labels: Labels = {}): Promise<string> {
    const name = `test-${++this.#namespaces}`;
    await this.admin.client.create(Namespace, { metadata: { name, labels } });
    return name;
  }

  /** Creates or updates an object by server-side apply. With an old `apiVersion`, it writes through that version. */
  async apply<K extends Kind>(
    kind: K,
    name: string,
    namespace: string | undefined,
    body: { apiVersion?: string; metadata?: object; [field: string]: unknown } = {},
  ) {
    const { apiVersion = kind.apiVersion } = body;
    const metadata = { ...body.metadata, name, namespace };
    const applied = await this.admin.client.apply({ ...kind, apiVersion }, { ...body, metadata });
    return (apiVersion === kind.apiVersion ? applied : await this.get(kind, name, namespace)) as Decoded<K>;
  }

  /** The object as it is stored, whether or not its spec is valid. */
  get<K extends Kind>(kind: K, name: string, namespace?: string) {
    return this.admin.client.get(kind, { name, namespace }) as Promise<Decoded<K> | undefined>;
  }

  list<K extends Kind>(kind: K, namespace?: string) {
    return this.admin.client.list(kind, { namespace }) as Promise<Decoded<K>[]>;
  }

  /** A JSON merge patch. */
  patch<K extends Kind>(
    kind: K,
    name: string,
    namespace: string | undefined,
    patch: object,
    subresource?: "status" | "scale",
  ) {
    return this.admin.client.mergePatch(kind, { name, namespace }, patch, subresource) as Promise<Decoded<K>>;
  }

  /** Starts a deletion. `gone` waits for its end. */
  delete(kind: Kind, name: string, namespace?: string): Promise<void> {
    return this.admin.client.delete(kind, { name, namespace });
  }

  async gone(kind: Kind, name: string, namespace?: string): Promise<void> {
    await until(`${kind.kind} ${name} to be deleted`, async () => {
      const object = await this.admin.client.get(kind, { name, namespace });
      if (object)
        throw new Error(`It has finalizers ${object.metadata.finalizers} and status ${JSON.stringify(object.status)}.`);
      return true;
    });
  }

  /** Runs the real kubectl, and resolves to its output. It rejects with kubectl's own message. */
  async kubectl(args: readonly string[], input = ""): Promise<string> {
    const { kubectl } = await findKubernetesPrograms();
    const flags = [`--kubeconfig=${this.kubeconfig}`, `--cache-dir=${join(this.dir, "kubectl-cache")}`];
    return new Promise((resolve, reject) => {
      const child = execFile(kubectl, [...flags, ...args], { maxBuffer: 2 ** 26 }, (error, stdout, stderr) =>
        error ? reject(new Error(stderr || error.message)) : resolve(stdout),
      );
      child.stdin?.on("error", () => {}).end(input);
    });
  }

  /** Waits until a condition of the current generation is as expected, Ready=True by default, and resolves to the object. */
  condition<K extends Kind>(
    kind: K,
    name: string,
    namespace: string | undefined,
    expected: Expected = { status: "True" },
  ) {
    const { type = "Ready", ...wanted } = expected;
    const wish = Object.entries(wanted).map(([field, value]) => `${field} ${value}`);
    return until(`${type} of ${kind.kind} ${name} to have ${wish.join(", ")}`, async () => {
      const object = (await this.admin.client.get(kind, { name, namespace })) ?? assert.fail("It does not exist.");
      const found = conditionOf(object, type);
      const { generation } = object.metadata;
      const isCurrent = (found?.observedGeneration ?? object.status?.observedGeneration ?? generation) === generation;
      const fits = Object.entries(wanted).every(([field, value]) => {
        const actual = found?.[field as keyof typeof wanted] ?? "";
        return value instanceof RegExp ? value.test(actual) : value === actual;
      });
      if (!found || !isCurrent || !fits)
        throw new Error(`At generation ${generation} its status is ${JSON.stringify(object.status)}.`);
      return object as Decoded<K>;
    });
  }

  /** The Events about one object. */
  async events(kind: Kind, name: string, namespace?: string): Promise<Decoded<typeof Event>[]> {
    const fields = { "involvedObject.kind": kind.kind, "involvedObject.name": name };
    return (await this.admin.client.list(Event, { namespace: namespace ?? "default", fields })) as never;
  }

  /** Plays the kubelet: waits for a Deployment, StatefulSet, DaemonSet or Job, and reports that its pods came up. */
  async makeReady(kind: Kind, name: string, namespace: string): Promise<void> {
    const workload: RawObject = await until(`${kind.kind} ${name}`, () =>
      this.admin.client.get(kind, { name, namespace }),
    );
    await this.patch(kind, name, namespace, { status: readyStatusOf(workload) }, "status");
  }

  /**
   * Waits until the operators have nothing left to do. Timers due within `forward` seconds (60 by default) fire at
   * once; with `namespace`, only that namespace's do.
   */
  async settle({ namespace, forward = 60 }: { namespace?: string | undefined; forward?: Seconds } = {}): Promise<void> {
    const clocks = new Map<string, Seconds>();
    for (let isBusy = true; isBusy; ) {
      let last: string | undefined;
      await until("the operator to settle", async () => {
        const states = await Promise.all(this.#operators.map((each) => each.restingState(namespace)));
        const before = last;
        last = states.includes(undefined) ? undefined : states.join();
        return last !== undefined && last === before;
      });
      const fired = await Promise.all(this.#operators.map((each) => each.forwardTimers(namespace, forward, clocks)));
      isBusy = fired.includes(true);
    }
  }

  /** Moves `ctx.now()` on for the whole cluster, runs the objects whose timers that makes due, and settles. */
  async advance(seconds: Seconds): Promise<void> {
    await this.settle({ forward: 0 });
    await Promise.all(this.#operators.map((each) => each.advance(seconds)));
    await this.settle({ forward: 0 });
  }

  /** Settles, reconciles the object once more, and fails if that run changes anything. */
  async assertQuiet(kind: Kind, name: string, namespace?: string): Promise<void> {
    assert.ok(await this.get(kind, name, namespace), `${kind.kind} ${name} does not exist.`);
    await this.settle({ namespace });
    const handlers = this.#operators.flatMap((operator) =>
      operator.definition.controllers
        .filter((each) => kindId(each.kind) === kindId(kind))
        .map((controller) => ({ operator, controller })),
    );
    assert.ok(handlers.length > 0, `No controller handles ${kind.kind}.`);
    for (const { operator, controller } of handlers)
      await operator.assertQuiet({ controller: controller.name, namespace, name });
  }

  async stop(): Promise<void> {
    await Promise.all(this.#operators.map((each) => each.close()));
    this.admin.transport.close();
    await Promise.all([this.controlPlane.stop(), this.#sqs.stop()]);
    rmSync(this.dir, { recursive: true, force: true });
  }
}

/**
 * Starts etcd, kube-apiserver, the SQS emulator and the operator, all on loopback. One cluster serves a whole test file.
 *
 * @example
 * const cluster = await startCluster(operator);
 * after(() => cluster.stop());
 */
export async function startCluster(operator: Operator, options: ClusterOptions = {}): Promise<TestCluster> {
  const dir = mkdtempSync(join(tmpdir(), "levelset-test-"));
  const cluster = new TestCluster(
    dir,
    await startControlPlane({ dir, simulatePods: options.simulatePods, delayControllerManager: true }),
    await startSqsEmulator(),
  );
  try {
    await Promise.all((options.crds ?? []).map((crd) => cluster.admin.apply(crd)));
    await cluster.addOperator(operator, options);
    return cluster;
  } catch (error) {
    await cluster.stop();
    throw error;
  }
}
