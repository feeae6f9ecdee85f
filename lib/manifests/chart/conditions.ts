/** A value of the chart on which its objects depend. */
export interface Dimension {
  values: readonly string[];
  /** A template's test that one of these holds. */
  test(values: readonly string[]): string;
  /** Several values can be chosen at once. The chart then has the objects of all of them. */
  isSet?: boolean;
}

export type Dimensions = Readonly<Record<string, Dimension>>;

/** One value for each dimension. */
export type Variant = Readonly<Record<string, string>>;

export function variantsOf(dimensions: Dimensions): Variant[] {
  return Object.entries(dimensions).reduce<Variant[]>(
    (variants, [name, { values }]) => variants.flatMap((each) => values.map((value) => ({ ...each, [name]: value }))),
    [{}],
  );
}

export function joined(operator: "and" | "or", tests: readonly string[]): string {
  return tests.length === 1 ? (tests[0] as string) : `(${operator} ${tests.join(" ")})`;
}

/** The values allowed in some dimensions. The others may have any. */
type Term = Readonly<Record<string, readonly string[]>>;

const matches = (term: Term, variant: Variant) =>
  Object.entries(term).every(([name, values]) => values.includes(variant[name] as string));

/** A term that holds for `seed`, and for as much else as it can without holding for anything `excluded`. */
function widest(
  dimensions: Dimensions,
  seed: Variant,
  present: readonly Variant[],
  excluded: readonly Variant[],
): Term {
  const isSafe = (term: Term) => !excluded.some((variant) => matches(term, variant));
  let term: Term = Object.fromEntries(Object.entries(seed).map(([name, value]) => [name, [value]]));
  for (const name of Object.keys(dimensions)) {
    const { [name]: _any, ...wider } = term;
    if (isSafe(wider)) term = wider;
  }
  for (const name of Object.keys(term)) {
    const values = dimensions[name]?.values.filter((value) => {
      const other = { ...term, [name]: [value] };
      return isSafe(other) && present.some((variant) => matches(other, variant));
    });
    term = { ...term, [name]: values ?? [] };
  }
  return term;
}

/**
 * A template's test for something that `present` have, inside something that `within` have. It is undefined where the
 * outer test says it all.
 */
export function conditionFor(
  dimensions: Dimensions,
  all: readonly Variant[],
  present: readonly Variant[],
  within: readonly Variant[],
): string | undefined {
  if (present.length === within.length) return undefined;
  // A variant that lacks the outer thing still counts if it can hold together with one that has it.
  const single = Object.keys(dimensions).filter((name) => !dimensions[name]?.isSet);
  const singlesOf = (variant: Variant) => single.map((name) => variant[name]).join();
  const [reached, has] = [new Set(within.map(singlesOf)), new Set(present)];
  const excluded = all.filter((variant) => !has.has(variant) && reached.has(singlesOf(variant)));
  const terms: Term[] = [];
  for (const seed of present) {
    if (!terms.some((term) => matches(term, seed))) terms.push(widest(dimensions, seed, present, excluded));
  }
  const testsOf = (term: Term) => Object.entries(term).map(([name, values]) => dimensions[name]?.test(values) ?? "");
  return joined(
    "or",
    terms.map((term) => joined("and", testsOf(term))),
  );
}
