// The client's Admin class is not used: it cannot delete by id or list reassignments, and it merges concurrent
// createPartitions calls for different topics into one.
import * as kafka from "@platformatic/kafka";
import type { Connections } from "./connections.ts";
import { KafkaFailure, unless } from "./failure.ts";
import { type ConfigChange, describeChanges, type LiveTopic, type Override } from "./plan.ts";

const { TOPIC } = kafka.ConfigResourceTypes;
const { SET, DELETE } = kafka.IncrementalAlterConfigOperationTypes;
const { BOOLEAN, INT, SHORT, LONG, DOUBLE, LIST } = kafka.ConfigTypes;

const TYPES: Readonly<Record<number, Override["type"]>> = {
  [BOOLEAN]: "boolean",
  [INT]: "number",
  [SHORT]: "number",
  [LONG]: "number",
  [DOUBLE]: "number",
  [LIST]: "list",
};
const BROKER_DEFAULT = -1;
const CONTROLLER_MS = 8000;

/** As Kafka's tools and Strimzi print it. */
function printedId(uuid: string): string {
  return Buffer.from(uuid.replaceAll("-", ""), "hex").toString("base64url");
}

function wireId(printed: string): string {
  const hex = Buffer.from(printed, "base64url").toString("hex");
  return hex.replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

export interface NewTopic {
  partitions: number | undefined;
  replicas: number | undefined;
  config: ReadonlyMap<string, string>;
}

/** One topic of one cluster, for one run. Every method rejects with a KafkaFailure. */
export class TopicAdmin {
  /** For messages, as "topic orders in cluster main". */
  readonly title: string;
  readonly #connections: Connections;
  readonly #name: string;
  readonly #signal: AbortSignal;

  constructor(connections: Connections, cluster: string, name: string, signal: AbortSignal) {
    this.title = `topic ${name} in cluster ${cluster}`;
    this.#connections = connections;
    this.#name = name;
    this.#signal = signal;
  }

  /** Undefined if there is no such topic. */
  async id(): Promise<string | undefined> {
    const topic = await this.#metadata();
    return topic && printedId(topic.topicId);
  }

  /** Undefined if there is no such topic. Reassignments are looked up only where `mayBeReassigning` says so. */
  async describe(mayBeReassigning: (topic: LiveTopic) => boolean): Promise<LiveTopic | undefined> {
    const topic = await this.#metadata();
    if (!topic) return undefined;
    const partitions = topic.partitions.toSorted((a, b) => a.partitionIndex - b.partitionIndex);
    const live = {
      id: printedId(topic.topicId),
      isInternal: topic.isInternal,
      replicas: partitions.map(({ replicaNodes }) => replicaNodes.length),
      isReassigning: false,
      config: await this.#overrides(),
    };
    return mayBeReassigning(live) ? this.#withReassignments(live) : live;
  }

  /** Resolves to the new topic's id. */
  async create({ partitions = BROKER_DEFAULT, replicas = BROKER_DEFAULT, config }: NewTopic): Promise<string> {
    const topic = {
      name: this.#name,
      numPartitions: partitions,
      replicationFactor: replicas,
      assignments: [],
      configs: [...config].map(([name, value]) => ({ name, value })),
    };
    const { topics } = await this.#request("toController", "create", (to) =>
      kafka.createTopicsV7.api.async(to, [topic], CONTROLLER_MS, false),
    );
    return printedId(topics[0]?.topicId ?? "");
  }

  /**
   * A broker's metadata can lag behind a new topic. A validate-only create asks the controller, and fails if it exists.
   */
  async confirmAbsent(): Promise<undefined> {
    const topic = { name: this.#name, numPartitions: 1, replicationFactor: 1, assignments: [], configs: [] };
    await this.#request("toController", "look for", (to) =>
      kafka.createTopicsV7.api.async(to, [topic], CONTROLLER_MS, true),
    ).catch((error: KafkaFailure) => {
      if (error.category !== "refused") throw error;
    });
  }

  async alter(changes: readonly ConfigChange[]): Promise<void> {
    const configs = changes.map(({ key: name, to: value }) =>
      value === undefined ? { name, configOperation: DELETE } : { name, configOperation: SET, value },
    );
    const resource = { resourceType: TOPIC, resourceName: this.#name, configs };
    await this.#request("toController", `change ${describeChanges(changes)} on`, (to) =>
      kafka.incrementalAlterConfigsV1.api.async(to, [resource], false),
    );
  }

  async grow(from: number, count: number): Promise<void> {
    await this.#request("toController", `go from ${from} to ${count} partitions on`, (to) =>
      kafka.createPartitionsV3.api.async(to, [{ name: this.#name, count, assignments: null }], CONTROLLER_MS, false),
    );
  }

  /** Deletes by id, so that a topic re-created under the same name is not deleted. */
  async delete(id: string): Promise<void> {
    const deletion = this.#request("toController", "delete", (to) =>
      kafka.deleteTopicsV6.api.async(to, [{ name: null, topicId: wireId(id) }], CONTROLLER_MS),
    );
    await unless(["UNKNOWN_TOPIC_ID"], deletion);
  }

  async #metadata() {
    const reading = this.#request("toAny", "read", (to) =>
      kafka.metadataV12.api.async(to, [this.#name], false, false).catch((error: unknown) => {
        // A partition without a leader is an error to the client, but its topic can be managed all the same.
        const { response } = error as { response?: kafka.metadataV12.MetadataResponse };
        if (response?.topics[0]?.errorCode === 0) return response;
        throw error;
      }),
    );
    return (await unless(["UNKNOWN_TOPIC_OR_PARTITION"], reading))?.topics[0];
  }

  async #overrides(): Promise<Map<string, Override>> {
    const { results } = await this.#request("toAny", "read the config of", (to) =>
      kafka.describeConfigsV4.api.async(to, [{ resourceType: TOPIC, resourceName: this.#name }], false, false),
    );
    return new Map(
      results
        .flatMap(({ configs }) => configs)
        .filter(({ configSource }) => configSource === kafka.ConfigSources.DYNAMIC_TOPIC_CONFIG)
        .map(({ name, value, configType }) => [name, { value: value ?? "", type: TYPES[configType] ?? "text" }]),
    );
  }

  async #withReassignments(live: LiveTopic): Promise<LiveTopic> {
    const topic = { name: this.#name, partitionIndexes: [...live.replicas.keys()] };
    const listing = this.#request("toController", "list the reassignments of", (to) =>
      kafka.listPartitionReassignmentsV0.api.async(to, CONTROLLER_MS, [topic]),
    );
    const listed = await unless(["CLUSTER_AUTHORIZATION_FAILED"], listing);
    // Without permission to list reassignments, assume that one is running, so that throttles are kept.
    if (!listed) return { ...live, isReassigning: true };
    const moving = listed.topics.flatMap(({ partitions }) => partitions);
    const replicas = [...live.replicas];
    for (const each of moving) replicas[each.partitionIndex] = each.replicas.length - each.removingReplicas.length;
    return { ...live, replicas, isReassigning: moving.length > 0 };
  }

  #request<T>(route: "toAny" | "toController", verb: string, send: (to: kafka.Connection) => Promise<T>): Promise<T> {
    return this.#connections[route](this.#signal, send).catch((error: unknown) => {
      throw new KafkaFailure(`${verb} ${this.title}`, error);
    });
  }
}
