import { ApiError, hasCode, unless } from "../kube/errors.ts";
import type { ApplyOptions, ChildOptions } from "../model/context.ts";
import { present } from "../model/decode.ts";
import { deepCopy, mergePatchFor } from "../model/json.ts";
import { type Desired, type Kind, kindId } from "../model/kind.ts";
import { isObjectName } from "../model/names.ts";
import { controllerOf, type ManagedFields, type RawObject } from "../model/object.ts";
import { namespaceFor, requireDeclared } from "./access.ts";
import { inheritFields, inheritRestoredFields } from "./adoption.ts";
import { requireText } from "./arguments.ts";
import { takeCollidingFields } from "./collisions.ts";
import { isUpToDate } from "./drift.ts";
import { isRefusal } from "./failure.ts";
import { Halt, haltRefused, haltRejected, haltWaiting } from "./halt.ts";
import type { Inventory } from "./inventory.ts";
import {
  hasAnyOwnerLabel,
  hasOurLabel,
  holdsData,
  isTerminating,
  ownerLabelOf,
  ownerReferenceOf,
  ownershipOf,
} from "./ownership.ts";
import type { Reads } from "./reads.ts";
import { looksNew, type Run } from "./run.ts";

/** A child that changes between our read and our write is read again, this many times. */
const MAX_RACES = 6;
const IMMUTABLE = /immutable|updates to statefulset spec|may not change|cannot (be )?change/i;

type Address = { namespace: string | undefined; name: string };

function isImmutable({ causes, detail }: ApiError): boolean {
  return causes.length > 0 ? causes.every(({ message = "" }) => IMMUTABLE.test(message)) : IMMUTABLE.test(detail);
}

/** Creates and updates the children of the object that a run reconciles. */
export class Children {
  readonly #run: Run;
  readonly #reads: Reads;
  readonly #inventory: Inventory;

  constructor(run: Run, reads: Reads, inventory: Inventory) {
    this.#run = run;
    this.#reads = reads;
    this.#inventory = inventory;
  }

