import { existsSync } from "node:fs";
import type { Admin } from "../../lib/dev/install.ts";
import { until } from "../../lib/dev/until.ts";
import { kindId } from "../../lib/model/kind.ts";
import type { RawObject, Seconds } from "../../lib/model/object.ts";
import { type Operator, ownKinds } from "../../lib/model/operator.ts";
import { conditionOf, readiness } from "../../lib/model/readiness.ts";
import type { Kubectl } from "../deploy/programs.ts";

export const STEP_TIMEOUT: Seconds = 180;

export type Samples = NonNullable<ReturnType<typeof samplesIn>>;

/** The user's objects for the rehearsal, from a file or folder. Undefined if there is none. */
export function samplesIn(path: string, operator: Operator, { client }: Admin, kubectl: Kubectl) {
  if (!existsSync(path)) return undefined;
  const kinds = ownKinds(operator);
  /** Those of the operator's own kinds. Objects that the operator makes from them are not among them. */
  let own: RawObject[] = [];
  const kindOf = (object: RawObject) => kinds.find((kind) => kindId(kind) === kindId(object));
  const each = () =>
    own.flatMap((object) => [kindOf(object) ?? []].flat().map((kind) => ({ kind, at: object.metadata })));

  async function waitFor(what: string, holds: (object: RawObject) => boolean): Promise<void> {
    for (const { kind, at } of each()) {
      async function check() {
        const object = await client.get(kind, at);
        if (object && holds(object)) return true;
        throw new Error(object ? readiness(object).message : "It is gone.");
      }
      await until(`${kind.kind} ${at.name} to have ${what}`, check, STEP_TIMEOUT);
    }
  }

  return {
    async apply(): Promise<void> {
      const printed = JSON.parse(await kubectl(["apply", `--filename=${path}`, "--output=json"]));
      own = (printed.items ?? [printed]).filter(kindOf);
      if (own.length === 0) throw new Error(`${path} holds no object of the operator's kinds.`);
    },

    /** Erases the samples' status, so that its return shows that they were reconciled. */
    async eraseStatus(): Promise<void> {
      for (const { kind, at } of each()) {
        await client.mergePatch(kind, at, { status: { conditions: null } }, "status");
        await client.mergePatch(kind, at, { metadata: { annotations: { rehearsal: String(Date.now()) } } });
      }
    },

    reconciled: () => waitFor("a status", (object) => conditionOf(object, "Ready") !== undefined),
    ready: () => waitFor("Ready=True", (object) => readiness(object).status === "True"),
  };
}
