import type { Client } from "../kube/client.ts";
import type { Logger } from "../model/context.ts";
import type { Key } from "../model/key.ts";
import type { Seconds } from "../model/object.ts";
import type { Operator } from "../model/operator.ts";
import type { Scope } from "../model/selector.ts";
import type { WatchCache } from "./watch-cache.ts";

/** What a reconcile needs from its host. */
export interface Runtime {
  operator: Operator;
  client: Client;
  log: Logger;
  /** Epoch milliseconds. */
  now(): number;
  /** In tests: how many milliseconds the controllers' time is ahead of `now`. */
  ahead?(): number;
  settings: { operatorNamespace: string; scope: Scope; deadline: Seconds };
  /** By controller name. */
  controllerSettings: ReadonlyMap<string, unknown>;
  /** Called as an effect starts. A leader whose Lease could have expired ends its process here. */
  beforeEffect?(description: string): void | Promise<void>;
  /** In a dry run: told of the outside change at which the run ends. */
  previewEffect?(description: string): void;
}

/** Asks for one run of one key. */
export interface Request {
  key: Key;
  attempt: number;
  /** The due time of the timer that asked for this run. */
  due?: number | undefined;
  /** True skips controller code, which has ended its process three times. */
  crashed?: boolean;
  /** Other keys run in this process, so an object that is known to crash must not. */
  isShared?: boolean;
  /** Set if a later run in this one's place must be isolated: how often the key has crashed in isolation. */
  crashes?: number | undefined;
  /** Takes nothing for granted of the children. For a sweep, and for a message whose last run may have died. */
  resync?: boolean | undefined;
  /** `performance.now()` when the key's latest message came. The run may share a GET that began later. */
  receivedAt?: number | undefined;
  /** With `receivedAt`, lets the run read its object from the API server's cache. The runs of a worker share one. */
  watchCache?: WatchCache | undefined;
  /** Called once the API server has answered the run's first call. */
  onFetched?: (() => void) | undefined;
  /** Leads from a status message to the log. */
  requestId: string;
}