  apply(kind: Kind, desired: Desired<Kind>, options: ApplyOptions<Kind> = {}): Promise<RawObject> {
    // A new object's children are seldom there yet, and creating one fails harmlessly if it is.
    return this.#converge(kind, desired, { ...options, isLikelyAbsent: looksNew(this.#run) }, async (live, at) => {
      if (live) {
        await this.#requireOwnerFor(live, options);
        return this.#update(kind, desired, options, await this.#takeControl(kind, live, options), at);
      }
      await this.#inventory.beforeWrite(kind, at);
      const stamped = this.#stamp(kind, desired, options, at);
      // Version "1" creates, and conflicts with anything that someone else made since our read.
      return this.#run.client.apply(kind, { ...stamped, metadata: { ...stamped.metadata, resourceVersion: "1" } });
    });
  }

  ensure(kind: Kind, desired: Desired<Kind>, options: ChildOptions = {}): Promise<RawObject> {
    const run = this.#run;
    return this.#converge(kind, desired, options, async (live, at) => {
      if (!live) {
        await this.#inventory.beforeWrite(kind, at);
        return run.client.create(kind, this.#stamp(kind, desired, options, at));
      }
      const ownership = ownershipOf(run, live, this.#inventory.previous).kind;
      const isOurs = ownership === "labelled" || (ownership === "inherited" && options.retain);
      if (!isOurs && !this.#adopts(kind, live, options)) return live;
      await this.#requireOwnerFor(live, options);
      if (!isOurs) await this.#inventory.beforeWrite(kind, live.metadata);
      const { labels = {}, annotations = {} } = live.metadata;
      return this.#patchMetadata(kind, live, {
        labels: mergePatchFor(labels, ownerLabelOf(run)),
        annotations: mergePatchFor(annotations, { [run.names.pruneAnnotation]: options.prune ? "true" : undefined }),
        ownerReferences: this.#ownersFor(live, options),
      });
    });
  }

  /** Reads the child and writes it. `write` resolves to undefined when the child must be read again. */
  async #converge(
    kind: Kind,
    desired: Desired<Kind>,
    { retain, isLikelyAbsent = false }: ChildOptions & { isLikelyAbsent?: boolean },
    write: (live: RawObject | undefined, at: Address) => Promise<RawObject | undefined>,
  ): Promise<RawObject> {
    const run = this.#run;
    const at = this.#addressOf(kind, desired);
    const subject = `${kind.kind} ${at.name}`;
    this.#inventory.want(kind, at);
    run.secrets.notice(kind, desired);
    for (let races = 0; races < MAX_RACES; races++) {
      const isGuess = isLikelyAbsent && races === 0;
      const { live, coverByLabel } = await this.#reads.child(kind, at, isGuess);
      const rescue = live && retain && this.#rescue(kind, live);
      if (rescue) {
        await unless([404, 409], rescue);
        continue;
      }
      if (live && isTerminating(run, live.metadata)) {
        haltWaiting("ChildTerminating", `Waiting for the old ${subject} to be deleted.`);
      }
      const written = await unless([409], write(live, at)).catch((error: unknown) => {
        if (isGuess && error instanceof ApiError) return undefined;
        if (!isRefusal(error)) throw error;
        const reason = isImmutable(error) ? "ImmutableField" : "ChildRefused";
        return haltRefused(reason, `The API server refused ${subject}: ${error.detail}`);
      });
      if (!written) continue;
      run.secrets.notice(kind, written);
      if (hasOurLabel(run, written.metadata)) {
        coverByLabel();
        this.#inventory.own(kind, written.metadata);
      }
      return present(kind, written);
    }
    throw new Error(`${subject} keeps changing under us.`);
  }

  async #update(kind: Kind, desired: Desired<Kind>, options: ApplyOptions<Kind>, live: RawObject, at: Address) {
    const { client, names, secrets, log } = this.#run;
    const fitted = options.adapt?.(desired, present(kind, deepCopy(live))) ?? desired;
    secrets.notice(kind, fitted);
    const stamped = this.#stamp(kind, fitted, options, at);
    if (isUpToDate(stamped, live, names.fieldManager)) return live;
    // What `adapt` took from the live child must not undo a change made since, such as an autoscaler's.
    const resourceVersion = fitted === desired ? undefined : live.metadata.resourceVersion;
    try {
      const metadata = { ...stamped.metadata, uid: live.metadata.uid, resourceVersion };
      return await client.apply(kind, { ...stamped, metadata });
    } catch (error) {
      if (!isRefusal(error)) throw error;
      const isAnother = hasCode(error, 422) && error.causes.some(({ field }) => field === "metadata.uid");
      if (isAnother) return undefined;
      const managedFields = takeCollidingFields(stamped, live, error.causes, names.fieldManager);
      if (managedFields) {
        log.info(`Removing from ${kind.kind} ${at.name} what collides with its declared fields: ${error.detail}`);
        await this.#patchMetadata(kind, live, { managedFields });
      } else if (options.recreate && isImmutable(error) && (options.prune || !holdsData(this.#run, live))) {
        await this.#inventory.delete(kind, live.metadata, "ChildRecreated", "an immutable field of it must change");
      } else {
        throw error;
      }
      return undefined;
    }
  }

  #addressOf(kind: Kind, { metadata }: Desired<Kind>): Address {
    const run = this.#run;
    requireDeclared(run, kind, "owns");
    requireText(`metadata.name of a ${kind.kind}`, metadata?.name);
    const { name } = metadata;
    if (!isObjectName(name))
      haltRejected("ChildRefused", `${JSON.stringify(name)} cannot be the name of a ${kind.kind}.`);
    const own = run.object.metadata.namespace;
    if (own !== undefined && (!kind.namespaced || (metadata.namespace ?? own) !== own)) {
      haltRejected(
        "ChildRefused",
        `${kind.kind} ${name} cannot be a child: Kubernetes lets an object own only objects in its own namespace, ${own}.`,
      );
    }
    return { namespace: namespaceFor(run, kind, metadata), name };
  }

  /** Whether its author asks for an object that nobody controls. Another controller's retained child has its label. */
  #adopts(kind: Kind, { metadata }: RawObject, { adopt }: ChildOptions): boolean {
    const isAdopted = adopt === true && !controllerOf(metadata) && !hasAnyOwnerLabel(metadata);
    if (isAdopted) this.#run.log.info(`Adopting ${kind.kind} ${metadata.name}.`, { childUid: metadata.uid });
    return isAdopted;
  }

  /** Refuses what is someone else's, and makes the changes that an apply cannot. */
  async #takeControl(kind: Kind, live: RawObject, { retain, adopt }: ChildOptions): Promise<RawObject> {
    const run = this.#run;
    const ownership = ownershipOf(run, live, this.#inventory.previous);
    if (ownership.kind === "taken" && !this.#adopts(kind, live, { adopt })) {
      const whose = ownership.by ? `belongs to ${ownership.by}` : "was made by someone else";
      haltRejected(
        "ChildConflict",
        `${kind.kind} ${live.metadata.name} already exists and ${whose}. Use another name.`,
      );
    }
    await this.#inventory.beforeWrite(kind, live.metadata);
    const { controller, names, object } = run;
    const labels = [names.ownerLabel, ...Object.keys(controller.childLabels?.(object.metadata) ?? {})];
    const managedFields =
      (ownership.kind === "inherited" ? inheritFields(live, object.metadata.uid, names.fieldManager) : undefined) ??
      (holdsData(run, live) ? undefined : inheritRestoredFields(live, labels, names.fieldManager));
    // An apply removes only what an earlier apply set, and `ensure` may have made this child.
    const ownerReferences = retain ? this.#ownersFor(live, { retain }) : undefined;
    return this.#patchMetadata(kind, live, {
      managedFields,
      labels: ownerReferences && ownerLabelOf(run),
      ownerReferences,
    });
  }

  /**
   * Takes a child from an earlier object of our name, such as the one in a restored export, before the garbage
   * collector does. Undefined if it has no such owner.
   */
  #rescue(kind: Kind, live: RawObject): Promise<RawObject> | undefined {
    const run = this.#run;
    const { name, uid } = run.object.metadata;
    const { deletionTimestamp, ownerReferences: owners = [] } = live.metadata;
    const ownerReferences = owners.filter(
      (owner) => kindId(owner) !== kindId(run.object) || owner.name !== name || owner.uid === uid,
    );
    const isAnothers =
      ownerReferences.some(({ controller }) => controller) ||
      (hasAnyOwnerLabel(live.metadata) && !hasOurLabel(run, live.metadata));
    if (deletionTimestamp || isAnothers || ownerReferences.length === owners.length) return undefined;
    return this.#patchMetadata(kind, live, { labels: ownerLabelOf(run), ownerReferences });
  }

  /** A child without a controller may have been orphaned since the run began. A reference to its deleted owner would destroy it. */
  async #requireOwnerFor({ metadata }: RawObject, { retain }: ChildOptions): Promise<void> {
    if (retain || controllerOf(metadata)) return;
    const { client, controller, object } = this.#run;
    const owner = (await client.get(controller.kind, object.metadata))?.metadata;
    if (owner?.uid !== object.metadata.uid || owner.deletionTimestamp) throw new Halt({ kind: "superseded" });
  }

  /** The owners that a child of ours should have, or undefined if it has them. */
  #ownersFor({ metadata }: RawObject, { retain }: ChildOptions) {
    const { ownerReferences = [] } = metadata;
    const others = ownerReferences.filter(({ uid }) => uid !== this.#run.object.metadata.uid);
    if (retain) return others.length < ownerReferences.length ? others : undefined;
    return controllerOf(metadata) ? undefined : [...others, ownerReferenceOf(this.#run)];
  }

  async #patchMetadata(
    kind: Kind,
    live: RawObject,
    changes: { [Field in "labels" | "annotations" | "ownerReferences"]?: object } & { managedFields?: ManagedFields[] },
  ): Promise<RawObject> {
    if (Object.values(changes).every((change) => change === undefined)) return live;
    const metadata = { ...changes, resourceVersion: live.metadata.resourceVersion };
    return this.#run.client.mergePatch(kind, live.metadata, { metadata });
  }

  #stamp(kind: Kind, desired: Desired<Kind>, { retain, prune }: ChildOptions, at: Address) {
    const run = this.#run;
    const { annotations, labels } = desired.metadata;
    const metadata = {
      ...at,
      annotations: prune ? { ...annotations, [run.names.pruneAnnotation]: "true" } : annotations,
      labels: { ...this.#scopeLabels(kind), ...labels, ...ownerLabelOf(run) },
      ownerReferences: retain ? undefined : [ownerReferenceOf(run)],
    };
    return { ...desired, metadata };
  }

  /** A child that this operator handles too must be within its label selector, as its owner is. */
  #scopeLabels(kind: Kind) {
    const { runtime, object } = this.#run;
    const { selector } = runtime.settings.scope;
    if (!selector || !runtime.operator.controllers.some((each) => kindId(each.kind) === kindId(kind))) return undefined;
    const labels = Object.entries(object.metadata.labels ?? {});
    return Object.fromEntries(labels.filter(([name]) => selector.some(({ key }) => key === name)));
  }
}
