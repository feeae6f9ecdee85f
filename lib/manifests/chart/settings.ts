import * as z from "zod";
import { type Choice, choicesOf, membersChosen } from "../../model/groups.ts";
import type { Operator } from "../../model/operator.ts";

export interface DeclaredSetting {
  name: string;
  /** With any of these choices of controllers, the pods do not start without it. */
  requiredBy: Choice[];
}

/** The variables that the operator's own code declares under `settings`. */
export function declaredSettings(operator: Operator): DeclaredSetting[] {
  const uses = choicesOf(operator).flatMap((choice) => {
    const { controllers, endpoints = [], consumers = [] } = membersChosen(operator, [choice]);
    return [...controllers, ...endpoints, ...consumers]
      .flatMap(({ settings }) => Object.entries(settings?.shape ?? {}))
      .map(([name, schema]) => ({ name, choice, isRequired: !z.safeParse(schema, undefined).success }));
  });
  return [...Map.groupBy(uses, ({ name }) => name)].map(([name, all]) => ({
    name,
    requiredBy: [...new Set(all.filter(({ isRequired }) => isRequired).map(({ choice }) => choice))],
  }));
}
