import { fork } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { startProcess } from "levelset/testing";
import { prepareStack } from "../../lib/dev/stack.ts";
import { superviseHost } from "../../lib/dev/supervisor.ts";
import { credentialsFrom } from "../../lib/hosts/settings/cluster-access.ts";
import { RELAY_NODE_FLAGS } from "../../lib/manifests/workloads.ts";
import { Lease } from "../../lib/model/builtins.ts";
import { STANDALONE_NODE_FLAGS } from "../../lib/model/node-flags.ts";
import { bundled } from "./arena.ts";
import operator from "./operator.ts";

/** A backlog is swept as fast as it can be, just as the peers have no client rate limit. */
const UNLIMITED = { LEVELSET_SWEEP_RATE: "100000", LEVELSET_LOG_LEVEL: "warn" };

const { BENCH_PROFILES } = process.env;
const PROFILING = BENCH_PROFILES ? ["--cpu-prof", `--cpu-prof-dir=${BENCH_PROFILES}`] : [];

/** Levelset as a contender: the emulator, the relay and polling workers, each a process, with the generated RBAC. */
export function levelset({ workers = 1, env = {} } = {}) {
  return async (arena) => {
    const emulator = fork(join(import.meta.dirname, "emulator.ts"));
    const [aws] = await once(emulator, "message");
    const stack = await prepareStack({
      operator,
      admin: arena.admin,
      dir: arena.dir,
      env: { ...aws, ...UNLIMITED, ...env },
      keepCrds: true,
    });
    const entry = await bundled(arena, "host");
    const host = (role, env, nodeFlags = []) =>
      superviseHost({ role, env, entry, module: "", log: arena.logFor(role), nodeFlags: [...nodeFlags, ...PROFILING] });
    const functions = await Promise.all(Array.from({ length: workers }, () => host("functions", stack.functionsEnv)));
    const startedAt = performance.now();
    const relay = await host("relay", stack.relayEnv, RELAY_NODE_FLAGS);
    const workerPids = functions.map((worker, index) => [`worker${index + 1}`, worker.current().pid]);
    return {
      startedAt,
      pids: { relay: relay.current().pid, ...Object.fromEntries(workerPids), emulator: emulator.pid },
      async sqsCalls() {
        emulator.send("count");
        return (await once(emulator, "message"))[0];
      },
      async stop() {
        await Promise.all([relay, ...functions].map((each) => each.stop(PROFILING.length > 0 ? "SIGTERM" : "SIGKILL")));
        emulator.kill("SIGKILL");
      },
    };
  };
}

/** Writes a ServiceAccount's files as the kubelet would, and gives the variables that lead to them. */
async function mountAccount(admin, namespace, account, dir) {
  const path = join(dir, `${account}.kubeconfig`);
  await admin.writeAccountKubeconfig(namespace, account, path);
  const { server, tls, headers } = await credentialsFrom({ KUBECONFIG: path })();
  writeFileSync(join(dir, "token"), headers.Authorization.replace("Bearer ", ""));
  writeFileSync(join(dir, "ca.crt"), tls.ca);
  const { hostname, port } = new URL(server);
  return {
    KUBECONFIG: "",
    KUBERNETES_SERVICE_HOST: hostname,
    KUBERNETES_SERVICE_PORT: port,
    LEVELSET_SERVICE_ACCOUNT_DIR: dir,
  };
}

/** One standalone replica, as its pod would run: `serve` with its worker, and no emulator. */
export async function standalone({ admin, dir, logFor }) {
  const placement = { namespace: "bench-system", standalone: true };
  await admin.install(operator, placement, { keepCrds: true });
  const inPod = await mountAccount(admin, placement.namespace, "bench-functions", dir);
  // Released, as by a clean stop. A deleted Lease would be waited for.
  const metadata = { namespace: placement.namespace, name: "bench-leader" };
  await admin.client.apply(Lease, { metadata, spec: { holderIdentity: "" } });
  const entry = await bundled({ dir }, "serve");
  const env = { ...UNLIMITED, ...inPod, LEVELSET_STANDALONE: "true", LEVELSET_PORT: "0" };
  const startedAt = performance.now();
  const replica = startProcess(process.execPath, [...STANDALONE_NODE_FLAGS, ...PROFILING, entry], {
    env,
    log: logFor("standalone"),
  });
  const children = () => readFileSync(`/proc/${replica.pid}/task/${replica.pid}/children`, "utf8").trim().split(" ");
  const worker = () =>
    children().find((pid) => readFileSync(`/proc/${pid}/cmdline`, "utf8").startsWith(process.execPath));
  await replica.until(() => worker() !== undefined);
  return { startedAt, pids: { replica: replica.pid, worker: worker() }, stop: () => replica.stop() };
}
