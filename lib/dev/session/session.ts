import { dirname } from "node:path";
import type { Demo, LocalService } from "../dev-setup.ts";
import { errorForUser } from "../errors.ts";
import { startSqsEmulator } from "../sqs-emulator.ts";
import { type DevCluster, joinCluster, startOwnCluster } from "./cluster.ts";
import { namespaceOf, playDemos } from "./demos.ts";
import { localSettings } from "./environment.ts";
import { followLog, watchSources } from "./files.ts";
import { greeting } from "./greeting.ts";
import type { Installed } from "./install-process.ts";
import { LocalOperator, logOf } from "./local-operator.ts";
import { formatLogLine } from "./log-lines.ts";
import type { Screen } from "./screen.ts";
import { environmentOf, startServices } from "./services.ts";
import { claimStateDirectory, writeEnvFile } from "./state-directory.ts";
import { followRows } from "./table.ts";

export interface SessionOptions {
  /** The path of the module whose default export is the operator. */
  module: string;
  /** Loads the operator again when a file beside or below that module changes. */
  reloads: boolean;
  services: readonly LocalService[];
  demos: readonly Demo[];
  dir: string | undefined;
  kubeconfig: string | undefined;
  simulatePods?: boolean | undefined;
  standalone?: boolean | undefined;
  inspectPort: number | undefined;
  screen: Screen;
}

/** Calls made while `task` runs cause one more run. */
function oneAtATime(task: () => Promise<void>): () => void {
  let last = Promise.resolve();
  let isQueued = false;
  return () => {
    if (isQueued) return;
    isQueued = true;
    last = last.then(() => {
      isQueued = false;
      return task();
    });
  };
}

/** One run of `levelset dev`. */
export class Session {
  readonly #options: SessionOptions;
  readonly #cleanups: (() => unknown)[] = [];
  readonly #failed = Promise.withResolvers<never>();
  #table = new AbortController();
  #isStopped = false;

  constructor(options: SessionOptions) {
    this.#options = options;
    this.#failed.promise.catch(() => {});
  }

  /** Starts everything and keeps it running. It settles only by rejecting, when it cannot go on. */
  async run(): Promise<never> {
    const { module, reloads, demos, kubeconfig, inspectPort, standalone, screen } = this.#options;
    const { dir, release } = claimStateDirectory(this.#options.dir);
    this.#defer(release);
    const parts = [
      kubeconfig ? "the operator" : "a Kubernetes control plane",
      ...this.#options.services.map(({ name }) => name),
    ];
    this.#print(`Starting ${standalone ? "" : "SQS, "}${parts.join(", ")}…`);

    const services = startServices(this.#options.services, dir, {
      print: this.#print,
      started: (service) => this.#defer(() => service.stop()),
    });
    const sqs = await startSqsEmulator();
    this.#defer(sqs.stop);
    const cluster = await (kubeconfig
      ? joinCluster(kubeconfig, dir)
      : startOwnCluster(dir, this.#options.simulatePods));
    this.#defer(cluster.stop);
    cluster.failed?.catch(this.#failed.reject);

    const operator = new LocalOperator({
      module,
      dir,
      cluster,
      env: { ...localSettings(sqs.env, inspectPort), ...(standalone && { LEVELSET_STANDALONE: "true" }) },
      serviceEnv: services.then(environmentOf),
      inspectPort,
      onCrash: this.#failed.reject,
    });
    this.#defer(() => operator.stop());
    this.#defer(() => this.#table.abort());

    const load = async () => {
      const { installed, settings } = await operator.load();
      writeEnvFile(dir, { ...settings, KUBECONFIG: cluster.kubeconfig });
      return installed;
    };
    const isUp = Promise.withResolvers<void>();
    const reload = oneAtATime(() => isUp.promise.then(() => this.#reload(load, cluster)));
    // Watching begins first, so that a save during the start is not missed.
    if (reloads) this.#dispose(watchSources(dirname(module), reload));
    this.#followLogs(dir);
    const installed = await load();

    this.#print(await greeting({ ...this.#options, installed, cluster, dir, services: await services }));
    screen.holdBack(demos.map(namespaceOf));
    this.#showTable(installed, cluster);
    isUp.resolve();
    if (demos.length > 0) {
      const up = [...(await services).keys()];
      void playDemos(demos, {
        admin: cluster.admin,
        hasAdmission: installed.isAdmissionReached,
        services: up,
        deletesNamespaces: Boolean(kubeconfig),
        print: this.#print,
      }).then(() => screen.holdBack([]));
    }
    return this.#failed.promise;
  }

  /** Stops what has started, the last first. What is still starting ends with this process. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    for (let cleanup = this.#cleanups.pop(); cleanup; cleanup = this.#cleanups.pop()) {
      await Promise.try(cleanup).catch((error: unknown) => this.#options.screen.print(errorForUser(error)));
    }
  }

  readonly #print = (text: string): void => {
    if (!this.#isStopped) this.#options.screen.print(text);
  };

  #defer(cleanup: () => unknown): void {
    this.#cleanups.push(cleanup);
  }

  #dispose(resource: Disposable): void {
    this.#defer(() => resource[Symbol.dispose]());
  }

  async #reload(load: () => Promise<Installed>, cluster: DevCluster): Promise<void> {
    if (this.#isStopped) return;
    this.#print("Reloading…");
    try {
      this.#showTable(await load(), cluster);
      this.#print("Reloaded.");
    } catch (error) {
      this.#print(`Reloading failed. Fix this and save again: ${errorForUser(error)}`);
    }
  }

  #showTable({ kinds }: Installed, { admin }: DevCluster): void {
    this.#table.abort();
    this.#table = new AbortController();
    if (!this.#isStopped) void followRows(admin.client, kinds, this.#options.screen.show, this.#table.signal);
  }

  #followLogs(dir: string): void {
    for (const role of ["relay", "functions", "admission"] as const) {
      this.#dispose(
        followLog(logOf(dir, role), (line) => {
          // That process also loads the operator. The caller of `load` reports a failure, so it is not repeated here.
          if (role === "admission" && !line.startsWith("{")) return;
          const text = formatLogLine(role, line);
          if (text) this.#print(text);
        }),
      );
    }
  }
}
