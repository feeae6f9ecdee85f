import { ConfigMap, controller, operator } from "levelset";
import { until } from "levelset/testing";
import { jsonLogger } from "../../lib/hosts/telemetry/log.ts";

export const keyOf = (name, namespace = "shop", controller = "usual") => ({ controller, namespace, name });

const reconcile = () => {};

/** The annotations of a heartbeat Lease, as workers read and write them. */
export function heartbeatWith(annotations) {
  return {
    read: async () => ({ ...annotations }),
    async write(entries) {
      for (const [name, value] of Object.entries(entries)) {
        if (value === null) delete annotations[name];
        else annotations[name] = value;
      }
      return { ...annotations };
    },
  };
}

/**
 * A worker's runtime in which the test plays each run: one lasts until `end` gives its report, unless `ending` gives
 * that at once. Its object turns out to be gone once `fetching` resolves, so no API server is needed.
 */
export function heldRuns(queue, { ending, fetching, ...overrides } = {}) {
  const controllers = [
    controller(ConfigMap, { name: "usual", reconcile }),
    controller(ConfigMap, { name: "patient", deadline: 600, reconcile }),
  ];
  const begun = [];
  const told = [];
  const running = new Map();
  const runtime = {
    operator: operator({ name: "maps", controllers }),
    queue,
    log: jsonLogger("error", () => {}),
    now: Date.now,
    settings: { deadline: 25 },
    heartbeat: heartbeatWith({}),
    tellRelay: async (progress) => told.push(progress) > 0,
    client: { until: () => ({ get: async (_kind, { name }) => void (await fetching?.(name)) }) },
    async around(message, fetch) {
      begun.push(message);
      if (!overrides.client) void fetch();
      const report = ending ?? (await new Promise((resolve) => running.set(message.key.name, resolve)));
      return {
        key: message.key,
        uid: "1",
        outcome: "done",
        wakes: [],
        called: [],
        samples: [],
        hung: false,
        ms: 1,
        ...report,
      };
    },
    ...overrides,
  };
  return {
    runtime,
    begun,
    told,
    names: () => begun.map(({ key }) => key.name),
    start: (name) => until(`${name} to start`, () => running.has(name)),
    end: (name, report) => running.get(name)(report),
    endAll() {
      ending = {};
      for (const resolve of running.values()) resolve();
    },
  };
}
