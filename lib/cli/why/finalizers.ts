import pMap from "p-map";
import { ApiError } from "../../kube/errors.ts";
import { kindId, type Resource } from "../../model/kind.ts";
import type { RawObject } from "../../model/object.ts";
import { conditionOf } from "../../model/readiness.ts";
import { pending, unmet } from "../../model/verdict.ts";
import { healthOf, warningEvents } from "../cluster/health.ts";
import { managersOfFinalizer } from "../cluster/managers.ts";
import { controllersOf, finalizerOf, type Handler, type Installed } from "../cluster/operators.ts";
import { PARALLEL, type Session } from "../cluster/session.ts";
import { identityOf } from "../cluster/targets.ts";
import { progress } from "../cluster/terminal.ts";
import type { Node, Relation } from "./node.ts";

/** Builds the trees of the objects that a finalizer waits for. */
interface Explainer {
  session: Session;
  operators: readonly Installed[];
  list(resource: Resource, namespace: string | undefined): Promise<RawObject[]>;
  related(object: RawObject, depth: number): Promise<Node[]>;
  worstOf(
    objects: readonly RawObject[],
    relationOf: () => Relation,
    depth: number,
  ): Promise<Pick<Node, "children" | "more">>;
}

const WELL_KNOWN: Record<string, string> = {
  orphan: "The garbage collector is taking this owner off its dependents.",
  "kubernetes.io/pvc-protection": "It waits until no Pod uses this claim.",
  "kubernetes.io/pv-protection": "It waits until no claim is bound to this volume.",
  "batch.kubernetes.io/job-tracking": "It waits for the Job controller to count this Pod.",
  "service.kubernetes.io/load-balancer-cleanup": "It waits for the cloud's load balancer to be deleted.",
  "customresourcecleanup.apiextensions.k8s.io": "It waits for every object of this kind to go.",
};

const NAMESPACE_FAILURES = [
  "NamespaceDeletionDiscoveryFailure",
  "NamespaceDeletionGroupVersionParsingFailure",
  "NamespaceDeletionContentFailure",
];

const finalizer = (name: string, rest: Partial<Node>): Node => ({
  relation: "finalizer",
  kind: "",
  name,
  children: [],
  ...rest,
});

/** Everything in a namespace, and the kinds that could not be listed. */
async function contentsOf(explainer: Explainer, namespace: string | undefined) {
  const kinds = (await explainer.session.discovery.kinds()).filter(
    ({ kind, namespaced, verbs }) =>
      namespaced && kind !== "Event" && verbs.includes("list") && verbs.includes("delete"),
  );
  const unlisted: string[] = [];
  const lists = await pMap(
    kinds,
    (kind) => {
      progress(`Looking for ${kind.plural}`);
      return explainer.list(kind, namespace).catch((error: unknown) => {
        if (!(error instanceof ApiError)) throw error;
        unlisted.push(kind.plural);
        return [];
      });
    },
    PARALLEL,
  );
  const names = unlisted.length > 5 ? `${unlisted.length} kinds` : unlisted.sort().join(", ");
  return { objects: lists.flat(), note: names ? `could not list ${names}` : undefined };
}

async function namespaceContents(explainer: Explainer, namespace: RawObject, depth: number): Promise<Node> {
  const { objects, note } = await contentsOf(explainer, namespace.metadata.name);
  const failure = NAMESPACE_FAILURES.map((type) => conditionOf(namespace, type)).find(
    (each) => each?.status === "True",
  );
  // Grouped, so that a thousand objects with one finalizer cannot crowd out the one object with another.
  const groups = Map.groupBy(objects, ({ metadata }) => metadata.finalizers?.toSorted().join());
  const shown = await pMap(groups.values(), (group) => explainer.worstOf(group, () => "waits for", depth), PARALLEL);
  return finalizer("kubernetes", {
    ...(failure
      ? unmet(failure.reason ?? failure.type, failure.message ?? "")
      : pending("ContentRemaining", "It waits for the namespace to be empty.")),
    note,
    children: shown.flatMap(({ children }) => children),
    more: shown.reduce((sum, { more = 0 }) => sum + more, 0) || undefined,
  });
}

async function dependents(explainer: Explainer, { metadata }: RawObject, depth: number): Promise<Node> {
  const { objects, note } = await contentsOf(explainer, metadata.namespace);
  const blocking = objects.filter((each) =>
    each.metadata.ownerReferences?.some(({ uid, blockOwnerDeletion }) => uid === metadata.uid && blockOwnerDeletion),
  );
  return finalizer("foregroundDeletion", {
    ...pending("DependentsRemaining", "It waits for the objects that this one owns to go."),
    ...(await explainer.worstOf(blocking, () => "waits for", depth)),
    note,
  });
}

async function ours(explainer: Explainer, object: RawObject, handler: Handler, depth: number): Promise<Node> {
  const { installed, controller } = handler;
  const { uid, namespace = "default", deletionTimestamp = "" } = object.metadata;
  const name = finalizerOf(handler);
  const note = `controller ${controller.name} of ${installed.operator.name}`;
  if (!installed.heartbeat?.isFresh) {
    const message =
      "It waits for an operator whose relay is not running. Start it, or skip the cleanup with `levelset release`.";
    return finalizer(name, { note, ...unmet("OperatorDown", message) });
  }
  const [event] = controller.kind.definition
    ? []
    : await warningEvents(explainer.session, namespace, { "involvedObject.uid": uid });
  const said =
    event && event.at >= deletionTimestamp ? pending(event.reason, event.message) : healthOf(object, [handler]);
  const health =
    said.reason === "Terminating" ? pending("CleaningUp", "It waits for that controller's cleanup.") : said;
  const children = (await explainer.related(object, depth)).filter(({ relation }) => relation !== "owns");
  return finalizer(name, { note, ...health, children });
}

/** Each finalizer of an object that is being deleted, with what it waits for. */
export async function finalizerNodes(explainer: Explainer, object: RawObject, depth: number): Promise<Node[]> {
  const handlers = controllersOf(explainer.operators, object);
  const nodes = (object.metadata.finalizers ?? []).map((name) => {
    const handler = handlers.find((each) => finalizerOf(each) === name);
    if (handler) return ours(explainer, object, handler, depth);
    if (name === "foregroundDeletion") return dependents(explainer, object, depth);
    if (Object.hasOwn(WELL_KNOWN, name)) return finalizer(name, pending("Waiting", WELL_KNOWN[name] ?? ""));
    const [manager] = managersOfFinalizer(object.metadata, name);
    const message = name.includes(".levelset.dev/")
      ? "It waits for a Levelset controller of which no heartbeat can be found. If that is gone for good, use `levelset release`."
      : "It waits for another program to clean up and remove it. Check that this program is running.";
    return finalizer(name, { note: manager && `added by ${manager}`, ...pending("Waiting", message) });
  });
  const isNamespace = kindId(object) === "Namespace";
  for (const name of (isNamespace && (object.spec as { finalizers?: string[] }).finalizers) || []) {
    const other = finalizer(
      name,
      pending("Waiting", "It waits for another program to remove it from spec.finalizers."),
    );
    nodes.push(name === "kubernetes" ? namespaceContents(explainer, object, depth) : other);
  }
  return (await Promise.all(nodes)).map((node) => ({ ...node, on: identityOf(object) }));
}
