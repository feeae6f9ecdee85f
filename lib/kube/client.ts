import type { IncomingMessage } from "node:http";
import { groupOf, type Resource } from "../model/kind.ts";
import { isObjectName } from "../model/names.ts";
import type { Labels, Metadata, RawObject, Seconds } from "../model/object.ts";
import { unless } from "./errors.ts";
import type { Call, Transport } from "./transport.ts";

export interface Address {
  namespace?: string | undefined;
  name: string;
}

export interface ListQuery {
  /** All namespaces when absent. */
  namespace?: string | undefined;
  labels?: Labels | undefined;
  fields?: Labels | undefined;
  /** Served from the API server's cache, which is far cheaper. "0" takes any age; others must be of the same kind. */
  notOlderThan?: string | undefined;
  metadataOnly?: boolean;
  /** In one page, for a list whose continue token has expired: it would expire again. */
  isWhole?: boolean;
}

export interface Page {
  items: RawObject[];
  resourceVersion: string;
}

interface ListBody {
  items: RawObject[] | null;
  metadata: { resourceVersion: string; continue?: string };
}

const PAGE_SIZE = "500";
const LIST_TIMEOUT_MS = 60_000;
/** How long after its own timeout a watch may stay silent before we drop the connection. */
const WATCH_SLACK: Seconds = 5;
/** An aggregated API server may know only whole objects. */
const metadataAs = (kind: string) => `application/json;as=${kind};g=meta.k8s.io;v=v1,application/json`;

const API_VERSION = /^([a-z0-9][a-z0-9.-]{0,252}\/)?[a-z0-9][a-z0-9-]{0,62}$/;

/** Whether a user's reference could name a kind at all. */
export function isTypeName({ apiVersion, kind }: { apiVersion: string; kind: string }): boolean {
  return API_VERSION.test(apiVersion) && /^[A-Za-z][A-Za-z0-9-]{0,62}$/.test(kind);
}

function rootOf(apiVersion: string): string {
  return apiVersion.includes("/") ? `/apis/${apiVersion}` : `/api/${apiVersion}`;
}

function segment(name: string): string {
  if (!isObjectName(name)) throw new Error(`${JSON.stringify(name)} cannot be the name of an object.`);
  return encodeURIComponent(name);
}

function labelSelector(labels: Labels): string {
  const pairs = Object.entries(labels).map(([key, value]) => {
    // Label selectors have no escapes, so text that is not a label could add terms of its own.
    if (!/^[\w./-]+$/.test(key) || !/^[\w.-]*$/.test(value)) throw new Error(`${key}=${value} cannot be a label.`);
    return `${key}=${value}`;
  });
  return pairs.join(",");
}

function fieldSelector(fields: Labels): string {
  return Object.entries(fields)
    .map(([field, value]) => `${field}=${value.replace(/[\\,=]/g, "\\$&")}`)
    .join(",");
}

/** The API server's verbs, for any kind, in plain JSON. */
export class Client {
  readonly #transport: Transport;
  readonly #fieldManager: string;
  readonly #signal: AbortSignal | undefined;

  constructor(transport: Transport, fieldManager: string, signal?: AbortSignal) {
    this.#transport = transport;
    this.#fieldManager = fieldManager;
    this.#signal = signal;
  }

