import { addAbortListener } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { urlToHttpOptions } from "node:url";
import { isDeepStrictEqual } from "node:util";
import { parseJson, stringifyJson } from "../model/json.ts";
import { type Connection, poolFor } from "./connection.ts";
import type { Credentials } from "./credentials.ts";
import { type Action, ApiError, describeAction } from "./errors.ts";

export interface Call {
  action: Action;
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  path: string;
  query?: Record<string, string | undefined>;
  accept?: string;
  contentType?: string;
  body?: unknown;
  signal?: AbortSignal | undefined;
  /** For the whole call, its body included. */
  timeoutMs?: number;
  /** An answer with this code is an error at once, even if it has Retry-After. */
  noRetryOn?: number;
}

/** Plain JSON to and from the API server. A refusal is an ApiError. */
export interface Transport {
  request(call: Call): Promise<unknown>;
  /** For watches: the body is the caller's to read. */
  stream(call: Call): Promise<IncomingMessage>;
  close(): void;
}

const DEFAULT_TIMEOUT_MS = 15_000;
/** Long enough for a person to sign in through an exec plugin. */
const CREDENTIALS_TIMEOUT_MS = 120_000;
const REFRESH_RETRY_MS = 10_000;
const MAX_POSTPONED = 5;

interface Session extends Connection {
  agent: http.Agent;
  url: URL;
  /** The server answered 401 to it. */
  wasRefused?: boolean;
  /** The URL as options, which Node would otherwise work out for each call. */
  address: Pick<http.RequestOptions, "protocol" | "hostname" | "port">;
  /** Names and values in turn. Node sends such a list as it is, and copies an object's entries one by one. */
  rawHeaders: string[];
}

function readBody(response: IncomingMessage): Promise<string> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    response.on("data", (chunk: Buffer) => chunks.push(chunk));
    response.on("end", () => resolve(Buffer.concat(chunks).toString()));
    response.on("error", reject);
  });
}

async function refusal(call: Call, response: IncomingMessage): Promise<ApiError> {
  const text = await readBody(response);
  const isJson = response.headers["content-type"]?.includes("json");
  return new ApiError(response.statusCode ?? 0, call.action, isJson ? parseJson(text) : text.trim());
}

/** An apply is read as YAML, which refuses or folds some characters that JSON leaves unescaped. */
function encode(body: unknown): string {
  const escaped = (char: string) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return stringifyJson(body).replace(/[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g, escaped);
}

/** Node adds none of its own to a list, so this has the two that it would take from the URL. */
function rawHeadersOf(url: URL, auth: string | null | undefined, { headers }: Connection): string[] {
  const all = {
    Host: url.host,
    ...(auth && { Authorization: `Basic ${Buffer.from(auth).toString("base64")}` }),
    ...headers,
    "User-Agent": "levelset",
  };
  return Object.entries(all).flatMap(([name, values]) => [values].flat().flatMap((value) => [name, value]));
}

function send(session: Session, call: Call, body: string | undefined): Promise<IncomingMessage> {
  const { url, agent } = session;
  const { protocol, hostname, port } = session.address;
  const { signal } = call;
  const given = Object.entries(call.query ?? {}).filter((entry): entry is [string, string] => entry[1] !== undefined);
  const query = given.length > 0 ? `?${new URLSearchParams(given)}` : "";
  const headers = [...session.rawHeaders, "accept", call.accept ?? "application/json"];
  if (body !== undefined) {
    headers.push("content-type", call.contentType ?? "application/json");
    headers.push("content-length", String(Buffer.byteLength(body)));
  }
  const path = url.pathname.replace(/\/$/, "") + call.path + query;
  const timeoutMs = call.timeoutMs ?? DEFAULT_TIMEOUT_MS;
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const options = { protocol, hostname, port, agent, method: call.method, path, headers };
    const request = (protocol === "https:" ? https : http).request(options, resolve);
    // Node's own `signal` option adds eight listeners to each request.
    const abort = () => request.destroy(new Error("The call was aborted", { cause: signal?.reason }));
    signal?.addEventListener("abort", abort);
    const giveUpAfter = (ms: number) =>
      setTimeout(() => {
        // Whatever silenced this connection has probably silenced the idle ones, and each would cost as long again.
        for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
        request.destroy(new Error(`no answer within ${ms / 1000} s`));
      }, ms);
    const deadline = giveUpAfter(timeoutMs);
    // A watch may be quiet for long, but its headers come at once.
    const headersDue = call.action.verb === "watch" ? giveUpAfter(DEFAULT_TIMEOUT_MS) : undefined;
    request.on("close", () => {
      signal?.removeEventListener("abort", abort);
      clearTimeout(deadline);
      clearTimeout(headersDue);
    });
    request.on("error", (cause: NodeJS.ErrnoException) => {
      // The server may close an idle connection just as we reuse it, or while a function is frozen.
      const wasStale = request.reusedSocket && !answered && (cause.code === "ECONNRESET" || cause.code === "EPIPE");
      // A POST may have arrived, and a second would create another object or conflict with the first.
      if (wasStale && call.method !== "POST") resolve(send(session, call, body));
      else reject(new Error(`Cannot ${describeAction(call.action)} at ${url.origin}`, { cause }));
    });
    let answered = false;
    request.on("response", () => {
      answered = true;
      clearTimeout(headersDue);
    });
    request.end(body);
  });
}

