import { freeForm, kind } from "levelset";
import * as z from "zod";

export const CLUSTER_LABEL = "strimzi.io/cluster";
export const FINALIZER = "strimzi.io/topic-operator";
export const MANAGED_ANNOTATION = "strimzi.io/managed";
/** Overrides a refused adoption. Its value is the id of the topic to adopt, or "new" to create one. */
export const ACCEPT_ANNOTATION = "levelset.dev/accept-topic-id";

function isScalar(value: unknown): boolean {
  return ["string", "number", "bigint", "boolean"].includes(typeof value);
}

/** A longer string makes the broker close the connection, which other topics share. */
const MAX_STRING_BYTES = 32_767;

function faultOf(key: string, value: unknown): string | undefined {
  if (!(Array.isArray(value) ? value.every(isScalar) : isScalar(value))) {
    return "expected a string, a number, a boolean or a list of those. Write dotted keys on one line";
  }
  const bytes = Math.max(Buffer.byteLength(key), Buffer.byteLength(String(value)));
  return bytes > MAX_STRING_BYTES ? `has ${bytes} bytes, and Kafka takes at most ${MAX_STRING_BYTES}` : undefined;
}

export const KafkaTopic = kind("kafka.strimzi.io/v1", "KafkaTopic", {
  description: "A topic in a Kafka cluster.",
  alsoServes: ["v1beta2"],
  shortNames: ["kt"],
  categories: ["strimzi"],
  kstatus: false,
  // Strimzi skips an object without a spec. Taken as empty, it would strip its topic's config.
  specRequired: true,
  spec: z.strictObject({
    topicName: z.string().optional().describe("The topic's name in Kafka, if it differs from metadata.name."),
    partitions: z.int32().min(1).optional().describe("It can only grow. If absent, the broker chooses."),
    replicas: z.int().min(1).max(32767).optional().describe("It cannot change. If absent, the broker chooses."),
    config: freeForm().optional().describe("The topic's own settings. Those not listed here are removed from it."),
  }),
  status: z.object({
    topicName: z.string().describe("The topic that this object created or adopted."),
    topicId: z.string().describe("Kafka's id of that topic. No topic with another id is ever deleted."),
  }),
  conditions: { Unmanaged: "informational", Warning: "informational" },
  selectableFields: ["spec.topicName", "status.topicName"],
  columns: [
    { name: "Cluster", jsonPath: ".metadata.labels.strimzi\\.io/cluster" },
    { name: "Partitions", jsonPath: ".spec.partitions", type: "integer" },
    { name: "Replication factor", jsonPath: ".spec.replicas", type: "integer" },
  ],
  validate: ({ spec }) =>
    Object.entries(spec.config ?? {}).flatMap(([key, value]) => {
      const message = faultOf(key, value);
      return message ? [{ path: `spec.config[${JSON.stringify(key)}]`, message }] : [];
    }),
});