  /** The same client, whose calls all end when the signal aborts. */
  until(signal: AbortSignal): Client {
    return new Client(this.#transport, this.#fieldManager, signal);
  }

  /** The same client, whose writes are recorded under another field manager. */
  as(fieldManager: string): Client {
    return new Client(this.#transport, fieldManager, this.#signal);
  }

  /** Undefined if there is no such object, or no such kind. */
  async get(
    resource: Resource,
    at: Address,
    { metadataOnly, notOlderThan }: Pick<ListQuery, "metadataOnly" | "notOlderThan"> = {},
  ): Promise<RawObject | undefined> {
    if (!isObjectName(at.name)) return undefined;
    const call = this.#call("get", "GET", resource, at);
    if (metadataOnly) call.accept = metadataAs("PartialObjectMetadata");
    if (notOlderThan !== undefined) {
      call.query = { resourceVersion: notOlderThan };
      call.noRetryOn = 504;
    }
    return unless([404], this.#send(call));
  }

  async *pages(
    resource: Resource,
    { namespace, labels, fields, notOlderThan, metadataOnly, isWhole }: ListQuery,
  ): AsyncGenerator<Page> {
    let next: string | undefined;
    do {
      const list = await this.#send<ListBody>({
        ...this.#call("list", "GET", resource, { namespace }),
        ...(metadataOnly && { accept: metadataAs("PartialObjectMetadataList") }),
        timeoutMs: LIST_TIMEOUT_MS,
        query: {
          labelSelector: labels && labelSelector(labels),
          fieldSelector: fields && fieldSelector(fields),
          ...(notOlderThan === undefined
            ? { limit: isWhole ? undefined : PAGE_SIZE, continue: next }
            : { resourceVersion: notOlderThan, resourceVersionMatch: "NotOlderThan" }),
        },
      });
      // Items of built-in kinds come without their type.
      const type = { apiVersion: resource.apiVersion, kind: resource.kind };
      const items = (list.items ?? []).map((item) => Object.assign(item, type));
      yield { items, resourceVersion: list.metadata.resourceVersion };
      next = list.metadata.continue;
    } while (next);
  }

  async list(resource: Resource, query: ListQuery = {}): Promise<RawObject[]> {
    const collect = (isWhole: boolean) => Array.fromAsync(this.pages(resource, { ...query, isWhole }));
    const pages = (await unless([410], collect(false))) ?? (await collect(true));
    return pages.flatMap((page) => page.items);
  }

  /** The version that a list would have now. */
  async currentVersion(resource: Resource, namespace: string | undefined, fields?: Labels): Promise<string> {
    const { metadata } = await this.#send<ListBody>({
      ...this.#call("list", "GET", resource, { namespace }),
      accept: metadataAs("PartialObjectMetadataList"),
      query: { limit: "1", fieldSelector: fields && fieldSelector(fields) },
    });
    return metadata.resourceVersion;
  }

  /** Metadata events, one JSON line each, for at most `seconds`. */
  watch(
    resource: Resource,
    namespace: string | undefined,
    from: string,
    seconds: Seconds,
    fields?: Labels,
  ): Promise<IncomingMessage> {
    return this.#transport.stream({
      ...this.#call("watch", "GET", resource, { namespace }),
      accept: metadataAs("PartialObjectMetadata"),
      query: {
        watch: "true",
        resourceVersion: from,
        allowWatchBookmarks: "true",
        timeoutSeconds: String(seconds),
        fieldSelector: fields && fieldSelector(fields),
      },
      timeoutMs: (seconds + WATCH_SLACK) * 1000,
    });
  }

  create(resource: Resource, object: { metadata: Partial<Metadata> }): Promise<RawObject> {
    const call = this.#call("create", "POST", resource, { namespace: object.metadata.namespace });
    return this.#write(call, { apiVersion: resource.apiVersion, kind: resource.kind, ...object });
  }

  replace(resource: Resource, object: { metadata: Partial<Metadata> & Address }): Promise<RawObject> {
    const call = this.#call("update", "PUT", resource, object.metadata);
    return this.#write(call, { apiVersion: resource.apiVersion, kind: resource.kind, ...object });
  }

  /** Server-side apply, taking over the fields that it names. */
  apply(resource: Resource, object: { metadata: Partial<Metadata> & Address }): Promise<RawObject> {
    const call = this.#call("patch", "PATCH", resource, object.metadata);
    return this.#write(
      { ...call, contentType: "application/apply-patch+yaml", query: { force: "true" } },
      { apiVersion: resource.apiVersion, kind: resource.kind, ...object },
    );
  }

  mergePatch(resource: Resource, at: Address, patch: object, subresource?: string): Promise<RawObject> {
    const call = this.#call("patch", "PATCH", resource, at, subresource);
    // The default parses the object a second time, for warnings that nobody reads.
    const query = { fieldValidation: "Ignore" };
    return this.#write({ ...call, contentType: "application/merge-patch+json", query }, patch);
  }

  /** Deletes in the background. An object that is gone, or no longer has this uid or version, is left be. */
  async delete(resource: Resource, at: Address & { uid?: string }, resourceVersion?: string): Promise<void> {
    const body = { propagationPolicy: "Background", preconditions: { uid: at.uid, resourceVersion } };
    await unless([404, 409], this.#send({ ...this.#call("delete", "DELETE", resource, at), body }));
  }

  /** Undefined if the cluster does not serve that kind. */
  async discover(type: { apiVersion: string; kind: string }): Promise<Resource | undefined> {
    if (!isTypeName(type)) return undefined;
    const { apiVersion, kind } = type;
    const action = { verb: "discover", resource: apiVersion };
    const call = { action, method: "GET", path: rootOf(apiVersion), signal: this.#signal } as const;
    const served = await unless(
      [404],
      this.#send<{ resources?: { name: string; kind: string; namespaced: boolean }[] }>(call),
    );
    const found = served?.resources?.find((each) => each.kind === kind && !each.name.includes("/"));
    return found && { apiVersion, kind, group: groupOf(apiVersion), plural: found.name, namespaced: found.namespaced };
  }

  #call(verb: string, method: Call["method"], resource: Resource, at: Partial<Address>, subresource?: string): Call {
    const namespace = resource.namespaced ? at.namespace : undefined;
    const suffix = subresource ? `/${subresource}` : "";
    const within = namespace === undefined ? "" : `/namespaces/${segment(namespace)}`;
    const item = at.name === undefined ? "" : `/${segment(at.name)}${suffix}`;
    const name = resource.group ? `${resource.plural}.${resource.group}` : resource.plural;
    return {
      action: { verb, resource: name + suffix, namespace },
      method,
      path: `${rootOf(resource.apiVersion)}${within}/${resource.plural}${item}`,
      signal: this.#signal,
    };
  }

  #write(call: Call, body: object): Promise<RawObject> {
    return this.#send({ ...call, body, query: { ...call.query, fieldManager: this.#fieldManager } });
  }

  async #send<Body = RawObject>(call: Call): Promise<Body> {
    this.#signal?.throwIfAborted();
    return (await this.#transport.request(call)) as Body;
  }
}
