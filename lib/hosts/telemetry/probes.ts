import type { Registry } from "@prometheus-io/client";
import { Hono } from "hono";

export interface Readiness {
  ready: boolean;
  /** Listed in the answer, ready or not. */
  problems: readonly string[];
}

/** /healthz only shows that the process answers: a restart fixes neither SQS nor the API server. */
export function probesApp(registry: Registry, readiness: () => Readiness): Hono {
  return new Hono()
    .get("/healthz", (c) => c.text("ok\n"))
    .get("/readyz", (c) => {
      const { ready, problems } = readiness();
      return c.text([ready ? "ok" : "not ready", ...problems, ""].join("\n"), ready ? 200 : 503);
    })
    .get("/metrics", async (c) => c.body(await registry.metrics(), 200, { "content-type": registry.contentType }));
}
