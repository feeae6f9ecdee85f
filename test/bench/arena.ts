import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import pMap from "p-map";
import { bundle } from "../../lib/cli/build/bundle.ts";
import { startControlPlane } from "../../lib/dev/control-plane.ts";
import { Admin } from "../../lib/dev/install.ts";
import operator from "./operator.ts";

export const NAMESPACE = "default";

/** Peers act as a ServiceAccount, as Levelset does: an administrator would skip the API server's flow control. */
async function peerKubeconfig(admin, dir) {
  const metadata = { name: "peer" };
  await admin.apply({ apiVersion: "v1", kind: "ServiceAccount", metadata }, NAMESPACE);
  await admin.apply({
    apiVersion: "rbac.authorization.k8s.io/v1",
    kind: "ClusterRoleBinding",
    metadata,
    roleRef: { kind: "ClusterRole", name: "cluster-admin" },
    subjects: [{ kind: "ServiceAccount", name: "peer", namespace: NAMESPACE }],
  });
  const path = join(dir, "peer.kubeconfig");
  await admin.writeAccountKubeconfig(NAMESPACE, "peer", path);
  return path;
}

/** One API server, on which the contenders take turns. */
export async function withArena(use) {
  const dir = mkdtempSync(join(tmpdir(), "levelset-bench-"));
  const controlPlane = await startControlPlane({ dir });
  const admin = new Admin(controlPlane.kubeconfig);
  try {
    await admin.install(operator, { namespace: "bench-system" });
    // So that the garbage collector does not start watching halfway through someone's turn.
    await controlPlane.restartControllerManager();
    return await use({
      dir,
      admin,
      kubeconfig: await peerKubeconfig(admin, dir),
      logFor: (name) => join(dir, `${name}.log`),
    });
  } finally {
    admin.transport.close();
    await controlPlane.stop();
    rmSync(dir, { recursive: true, force: true });
  }
}

/** The path of one of the benchmark's programs, bundled as a deployment would be. */
export async function bundled({ dir }, name) {
  const entry = join(dir, "bundles", name, `${name}.mjs`);
  if (!existsSync(entry)) await bundle(import.meta.dirname, `${name}.ts`, name, dirname(entry));
  return entry;
}

const isReady = ({ conditions }) => conditions.some(({ type, status }) => type === "Ready" && status === "True");

/** Objects of one kind, with a watch that tells when each has a status for its newest spec. */
export class Population {
  names = [];
  /** When each object that has settled since the last `unsettle` did so. */
  settledAt = new Map();
  #arena;
  #type;
  #namespace;
  #size = 0;
  #managedFields;
  #waiters = new Map();
  #watch;

  constructor(arena, type, namespace = NAMESPACE) {
    this.#namespace = namespace;
    this.#arena = arena;
    this.#type = type;
  }

  async grow(count, spec = {}) {
    const added = Array.from({ length: count - this.names.length }, (_, index) => `w${this.names.length + index}`);
    await this.#each(added, async (name) => {
      const object = { metadata: { name, namespace: this.#namespace }, spec: { ...spec, size: this.#size } };
      this.#managedFields = (await this.#arena.admin.client.create(this.#type, object)).metadata.managedFields;
    });
    this.names = this.names.concat(added);
  }

  /** Gives every object a new spec. Managed fields are reset, so that they do not grow from turn to turn. */
  async unsettle(spec = {}) {
    const patch = { metadata: { managedFields: this.#managedFields }, spec: { ...spec, size: ++this.#size } };
    await this.#each(this.names, (name) => this.#patch(name, patch));
  }

  /** Changes one object, and resolves to the milliseconds until a watch shows the change, and until it shows the status. */
  async change(name) {
    const { promise, resolve } = Promise.withResolvers();
    const waiter = { size: ++this.#size, resolve, shownAt: undefined };
    this.#waiters.set(name, waiter);
    const started = performance.now();
    await this.#patch(name, { spec: { size: waiter.size } });
    const timer = setTimeout(() => resolve(Infinity), 60_000);
    const settledAt = await promise.finally(() => clearTimeout(timer));
    return { shown: waiter.shownAt - started, settled: settledAt - started };
  }

  async watch() {
    const { client, transport } = this.#arena.admin;
    const { value: page } = await client.pages(this.#type, { metadataOnly: true }).next();
    this.settledAt.clear();
    this.#watch = await transport.stream({
      action: { verb: "watch", resource: this.#type.plural },
      method: "GET",
      path: `/apis/${this.#type.apiVersion}/namespaces/${this.#namespace}/${this.#type.plural}`,
      query: { watch: "true", resourceVersion: page.resourceVersion },
      timeoutMs: 3_600_000,
    });
    const lines = createInterface({ input: this.#watch }).on("error", () => {});
    lines.on("line", (line) => {
      const { metadata, spec, status } = JSON.parse(line).object;
      const waiter = this.#waiters.get(metadata?.name);
      if (waiter && waiter.size === spec?.size) waiter.shownAt ??= performance.now();
      if (!spec || status?.observedGeneration !== metadata.generation || !isReady(status)) return;
      if (!this.settledAt.has(metadata.name)) this.settledAt.set(metadata.name, performance.now());
      if (waiter?.size === spec.size) waiter.resolve(performance.now());
    });
  }

  unwatch() {
    this.#watch?.destroy();
  }

  #patch(name, patch) {
    return this.#arena.admin.client.mergePatch(this.#type, { name, namespace: this.#namespace }, patch);
  }

  #each(names, act) {
    return pMap(names, (name) => act(name).then(() => {}), { concurrency: 20 });
  }
}

/** The API server's own counters: its CPU seconds, and its requests for the benchmark's kinds. */
export async function serverCounters({ admin }) {
  const call = { action: { verb: "get", resource: "metrics" }, method: "GET", path: "/metrics", accept: "text/plain" };
  const lines = (await text(await admin.transport.stream(call))).split("\n");
  const sum = (pattern) =>
    lines.filter((line) => pattern.test(line)).reduce((total, line) => total + Number(line.split(" ").at(-1)), 0);
  return {
    cpu: sum(/^process_cpu_seconds_total /),
    requests: sum(/^apiserver_request_total\{.*resource="(widgets|gadgets|secrets|configmaps)"/),
  };
}

/** CPU seconds and resident megabytes of a process. It reads /proc, so the benchmark needs Linux. */
export function usageOf(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ");
  const [, kilobytes] = /VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"));
  return { cpu: (Number(fields[11]) + Number(fields[12])) / 100, megabytes: kilobytes / 1024 };
}

/** CPU seconds of the whole machine. Stolen ones went to a hypervisor's other guests. */
export function machineTimes() {
  const ticks = readFileSync("/proc/stat", "utf8").split(/\s+/, 9).slice(1);
  const [user, nice, system, idle, io, interrupts, softInterrupts, stolen] = ticks.map((each) => each / 100);
  return { busy: user + nice + system + interrupts + softInterrupts, idle: idle + io, stolen };
}
