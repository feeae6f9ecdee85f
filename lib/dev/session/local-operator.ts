import { writeFileSync } from "node:fs";
import { extname, join } from "node:path";
import { DeleteQueueCommand } from "@aws-sdk/client-sqs";
import { sqsClient } from "../../hosts/settings/aws.ts";
import { type Environment, isStandalone } from "../../hosts/settings/settings.ts";
import { Lease } from "../../model/builtins.ts";
import { namesOf } from "../../model/names.ts";
import { type RunningProcess, startProcess } from "../process.ts";
import { createQueues } from "../stack.ts";
import { type SupervisedHost, superviseHost } from "../supervisor.ts";
import { WEBHOOK_CONFIGURATIONS } from "../webhook.ts";
import type { DevCluster } from "./cluster.ts";
import type { Installed, InstallRequest } from "./install-process.ts";

const INSTALLER = join(import.meta.dirname, `install-process${extname(import.meta.filename)}`);
/** A cluster that has stopped answering must not hold up Ctrl-C for long. */
const UNREGISTER_WITHIN_MS = 15_000;

export const logOf = (dir: string, role: "admission" | "relay" | "functions") => join(dir, "logs", `${role}.log`);

export interface LocalOperatorOptions {
  /** The path of the module whose default export is the operator. */
  module: string;
  dir: string;
  cluster: DevCluster;
  /** The SQS emulator's variables, and settings. */
  env: Environment;
  /** Known only once the local services are up, which installing need not wait for. */
  serviceEnv: Promise<Environment>;
  inspectPort: number | undefined;
  /** Admission's process ended by itself. */
  onCrash(error: Error): void;
}

/** The operator as it is on disk, running as three processes: admission, the relay and the functions. */
export class LocalOperator {
  readonly #options: LocalOperatorOptions;
  #admission: { process: RunningProcess; installed: Installed } | undefined;
  #hosts: SupervisedHost[] = [];
  #queueUrls: string[] = [];
  /** Kept over reloads, so that endpoints stay at their ports and consumers lose no message. */
  #handlerEnv: Environment = {};
  #isStopped = false;

  constructor(options: LocalOperatorOptions) {
    this.#options = options;
  }

  /** Runs what is on disk now. If that cannot be loaded or installed, it rejects, and what ran before goes on. */
  async load(): Promise<{ installed: Installed; settings: Environment }> {
    const { module, dir, cluster, env, serviceEnv, inspectPort } = this.#options;
    const previous = this.#admission;
    const installed = await this.#install();
    await previous?.process.stop("SIGKILL");
    if (previous && previous.installed.webhook !== installed.webhook) await this.#unregister(previous.installed);
    if (!installed.isAdmissionReached) await this.#unregister(installed);
    if (JSON.stringify(previous?.installed.kinds) !== JSON.stringify(installed.kinds)) await cluster.noticeNewKinds();

    await this.#killHosts();
    const standalone = isStandalone(env);
    const queues = standalone ? await this.#forgetLeader(installed) : await this.#emptyQueues(installed);
    const settings = { ...(await serviceEnv), ...env, ...this.#handlerEnv, ...queues };
    const start = async (role: "relay" | "functions", KUBECONFIG: string | undefined, nodeFlags: string[] = []) => {
      if (this.#isStopped) return;
      const log = logOf(dir, role);
      this.#hosts.push(await superviseHost({ role, module, env: { ...settings, KUBECONFIG }, log, nodeFlags }));
    };
    const starts = await Promise.allSettled([
      start("functions", installed.functionsKubeconfig, inspectPort ? [`--inspect=127.0.0.1:${inspectPort}`] : []),
      standalone || start("relay", installed.relayKubeconfig),
    ]);
    for (const start of starts) if (start.status === "rejected") throw start.reason;
    return { installed, settings };
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    const admission = this.#admission;
    this.#admission = undefined;
    await Promise.all([this.#killHosts(), admission && this.#unregister(admission.installed).catch(() => {})]);
    await admission?.process.stop("SIGKILL");
  }

  async #install(): Promise<Installed> {
    const { module, dir, cluster, env, onCrash } = this.#options;
    const { kubeconfig, existingCrds } = cluster;
    const request: InstallRequest = { module, dir, kubeconfig, existingCrds, env: { ...env, ...this.#handlerEnv } };
    writeFileSync(join(dir, "install.json"), JSON.stringify(request), { mode: 0o600 });
    const child = startProcess(process.execPath, [INSTALLER, join(dir, "install.json")], {
      log: logOf(dir, "admission"),
      name: "The process that loads the operator",
    });
    const report = () => /^\{"level":"info","message":"started".*\n/m.exec(child.output())?.[0];
    await child.until(() => report() !== undefined);
    const { installed }: { installed: Installed } = JSON.parse(report() ?? "");
    this.#handlerEnv = { ...this.#handlerEnv, ...installed.handlerEnv };
    this.#admission = { process: child, installed };
    void child.ended.then((how) => this.#admission?.process === child && onCrash(child.failure(how)));
    return installed;
  }

  async #unregister({ webhook }: Installed): Promise<void> {
    const client = this.#options.cluster.admin.client.until(AbortSignal.timeout(UNREGISTER_WITHIN_MS));
    await Promise.all(WEBHOOK_CONFIGURATIONS.map((kind) => client.delete(kind, { name: webhook })));
  }

  /** SIGKILL, since a process at a breakpoint does not handle SIGTERM. Levelset tolerates a crash at any point. */
  async #killHosts(): Promise<void> {
    await Promise.all(this.#hosts.splice(0).map((host) => host.stop("SIGKILL")));
  }

  /** The killed leader could not release its Lease, and the next would wait for that to expire. */
  async #forgetLeader({ name, namespace }: Installed): Promise<undefined> {
    const released = { metadata: { namespace, name: namesOf(name).leaderLease }, spec: { holderIdentity: "" } };
    await this.#options.cluster.admin.client.apply(Lease, released);
  }

  /** The killed functions may have left keys locked. Nothing is lost, since a new relay wakes every object. */
  async #emptyQueues(operator: { name: string }): Promise<Environment> {
    const { env } = this.#options;
    const sqs = sqsClient(env);
    for (const QueueUrl of this.#queueUrls.splice(0)) await sqs.send(new DeleteQueueCommand({ QueueUrl }));
    sqs.destroy();
    const { work, timer } = await createQueues(operator, env);
    this.#queueUrls = [work.url, timer.url];
    return { LEVELSET_WORK_QUEUE_URL: work.url, LEVELSET_TIMER_QUEUE_URL: timer.url };
  }
}
