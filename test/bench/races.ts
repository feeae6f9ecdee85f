import { Namespace, Secret } from "levelset";
import { NAMESPACE, Population, usageOf, withArena } from "./arena.ts";
import { levelset } from "./levelset.ts";
import {
  bystanderWait,
  drain,
  drainUntilQuiet,
  during,
  latencies,
  latency,
  median,
  restingMemory,
  round,
} from "./measures.ts";
import { Gadget, Widget } from "./operator.ts";
import { direct } from "./peers.ts";

const LATENCY_SAMPLES = 250;
const SIDE_BY_SIDE_SAMPLES = 1000;
const HAVE_BYSTANDERS = ["levelset", "controllerRuntime"];

/** Every contender in turn, on the same backlog. Each gets the figures of its median drain, and its median latency. */
async function takeTurns(arena, widgets, contenders, { count, rounds, limitSeconds }) {
  await widgets.grow(count);
  // This warms the API server up, and leaves every object with a status, as each later turn does.
  await during(arena, widgets, direct, (running) => drain(arena, widgets, running));
  const turns = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]));
  for (const [name, contender] of Array.from({ length: rounds }, () => Object.entries(contenders)).flat()) {
    await widgets.unsettle();
    const figures = await during(arena, widgets, contender, async (running) => {
      const drained = await drain(arena, widgets, running, limitSeconds);
      const megabytes = round(Object.values(running.pids).reduce((sum, pid) => sum + usageOf(pid).megabytes, 0));
      const canFollow = name !== "direct" && drained.settled === count;
      return { ...drained, megabytes, ...(canFollow && (await latency(widgets, LATENCY_SAMPLES))) };
    });
    console.error(`  ${name}: ${figures.perSecond} objects/s`);
    turns[name].push(figures);
  }
  const summaries = Object.entries(turns).map(([name, own]) => {
    const all = (figure) => own.flatMap((turn) => turn[figure] ?? []);
    const middle = own.find(({ perSecond }) => perSecond === median(all("perSecond")));
    const waits = { medianMs: median(all("medianMs")), p99Ms: median(all("p99Ms")) };
    return [name, { ...middle, ...waits, rounds: all("perSecond"), roundsMs: all("medianMs") }];
  });
  return Object.fromEntries(summaries);
}

/** Only the drain and the latency, so that a few contenders can have many rounds. */
export function shortRace(contenders, options) {
  return withArena((arena) => takeTurns(arena, new Population(arena, Widget), contenders, options));
}

/** Latency with all contenders up at once, each on an API server of its own, where it has drained a backlog. */
function latenciesSideBySide([contender, ...others], count, populations = []) {
  if (!contender) return latencies(populations, SIDE_BY_SIDE_SAMPLES);
  return withArena(async (arena) => {
    const widgets = new Population(arena, Widget);
    await widgets.grow(count);
    return during(arena, widgets, contender, async (running) => {
      await drain(arena, widgets, running);
      return latenciesSideBySide(others, count, [...populations, widgets]);
    });
  });
}

/** Each contender's median over the rounds. The order in which they start is reversed in every other round. */
export async function latencyRace(contenders, { count, rounds }) {
  const names = Object.keys(contenders);
  const medians = Object.fromEntries(names.map((name) => [name, []]));
  for (let each = 0; each < rounds; each++, names.reverse()) {
    const figures = await latenciesSideBySide(
      names.map((name) => contenders[name]),
      count,
    );
    for (const [index, name] of names.entries()) medians[name].push(figures[index].medianMs);
  }
  return Object.fromEntries(
    Object.entries(medians).map(([name, roundsMs]) => [name, { medianMs: median(roundsMs), roundsMs }]),
  );
}

export function race(contenders, options) {
  return withArena(async (arena) => {
    const widgets = new Population(arena, Widget);
    const figures = await takeTurns(arena, widgets, contenders, options);
    const atDefaultRate = levelset({ env: { LEVELSET_SWEEP_RATE: "" } });
    const duringSweep = await during(arena, widgets, atDefaultRate, () => latency(widgets, LATENCY_SAMPLES));
    for (const [name, waits] of await withBystanders(arena, widgets, contenders)) Object.assign(figures[name], waits);
    return { ...figures, duringSweep };
  });
}

