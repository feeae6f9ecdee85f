import { CANARY_CONTROLLER } from "../model/canary.ts";
import { type Controller, deadlineOf } from "../model/controller.ts";
import { type Key, parseKey } from "../model/key.ts";
import type { Seconds } from "../model/object.ts";
import type { Waiter } from "../model/semaphore.ts";
import { describeError } from "../model/text.ts";
import { causeOf, type Message } from "../queue/message.ts";
import type { Delivery } from "../queue/work-queue.ts";
import { GRACE, PUBLISH_WITHIN, type Report, reconcileKey } from "../reconcile/reconcile.ts";
import type { Runtime } from "../reconcile/runtime.ts";
import type { WatchCache } from "../reconcile/watch-cache.ts";
import { MOST_CRASHES, modeOf } from "../schedule/crashes.ts";
import { timersAfter } from "../schedule/follow-up.ts";
import { markersOf, type Task, tasksOf } from "../schedule/task.ts";
import type { WorkerRuntime } from "./runtime.ts";

// The steps that every host takes with a task. None rejects.

/** When a key that neither ran nor reached the relay is tried again. */
const TRY_AGAIN_MS = 3000;

export function controllerOf({ operator }: Runtime, key: Key): Controller | undefined {
  const controller = operator.controllers.find(({ name }) => name === key.controller);
  return controller?.kind.namespaced === (key.namespace !== undefined) ? controller : undefined;
}

/** From the start of a run with this deadline to its last write. */
export function longestRun(deadline: Seconds): Seconds {
  return deadline + GRACE + PUBLISH_WITHIN;
}

export function longestRunOf(runtime: Runtime, { message }: Pick<Task, "message">): Seconds {
  const controller = controllerOf(runtime, message.key);
  return longestRun(controller ? deadlineOf(controller, runtime.settings) : runtime.settings.deadline);
}

/** A key of no known controller is never acknowledged, so it reaches the dead-letter queue. */
export function sortDeliveries(runtime: Runtime, deliveries: readonly Delivery[]) {
  const { tasks = [], unknown = [] } = Object.groupBy(
    tasksOf(deliveries.filter(({ message }) => message.key.controller !== CANARY_CONTROLLER)),
    ({ message }) => (controllerOf(runtime, message.key) ? "tasks" : "unknown"),
  );
  for (const { key } of unknown) {
    runtime.log.error(`No controller takes the key ${key}. It will go to the dead-letter queue.`);
  }
  return { tasks, unknown, canaries: deliveries.filter(({ message }) => message.key.controller === CANARY_CONTROLLER) };
}

export interface RunOptions {
  requestId: string;
  /** Skips the controller's code. */
  crashed?: boolean;
  isShared?: boolean;
  /** By `performance.now`. */
  receivedAt?: number;
  watchCache?: WatchCache | undefined;
  onFetched?(): void;
}

export function runMessage(runtime: WorkerRuntime, message: Message, options: RunOptions): Promise<Report> {
  const { key, attempt, due, cause, interrupted } = message;
  // A key that waits for a concurrency limit loses its count of deliveries, which must not hide its crashes.
  const crashes = message.crashes ?? (interrupted ? 0 : undefined);
  const request = { ...options, key, attempt, due, crashes, resync: cause === "resync" || interrupted };
  const run = () => reconcileKey(runtime, controllerOf(runtime, key) as Controller, request);
  return runtime.around?.(message, run) ?? run();
}

function logged({ log }: Runtime, tasks: readonly Task[], errors: Map<number, Error>): Task[] {
  for (const [index, error] of errors) log.error(error.message, { key: tasks[index]?.key });
  return tasks.filter((_task, index) => !errors.has(index));
}

function messageFor({ key: text, attempt = 0, due, crashes, resync }: Waiter): Message[] {
  const key = parseKey(text);
  return key ? [{ key, attempt, due, crashes, cause: resync ? "resync" : "read" }] : [];
}

/** Sends a run's timers. False if its messages must come back instead. */
export async function followUp(runtime: WorkerRuntime, task: Task, report: Report, isolatesHangs = false) {
  const timers = timersAfter(task, report, runtime.now(), isolatesHangs);
  // If this message is lost, the concurrency limit's periodic check sends it again.
  if (report.called.length > 0) await runtime.queue.add(report.called.flatMap(messageFor));
  const [error] = timers.length > 0 ? (await runtime.queue.addLater(timers)).values() : [];
  runtime.observe?.(report);
  if (!error) return true;
  runtime.log.error(error.message, { key: task.key });
  // Another redelivery would count against the key, although its run ended well. A new message takes its place.
  const wouldCount = modeOf({ ...task, count: task.count + 1 }) === "isolated";
  return wouldCount && (await sendAgain(runtime, [task], () => ({ crashes: undefined }))).length > 0;
}

/** Adds each task to the end of the queue. Resolves to those that may now be acknowledged. */
export async function sendAgain(
  runtime: WorkerRuntime,
  tasks: readonly Task[],
  changes: (task: Task) => Partial<Message> = () => ({}),
): Promise<Task[]> {
  const messages = tasks.map((task) => ({ ...unstarted(task), ...changes(task) }));
  return logged(runtime, tasks, await runtime.queue.add(messages));
}

/** Hands tasks that did not run to the relay, or else to a timer. Resolves to those that may now be acknowledged. */
export async function giveBack(
  runtime: WorkerRuntime,
  tasks: readonly Task[],
  tell: (messages: Message[]) => Promise<boolean>,
): Promise<Task[]> {
  if (tasks.length === 0 || (await tell(tasks.map(unstarted)))) return [...tasks];
  const due = runtime.now() + TRY_AGAIN_MS;
  // A timer with a cause is never given back for being late. Otherwise many timers could delay each other for ever.
  const timers = tasks.map((task) => ({ ...unstarted(task), cause: causeOf(task.message), due }));
  return logged(runtime, tasks, await runtime.queue.addLater(timers));
}

/** A new message starts its count again, so it must say itself that its key is to be isolated. */
function unstarted(task: Task): Message {
  const mode = modeOf(task);
  // The change may fix the crash, so the controller gets one more try.
  const counted = mode === "crashed" && task.hasChange ? MOST_CRASHES - 1 : task.message.crashes;
  const crashes = counted ?? (mode === "isolated" ? 0 : undefined);
  return { ...task.message, crashes, marker: markersOf(task).at(-1) };
}

export async function acknowledge({ queue, log }: WorkerRuntime, deliveries: readonly Delivery[]): Promise<void> {
  await queue.acknowledge(deliveries).catch((error: unknown) => log.warn(describeError(error)));
}

export const deliveriesOf = (tasks: readonly Task[]) => tasks.flatMap(({ deliveries }) => deliveries);

/** Resolves to when the leases now end, or to undefined if the tasks must not run. They will be delivered again. */
export async function extendLeases({ queue, log }: WorkerRuntime, tasks: readonly Task[], seconds: Seconds) {
  const keys = tasks.map(({ key }) => key).join(", ");
  try {
    const expiresAt = await queue.extend(deliveriesOf(tasks), seconds);
    if (expiresAt === undefined) log.warn(`The lease on ${keys} has run out, so another worker may have it.`);
    return expiresAt;
  } catch (error) {
    log.warn(`${keys} will be delivered again. ${describeError(error)}`);
    return undefined;
  }
}
