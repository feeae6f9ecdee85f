import { generateKeyPairSync, randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { get } from "node:https";
import { join, resolve } from "node:path";
import { findKubernetesPrograms } from "./kubernetes-programs.ts";
import { onFreePort } from "./ports.ts";
import { type RunningProcess, startProcess } from "./process.ts";
import { simulatePods } from "./simulated-pods.ts";

export interface ControlPlane {
  /** The API server's URL. */
  readonly server: string;
  /** The path of a kubeconfig with an administrator's rights. */
  readonly kubeconfig: string;
  /** Rejects, with the end of its log, if a program ends by itself. */
  readonly failed: Promise<never>;
  /** Kills the API server, and resolves when it serves again at the same URL. */
  restartApiServer(): Promise<void>;
  /** Makes the garbage collector see new CRDs now. By itself it looks every 30 seconds. */
  restartControllerManager(): Promise<void>;
  stop(): Promise<void>;
}

type Program = "etcd" | "kube-apiserver" | "kube-controller-manager";

/** Creates the credentials on first use, so that tokens stay valid across restarts. Returns the administrator's. */
function adminToken(pki: string): string {
  const tokens = join(pki, "tokens.csv");
  if (!existsSync(tokens)) {
    mkdirSync(pki, { recursive: true, mode: 0o700 });
    const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
    writeFileSync(join(pki, "service-accounts.key"), privateKey.export({ type: "sec1", format: "pem" }));
    writeFileSync(tokens, `${randomUUID()},admin,admin,system:masters\n`);
  }
  return readFileSync(tokens, "utf8").split(",")[0] ?? "";
}

function etcdFlags(dir: string, port: number): string[] {
  return [
    `--data-dir=${join(dir, "etcd")}`,
    `--listen-client-urls=http://127.0.0.1:${port}`,
    `--advertise-client-urls=http://127.0.0.1:${port}`,
    "--listen-peer-urls=http://127.0.0.1:0",
    "--unsafe-no-fsync",
  ];
}

function apiServerFlags(pki: string, port: number, etcdPort: number): string[] {
  return [
    `--etcd-servers=http://127.0.0.1:${etcdPort}`,
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    `--secure-port=${port}`,
    "--endpoint-reconciler-type=none",
    "--service-cluster-ip-range=10.96.0.0/16",
    `--cert-dir=${pki}`,
    `--token-auth-file=${join(pki, "tokens.csv")}`,
    "--authorization-mode=RBAC",
    "--service-account-issuer=https://kubernetes.default.svc",
    `--service-account-key-file=${join(pki, "service-accounts.key")}`,
    `--service-account-signing-key-file=${join(pki, "service-accounts.key")}`,
    "--profiling=false",
  ];
}

const CONTROLLERS = [
  "namespace",
  "garbagecollector",
  "serviceaccount",
  "clusterrole-aggregation",
  "resourcequota",
  "pvc-protection",
  "pv-protection",
];
const WORKLOAD_CONTROLLERS = ["deployment", "replicaset", "statefulset", "job"];

function controllerManagerFlags(kubeconfig: string, runsWorkloads: boolean): string[] {
  return [
    `--kubeconfig=${kubeconfig}`,
    `--controllers=${[...CONTROLLERS, ...(runsWorkloads ? WORKLOAD_CONTROLLERS : [])]}`,
    "--leader-elect=false",
    "--secure-port=0",
    "--kube-api-qps=200",
    "--kube-api-burst=400",
  ];
}

function answers(url: string, ca: Buffer, token: string): Promise<boolean> {
  const options = { ca, agent: false, headers: { authorization: `Bearer ${token}` } };
  return new Promise((resolve) => {
    get(url, { ...options, signal: AbortSignal.timeout(10_000) }, (response) =>
      resolve(response.resume().statusCode === 200),
    ).once("error", () => resolve(false));
  });
}

function writeKubeconfig(path: string, server: string, ca: Buffer, token: string): void {
  const name = "levelset-dev";
  const config = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name, cluster: { server, "certificate-authority-data": ca.toString("base64") } }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    "current-context": name,
  };
  writeFileSync(path, `${JSON.stringify(config, null, 2)}\n`, { mode: 0o600 });
}

