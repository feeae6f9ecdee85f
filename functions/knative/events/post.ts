import { lookup } from "node:dns";
import http from "node:http";
import https from "node:https";
import type { LookupFunction } from "node:net";
import { addressRefusal } from "../refusals.ts";
import type { Settings } from "../settings.ts";
import type { CloudEvent } from "./event.ts";
import { readUpToLimit } from "./read-event.ts";

/** How an attempt ended. One that got no answer has status 500, as in Knative, and the cause as its body. */
export interface DeliveryResponse {
  status: number;
  headers: http.IncomingHttpHeaders;
  /** Cut off somewhere past the size of the largest event. */
  body: Buffer;
}

export function responseOf(status: number, cause = ""): DeliveryResponse {
  return { status, headers: {}, body: Buffer.from(cause) };
}

class Forbidden extends Error {}

/** Checks the addresses that the socket will connect to, so that DNS rebinding cannot get past the check. */
export function guarded(resolve: LookupFunction, settings: Pick<Settings, "LEVELSET_LOCAL">): LookupFunction {
  return (hostname, options, callback) =>
    resolve(hostname, options, (error, found, family) => {
      const addresses = error ? [] : typeof found === "string" ? [found] : found.map(({ address }) => address);
      const refusal = addresses.map((address) => addressRefusal(address, settings)).find(Boolean);
      callback(refusal ? new Forbidden(`${hostname}: ${refusal}`) : error, found, family);
    });
}

/** Merges concurrent look-ups of one name. Node runs only two at a time, so one hanging name must not take both. */
export function shared(resolve: LookupFunction): LookupFunction {
  const underWay = new Map<string, Parameters<LookupFunction>[2][]>();
  return (hostname, options, callback) => {
    const key = JSON.stringify([hostname, options]);
    if (underWay.get(key)?.push(callback)) return;
    const callbacks = [callback];
    underWay.set(key, callbacks);
    resolve(hostname, options, (...result) => {
      underWay.delete(key);
      for (const each of callbacks) each(...result);
    });
  };
}

export interface Post {
  uri: string;
  CACerts?: string | undefined;
  event: CloudEvent;
  wantsReply: boolean;
  signal: AbortSignal;
}

async function read(response: http.IncomingMessage): Promise<DeliveryResponse> {
  return { status: response.statusCode ?? 500, headers: response.headers, body: await readUpToLimit(response) };
}

/**
 * Sends events in binary mode. It follows no redirect, and never rejects. The caller must check a URL with an IP
 * address.
 */
export function poster(settings: Pick<Settings, "LEVELSET_LOCAL">): (post: Post) => Promise<DeliveryResponse> {
  // Idle connections are dropped before the 5 s after which many servers drop them.
  const options = { keepAlive: true, timeout: 4000, lookup: guarded(shared(lookup), settings) };
  const [plain, secure] = [new http.Agent(options), new https.Agent(options)];

  function exchange(post: Post): Promise<DeliveryResponse> {
    const { uri, CACerts: ca, event, wantsReply, signal } = post;
    const url = new URL(uri);
    const [protocol, agent] = url.protocol === "https:" ? [https, secure] : [http, plain];
    const headers = { ...event.headers, ...(wantsReply && { prefer: "reply" }) };
    return new Promise((resolve, reject) => {
      let hasResponse = false;
      const request = protocol.request(url, { method: "POST", agent, ca, headers, signal }, (response) => {
        hasResponse = true;
        resolve(read(response));
      });
      // Without this listener, a 101 ends the request with no response and no error, and the promise never settles.
      request.on("upgrade", (_response, socket) => {
        socket.destroy();
        resolve(responseOf(101));
      });
      request.on("error", (error: NodeJS.ErrnoException) => {
        // The server had closed the idle connection. That does not count as a failed attempt.
        if (request.reusedSocket && error.code === "ECONNRESET" && !hasResponse) resolve(exchange(post));
        else reject(error);
      });
      request.end(Buffer.from(event.data, "base64"));
    });
  }

  return async (post) => {
    try {
      return await exchange(post);
    } catch (error) {
      if (error instanceof Forbidden) return responseOf(403, error.message);
      const { message, code } = error as NodeJS.ErrnoException;
      return responseOf(500, post.signal.aborted ? "No answer came within the timeout." : message || code);
    }
  };
}
