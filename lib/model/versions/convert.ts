import { parseJson, stringifyJson } from "../json.ts";
import { type Kind, type KindDefinition, type Version, versionOf } from "../kind.ts";
import { CONVERSION_FIELD } from "../names.ts";
import { isJsonObject, type JsonObject } from "../object.ts";
import { examine, faultAt } from "../schema/explain.ts";
import type { PlacedFault } from "../schema/faults.ts";
import { isDeeperThan } from "../schema/path.ts";
import type { Schema } from "../schema/shape.ts";
import { describeError } from "../text.ts";
import { type Carried, type Convertible, carriedBy, carrying, formatCarried, parseCarried } from "./carried.ts";
import { remainderOf, restored } from "./remainder.ts";
import { DEEPEST_SPEC, passOn, storable, unconvertedOf } from "./unconverted.ts";

export type Direction = "up" | "down";
export type Attempt = { spec: unknown; faults?: undefined } | { spec?: undefined; faults: PlacedFault[] };

const OPPOSITE = { up: "down", down: "up" } as const;
const asJson = (value: unknown) => parseJson(stringifyJson(value));

/** The entry of `versions` for a version. Undefined for the kind's own, and for those of `alsoServes`. */
export function otherVersion({ versions = {} }: KindDefinition, name: string): Version | undefined {
  return Object.hasOwn(versions, name) ? versions[name] : undefined;
}

function parse(schema: Schema, value: unknown): Attempt {
  if (isDeeperThan(DEEPEST_SPEC, value))
    return { faults: [faultAt(["spec"], `is nested more than ${DEEPEST_SPEC} levels deep. Flatten it`)] };
  const { output, faults } = examine({ schema, value, root: ["spec"] });
  return faults.length > 0 ? { faults } : { spec: asJson(output) };
}

/** Runs the author's function on a copy, since it may change what it is given. */
function call(change: (value: never) => unknown, value: unknown): JsonObject {
  const result = change(asJson(value) as never);
  if (result instanceof Promise) {
    result.catch(() => {});
    throw new Error("it returned a promise, and may not be async");
  }
  if (!isJsonObject(result)) throw new Error("it returned no object");
  return asJson(result) as JsonObject;
}

/** One call of `up` or `down`, between the two schemas. It never throws. */
export function attempt(definition: KindDefinition, version: Version, direction: Direction, spec: unknown): Attempt {
  const [source, target] = direction === "up" ? [version.spec, definition.spec] : [definition.spec, version.spec];
  try {
    const given = parse(source, spec ?? {});
    if (given.faults) return given;
    const made = parse(target, call(version[direction], given.spec));
    const ofResult = ({ path, message }: PlacedFault) =>
      faultAt(["spec"], `the result of ${direction} is invalid at ${path}: ${message}`);
    return made.faults ? { faults: made.faults.map(ofResult) } : made;
  } catch (error) {
    return { faults: [faultAt(["spec"], `${direction} failed: ${describeError(error)}`)] };
  }
}

/** One conversion between the kind's own version and another. */
interface Step {
  definition: KindDefinition;
  version: Version;
  direction: Direction;
  source: { name: string; schema: Schema };
  target: { name: string; schema: Schema };
}

