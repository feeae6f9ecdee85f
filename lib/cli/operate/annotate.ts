import { PAUSE_ANNOTATION } from "../../model/names.ts";
import type { RawObject } from "../../model/object.ts";
import type { SelectionFlags } from "../cluster/flags.ts";
import { isPaused } from "../cluster/health.ts";
import { findOperators, type Handler, handlersOf, heartbeatWarnings, noOperator } from "../cluster/operators.ts";
import type { Session } from "../cluster/session.ts";
import { findTargets, identityOf, parseTargets, requireChoice, titleOf } from "../cluster/targets.ts";
import { show, warn } from "../cluster/terminal.ts";
import { changeEach, formatResult } from "./each.ts";

/** The value is arbitrary: the relay enqueues an object whenever its annotations change. */
const RETRY_ANNOTATION = "levelset.dev/retry";

type Step = (object: RawObject, handlers: Handler[]) => { annotations?: Record<string, string | null>; result: string };

const STEPS = {
  retry(object, handlers) {
    if (isPaused(object, handlers) && !object.metadata.deletionTimestamp) {
      throw new Error("it is paused. Use `levelset resume`.");
    }
    return { annotations: { [RETRY_ANNOTATION]: new Date().toISOString() }, result: "will be reconciled again" };
  },
  pause({ metadata }) {
    if (metadata.annotations?.[PAUSE_ANNOTATION] === "true") return { result: "was already paused" };
    const result = metadata.deletionTimestamp ? "paused, but its cleanup goes on" : "paused";
    return { annotations: { [PAUSE_ANNOTATION]: "true" }, result };
  },
  resume({ metadata }, handlers) {
    const keys = [PAUSE_ANNOTATION, ...handlers.flatMap(({ controller }) => controller.pause?.annotation ?? [])];
    const set = keys.filter((key) => metadata.annotations?.[key] === "true");
    if (set.length === 0) return { result: "was not paused" };
    return { annotations: Object.fromEntries(set.map((key) => [key, null])), result: "resumed" };
  },
} satisfies Record<string, Step>;

/** Retries, pauses or resumes. Each is one annotation, so the right to patch the object is enough. */
export async function annotate(
  session: Session,
  verb: keyof typeof STEPS,
  args: readonly string[],
  flags: SelectionFlags,
) {
  requireChoice(verb, args, flags);
  const operators = await findOperators(session);
  const isBlind = operators.length === 0;
  if (isBlind && (flags.operator || parseTargets(args).named.length === 0)) throw noOperator(session);
  const { targets, areNamed } = await findTargets(session, { operators, args, flags, reach: "namespace" });
  const all = targets.map((target) => ({ ...target, handlers: handlersOf(operators, target.object) }));
  const stray = areNamed && !isBlind && verb !== "resume" && all.find(({ handlers }) => handlers.length === 0);
  if (stray) {
    throw new Error(
      `No controller handles ${titleOf(identityOf(stray.object))}. \`levelset status\` lists the objects that one does.`,
    );
  }
  const chosen = all.filter(
    ({ object, handlers }) => areNamed || (handlers.length > 0 && (verb !== "retry" || !isPaused(object, handlers))),
  );
  const items = await changeEach(chosen, async ({ resource, object, handlers }) => {
    const { annotations, result } = (STEPS[verb] as Step)(object, handlers);
    if (annotations) await session.client.mergePatch(resource, object.metadata, { metadata: { annotations } });
    return result;
  });
  const warnings = isBlind
    ? ["Cannot find or read any operator's heartbeat, so nothing may act on this."]
    : heartbeatWarnings(chosen.flatMap(({ handlers }) => handlers.map(({ installed }) => installed)));
  const none = `No handled objects found${flags.allNamespaces ? "" : ` in namespace ${session.namespace}`}.`;
  show(flags, { items, warnings }, (escaped) => (items.length > 0 ? escaped.items.map(formatResult) : [none]));
  if (!flags.output) warnings.forEach(warn);
}
