import type * as z from "zod";
import type { Logger } from "./context.ts";
import type { Kind, Stored } from "./kind.ts";
import { requireLabel } from "./names.ts";
import type { Seconds } from "./object.ts";

/** A standard SQS queue of the operator's own: at least once, in no order. Make one with `queue`. */
export interface MessageQueue<Message = unknown, Name extends string = string> {
  readonly name: Name;
  readonly message: z.ZodType<Message>;
}

/** What an endpoint or a consumer works with. It lasts as long as the process, and cannot change the cluster. */
export interface HandlerContext<
  Reads extends Kind = Kind,
  Sends extends MessageQueue = MessageQueue,
  Settings = unknown,
> {
  readonly settings: Settings;
  readonly log: Logger;
  /** A live read. Namespaces that the operator does not handle look empty. */
  get<K extends Reads>(kind: K, name: string, namespace?: string): Promise<Stored<K> | undefined>;
  list<K extends Reads>(kind: K, namespace?: string): Promise<Stored<K>[]>;
  /**
   * Resolves once SQS has the message, which takes up to 1 MiB as JSON. A delay is rounded up to whole seconds.
   * When one `tenant`'s messages crowd the queue, SQS hands out the others' first.
   * With `deadLetter`, a consumer puts it straight into the queue's dead-letter queue, for `levelset redrive`.
   */
  send<Q extends Sends>(
    queue: Q,
    message: z.output<Q["message"]>,
    options?: { delay?: Seconds; tenant?: string; deadLetter?: boolean },
  ): Promise<void>;
}

export interface Handler<Handle = unknown> {
  readonly name: string;
  readonly reads: readonly Kind[];
  readonly sends: readonly MessageQueue[];
  readonly settings?: z.ZodObject | undefined;
  start(ctx: HandlerContext): Handle | Promise<Handle>;
}

type Respond = (request: Request) => Response | Promise<Response>;
type Consume<Message> = (message: Message, signal: AbortSignal) => Promise<void> | void;

export type Endpoint = Handler<Respond>;

export interface Consumer extends Handler<Consume<unknown>> {
  readonly queue: MessageQueue;
  readonly timeout: Seconds;
}

export interface HandlerOptions<Reads extends Kind, Sends extends MessageQueue, Settings extends z.ZodObject, Handle> {
  /** The kinds that it may read. They yield its RBAC. */
  reads?: readonly Reads[];
  /** The queues that it may send to. They yield its IAM role. */
  sends?: readonly Sends[];
  /** Environment variables, checked when it starts and given as `ctx.settings`. */
  settings?: Settings;
  /** Runs once in each process that hosts it, and nowhere else. Import heavy modules here, to keep reconciles light. */
  start(ctx: NoInfer<HandlerContext<Reads, Sends, z.output<Settings>>>): Handle | Promise<Handle>;
}

type NoSettings = z.ZodObject<Record<never, never>>;

/** With the operator's name, it must fit those of Lambda functions, roles and a Service's port. */
const LONGEST_NAME = 15;
/** Levelset's own functions, queues and ports. */
const RESERVED = ["admission", "functions", "http", "metrics", "reconcile", "relay", "serve", "timer", "work"];

function requireName(what: string, name: string): void {
  requireLabel(`${what}'s name`, name, LONGEST_NAME);
  if (RESERVED.includes(name) || name.endsWith("-dead"))
    throw new Error(`${what} cannot be named ${name}: Levelset uses that name itself.`);
}

/**
 * Declares a queue, which needs exactly one `consumer`. Messages outlive a release, so change the schema with care.
 *
 * @example
 * const builds = queue("builds", z.object({ site: z.string() }));
 */
export function queue<const Name extends string, Message>(
  name: Name,
  message: z.ZodType<Message>,
): MessageQueue<Message, Name> {
  requireName("A queue", name);
  return { name, message };
}

/**
 * Handles a queue's messages, many at once. One whose handler throws or outlasts `timeout` comes back later, and in
 * the end goes to the queue's dead-letter queue.
 *
 * @example
 * const builder = consumer(builds, { start: (ctx) => async ({ site }) => ctx.log.info(`Building ${site}.`) });
 */
export function consumer<
  Message,
  Reads extends Kind = never,
  Sends extends MessageQueue = never,
  Settings extends z.ZodObject = NoSettings,
>(
  from: MessageQueue<Message>,
  options: HandlerOptions<Reads, Sends, Settings, Consume<NoInfer<Message>>> & {
    /** For one message. 25 by default. */
    timeout?: Seconds;
  },
): Consumer {
  const { reads = [], sends = [], settings, start, timeout = 25 } = options;
  if (!(timeout >= 1 && timeout <= 840))
    throw new Error(`Consumer ${from.name}: timeout takes 1 to 840 seconds. Got ${timeout}.`);
  return { name: from.name, queue: from, reads, sends, settings, timeout, start: start as Consumer["start"] };
}

/**
 * Answers HTTP requests. Controllers and consumers find it in the variable `LEVELSET_<NAME>_URL`.
 *
 * @example
 * const hooks = endpoint("hooks", {
 *   sends: [builds],
 *   start: (ctx) => new Hono().post("/:site", (c) => ctx.send(builds, c.req.param()).then(() => c.body(null, 202))).fetch,
 * });
 */
export function endpoint<
  Reads extends Kind = never,
  Sends extends MessageQueue = never,
  Settings extends z.ZodObject = NoSettings,
>(name: string, options: HandlerOptions<Reads, Sends, Settings, Respond>): Endpoint {
  requireName("An endpoint", name);
  const { reads = [], sends = [], settings, start } = options;
  return { name, reads, sends, settings, start: start as Endpoint["start"] };
}

export interface Handlers {
  readonly endpoints?: readonly Endpoint[];
  readonly consumers?: readonly Consumer[];
}

export function handlersOf({ endpoints = [], consumers = [] }: Handlers): Handler[] {
  return [...endpoints, ...consumers];
}

export function requireValidHandlers(handlers: Handlers): void {
  for (const [name, sameName] of Map.groupBy(handlersOf(handlers), (each) => each.name)) {
    if (sameName.length > 1) throw new Error(`Two endpoints or consumers are named ${name}. Rename or remove one.`);
  }
  for (const { name, sends } of handlersOf(handlers)) {
    const unread = sends.find((each) => !handlers.consumers?.some((consumer) => consumer.name === each.name));
    if (unread) throw new Error(`${name} sends to the queue ${unread.name}, which has no consumer. Add one.`);
  }
}

/** The environment variable that holds a queue's URL, or an endpoint's URL or port. Deployments depend on these. */
export function variableOf({ name }: { name: string }, what: "QUEUE_URL" | "URL" | "PORT"): string {
  return `LEVELSET_${name.toUpperCase().replaceAll("-", "_")}_${what}`;
}

/** Where `levelset serve` listens for an endpoint, unless its variable says otherwise. */
export function defaultPortOf({ endpoints = [] }: Handlers, endpoint: Endpoint): number {
  return 8081 + endpoints.indexOf(endpoint);
}
