import { setTimeout as sleep } from "node:timers/promises";
import { until } from "levelset/testing";
import { machineTimes, serverCounters, usageOf } from "./arena.ts";

export const round = (value) => Number(value.toPrecision(3));
export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const STALLED_MS = 10_000;
const FIRST_WITHIN_MS = 120_000;
const CHANGES_IN_A_TURN = 25;
const WARM_UP_CHANGES = 50;

/** Runs one contender for as long as `use` takes. */
export async function during(arena, population, contender, use) {
  await population.watch();
  const serverBefore = await serverCounters(arena);
  const running = await contender(arena);
  try {
    return await use({ ...running, serverBefore, machineBefore: machineTimes() });
  } finally {
    await running.stop();
    population.unwatch();
  }
}

/**
 * Objects settled per second, from the start of the process that watches to the last status. It ends when all are
 * settled, after ten seconds without progress, or at the limit.
 */
export async function drain(arena, { names, settledAt }, running, limitSeconds = Infinity) {
  const { startedAt, pids, serverBefore, machineBefore } = running;
  let progress = { count: 0, at: startedAt };
  while (settledAt.size < names.length) {
    const now = performance.now();
    if (settledAt.size > progress.count) progress = { count: settledAt.size, at: now };
    if (progress.count > 0 && (now - progress.at > STALLED_MS || now - startedAt > limitSeconds * 1000)) break;
    if (now - progress.at > FIRST_WITHIN_MS) throw new Error(`${Object.keys(pids)} settled nothing.`);
    await sleep(100);
  }
  const settled = settledAt.size;
  const seconds = ([...settledAt.values()].at(-1) - startedAt) / 1000;
  const each = (amount) => round(amount / settled);
  const cpu = Object.entries(pids).map(([name, pid]) => [name, each(usageOf(pid).cpu * 1000)]);
  const machine = machineTimes();
  const spent = (state) => machine[state] - machineBefore[state];
  const share = (state) => round(spent(state) / (spent("busy") + spent("idle") + spent("stolen")));
  const server = await serverCounters(arena);
  return {
    settled,
    seconds: round(seconds),
    perSecond: round(settled / seconds),
    apiCallsEach: each(server.requests - serverBefore.requests),
    ...(running.sqsCalls && { sqsCallsEach: each(await running.sqsCalls()) }),
    cpuMsEach: {
      ...Object.fromEntries(cpu),
      apiServer: each((server.cpu - serverBefore.cpu) * 1000),
      machine: each(spent("busy") * 1000),
    },
    idle: share("idle"),
    stolen: share("stolen"),
  };
}

/**
 * For each population, the milliseconds from the start of a change to the watch event with its status, one change at a
 * time. The populations take turns, so that a slow spell of the machine hits them alike.
 */
export async function latencies(populations, samples) {
  const times = populations.map(() => []);
  for (let done = 0; done < samples; done += CHANGES_IN_A_TURN) {
    for (const [index, population] of populations.entries()) {
      for (const name of population.names.slice(-samples).slice(done, done + CHANGES_IN_A_TURN)) {
        times[index].push((await population.change(name)).settled);
        await sleep(10);
      }
    }
  }
  return times.map((own) => {
    const sorted = own.slice(WARM_UP_CHANGES).sort((a, b) => a - b);
    const at = (share) => round(sorted[Math.ceil(share * sorted.length) - 1]);
    return { medianMs: at(0.5), p99Ms: at(0.99) };
  });
}

export async function latency(population, samples) {
  return (await latencies([population], samples))[0];
}

/**
 * The median wait of edits in another namespace, made when a tenth of the backlog has settled, two tenths, and so on.
 * `editShownMs` is the part of it that passes before any controller can know of the edit.
 */
export async function bystanderWait(backlog, bystanders) {
  const waits = [];
  for (const [index, name] of bystanders.names.entries()) {
    const count = (backlog.names.length * (index + 1)) / 10;
    await until("the drain to get on", () => backlog.settledAt.size >= count, 300);
    waits.push(bystanders.change(name));
  }
  const edits = await Promise.all(waits);
  const usual = (part) => round(median(edits.map((each) => each[part])));
  return { bystanderMs: usual("settled"), firstBystanderMs: round(edits[0].settled), editShownMs: usual("shown") };
}

/** As `drain`, but timed to the contender's last call, after which the API server hears nothing for three seconds. */
export async function drainUntilQuiet(arena, population, running) {
  const drained = await drain(arena, population, running);
  let last = { requests: (await serverCounters(arena)).requests, at: running.startedAt + drained.seconds * 1000 };
  for (let since = performance.now(); performance.now() - since < 3000; ) {
    await sleep(250);
    const { requests } = await serverCounters(arena);
    if (requests === last.requests) continue;
    since = performance.now();
    last = { requests, at: since };
  }
  const seconds = (last.at - running.startedAt) / 1000;
  const apiCallsEach = round((last.requests - running.serverBefore.requests) / drained.settled);
  return { ...drained, seconds: round(seconds), perSecond: round(drained.settled / seconds), apiCallsEach };
}

/** Resident megabytes, once a process has used next to no CPU for two seconds. */
export async function restingMemory(pid) {
  await until(
    "the process to rest",
    async () => {
      const { cpu } = usageOf(pid);
      await sleep(2000);
      return usageOf(pid).cpu - cpu < 0.03;
    },
    600,
  );
  return usageOf(pid).megabytes;
}
