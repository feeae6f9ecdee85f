import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { freePort } from "../../lib/dev/ports.ts";
import { type ProcessOptions, startProcess } from "../../lib/dev/process.ts";

export interface Container {
  image: string;
  command: string[];
  env: { name: string; value?: string }[];
  ports: { name: string }[];
  readinessProbe: { httpGet: { path: string; port: string } };
}

interface Context {
  /** The image's working directory. */
  app: string;
  /** For its log and its mounts. */
  dir: string;
  /** The API server, with its CA and a token of the pod's ServiceAccount. */
  cluster: { server: string; ca: string; token: string };
  /** What admission or a Secret would add. */
  env: NodeJS.ProcessEnv;
}

/** Starts a program with these variables and no others. */
export function startSealed(program: string, args: readonly string[], { env = {}, ...options }: ProcessOptions) {
  const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  return startProcess("env", ["-i", ...variables, program, ...args], { name: program, ...options });
}

/**
 * Runs a container's command with its variables, as a plain process, and resolves once its readiness probe passes. Only
 * what a container would isolate differs: the ports, and the paths of mounts.
 */
export async function runContainer(container: Container, { app, dir, cluster, env }: Context) {
  const account = join(dir, "serviceaccount");
  mkdirSync(account, { recursive: true });
  writeFileSync(join(account, "token"), cluster.token);
  writeFileSync(join(account, "ca.crt"), cluster.ca);
  const portOf: Record<string, number> = {};
  const { hostname, port } = new URL(cluster.server);
  // The only variable without a value is the pod's address. The kubelet reads $$ as $.
  const variables = Object.fromEntries(
    container.env.map(({ name, value = "127.0.0.1" }) => [name, value.replaceAll("$$", "$")]),
  );
  for (const { name } of container.ports) {
    portOf[name] = await freePort();
    variables[name === "metrics" ? "LEVELSET_PORT" : `LEVELSET_${name.toUpperCase()}_PORT`] = String(portOf[name]);
  }
  const inCluster = {
    KUBERNETES_SERVICE_HOST: hostname,
    KUBERNETES_SERVICE_PORT: port,
    LEVELSET_SERVICE_ACCOUNT_DIR: account,
  };
  const options = { env: { ...variables, ...inCluster, ...env }, cwd: app, log: join(dir, "pod.log") };
  const child = startSealed(process.execPath, container.command.slice(1), options);

  async function get(path: string, portName = "metrics") {
    const response = await fetch(`http://127.0.0.1:${portOf[portName]}${path}`);
    return { status: response.status, text: await response.text() };
  }
  const { httpGet } = container.readinessProbe;
  await child.until(async () => (await get(httpGet.path, httpGet.port)).status === 200);
  return { ...child, get, portOf };
}

export type Pod = Awaited<ReturnType<typeof runContainer>>;
