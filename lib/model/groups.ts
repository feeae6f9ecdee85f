import type { Controller } from "./controller.ts";
import type { Handlers } from "./handlers.ts";
import type { Policy } from "./policy.ts";

/** Controllers that work only together, with the policies, endpoints and consumers that serve them. */
export interface Group extends Handlers {
  readonly controllers: readonly Controller[];
  readonly policies?: readonly Policy[];
}

export interface Grouped extends Group {
  /**
   * What users may choose by one name in LEVELSET_CONTROLLERS. A group may have members that the operator's own lists
   * lack: they run only when it is chosen.
   */
  readonly groups?: Readonly<Record<string, Group>>;
}

/** One thing that users may choose: a group, or a controller that is in none. */
export interface Choice {
  name: string;
  /**
   * Its name, and those of its controllers. Naming one controller chooses its whole group, since they depend on each
   * other.
   */
  names: string[];
  /** Whether it runs when users choose nothing. */
  isDefault: boolean;
  group: Group;
}

const LISTS = ["controllers", "endpoints", "consumers", "policies"] as const;

const membersOf = (group: Group): object[] => LISTS.flatMap((list): readonly object[] => group[list] ?? []);

export function choicesOf(operator: Grouped): Choice[] {
  const own = membersOf(operator);
  const groups = Object.entries(operator.groups ?? {}).map(([name, group]) => ({
    ...{ name, group },
    isDefault: membersOf(group).every((member) => own.includes(member)),
  }));
  const loose = operator.controllers
    .filter((controller) => !groups.some(({ isDefault, group }) => isDefault && group.controllers.includes(controller)))
    .map((controller) => ({ name: controller.name, group: { controllers: [controller] }, isDefault: true }));
  const all = [...groups, ...loose];
  return all.map((choice) => {
    const members = choice.isDefault ? choice.group.controllers.map(({ name }) => name) : [];
    return { ...choice, names: [choice.name, ...members.filter((name) => !all.some((each) => each.name === name))] };
  });
}

/** The members of these choices, and the operator's policies, endpoints and consumers that are in no group. */
export function membersChosen(operator: Grouped, chosen: readonly Choice[]): Group {
  const grouped = choicesOf(operator).flatMap(({ isDefault, group }) => (isDefault ? membersOf(group) : []));
  const lists = LISTS.map((list) => {
    const own: readonly object[] = operator[list] ?? [];
    const members = chosen.flatMap(({ group }): readonly object[] => group[list] ?? []);
    const kept = own.filter((member) => members.includes(member) || !grouped.includes(member));
    return [list, [...new Set([...kept, ...members])]];
  });
  return Object.fromEntries(lists) as Group;
}

/** Whether two choices have different members with the same name, and so cannot run together. */
export function areExclusive({ group: one }: Choice, { group: other }: Choice): boolean {
  return LISTS.some((list) => one[list]?.some((a) => other[list]?.some((b) => a.name === b.name && a !== b)));
}
