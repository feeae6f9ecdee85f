import { writeFileSync } from "node:fs";
import { Client } from "../kube/client.ts";
import { KubeConfig } from "../kube/client-node.ts";
import { kubeconfigCredentials } from "../kube/credentials.ts";
import { httpTransport, type Transport } from "../kube/transport.ts";
import { crdFor } from "../manifests/crd.ts";
import { type Placement, rbacFor } from "../manifests/rbac.ts";
import { CustomResourceDefinition, Namespace } from "../model/builtins.ts";
import { kindId, type Resource } from "../model/kind.ts";
import type { RawObject } from "../model/object.ts";
import { type Operator, ownKinds } from "../model/operator.ts";
import { until } from "./until.ts";

export interface Applicable {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string };
}

/** On a busy machine, the API server takes longer over a large CRD than the transport would wait. */
const WRITE_TIMEOUT_MS = 90_000;

/** A cluster, reached with the rights of a kubeconfig's user. */
export class Admin {
  readonly kubeconfig: string;
  readonly transport: Transport;
  readonly client: Client;
  readonly #resources = new Map<string, Resource>();

  constructor(kubeconfig: string) {
    this.kubeconfig = kubeconfig;
    const direct = httpTransport(kubeconfigCredentials((config) => config.loadFromFile(kubeconfig)));
    this.transport = {
      ...direct,
      request: (call) => direct.request(call.method === "GET" ? call : { timeoutMs: WRITE_TIMEOUT_MS, ...call }),
    };
    this.client = new Client(this.transport, "levelset.admin");
  }

  /** Server-side apply of an object of any kind. A new CRD is served by the time this resolves. */
  async apply(object: Applicable, namespace = "default"): Promise<RawObject> {
    const id = `${object.apiVersion}/${object.kind}`;
    const resource = this.#resources.get(id) ?? (await this.client.discover(object));
    if (!resource) throw new Error(`The cluster does not serve ${object.kind} in ${object.apiVersion}.`);
    this.#resources.set(id, resource);
    const metadata = resource.namespaced ? { namespace, ...object.metadata } : object.metadata;
    const applied = await this.client.apply(resource, { ...object, metadata });
    if (kindId(object) === kindId(CustomResourceDefinition)) await this.#served(applied);
    return applied;
  }

  /** Installs an operator's namespace, CRDs and RBAC. With `keepCrds`, a CRD that is already there stays as it is. */
  async install(operator: Operator, placement: Placement, { keepCrds = false } = {}): Promise<void> {
    for (const name of [placement.namespace, ...(placement.namespaces ?? [])]) {
      if (!(await this.client.get(Namespace, { name }))) await this.client.apply(Namespace, { metadata: { name } });
    }
    const crds = ownKinds(operator).map(async (kind) => {
      const name = `${kind.plural}.${kind.group}`;
      const isKept = keepCrds && (await this.client.get(CustomResourceDefinition, { name }, { metadataOnly: true }));
      if (!isKept) await this.apply(crdFor(kind));
    });
    await Promise.all([...crds, ...rbacFor(operator, placement).map((manifest) => this.apply(manifest))]);
  }

  /** Writes a kubeconfig that acts as a ServiceAccount, so that what runs with it has only the generated rights. */
  async writeAccountKubeconfig(namespace: string, account: string, path: string): Promise<void> {
    const issued = (await this.transport.request({
      action: { verb: "create", resource: "serviceaccounts/token", namespace },
      method: "POST",
      path: `/api/v1/namespaces/${namespace}/serviceaccounts/${account}/token`,
      body: { spec: { expirationSeconds: 30 * 24 * 3600 } },
    })) as { status: { token: string } };
    const config = new KubeConfig();
    config.loadFromFile(this.kubeconfig);
    const cluster = config.getCurrentCluster();
    if (!cluster) throw new Error(`${this.kubeconfig} has no current context.`);
    config.loadFromClusterAndUser(cluster, { name: account, token: issued.status.token });
    writeFileSync(path, config.exportConfig(), { mode: 0o600 });
  }

  async #served(crd: RawObject): Promise<void> {
    const { group, names, versions } = crd.spec as {
      group: string;
      names: { kind: string };
      versions: { name: string; served: boolean }[];
    };
    for (const { name } of versions.filter(({ served }) => served)) {
      const type = { apiVersion: `${group}/${name}`, kind: names.kind };
      await until(`${crd.metadata.name} to be served`, () => this.client.discover(type));
    }
  }
}
