import { GetQueueAttributesCommand, SQSClient } from "@aws-sdk/client-sqs";
import { variableOf } from "../../model/handlers.ts";
import type { Installed } from "./operators.ts";
import type { Session } from "./session.ts";

const isLoopback = (url: string) => ["127.0.0.1", "localhost", "[::1]"].includes(new URL(url).hostname);

const WORK_SUFFIX = "-work.fifo";

/**
 * The URLs of the work, timer and consumer queues. The Lease has no consumer queues, so their URLs follow from the
 * stack's naming.
 */
export function queueUrlsOf({
  workQueueUrl,
  timerQueueUrl,
  queues = [],
}: Installed): Record<string, string | undefined> {
  const given = (name: string) => process.env[variableOf({ name }, "QUEUE_URL")] || undefined;
  const besideWork = (name: string) =>
    workQueueUrl?.endsWith(WORK_SUFFIX) ? `${workQueueUrl.slice(0, -WORK_SUFFIX.length)}-${name}` : undefined;
  return {
    work: workQueueUrl,
    timer: timerQueueUrl ?? given("timer"),
    ...Object.fromEntries(queues.map((name) => [name, given(name) ?? besideWork(name)])),
  };
}

export const unknownQueue = (name: string) => ({
  message: `The relay does not know where the ${name} queue is.`,
  fix: `Set ${variableOf({ name }, "QUEUE_URL")} here.`,
});

/** A queue's URL comes from the cluster, so it never decides where the user's AWS credentials are sent. */
export function sqsFor({ server }: Session, queueUrl: string): SQSClient {
  const { origin, hostname } = new URL(queueUrl);
  const common = {
    useQueueUrlAsEndpoint: false,
    requestHandler: { connectionTimeout: 3000, requestTimeout: 15_000, throwOnRequestTimeout: true },
  };
  const [, region] = /^sqs(?:-fips)?\.([a-z0-9-]+)\.(?:amazonaws\.com(?:\.cn)?|api\.aws)$/.exec(hostname) ?? [];
  if (region) return new SQSClient({ ...common, region });
  if (isLoopback(queueUrl) && isLoopback(server)) {
    const credentials = { accessKeyId: "local", secretAccessKey: "local" };
    return new SQSClient({ ...common, endpoint: origin, region: "us-east-1", credentials });
  }
  if (process.env.AWS_ENDPOINT_URL_SQS || process.env.AWS_ENDPOINT_URL) return new SQSClient(common);
  throw new Error(`The queue ${queueUrl} is not on AWS. Set AWS_ENDPOINT_URL_SQS to the address of its server.`);
}

export interface QueueState {
  waiting: number;
  inFlight: number;
  visibility: number;
  deadLetterUrl: string | undefined;
}

export async function inspectQueue(sqs: SQSClient, QueueUrl: string): Promise<QueueState> {
  const { Attributes = {} } = await sqs
    .send(new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ["All"] }))
    .catch((cause: unknown) => Promise.reject(new Error(`Cannot read the queue ${QueueUrl}`, { cause })));
  const arn: string | undefined = JSON.parse(Attributes.RedrivePolicy || "{}").deadLetterTargetArn;
  return {
    waiting: Number(Attributes.ApproximateNumberOfMessages),
    inFlight: Number(Attributes.ApproximateNumberOfMessagesNotVisible),
    visibility: Number(Attributes.VisibilityTimeout),
    // A dead-letter queue is in its source's account and region.
    deadLetterUrl: arn && new URL(arn.slice(arn.lastIndexOf(":") + 1), QueueUrl).href,
  };
}