/** Starts etcd, kube-apiserver and kube-controller-manager on loopback. State and logs stay in `dir` for a next start. */
export async function startControlPlane(options: {
  dir: string;
  apiServerFlags?: readonly string[];
  /** Runs the workload controllers, and marks their pods ready. */
  simulatePods?: boolean | undefined;
  /** For a caller that installs CRDs first, and then calls `restartControllerManager`. */
  delayControllerManager?: boolean;
}): Promise<ControlPlane> {
  const programs = await findKubernetesPrograms();
  const dir = resolve(options.dir);
  const pki = join(dir, "pki");
  const kubeconfig = join(dir, "kubeconfig");
  const certificate = join(pki, "apiserver.crt");
  const token = adminToken(pki);
  mkdirSync(join(dir, "logs"), { recursive: true });
  // The API server would go on using its certificate after the year for which it made it.
  for (const file of [certificate, join(pki, "apiserver.key")]) rmSync(file, { force: true });

  const running = new Map<Program, RunningProcess>();
  const failed = Promise.withResolvers<never>();
  failed.promise.catch(() => {});

  async function start(name: Program, flags: string[], isReady: (child: RunningProcess) => boolean | Promise<boolean>) {
    // Running Go's garbage collector less often trades memory for CPU.
    const env = { GOGC: "300" };
    const child = startProcess(programs[name], flags, { log: join(dir, "logs", `${name}.log`), env });
    running.set(name, child);
    await child.until(() => isReady(child));
    child.ended.then((how) => running.get(name) === child && failed.reject(child.failure(how))).catch(failed.reject);
  }

  async function end(name: Program): Promise<void> {
    const child = running.get(name);
    running.delete(name);
    // Only etcd has state to save, and a graceful API server waits a minute for its watches.
    await child?.stop(name === "etcd" ? "SIGTERM" : "SIGKILL");
  }

  const stopped = new AbortController();
  async function stop(): Promise<void> {
    stopped.abort();
    for (const name of ["kube-controller-manager", "kube-apiserver", "etcd"] as const) await end(name);
  }

  try {
    const etcdPort = await onFreePort(async (port) => {
      // Readiness is read from the log, since another etcd could be answering on the port.
      await start("etcd", etcdFlags(dir, port), (etcd) => etcd.output().includes("ready to serve client requests"));
      return port;
    });
    const serves = (port: number, path: string) =>
      answers(`https://127.0.0.1:${port}${path}`, readFileSync(certificate), token);
    const startApiServer = async (port: number) => {
      const flags = [...apiServerFlags(pki, port, etcdPort), ...(options.apiServerFlags ?? [])];
      await start("kube-apiserver", flags, () => serves(port, "/readyz"));
      return port;
    };
    const port = await onFreePort(startApiServer);
    const server = `https://127.0.0.1:${port}`;
    writeKubeconfig(kubeconfig, server, readFileSync(certificate), token);
    const startControllerManager = () =>
      start("kube-controller-manager", controllerManagerFlags(kubeconfig, options.simulatePods ?? false), () =>
        serves(port, "/api/v1/namespaces/default/serviceaccounts/default"),
      );
    if (!options.delayControllerManager) await startControllerManager();
    if (options.simulatePods) simulatePods(kubeconfig, stopped.signal);

    return {
      server,
      kubeconfig,
      failed: failed.promise,
      stop,
      async restartApiServer() {
        await end("kube-apiserver");
        await startApiServer(port);
      },
      async restartControllerManager() {
        await end("kube-controller-manager");
        await startControllerManager();
      },
    };
  } catch (error) {
    await stop();
    throw error;
  }
}
