import { warningEvents } from "../cluster/health.ts";
import { findOperators, handlersOf, heartbeatWarnings, noOperator, operatorsNamedOn } from "../cluster/operators.ts";
import type { Session } from "../cluster/session.ts";
import { getTarget, parseTargets } from "../cluster/targets.ts";
import { progress, show, warn } from "../cluster/terminal.ts";
import { Explainer } from "./explain.ts";
import { formatExplanation } from "./format.ts";
import { markRootCauses } from "./root-cause.ts";

const MAX_EVENTS = 3;

export async function why(session: Session, args: readonly string[]): Promise<void> {
  const [typed, another] = parseTargets(args).named;
  if (!typed || another)
    throw new Error("Name one object, as in `levelset why KIND/NAME`. `levelset status` lists them.");
  let operators = await findOperators(session);
  if (session.flags.operator && operators.length === 0) throw noOperator(session);
  const { object } = await getTarget(session, operators, typed);
  const named = operatorsNamedOn(object.metadata);
  if (operators.length === 0) operators = await findOperators(session, named);

  const explainer = new Explainer(session, operators);
  const tree = await explainer.explain(object);
  const rootCauses = markRootCauses(tree).map(({ children: _below, conditions: _conditions, ...cause }) => cause);
  if (tree.status !== "True") {
    const { namespace = "default", uid } = object.metadata;
    const events = await warningEvents(session, namespace, { "involvedObject.uid": uid });
    const news = events.filter(({ message }) => message !== tree.message).slice(0, MAX_EVENTS);
    tree.events = news.map(({ reason, message, at }) => ({ reason, message, at }));
  }

  const unseen = session.flags.operator
    ? []
    : named.filter((name) => !operators.some(({ operator }) => operator.name === name));
  const isUnhandled =
    tree.reason === "NotReconciled" && named.length === 0 && handlersOf(operators, object).length === 0;
  const warnings = [
    ...heartbeatWarnings([...explainer.involved, ...operators.filter(({ operator }) => named.includes(operator.name))]),
    ...unseen.map((name) => `Cannot find or read the heartbeat of ${name}'s relay, so status may be out of date.`),
    ...(isUnhandled ? ["No Levelset operator that you can see handles this object."] : []),
  ];
  progress();
  show(session.flags, { object: tree, rootCauses, warnings }, formatExplanation);
  if (!session.flags.output) warnings.forEach(warn);
}
