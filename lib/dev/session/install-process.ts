// Installs one version of the operator and serves its admission. It is a process of its own, because that is the only
// way to load a user's modules afresh.
import { readFileSync } from "node:fs";
import { hostname } from "node:os";
import { chosenOf, type Environment } from "../../hosts/settings/settings.ts";
import { jsonLogger } from "../../hosts/telemetry/log.ts";
import { crdFor } from "../../manifests/crd.ts";
import { Lease } from "../../model/builtins.ts";
import { variableOf } from "../../model/handlers.ts";
import type { Kind, Resource, Stored } from "../../model/kind.ts";
import { isFresh } from "../../model/lease.ts";
import { namesOf } from "../../model/names.ts";
import { convertedKinds, type Operator, ownKinds } from "../../model/operator.ts";
import { startAdmissionServer } from "../admission-server.ts";
import { exitWithError } from "../errors.ts";
import { Admin } from "../install.ts";
import { importDefault } from "../on-demand.ts";
import { prepareStack, settingsOf } from "../stack.ts";

export interface InstallRequest {
  module: string;
  kubeconfig: string;
  dir: string;
  /** Not in this process's environment, where the emulator's AWS keys would reach the kubeconfig's credential plugin. */
  env: Environment;
  /** Present on a cluster of the user's: the CRDs that were there before us. */
  existingCrds?: readonly string[] | undefined;
}

export interface Installed {
  name: string;
  namespace: string;
  kinds: Resource[];
  keptCrds: string[];
  relayKubeconfig: string | undefined;
  functionsKubeconfig: string | undefined;
  /** New settings for endpoints and consumers. */
  handlerEnv: Environment;
  /** URLs by name. */
  endpoints: [string, string | undefined][];
  webhook: string;
  isAdmissionReached: boolean;
}

/** A deployed operator has other queues than ours, so the two would reconcile one key at once. */
async function refuseIfDeployed(operator: Operator, admin: Admin, env: Environment): Promise<void> {
  const namespace = settingsOf(operator, env).operatorNamespace;
  const lease = await admin.client.get(Lease, { namespace, name: namesOf(operator.name).heartbeatLease });
  const { holderIdentity, leaseDurationSeconds } = (lease as Stored<typeof Lease>)?.spec ?? {};
  if (holderIdentity === hostname() || !isFresh(lease, Date.now())) return;
  throw new Error(
    `Operator ${operator.name} is already running in this cluster, with its relay on ${holderIdentity}. ` +
      `Stop that relay and wait ${leaseDurationSeconds} s, or leave out --kubeconfig.`,
  );
}

process.on("uncaughtException", exitWithError);

const { module, kubeconfig, dir, env, existingCrds }: InstallRequest = JSON.parse(
  readFileSync(process.argv[2] ?? "", "utf8"),
);
const operator = chosenOf(await importDefault(module), env);
const admin = new Admin(kubeconfig);
if (existingCrds) await refuseIfDeployed(operator, admin, env);
const crdNameOf = ({ plural, group }: Kind) => `${plural}.${group}`;
const isKept = (kind: Kind) => existingCrds?.includes(crdNameOf(kind));

// The CRDs of kinds with versions wait for the address of their webhook.
const plain = ownKinds(operator).filter((kind) => !isKept(kind) && !kind.definition?.versions);
await Promise.all(plain.map((kind) => admin.apply(crdFor(kind))));
const stack = await prepareStack({ operator, admin, dir, env, keepCrds: true });
const admission = await startAdmissionServer(operator, stack, jsonLogger("info"));
const registered = await admission.register(admin, {
  converts: convertedKinds(operator).filter((kind) => !isKept(kind)),
  ownKinds: true,
  isUserCluster: existingCrds !== undefined,
});

const installed: Installed = {
  name: operator.name,
  namespace: stack.placement.namespace,
  kinds: ownKinds(operator).map(({ apiVersion, kind, group, plural, namespaced }) => ({
    apiVersion,
    kind,
    group,
    plural,
    namespaced,
  })),
  keptCrds: ownKinds(operator).filter(isKept).map(crdNameOf),
  relayKubeconfig: stack.relayEnv.KUBECONFIG,
  functionsKubeconfig: stack.functionsEnv.KUBECONFIG,
  handlerEnv: stack.handlerEnv,
  endpoints: (operator.endpoints ?? []).map((each) => [each.name, stack.functionsEnv[variableOf(each, "URL")]]),
  webhook: registered.name,
  isAdmissionReached: registered.isReached,
};
console.log(`\n${JSON.stringify({ level: "info", message: "started", role: "admission", installed })}`);
