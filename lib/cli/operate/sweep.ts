import { randomBytes } from "node:crypto";
import { until } from "../../dev/until.ts";
import { Lease } from "../../model/builtins.ts";
import { namesOf } from "../../model/names.ts";
import type { Seconds } from "../../model/object.ts";
import { SWEEP_ANNOTATION, SWEEP_SEEN_ANNOTATION } from "../../relay/heartbeat.ts";
import { findOperators, theOperator } from "../cluster/operators.ts";
import type { Session } from "../cluster/session.ts";

/** Annotates the relay's Lease to have it enqueue every object that it handles. None of those objects is written to. */
export async function sweep(session: Session, timeout: Seconds): Promise<void> {
  const { client, flags } = session;
  const { operator, namespace } = theOperator(session, await findOperators(session));
  const at = { namespace, name: namesOf(operator.name).heartbeatLease };
  const id = randomBytes(8).toString("hex");
  const request = (value: string | null) =>
    client.mergePatch(Lease, at, { metadata: { annotations: { [SWEEP_ANNOTATION]: value } } });
  const isTaken = async () => (await client.get(Lease, at))?.metadata.annotations?.[SWEEP_SEEN_ANNOTATION] === id;

  await request(id);
  await until(`the relay of ${operator.name} to take the request`, isTaken, timeout).catch((error: Error) => {
    throw new Error(`${error.message} A relay that starts sweeps by itself. Try \`levelset doctor\`.`);
  });
  await request(null);
  const said = `The relay of ${operator.name} is waking every object. Follow it with \`levelset status --watch\`.`;
  console.log(flags.output === "json" ? JSON.stringify({ operator: operator.name, namespace, id }) : said);
}