/** The server's certificate is not from a CA that we know, as after a rotation. */
function isUntrusted({ cause }: Error): boolean {
  return /SELF_SIGNED|SIGNATURE|ISSUER/.test((cause as NodeJS.ErrnoException | undefined)?.code ?? "");
}

/** Stops waiting for something that cannot itself be aborted. */
function abortable<T>(work: Promise<T>, signal: AbortSignal | undefined, reason = () => signal?.reason): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const listener = addAbortListener(signal, () => reject(reason()));
    work.then(resolve, reject).finally(() => listener[Symbol.dispose]());
  });
}

/** One keep-alive connection pool. It honours Retry-After, and asks for new credentials once on a 401 or an unknown CA. */
export function httpTransport(credentials: Credentials, env = process.env): Transport {
  let current: Session | undefined;
  let opening: Promise<Session> | undefined;

  async function open(): Promise<Session> {
    const connection = await abortable(
      credentials(current?.wasRefused),
      AbortSignal.timeout(CREDENTIALS_TIMEOUT_MS),
      () => new Error(`The cluster's credentials did not come within ${CREDENTIALS_TIMEOUT_MS / 1000} s.`),
    );
    const url = new URL(connection.server);
    const isSame = current?.server === connection.server && isDeepStrictEqual(current.tls, connection.tls);
    const agent = (isSame && current?.agent) || connection.agent || poolFor(url, connection, env);
    const { protocol, hostname, port, auth } = urlToHttpOptions(url);
    const rawHeaders = rawHeadersOf(url, auth, connection);
    current = { ...connection, url, agent, address: { protocol, hostname, port }, rawHeaders };
    return current;
  }

  /** A token is read again long before it expires, so it serves on until the server refuses it. */
  function keepCurrent(error: unknown): Session {
    if (!current || current.wasRefused) throw error;
    current.refreshAt = Date.now() + REFRESH_RETRY_MS;
    return current;
  }

  function session(signal: AbortSignal | undefined): Session | Promise<Session> {
    if (current && !current.wasRefused && Date.now() < current.refreshAt) return current;
    opening ??= open()
      .catch(keepCurrent)
      .finally(() => {
        opening = undefined;
      });
    return abortable(opening, signal);
  }

  async function stream(call: Call): Promise<IncomingMessage> {
    const body = call.body === undefined ? undefined : encode(call.body);
    let postponed = 0;
    let reauthenticated = false;
    for (;;) {
      const used = await session(call.signal);
      const response = await send(used, call, body).catch((error: Error) =>
        isUntrusted(error) && !reauthenticated ? undefined : Promise.reject(error),
      );
      if (!response) {
        reauthenticated = true;
        used.refreshAt = 0;
        continue;
      }
      const code = response.statusCode ?? 0;
      if (code < 300) return response;
      const error = await refusal(call, response);
      if (code === call.noRetryOn) throw error;
      const retryAfter = Number.parseInt(response.headers["retry-after"] ?? "", 10);
      if (code === 401 && !reauthenticated) {
        reauthenticated = true;
        used.wasRefused = true;
      } else if ((code === 429 || (code >= 500 && retryAfter >= 0)) && postponed++ < MAX_POSTPONED) {
        const seconds = Math.min(retryAfter || 1, 10);
        await sleep(seconds * 1000 * (1 + Math.random() / 4), undefined, { signal: call.signal });
      } else {
        throw error;
      }
    }
  }

  return {
    stream,
    request: async (call) => parseJson(await readBody(await stream(call))),
    close: () => current?.agent.destroy(),
  };
}
