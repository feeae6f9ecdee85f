import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { getRequestListener } from "@hono/node-server";
import type { Logger } from "../../model/context.ts";
import { describeError } from "../../model/text.ts";
import type { Certificate } from "../certificates/rotation.ts";
import { SettingsError } from "../settings/settings.ts";

export interface Listener {
  /** For messages. */
  name: string;
  app: { fetch(request: Request): Response | Promise<Response> };
  host: string;
  port: number;
  /** `dir` has tls.crt and tls.key, as a mounted TLS Secret does. Without it, handshakes fail until `useCertificate`. */
  tls?: { dir?: string };
}

const RELOAD_MS = 60_000;

/**
 * The API server keeps an idle connection for 90 s, and does not send a POST again. If we closed first, as Node does
 * after 5 s, a write that crossed the close would fail with "broken pipe".
 */
export const OUTLAST_CLIENTS = { keepAliveTimeout: 120_000, headersTimeout: 120_000 };

function secureServer(dir: string | undefined, listener: http.RequestListener, log: Logger): https.Server {
  if (!dir) return https.createServer(OUTLAST_CLIENTS, listener);
  const read = () => ({ cert: readFileSync(join(dir, "tls.crt")), key: readFileSync(join(dir, "tls.key")) });
  const server = https.createServer({ ...read(), ...OUTLAST_CLIENTS }, listener);
  const reloading = setInterval(() => {
    try {
      server.setSecureContext(read());
    } catch (error) {
      log.warn(`The earlier certificate stays in use. ${describeError(error)}`);
    }
  }, RELOAD_MS).unref();
  return server.on("close", () => clearInterval(reloading));
}

/** Serves a hono app. `stop` lets the requests under way finish. */
export async function listen({ name, app, host, port, tls }: Listener, log: Logger) {
  const listener = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  try {
    const server = tls ? secureServer(tls.dir, listener, log) : http.createServer(OUTLAST_CLIENTS, listener);
    await once(server.listen(port, host), "listening");
    log.info(`Serving ${name}.`, { host, port: (server.address() as AddressInfo).port });
    const stop = () => {
      // `close` ends only the connections that are idle now.
      server.keepAliveTimeout = 1;
      return new Promise<void>((resolve) => server.close(() => resolve()));
    };
    const useCertificate = ({ cert, key }: Certificate) => (server as https.Server).setSecureContext({ cert, key });
    return { stop, useCertificate };
  } catch (error) {
    throw new SettingsError(`Cannot serve ${name} on ${host}:${port}: ${describeError(error)}`);
  }
}