function convertSpec(step: Step, spec: unknown, carried: Carried): { spec: unknown; carried: Carried } {
  const { definition, version, direction, source, target } = step;
  const { kept = {} } = carried;
  const original = unconvertedOf(source.schema, spec, carried);
  if (original?.from === target.name) return { spec: original.spec, carried: { kept } };

  const converted = original ? undefined : attempt(definition, version, direction, spec).spec;
  const returned = converted && attempt(definition, version, OPPOSITE[direction], converted).spec;
  // If `down` worked but `up` cannot undo it, do not convert: a write through that version would corrupt the object.
  if (!converted || (!returned && direction === "down")) {
    const passed = passOn(original ?? { from: source.name, spec }, target.schema);
    return { spec: passed.spec, carried: { kept, unconverted: passed.mark } };
  }
  const lost = kept[target.name];
  const whole = lost ? restored(lost, converted) : converted;
  // Restored fields may conflict with an edit. Going up, keep them all, so that validation reports the conflict.
  const fallback = () => (direction === "up" ? storable(target.schema, whole) : converted);
  const remainder = returned ? remainderOf(returned, spec ?? {}) : undefined;
  return {
    spec: lost && parse(target.schema, whole).faults ? fallback() : whole,
    carried: { kept: { ...kept, [target.name]: undefined, [source.name]: remainder } },
  };
}

/** What the other version cannot hold stays within status, where those who may edit only the spec cannot forge it. */
function convertStatus({ version, direction, source, target }: Step, status: unknown): unknown {
  const changes = version.status;
  if (!changes || !isJsonObject(status)) return status;
  const { conditions, observedGeneration, [CONVERSION_FIELD]: text, ...own } = status;
  const changed = (way: Direction, fields: JsonObject) => {
    try {
      return Object.keys(fields).length > 0 ? call(changes[way], fields) : {};
    } catch {
      return undefined;
    }
  };
  if (direction === "up") {
    const lost = parseCarried(text).kept?.[target.name];
    const fields = changed("up", own) ?? own;
    return { ...(lost ? Object(restored(lost, fields)) : fields), conditions, observedGeneration };
  }
  const fields = changed("down", own) ?? {};
  const kept = { [source.name]: remainderOf(changed("up", fields) ?? fields, own) };
  return { ...fields, conditions, observedGeneration, [CONVERSION_FIELD]: formatCarried({ kept }) };
}

function take<T extends Convertible>(kind: Kind, name: string, direction: Direction, object: T): T {
  const { definition } = kind;
  const version = definition && otherVersion(definition, name);
  if (!version) return object;
  const [own, other] = [
    { name: versionOf(kind), schema: definition.spec },
    { name, schema: version.spec },
  ];
  const [source, target] = direction === "up" ? [other, own] : [own, other];
  const step = { definition, version, direction, source, target };
  const { spec, carried } = convertSpec(step, object.spec, carriedBy(object));
  return carrying({ ...object, spec, status: convertStatus(step, object.status) }, carried);
}

/** An object in another version, by way of the kind's own. It refuses nothing: one refusal would break every list. */
export function convert<T extends Convertible & { apiVersion: string }>(kind: Kind, object: T, apiVersion: string): T {
  if (object.apiVersion === apiVersion) return object;
  return { ...take(kind, versionOf({ apiVersion }), "down", take(kind, versionOf(object), "up", object)), apiVersion };
}

/**
 * The spec of an update through another version, with what that version cannot hold as it is stored, whatever the client
 * did to the annotation. Both objects are in the kind's own version.
 */
export function keepingStored(kind: Kind, name: string, object: Convertible, stored: Convertible): unknown {
  const [edited, before] = [take(kind, name, "down", object), take(kind, name, "down", stored)];
  const isPlain = [object, edited, stored, before].every((each) => !carriedBy(each).unconverted);
  return isPlain ? take(kind, name, "up", carrying(edited, carriedBy(before))).spec : object.spec;
}

/** Why an object of the kind's own version holds another version's spec. Undefined if it does not. */
export function whyUnconverted(definition: KindDefinition, object: Convertible) {
  const original = unconvertedOf(definition.spec, object.spec, carriedBy(object));
  if (!original) return undefined;
  const version = otherVersion(definition, original.from);
  const advice = version ? "Run `levelset migrate`" : "That version is gone, so write the spec anew";
  const { faults = [faultAt(["spec"], "could not be converted when it was stored", advice)] } = version
    ? attempt(definition, version, "up", original.spec)
    : {};
  return { from: original.from, faults };
}
