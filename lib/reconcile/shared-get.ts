import { addAbortListener } from "node:events";
import type { Address, Client } from "../kube/client.ts";
import { deepCopy } from "../model/json.ts";
import type { Kind } from "../model/kind.ts";
import type { RawObject } from "../model/object.ts";
import type { Run } from "./run.ts";

interface Flight {
  began: number;
  answer: Promise<RawObject | undefined>;
  joiners: number;
}

/** The GETs under way on each host's client. An entry goes when its answer comes, so nothing is cached. */
const underWay = new WeakMap<Client, Map<string, Flight>>();

function untilAborted<T>(answer: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const listener = addAbortListener(signal, () => reject(signal.reason));
    answer.then(resolve, reject).finally(() => listener[Symbol.dispose]());
  });
}

/** Gets an object, by joining another run's GET if that began at `since` or later. */
export async function sharedGet(run: Run, kind: Kind, at: Address, since: number): Promise<RawObject | undefined> {
  const flights = underWay.get(run.runtime.client) ?? new Map<string, Flight>();
  underWay.set(run.runtime.client, flights);
  const id = `${kind.apiVersion}/${kind.kind}/${at.namespace}/${at.name}`;
  const other = flights.get(id);
  if (other && other.began >= since) {
    other.joiners++;
    const answer = other.answer.catch(() => undefined);
    // Its failure is its own, and an absence that is older than our object could be a false alarm.
    return deepCopy(await untilAborted(answer, run.signal)) ?? run.client.get(kind, at);
  }
  const flight = { began: performance.now(), answer: run.client.get(kind, at), joiners: 0 };
  flights.set(id, flight);
  try {
    const object = await flight.answer;
    // A controller may edit what it gets.
    return flight.joiners > 0 ? deepCopy(object) : object;
  } finally {
    if (flights.get(id) === flight) flights.delete(id);
  }
}
