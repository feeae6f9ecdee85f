import pMap from "p-map";
import { ApiError } from "../../kube/errors.ts";
import { kindId, type Resource } from "../../model/kind.ts";
import type { RawObject } from "../../model/object.ts";
import { isReadSetKey, parseReadSet, type Read } from "../../model/read-set.ts";
import { healthOf, isPaused, rankOf } from "../cluster/health.ts";
import { handlersOf, type Installed } from "../cluster/operators.ts";
import { distinctReads } from "../cluster/reads.ts";
import { PARALLEL, type Session } from "../cluster/session.ts";
import { getObject, identityOf, readOptions } from "../cluster/targets.ts";
import { progress } from "../cluster/terminal.ts";
import { finalizerNodes } from "./finalizers.ts";
import { conditionsShown, type Node, type Relation } from "./node.ts";

const MAX_DEPTH = 8;
/** Of a list, how many objects are shown. */
const MAX_LISTED = 10;

const POD = { apiVersion: "v1", kind: "Pod" };
/** Kubernetes's own controllers leave no read set. */
const BUILT_IN_CHILDREN: Record<string, { apiVersion: string; kind: string }> = {
  "Deployment.apps": { apiVersion: "apps/v1", kind: "ReplicaSet" },
  "ReplicaSet.apps": POD,
  "StatefulSet.apps": POD,
  "DaemonSet.apps": POD,
  "CronJob.batch": { apiVersion: "batch/v1", kind: "Job" },
  "Job.batch": POD,
};

const owns = (owner: RawObject, { metadata }: RawObject) =>
  metadata.ownerReferences?.some(({ uid }) => uid === owner.metadata.uid) ?? false;

function readsOf({ metadata: { uid, annotations = {} } }: RawObject): Read[] {
  const sets = Object.entries(annotations).filter(([key]) => isReadSetKey(key));
  // The items of a list by label are in the set by name.
  return distinctReads(sets.flatMap(([, set]) => parseReadSet(uid, set)).filter(({ labels }) => !labels));
}

/** Builds the tree of one object. It expands each object once, and below the root only those that are not ready. */
export class Explainer {
  /** The operators that handle anything in the tree. */
  readonly involved = new Set<Installed>();
  readonly session: Session;
  readonly operators: readonly Installed[];
  readonly #opened = new Set<string>();

  constructor(session: Session, operators: readonly Installed[]) {
    this.session = session;
    this.operators = operators;
  }

  async explain(object: RawObject, relation?: Relation, depth = 0): Promise<Node> {
    const handlers = handlersOf(this.operators, object);
    for (const { installed } of handlers) this.involved.add(installed);
    const health = healthOf(object, handlers);
    const node: Node = { relation, ...identityOf(object), ...health, children: [] };
    if (isPaused(object, handlers)) node.paused = true;
    if (object.metadata.deletionTimestamp) node.terminating = true;
    const holder =
      kindId(object) === "Lease.coordination.k8s.io" && (object.spec as { holderIdentity?: string })?.holderIdentity;
    if (holder) node.note = `held by ${holder}`;

    const leadsToPods = kindId(object) === "ReplicaSet.apps";
    if (depth > 0 && rankOf(health) === 2 && !leadsToPods) return node;
    if (this.#opened.has(object.metadata.uid) || depth >= MAX_DEPTH) {
      return {
        ...node,
        note: depth >= MAX_DEPTH ? "not followed further" : "shown elsewhere in this tree",
        repeated: true,
      };
    }
    this.#opened.add(object.metadata.uid);
    progress(`Reading ${object.kind}/${object.metadata.name}`);
    node.conditions = conditionsShown(object, handlers, depth === 0);
    node.children = node.terminating ? await finalizerNodes(this, object, depth) : await this.related(object, depth);
    return node;
  }

  /** What an object reads and owns. */
  async related(object: RawObject, depth: number): Promise<Node[]> {
    const reads = readsOf(object);
    const builtIn = BUILT_IN_CHILDREN[kindId(object)];
    if (builtIn) reads.push({ ...builtIn, namespace: object.metadata.namespace ?? "", name: "", owned: true });
    const follow = async (read: Read) => {
      const nodes = await this.#follow(object, read, depth, reads);
      return read.owned ? nodes.flatMap((list) => (list.note ? list : list.children)) : nodes;
    };
    const nodes = await pMap(reads, follow, PARALLEL);
    return nodes.flat().sort((a, b) => Number(a.relation === "owns") - Number(b.relation === "owns"));
  }

  /** The worst of many objects, and a count of the rest. */
  async worstOf(objects: readonly RawObject[], relationOf: (object: RawObject) => Relation, depth: number) {
    const ranked = objects.map((object) => ({
      object,
      rank: rankOf(healthOf(object, handlersOf(this.operators, object))),
    }));
    const shown = ranked.sort((a, b) => a.rank - b.rank).slice(0, MAX_LISTED);
    const children = await pMap(shown, ({ object }) => this.explain(object, relationOf(object), depth + 1), PARALLEL);
    return { children, more: objects.length - shown.length || undefined };
  }

  list(resource: Resource, namespace: string | undefined): Promise<RawObject[]> {
    return this.session.client.list(resource, { namespace, ...readOptions(resource) });
  }

  async #follow(reader: RawObject, read: Read, depth: number, reads: readonly Read[]): Promise<Node[]> {
    const at = { kind: read.kind, namespace: read.namespace || undefined, name: read.name };
    const node: Node = { relation: read.name ? "reads" : "lists", ...at, children: [] };
    const relationOf = (object: RawObject) => (owns(reader, object) ? "owns" : "reads");
    const resource = await this.session.discovery.find(read);
    if (!resource) return [{ ...node, absent: true, note: `the cluster does not serve ${kindId(read)}` }];
    try {
      if (read.name) {
        const object = await getObject(this.session, resource, at);
        return [object ? await this.explain(object, relationOf(object), depth + 1) : { ...node, absent: true }];
      }
      const all = await this.list(resource, at.namespace);
      const isIdle = (object: RawObject) =>
        object.kind === "ReplicaSet" && (object.spec as { replicas?: number }).replicas === 0;
      const isNamed = ({ metadata: { name, namespace = "" } }: RawObject) =>
        reads.some((each) => kindId(each) === kindId(read) && each.name === name && each.namespace === namespace);
      const objects = read.owned ? all.filter((each) => owns(reader, each) && !isIdle(each) && !isNamed(each)) : all;
      const listed = { ...node, ...(await this.worstOf(objects, relationOf, depth)) };
      return [read.owned && !listed.more ? listed : { ...listed, note: `${objects.length} found` }];
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      return [{ ...node, note: error.code === 403 ? "you may not read it" : `cannot be read: ${error.detail}` }];
    }
  }
}
