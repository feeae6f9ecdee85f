import { AsyncLocalStorage } from "node:async_hooks";
import {
  type Context,
  defaultTextMapGetter,
  defaultTextMapSetter,
  ROOT_CONTEXT,
  SpanKind,
  SpanStatusCode,
  trace,
} from "@opentelemetry/api";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BatchSpanProcessor, TracerProvider } from "@opentelemetry/sdk-trace";
import { ApiError } from "../../kube/errors.ts";
import type { Logger } from "../../model/context.ts";
import { formatKey } from "../../model/key.ts";
import { describeError } from "../../model/text.ts";
import type { Tracing } from "./tracer.ts";

/** A function waits until its spans are sent, so an unreachable collector must time out soon. */
const EXPORT_WITHIN_MS = 2000;

/** Spans carry no error's text, which could hold a Secret's value. It registers nothing globally. */
export function openTelemetry(service: string, log: Logger): Tracing {
  const exporter = new OTLPTraceExporter({ timeoutMillis: EXPORT_WITHIN_MS });
  const provider = new TracerProvider({
    resource: resourceFromAttributes({ "service.name": service }),
    spanProcessors: [new BatchSpanProcessor({ exporter, scheduledDelayMillis: 1000 })],
  });
  const tracer = provider.getTracer("levelset");
  const propagator = new W3CTraceContextPropagator();
  const running = new AsyncLocalStorage<Context>();

  return {
    startTrace(key) {
      const span = tracer.startSpan("watch", { kind: SpanKind.PRODUCER, attributes: { "levelset.key": key } });
      const carrier = { traceparent: "" };
      propagator.inject(trace.setSpan(ROOT_CONTEXT, span), carrier, defaultTextMapSetter);
      span.end();
      return carrier.traceparent;
    },

    async around({ key, attempt, trace: traceparent }, run) {
      const parent = propagator.extract(ROOT_CONTEXT, { traceparent }, defaultTextMapGetter);
      const attributes = { "levelset.key": formatKey(key), "levelset.attempt": attempt };
      const span = tracer.startSpan(`reconcile ${key.controller}`, { kind: SpanKind.CONSUMER, attributes }, parent);
      const report = await running.run(trace.setSpan(parent, span), run);
      span.setAttributes({ "levelset.outcome": report.outcome, "levelset.ready": report.ready?.status });
      if (report.outcome === "failed") span.setStatus({ code: SpanStatusCode.ERROR });
      span.end();
      return report;
    },

    wrapTransport: (transport) => ({
      ...transport,
      async request(call) {
        const parent = running.getStore();
        if (!parent) return transport.request(call);
        const options = {
          kind: SpanKind.CLIENT,
          attributes: { "http.request.method": call.method, "url.path": call.path },
        };
        const span = tracer.startSpan(`${call.action.verb} ${call.action.resource}`, options, parent);
        try {
          return await transport.request(call);
        } catch (error) {
          const code = error instanceof ApiError ? error.code : undefined;
          span.setAttributes({ "http.response.status_code": code });
          // A 404 is no error of the span.
          if (code !== 404) span.setStatus({ code: SpanStatusCode.ERROR });
          throw error;
        } finally {
          span.end();
        }
      },
    }),

    flush: () =>
      provider
        .forceFlush({ timeoutMillis: EXPORT_WITHIN_MS })
        .catch((error: unknown) => log.warn(`Spans were lost. ${[error].flat().map((each) => describeError(each))}`)),
  };
}
