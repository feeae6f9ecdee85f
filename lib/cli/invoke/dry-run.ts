import { randomBytes, randomUUID } from "node:crypto";
import { ApiError, hasCode, unless } from "../../kube/errors.ts";
import type { Call, Transport } from "../../kube/transport.ts";
import { merged, mergePatchFor, parseJson, stringifyJson } from "../../model/json.ts";
import type { JsonObject, ManagedFields, RawObject } from "../../model/object.ts";
import { matchesFields, matchesSelector, parseSelector } from "../../model/selector.ts";
import { copyFields, prune } from "./fields.ts";

/** An object that the dry run has written. */
interface Written {
  /** The object in the cluster. Undefined if there is none, or if the dry run has deleted it. */
  real: RawObject | undefined;
  /** The object as the dry run's writes would have left it. */
  simulated: RawObject | undefined;
}

const MERGE_PATCH = "application/merge-patch+json";

const isStatusCall = ({ action }: Call) => action.resource.endsWith("/status");

/** As in the API server, an object keeps its managed fields unless the patch gives others. */
function patched(object: RawObject, patch: RawObject): RawObject {
  const next = merged(object, patch) as RawObject;
  return withMetadata(next, { managedFields: next.metadata.managedFields ?? object.metadata.managedFields });
}

/** The path of the object that a write is about. */
export function objectPathOf(call: Call): string {
  if (call.method === "POST") return `${call.path}/${encodeURIComponent((call.body as RawObject).metadata.name)}`;
  return isStatusCall(call) ? call.path.slice(0, -"/status".length) : call.path;
}

const parentOf = (path: string) => path.slice(0, path.lastIndexOf("/"));
const withMetadata = (object: RawObject, fields: object) => ({
  ...object,
  metadata: { ...object.metadata, ...fields },
});

/**
 * A transport that changes nothing. The API server judges and defaults each write, as `dryRun=All`, but forgets it at
 * once. So this remembers the results, and later reads and writes see them, as they would in a real run.
 */
export class DryRun implements Transport {
  readonly #cluster: Transport;
  readonly #written = new Map<string, Written>();
  readonly #operatorNamespace: string;

  constructor(cluster: Transport, operatorNamespace: string) {
    this.#cluster = cluster;
    this.#operatorNamespace = operatorNamespace;
  }

  stream = () => Promise.reject(new Error("A reconcile does not watch."));
  close = () => {};

  async request(call: Call): Promise<unknown> {
    if (call.method === "GET") return structuredClone(await this.#read(call));
    const path = objectPathOf(call);
    const state = this.#written.get(path) ?? (await this.#stateOf(call, path));
    // As it would be on the wire, without undefined fields.
    const simulated = await this.#write({ ...call, body: parseJson(stringifyJson(call.body)) }, state);
    const isFinalized = simulated?.metadata.deletionTimestamp && !simulated.metadata.finalizers?.length;
    this.#written.set(
      path,
      simulated && !isFinalized ? { ...state, simulated } : { real: undefined, simulated: undefined },
    );
    return structuredClone(simulated ?? {});
  }

