// `npm run bench [-- --quick]`. docs/reference/performance.md has the method.
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { coldStart } from "./cold-start.ts";
import { benchmarkEvents } from "./events.ts";
import { levelset, standalone } from "./levelset.ts";
import { round } from "./measures.ts";
import * as peers from "./peers.ts";
import { latencyRace, memory, race, readAndChild, scale, scaleOut, shortRace } from "./races.ts";
import { benchmarkTopics } from "./topics.ts";

const COUNT = 10_000;
const options = { quick: { type: "boolean" }, only: { type: "string" }, rounds: { type: "string" } };
const { quick, only, rounds = quick ? "1" : "3" } = parseArgs({ options }).values;

async function contenders() {
  const [controllerRuntime, kopf, pepr] = await Promise.all([peers.controllerRuntime(), peers.kopf(), peers.pepr()]);
  return { direct: peers.direct, levelset: levelset(), controllerRuntime, standalone, kopf, pepr };
}

const standalonePair = async () => ({ controllerRuntime: await peers.controllerRuntime(), standalone });

const quickParts = {
  race: async () => race(await contenders(), { count: COUNT, rounds: Number(rounds), limitSeconds: quick ? 60 : 300 }),
  memory: async () => memory(await peers.controllerRuntime(), COUNT),
  coldStart: () => coldStart({ rounds: quick ? 7 : 15 }),
  scaleOut,
  readAndChild: async () =>
    readAndChild({ levelset: levelset(), controllerRuntime: await peers.controllerRuntime("gadgets") }, 2000),
};
const parts = {
  ...quickParts,
  standalone: async () => shortRace(await standalonePair(), { count: COUNT, rounds: Number(rounds) }),
  standaloneLatency: async () => latencyRace(await standalonePair(), { count: COUNT, rounds: Number(rounds) }),
  events: benchmarkEvents,
  topics: benchmarkTopics,
  scale: () => scale([1000, 10_000, 100_000]),
};

const chosen = only?.split(",") ?? Object.keys(quick ? quickParts : parts);
const unknown = chosen.find((name) => !Object.hasOwn(parts, name));
if (unknown !== undefined) throw new Error(`--only takes ${Object.keys(parts).join(", ")}. Got "${unknown}".`);
if (!(Number(rounds) >= 1)) throw new Error(`--rounds takes a number from 1. Got "${rounds}".`);

console.log(`${cpus().length} × ${cpus()[0].model}, Node ${process.version}`);
const figures = {};
for (const name of chosen) {
  console.log(`\n${name}`);
  figures[name] = await parts[name]();
  for (const [key, value] of Object.entries(figures[name])) console.log(`  ${key}: ${JSON.stringify(value)}`);
}

const ratio = (ours, theirs) => (ours === undefined || theirs === undefined ? undefined : round(ours / theirs));
const drainVs = (peer) => ratio(figures.race?.levelset.perSecond, figures.race?.[peer].perSecond);
const vsControllerRuntime = (part, name, figure) => ratio(part?.[name][figure], part?.controllerRuntime[figure]);
const withStandalone = figures.standalone ?? figures.race;
const summary = {
  drainVsDirect: drainVs("direct"),
  drainVsControllerRuntime: drainVs("controllerRuntime"),
  drainVsKopf: drainVs("kopf"),
  drainVsPepr: drainVs("pepr"),
  latencyVsControllerRuntime: vsControllerRuntime(figures.race, "levelset", "medianMs"),
  bystanderVsControllerRuntime: vsControllerRuntime(figures.race, "levelset", "bystanderMs"),
  childDrainVsControllerRuntime: vsControllerRuntime(figures.readAndChild, "levelset", "perSecond"),
  standaloneDrainVsControllerRuntime: vsControllerRuntime(withStandalone, "standalone", "perSecond"),
  standaloneLatencyVsControllerRuntime: vsControllerRuntime(
    figures.standaloneLatency ?? withStandalone,
    "standalone",
    "medianMs",
  ),
  memoryVsControllerRuntime: ratio(figures.memory?.relay.growthMb, figures.memory?.controllerRuntime.growthMb),
  coldStartVsClientNode: ratio(figures.coldStart?.reconcileMs, figures.coldStart?.clientNodeMs),
  scaleOut4: ratio(figures.scaleOut?.fourWorkers.perSecond, figures.scaleOut?.oneWorker.perSecond),
};
console.log(`\n${JSON.stringify(summary)}`);
