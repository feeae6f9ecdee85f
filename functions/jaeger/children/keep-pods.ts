import { isDeepStrictEqual } from "node:util";
import type { DaemonSet, Deployment, Desired, Stored } from "levelset";
import { INJECT } from "../sidecar/sidecar.ts";
import { CONFIGURATION } from "./configuration.ts";
import type { Container, PodSpec } from "./pod.ts";

// Any change to a pod template restarts its pods, which empties memory storage. So where upstream's template differs
// from ours with no effect, as in the order of a list, keep the live one.

type Workload = typeof Deployment | typeof DaemonSet;

function inLiveOrder<T extends { name?: string }>(desired: T[] | undefined, live: T[] = []): T[] | undefined {
  const placeOf = ({ name }: T) => live.findIndex((each) => each.name === name);
  const place = (item: T) => (placeOf(item) < 0 ? live.length : placeOf(item));
  return desired?.toSorted((a, b) => place(a) - place(b));
}

/** Also keeps the proxy variables that upstream added, since storage may be unreachable without them. */
export function keepContainer(desired: Container, live: Container | undefined): Container {
  const inherited = (live?.env ?? []).filter(
    ({ name, value }) =>
      (/^(https?|no)_proxy$/i.test(name) || (name === "METRICS_STORAGE_TYPE" && !value)) &&
      !desired.env?.some((each) => each.name === name),
  );
  const env = inherited.length > 0 ? [...(desired.env ?? []), ...inherited] : desired.env;
  return {
    ...desired,
    ...(env && { env: inLiveOrder(env, live?.env) }),
    ...(desired.ports && { ports: inLiveOrder(desired.ports, live?.ports) }),
    ...(desired.volumeMounts && { volumeMounts: inLiveOrder(desired.volumeMounts, live?.volumeMounts) }),
  };
}

export function keepPod(desired: PodSpec, live: PodSpec | undefined): PodSpec {
  const liveContainerOf = ({ name }: Container) => live?.containers.find((each) => each.name === name);
  return {
    ...desired,
    containers: desired.containers.map((container) => keepContainer(container, liveContainerOf(container))),
    ...(desired.volumes && { volumes: inLiveOrder(desired.volumes, live?.volumes) }),
  };
}

/** Returns `desired` itself if there is nothing to keep from the live workload. */
export function keepPods<W extends Desired<Workload>>(desired: W, live: Stored<Workload>): W {
  const [ours, theirs] = [desired.spec?.template, live.spec?.template];
  if (!ours?.spec || !theirs) return desired;
  const { [CONFIGURATION]: checksum, ...annotations } = ours.metadata?.annotations ?? {};
  const had = theirs.metadata?.annotations ?? {};
  // Upstream's pods have no checksum, and adding one would restart them. Keep it on the workload until the files
  // change.
  const isWaiting = !had[CONFIGURATION] && (live.metadata.annotations?.[CONFIGURATION] ?? checksum) === checksum;
  const stamp = checksum ? { [CONFIGURATION]: checksum } : {};
  const inject = had[INJECT] && had[INJECT] === desired.metadata.annotations?.[INJECT] && { [INJECT]: had[INJECT] };
  const template = {
    metadata: { ...ours.metadata, annotations: { ...inject, ...annotations, ...(!isWaiting && stamp) } },
    spec: keepPod(ours.spec, theirs.spec),
  };
  if (isDeepStrictEqual(template, ours)) return desired;
  const waiting = isWaiting && { annotations: { ...desired.metadata.annotations, ...stamp } };
  return { ...desired, metadata: { ...desired.metadata, ...waiting }, spec: { ...desired.spec, template } };
}
