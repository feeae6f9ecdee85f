import { ChangeMessageVisibilityCommand, type SQSClient } from "@aws-sdk/client-sqs";
import pMap from "p-map";
import { CANARY_CONTROLLER } from "../../model/canary.ts";
import { formatKey } from "../../model/key.ts";
import type { Operator } from "../../model/operator.ts";
import { describeError, truncate } from "../../model/text.ts";
import { workEntry } from "../../queue/entries.ts";
import { parseMessage } from "../../queue/message.ts";
import { takePulses } from "../../queue/pulse.ts";
import { openEnvelope } from "../../queue/sender.ts";
import { type Entry, Queue, type SqsRecord } from "../../queue/sqs.ts";
import type { ClusterFlags } from "../cluster/flags.ts";
import { requireOperators, theOperator } from "../cluster/operators.ts";
import { inspectQueue, queueUrlsOf, sqsFor, unknownQueue } from "../cluster/queues.ts";
import { PARALLEL, type Session } from "../cluster/session.ts";
import { count, paint, progress, show, table, warn } from "../cluster/terminal.ts";

export interface RedriveFlags extends ClusterFlags {
  dryRun?: boolean;
  discard?: boolean;
}

interface DeadLetter {
  queue: string;
  /** The key, the start of a body that holds none, or the id of a consumer's message. */
  message: string;
  /** Why the message would fail again. */
  problem?: string | undefined;
  action: "redriven" | "discarded" | "kept";
}

interface Reading extends Pick<DeadLetter, "message" | "problem"> {
  /** What to send in its place. */
  entry?: Entry;
  isObsolete?: boolean;
}

/** Where a dead-letter queue's messages go, and in what form. */
interface Route {
  read(record: SqsRecord): Reading;
  to: Queue;
}

const NOT_OURS = "it is not a message of ours";

/** The body is users' data, so it is not shown. */
function readForConsumer({ messageId, body }: SqsRecord): Reading {
  const message = `${messageId} (${Buffer.byteLength(body)} bytes)`;
  try {
    openEnvelope(body);
    return { message, entry: { MessageBody: body } };
  } catch {
    return { message, problem: NOT_OURS };
  }
}

function readKey({ controllers }: Operator, record: SqsRecord): Reading {
  const { body } = record;
  // A redriven pulse would make a dead relay look alive.
  if (takePulses({ Records: [record] }).pulses.length > 0) return { message: "a pulse of the relay", isObsolete: true };
  const key = parseMessage(body)?.key;
  if (!key) return { message: truncate(body, 80), problem: NOT_OURS };
  const isTaken =
    key.controller === CANARY_CONTROLLER ||
    controllers.some(({ name, kind }) => name === key.controller && kind.namespaced === (key.namespace !== undefined));
  return isTaken
    ? { message: formatKey(key), entry: workEntry({ key, attempt: 0 }) }
    : { message: formatKey(key), problem: "no controller takes this key" };
}

async function drain(sqs: SQSClient, from: { queue: string; url: string }, { read, to }: Route, flags: RedriveFlags) {
  const dead = new Queue(sqs, from.url);
  const letters: DeadLetter[] = [];
  const kept = new Map<string, SqsRecord>();
  const began = Date.now();
  try {
    for (;;) {
      progress(`Read ${letters.length} dead letters of the ${from.queue} queue`);
      const received = await dead.receive(1);
      const unread = received.filter(({ messageId }) => !kept.has(messageId));
      // A consumer may dead-letter a message again at once, which must not cause an endless loop.
      const fresh = unread
        .filter(({ attributes }) => !(Number(attributes.SentTimestamp) > began))
        .map((record) => ({ record, ...read(record) }));
      for (const record of received) kept.set(record.messageId, record);
      if (unread.length === 0) return letters;
      for (const { message, problem, entry, isObsolete } of fresh) {
        letters.push({
          queue: from.queue,
          message,
          problem,
          action: entry ? "redriven" : flags.discard || isObsolete ? "discarded" : "kept",
        });
      }
      if (flags.dryRun) continue;
      // One by one, since a consumer's message may fill a whole batch.
      const failures = await pMap(fresh, ({ entry }) => to.send(entry ? [entry] : []), PARALLEL);
      // Deleted only after the send, so that a failure duplicates a message and never loses one.
      const done = fresh
        .filter(({ entry, isObsolete }, at) => (entry ? failures[at]?.size === 0 : isObsolete || flags.discard))
        .map(({ record }) => record);
      await dead.delete(done);
      for (const { messageId } of done) kept.delete(messageId);
      const [error] = failures.flatMap((each) => [...each.values()]);
      if (error) throw error;
    }
  } finally {
    const putBack = ({ receiptHandle: ReceiptHandle }: SqsRecord) =>
      sqs.send(new ChangeMessageVisibilityCommand({ QueueUrl: from.url, ReceiptHandle, VisibilityTimeout: 0 }));
    // One that cannot be put back reappears after the queue's visibility timeout.
    await pMap(kept.values(), (record) => putBack(record).catch(() => {}), PARALLEL);
  }
}

