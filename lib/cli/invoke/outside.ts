import { AsyncLocalStorage } from "node:async_hooks";
import childProcess from "node:child_process";
import http from "node:http";
import https from "node:https";
import { syncBuiltinESMExports } from "node:module";
import net from "node:net";

export interface OutsideListener {
  /** The call was not made. */
  stopped(description: string): void;
  /** The connection was made, and nobody can tell what was sent on it. */
  unchecked(address: string): void;
}

const READS = ["GET", "HEAD", "OPTIONS"];
const PROGRAM_STARTERS = ["spawn", "spawnSync", "exec", "execSync", "execFile", "execFileSync", "fork"];

const trust = new AsyncLocalStorage<true>();

/** Runs our own calls, such as those to the API server and to a kubeconfig's credential plugin, past the guard. */
export function trusted<T>(run: () => T): T {
  return trust.run(true, run);
}

/** Wraps a function so that `check` runs first, and can refuse the call by throwing. */
function precede(owner: object, name: string, check: (args: unknown[]) => void): void {
  const original = Reflect.get(owner, name) as (...args: unknown[]) => unknown;
  const guarded = function (this: unknown, ...args: unknown[]) {
    if (!trust.getStore()) check(args);
    return original.apply(this, args);
  };
  Reflect.set(owner, name, guarded);
}

/**
 * For a dry run of a controller that does not use `ctx.effect`: from now on this process refuses HTTP requests that
 * are not reads, and starts no program. It catches oversights, and is no sandbox. Call it before the operator loads.
 */
export function guardOutside(listener: OutsideListener): void {
  /** Where HTTP requests went, whose connections need no warning. */
  const checked = new Set<string>();
  function stop(description: string): never {
    listener.stopped(description);
    throw new Error(`A dry run does not ${description}.`);
  }
  function checkRequest(method: string, { protocol, hostname, port, origin, pathname }: URL): void {
    // The query is left out, since it may hold a token.
    if (!READS.includes(method.toUpperCase())) stop(`${method.toUpperCase()} ${origin}${pathname}`);
    checked.add(`${hostname.replace(/^\[|\]$/g, "")}:${port || (protocol === "https:" ? 443 : 80)}`);
  }

  const { fetch } = globalThis;
  globalThis.fetch = async (input, init) => {
    const { method = "GET", url = String(input) } = input instanceof Request ? input : {};
    if (!trust.getStore()) checkRequest(init?.method ?? method, new URL(url));
    return fetch(input, init);
  };
  for (const [module, protocol] of [
    [http, "http:"],
    [https, "https:"],
  ] as const) {
    for (const name of ["request", "get"]) {
      precede(module, name, ([first, second]) => {
        const given = typeof first === "string" || first instanceof URL ? first : undefined;
        const { method = "GET", hostname, host, port, path } = ((given ? second : first) ?? {}) as http.RequestOptions;
        const place = hostname ?? host ?? "localhost";
        const address = `${protocol}//${net.isIPv6(place) ? `[${place}]` : place}${port ? `:${port}` : ""}${path ?? ""}`;
        checkRequest(method, new URL(given ?? address));
      });
    }
  }
  for (const name of PROGRAM_STARTERS) {
    precede(childProcess, name, ([command]) => stop(`run ${String(command).split(" ")[0]}`));
  }
  precede(net.Socket.prototype, "connect", (args) => {
    const [first, second] = args.flat();
    const options =
      typeof first === "object" ? first : { port: first, host: typeof second === "string" ? second : undefined };
    const { host = "localhost", port, path } = options as { host?: string; port?: number; path?: string };
    const address = port ? `${host}:${port}` : String(path);
    if (!checked.has(address)) listener.unchecked(address);
  });
  syncBuiltinESMExports();
}