/** Turns of their own, since Levelset drains a little more slowly while another namespace is in use. */
async function withBystanders(arena, widgets, contenders) {
  await arena.admin.client.create(Namespace, { metadata: { name: "bystanders" } });
  const bystanders = new Population(arena, Widget, "bystanders");
  await bystanders.grow(7);
  await bystanders.watch();
  const waits = new Map();
  for (const name of HAVE_BYSTANDERS) {
    await widgets.unsettle();
    waits.set(name, await during(arena, widgets, contenders[name], () => bystanderWait(widgets, bystanders)));
  }
  bystanders.unwatch();
  return waits;
}

/**
 * Resident memory of the always-on process: started with no objects, and started with `count` objects of 4 KB. The two run
 * side by side, so that both see every object settle. The peer does the settling.
 */
export function memory(controllerRuntime, count) {
  return withArena(async (arena) => {
    const widgets = new Population(arena, Widget);
    const measure = async () => {
      const ours = await levelset({ workers: 0 })(arena);
      return during(arena, widgets, controllerRuntime, async (peer) => {
        if (widgets.names.length > 0) await drain(arena, widgets, peer);
        return {
          relay: await restingMemory(ours.pids.relay),
          controllerRuntime: await restingMemory(peer.pids.controllerRuntime),
        };
      }).finally(ours.stop);
    };
    const empty = await measure();
    await widgets.grow(count, { payload: "x".repeat(4096) });
    const full = await measure();
    const growth = (name) => [name, { emptyMb: round(empty[name]), growthMb: round(full[name] - empty[name]) }];
    return Object.fromEntries(Object.keys(full).map(growth));
  });
}

/** One polling worker against four. Each runs ten keys at once, as many as a Lambda instance gets. */
export function scaleOut() {
  return withArena(async (arena) => {
    const widgets = new Population(arena, Widget);
    const drained = (population, contender) =>
      during(arena, population, contender, (running) => drain(arena, population, running));
    const slow = { waitMs: 200 };
    const env = { LEVELSET_CONCURRENCY: "10" };
    await widgets.grow(1000, slow);
    const oneWorker = await drained(widgets, levelset({ workers: 1, env }));
    await widgets.unsettle(slow);
    // As much for each worker as before, so that start-up weighs the same in both.
    await widgets.grow(4000, slow);
    const fourWorkers = await drained(widgets, levelset({ workers: 4, env }));
    return { oneWorker, fourWorkers };
  });
}

/** The drain of new objects whose controller reads a Secret and applies a ConfigMap, each contender in a new cluster. */
export async function readAndChild(contenders, count) {
  const figures = {};
  for (const [name, contender] of Object.entries(contenders)) {
    figures[name] = await withArena(async (arena) => {
      await arena.admin.client.create(Secret, { metadata: { name: "shared", namespace: NAMESPACE } });
      const gadgets = new Population(arena, Gadget);
      await gadgets.grow(count);
      return during(arena, gadgets, contender, (running) => drainUntilQuiet(arena, gadgets, running));
    });
  }
  return figures;
}

/** The drain and the relay's memory at each count. The bare loop shows how much the API server itself slows. */
export async function scale(counts) {
  const onNewObjects = (count, contender) =>
    withArena(async (arena) => {
      const widgets = new Population(arena, Widget);
      await widgets.grow(count);
      return during(arena, widgets, contender, async (running) => {
        const drained = await drain(arena, widgets, running);
        const { relay } = running.pids;
        return { ...drained, ...(relay && { relayMb: round(await restingMemory(relay)) }) };
      });
    });
  const figures = {};
  for (const count of counts) {
    figures[`levelset ${count}`] = await onNewObjects(count, levelset());
    figures[`direct ${count}`] = await onNewObjects(count, direct);
  }
  return figures;
}
