import {
  type CustomResourceDefinition,
  type FinalizeContext,
  foreignKind,
  type ReconcileContext,
  type Secret,
  type Uses,
} from "levelset";
import type * as z from "zod";
import { KafkaTopic } from "./kind.ts";
import type { settings } from "./settings.ts";
import type { Kafka } from "./strimzi.ts";

/** A KafkaTopic whose spec is as stored, valid or not. */
export const UndecodedTopic = foreignKind<{ spec?: { topicName?: string } }, "KafkaTopic">(
  KafkaTopic.apiVersion,
  "KafkaTopic",
);

type Reads = typeof Secret | typeof UndecodedTopic | typeof CustomResourceDefinition | typeof Kafka;
type Declared = Uses<typeof KafkaTopic, Reads, never, never, z.output<typeof settings>>;

export type TopicReconcileContext = ReconcileContext<Declared>;
export type TopicFinalizeContext = FinalizeContext<Declared>;