  async #stateOf({ action, signal, method }: Call, path: string): Promise<Written> {
    const get = () => this.#cluster.request({ action: { ...action, verb: "get" }, method: "GET", path, signal });
    const real = method === "POST" ? undefined : ((await unless([404], get())) as RawObject | undefined);
    return { real, simulated: real };
  }

  async #read(call: Call): Promise<unknown> {
    const state = this.#written.get(call.path);
    if (state) return state.simulated ?? Promise.reject(new ApiError(404, call.action, "not found"));
    const body = await this.#cluster.request(call);
    return call.action.verb === "list" ? this.#listed(call, body as { items: RawObject[] | null }) : body;
  }

  #listed({ path, query = {}, action }: Call, list: { items: RawObject[] | null }) {
    const everywhere = (each: string) =>
      action.namespace ? each : each.replace(/\/namespaces\/[^/]+(?=\/[^/]+$)/, "");
    const written = [...this.#written].filter(([each]) => everywhere(parentOf(each)) === path);
    const isWritten = ({ metadata: { name, namespace } }: RawObject) => {
      const home = namespace && !action.namespace ? path.replace(/\/[^/]+$/, `/namespaces/${namespace}$&`) : path;
      return this.#written.has(`${home}/${encodeURIComponent(name)}`);
    };
    const labels = (query.labelSelector && parseSelector(query.labelSelector)) || [];
    const isWanted = (object: RawObject) =>
      matchesSelector(labels, object.metadata.labels) && matchesFields(query.fieldSelector, object);
    const simulated = query.continue ? [] : written.flatMap(([, state]) => state.simulated ?? []).filter(isWanted);
    const items = [...(list.items ?? []).filter((item) => !isWritten(item)), ...simulated];
    const keyOf = ({ metadata }: RawObject) => `${metadata.namespace}/${metadata.name}`;
    return { ...list, items: items.sort((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1)) };
  }

  /** Resolves to the object as this write would leave it. */
  async #write(call: Call, { real, simulated }: Written): Promise<RawObject | undefined> {
    const isApply = call.method === "PATCH" && call.contentType !== MERGE_PATCH;
    if (!simulated) {
      if (call.method !== "POST" && !isApply) throw new ApiError(404, call.action, "not found");
      return this.#create(call);
    }
    if (call.method === "POST") throw new ApiError(409, call.action, "already exists");
    if (call.method === "DELETE") {
      if (real) await this.#send({ ...call, body: { dryRun: ["All"] } });
      return withMetadata(simulated, {
        deletionTimestamp: simulated.metadata.deletionTimestamp ?? new Date().toISOString(),
      });
    }
    if (simulated === real) return this.#send(call);
    const body = call.body as RawObject;
    const next = isApply
      ? await this.#applied(call, simulated, real)
      : call.method === "PUT"
        ? withMetadata(body, { ...simulated.metadata, ...body.metadata })
        : patched(simulated, body);
    return real ? this.#judged(call, real, next) : next;
  }

  /** Every write is sent from here. A delete reads its options only from the body, so `dryRun` is set there too. */
  async #send(call: Call): Promise<RawObject> {
    const body = call.method === "DELETE" ? { ...(call.body as object), dryRun: ["All"] } : call.body;
    return (await this.#cluster.request({ ...call, body, query: { ...call.query, dryRun: "All" } })) as RawObject;
  }

  async #create(call: Call): Promise<RawObject> {
    const { namespace } = call.action;
    const isReplacement = this.#written.has(objectPathOf(call));
    const created = await (isReplacement ? this.#underAnotherName(call) : this.#send(call)).catch((error: unknown) => {
      // Before a takeover, the operator's own namespace may not exist yet.
      const isToCome = namespace === this.#operatorNamespace || this.#written.has(`/api/v1/namespaces/${namespace}`);
      if (!hasCode(error, 404) || !isToCome) throw error;
      return withMetadata(call.body as RawObject, { uid: randomUUID(), creationTimestamp: new Date().toISOString() });
    });
    return withMetadata(created, { resourceVersion: "1" });
  }

  /** The result of creating an object whose name is still taken, because its deletion was only a dry run. */
  async #underAnotherName(call: Call): Promise<RawObject> {
    const body = call.body as RawObject;
    const name = `x${randomBytes(8).toString("hex")}`;
    const path = call.method === "POST" ? call.path : `${parentOf(call.path)}/${name}`;
    const renamed = withMetadata(body, { name, uid: undefined, resourceVersion: undefined });
    const created = await this.#send({ ...call, path, body: renamed });
    return parseJson(stringifyJson(created).replaceAll(name, body.metadata.name)) as RawObject;
  }

  /**
   * An apply that follows another write, as in an adoption, where the first write hands us the previous operator's
   * fields. The server says which fields the apply sets; those that were ours and no longer are go, as they would there.
   */
  async #applied(call: Call, simulated: RawObject, real: RawObject | undefined): Promise<RawObject> {
    const source = (real && (await unless([422], this.#send(call)))) || (await this.#underAnotherName(call));
    const isOurs = ({ manager, operation, subresource }: ManagedFields) =>
      manager === call.query?.fieldManager && operation === "Apply" && !subresource;
    const { managedFields = [] } = simulated.metadata;
    const now = source.metadata.managedFields?.find(isOurs) ?? {};
    const entries = [...managedFields.filter((entry) => !isOurs(entry)), now];
    const copied = copyFields(simulated, source, now.fieldsV1 ?? { "f:kind": {} });
    const pruned = prune(
      copied,
      managedFields.find(isOurs)?.fieldsV1 ?? {},
      entries.map(({ fieldsV1 = {} }) => fieldsV1),
    );
    return withMetadata(pruned as RawObject, { managedFields: entries });
  }

  /** Has the server check and default the sum of all writes so far, as one patch of the real object. */
  async #judged(call: Call, real: RawObject, next: RawObject): Promise<RawObject> {
    const { managedFields, resourceVersion } = next.metadata;
    const partOf = (object: RawObject): JsonObject =>
      isStatusCall(call)
        ? { status: object.status }
        : {
            ...withMetadata(object, { managedFields: undefined, resourceVersion: undefined, generation: undefined }),
            status: undefined,
          };
    const body = mergePatchFor({ all: parseJson(stringifyJson(partOf(real))) }, { all: partOf(next) })?.all ?? {};
    const query = { fieldManager: call.query?.fieldManager };
    const judged = await this.#send({ ...call, method: "PATCH", contentType: MERGE_PATCH, query, body });
    if (isStatusCall(call)) return { ...next, status: judged.status };
    return { ...withMetadata(judged, { managedFields, resourceVersion }), ...(next.status && { status: next.status }) };
  }
}