function formatLetters({ items, dryRun, unseen }: { items: DeadLetter[]; dryRun: boolean; unseen: number }): string[] {
  if (items.length + unseen === 0) return ["There are no dead letters."];
  const would = dryRun ? "would be " : "";
  const rows = items.map(({ queue, message, action, problem }) => [
    queue,
    message,
    `${would}${action}${problem ? `: ${problem}` : ""}`,
  ]);
  const totals = [...Map.groupBy(items, ({ action }) => action)].map(
    ([action, some]) => `${some.length} ${would}${action}`,
  );
  return [
    ...table([["QUEUE", "MESSAGE", "RESULT"].map((title) => paint("bold", title)), ...rows]),
    "",
    `${count(items.length, "dead letter")}: ${totals.join(", ") || "none read"}.`,
    ...(unseen > 0
      ? [`About ${unseen} more could not be read yet: SQS hides a key's later messages behind its first.`]
      : []),
    ...(items.some(({ action }) => action === "kept")
      ? ["Those kept would only come back. --discard deletes them."]
      : []),
  ];
}

/** Only a failure of the work queue stops the command. A failure of another is reported, and the rest go on. */
async function deadLettersOf(sqs: SQSClient, name: string, url: string | undefined): Promise<string | undefined> {
  if (!url) {
    const { message, fix } = unknownQueue(name);
    warn(`${message} ${fix}`);
    return undefined;
  }
  try {
    const { deadLetterUrl } = await inspectQueue(sqs, url);
    if (!deadLetterUrl) warn(`The ${name} queue has no dead-letter queue.`);
    return deadLetterUrl;
  } catch (error) {
    if (name === "work") throw error;
    warn(`The ${name} queue is left out. ${describeError(error)}`);
    process.exitCode = 1;
    return undefined;
  }
}

export async function redrive(session: Session, flags: RedriveFlags): Promise<void> {
  const installed = theOperator(session, await requireOperators(session));
  const urls = queueUrlsOf(installed);
  if (!urls.work) throw new Error(`${installed.operator.name} runs standalone, so it has no dead letters.`);
  const sqs = sqsFor(session, urls.work);
  // A timer's key goes to the work queue too: the run that follows asks for its timer again.
  const keys: Route = { read: (record) => readKey(installed.operator, record), to: new Queue(sqs, urls.work) };
  const result = { items: [] as DeadLetter[], dryRun: flags.dryRun ?? false, unseen: 0 };
  try {
    for (const [queue, source] of Object.entries(urls)) {
      const url = await deadLettersOf(sqs, queue, source);
      if (!source || !url) continue;
      const route = installed.queues?.includes(queue) ? { read: readForConsumer, to: new Queue(sqs, source) } : keys;
      const { waiting, inFlight } = await inspectQueue(sqs, url);
      const letters = await drain(sqs, { queue, url }, route, flags);
      result.items = result.items.concat(letters);
      result.unseen += Math.max(0, waiting + inFlight - letters.length);
    }
  } finally {
    sqs.destroy();
  }
  progress();
  show(flags, result, formatLetters);
}
