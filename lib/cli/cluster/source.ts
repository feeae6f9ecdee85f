import { readTuning } from "../../hosts/settings/settings.ts";
import type { Operator } from "../../model/operator.ts";
import { findOperators, type Installed, wantedOperator } from "./operators.ts";
import type { Session } from "./session.ts";

/** An operator that has no Lease. Its namespace and scope come from the environment and `--operator`. */
export function withoutLease(session: Session, operator: Operator): Installed {
  const { operatorNamespace, scope } = readTuning(operator, process.env);
  return { operator, namespace: wantedOperator(session).namespace ?? operatorNamespace, scope, heartbeat: undefined };
}

/**
 * The operators that have a Lease. If there are none, this project's operator, which may be not yet started or partly
 * uninstalled.
 */
export async function operatorsOrProject(session: Session, load: () => Promise<Operator>): Promise<Installed[]> {
  const found = await findOperators(session);
  if (found.length > 0) return found;
  const operator = await load();
  return (wantedOperator(session).name ?? operator.name) === operator.name ? [withoutLease(session, operator)] : [];
}
