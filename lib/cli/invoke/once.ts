import { randomUUID } from "node:crypto";
import { Client } from "../../kube/client.ts";
import type { Transport } from "../../kube/transport.ts";
import type { Controller } from "../../model/controller.ts";
import { kindId } from "../../model/kind.ts";
import { namesOf, PAUSE_ANNOTATION } from "../../model/names.ts";
import type { JsonObject, RawObject, Seconds } from "../../model/object.ts";
import { conditionsOf } from "../../model/readiness.ts";
import { type Report, reconcileKey } from "../../reconcile/reconcile.ts";
import type { Runtime } from "../../reconcile/runtime.ts";
import type { Served } from "../cluster/discovery.ts";
import { fromCondition, type Health } from "../cluster/health.ts";
import { distinctReads } from "../cluster/reads.ts";
import { type Identity, identityOf } from "../cluster/targets.ts";
import { mapStrings } from "../cluster/terminal.ts";
import type { Trace, Write } from "./trace.ts";

/** What one reconcile did, or would do. */
export interface Invocation extends Identity {
  controller: string;
  outcome: Report["outcome"] | "stopped";
  ready?: Health | undefined;
  /** With `stopped`: the outside change at which the dry run ended. */
  stoppedAt?: string | undefined;
  /** The finalizer that it removed was the last. */
  gone?: true | undefined;
  /** A list has no name. */
  reads: (Identity & { absent?: true })[];
  writes: Write[];
  events: ReturnType<Trace["events"]>;
  conditions: (Health & { type: string })[];
  log: { level: string; message: string; fields: JsonObject }[];
  nextRunSeconds?: Seconds | undefined;
  ms: number;
}

export interface Setup extends Pick<Runtime, "operator" | "settings" | "controllerSettings"> {
  served: readonly Served[];
  dryRun: boolean;
  ignorePause: boolean;
}

/** Makes a paused object look unpaused to this process only. The deployed operator still skips it. */
function unpaused(transport: Transport, controller: Controller, uid: string): Transport {
  return {
    ...transport,
    async request(call) {
      const body = (await transport.request(call)) as RawObject & { items?: RawObject[] };
      for (const { metadata } of body.items ?? [body]) {
        if (metadata?.uid !== uid) continue;
        for (const key of [PAUSE_ANNOTATION, controller.pause?.annotation]) if (key) delete metadata.annotations?.[key];
      }
      return body;
    },
  };
}

export async function invokeOnce(
  setup: Setup,
  trace: Trace,
  controller: Controller,
  object: RawObject,
): Promise<Invocation> {
  const { namespace, name, uid } = object.metadata;
  const log: Invocation["log"] = [];
  const logAt =
    (level: string) =>
    (message: string, given: JsonObject = {}) => {
      const { key: _key, uid: _uid, attempt: _attempt, requestId: _requestId, ...fields } = given;
      // The run's summary line repeats the report, so it is kept only if it has an error's stack.
      const isSummary = "outcome" in fields && "ms" in fields;
      if (trace.stoppedAt !== undefined || (isSummary && !fields.error)) return;
      log.push({ level, message, fields: isSummary ? { stack: String(fields.error).split("\n").slice(1) } : fields });
    };
  const transport = setup.ignorePause ? unpaused(trace.transport, controller, uid) : trace.transport;
  const runtime: Runtime = {
    ...setup,
    client: new Client(transport, namesOf(setup.operator.name).fieldManager),
    log: { info: logAt("info"), warn: logAt("warn"), error: logAt("error") },
    now: Date.now,
    previewEffect: setup.dryRun ? (description) => trace.stop(description) : undefined,
  };
  const request = {
    key: { controller: controller.name, namespace, name },
    attempt: 0,
    resync: true,
    requestId: randomUUID(),
  };
  const report = await reconcileKey(runtime, controller, request);

  const kindOf = (resource: string) =>
    setup.served.find(({ plural, group }) => resource === (group ? `${plural}.${group}` : plural))?.kind ?? resource;
  const latest = trace.latest(uid) ?? object;
  const isWhole = trace.stoppedAt === undefined;
  const said = {
    ready: isWhole && report.ready ? fromCondition({ type: "Ready", ...report.ready }) : undefined,
    conditions:
      isWhole && report.ready && controller.kind.definition
        ? conditionsOf(latest).map((each) => ({ type: each.type, ...fromCondition(each) }))
        : [],
  };
  const blanked = <T extends Health>(health: T): T => ({
    ...health,
    message: health.message && trace.blank(health.message),
  });
  return {
    ...identityOf(object),
    controller: controller.name,
    outcome: isWhole ? report.outcome : "stopped",
    ready: said.ready && blanked(said.ready),
    stoppedAt: trace.stoppedAt && trace.blank(trace.stoppedAt),
    gone: (latest.metadata.deletionTimestamp !== undefined && !latest.metadata.finalizers?.length) || undefined,
    reads: distinctReads(report.reads).map((read) => ({
      kind: read.kind,
      namespace: read.namespace || undefined,
      name: read.name,
      ...(trace.wasAbsent(read, setup.served.find((each) => kindId(each) === kindId(read))?.plural) && {
        absent: true,
      }),
    })),
    writes: trace.writes(kindOf),
    events: trace.events(),
    conditions: said.conditions.map(blanked),
    log: log.map(({ level, ...entry }) => ({ level, ...mapStrings(entry, trace.blank) })),
    nextRunSeconds: isWhole ? report.next?.after : undefined,
    ms: report.ms,
  };
}
