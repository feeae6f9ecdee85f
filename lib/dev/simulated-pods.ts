import { update } from "../kube/update.ts";
import { listAndWatch } from "../kube/watch.ts";
import { Pod } from "../model/builtins.ts";
import type { Stored } from "../model/kind.ts";
import type { Metadata, RawObject } from "../model/object.ts";
import { Admin } from "./install.ts";

type StoredPod = Stored<typeof Pod>;

const RETRY_MS = 1000;

/** No registry can be under .invalid, so a test names such an image to see a rollout stall. */
const canBePulled = (image = "") => !/^[^/]*\.invalid(:\d+)?\//.test(image);

/** The status that a kubelet would report: running and ready, finished if it is not meant to last, or stuck. */
function statusOf({ metadata, spec }: StoredPod) {
  const { containers = [], initContainers = [], restartPolicy } = spec ?? {};
  const at = metadata.creationTimestamp;
  const isStuck = [...initContainers, ...containers].some(({ image }) => !canBePulled(image));
  const phase = isStuck ? "Pending" : restartPolicy === "Always" ? "Running" : "Succeeded";
  const ready = phase === "Running";
  const stateOf = (image: string | undefined) => {
    if (!canBePulled(image))
      return { waiting: { reason: "ImagePullBackOff", message: `Back-off pulling image "${image}"` } };
    if (isStuck) return { waiting: { reason: "ContainerCreating" } };
    return ready
      ? { running: { startedAt: at } }
      : { terminated: { exitCode: 0, reason: "Completed", startedAt: at, finishedAt: at } };
  };
  const condition = (type: string, holds: boolean) => ({
    type,
    status: holds ? "True" : "False",
    lastTransitionTime: at,
  });
  return {
    phase,
    startTime: at,
    conditions: [
      condition("PodScheduled", true),
      condition("Initialized", true),
      condition("ContainersReady", ready),
      condition("Ready", ready),
    ],
    containerStatuses: containers.map(({ name, image }) => ({
      ...{ name, image, imageID: "", ready, started: ready, restartCount: 0 },
      state: stateOf(image),
    })),
  };
}

/** Gives each new pod a status, once, so that a test can change it afterwards. Nothing is run. */
export function simulatePods(kubeconfig: string, signal: AbortSignal): void {
  const admin = new Admin(kubeconfig);
  const client = admin.client.until(signal);
  signal.addEventListener("abort", () => admin.transport.close());
  const change = (live: RawObject) => {
    const pod = live as StoredPod;
    const isNew = pod.status?.phase === "Pending" && !pod.status.containerStatuses && !pod.metadata.deletionTimestamp;
    return isNew ? { status: statusOf(pod) } : undefined;
  };
  async function start({ name, namespace }: Partial<Metadata> & { name: string }): Promise<void> {
    try {
      const pod = await client.get(Pod, { name, namespace });
      if (pod) await update(client, Pod, pod, change, { subresource: "status" });
    } catch {
      // The API server may be restarting.
      if (!signal.aborted) setTimeout(start, RETRY_MS, { name, namespace }).unref();
    }
  }
  const nothing = () => {};
  void listAndWatch(
    client,
    { resource: Pod, namespace: undefined, renewWithin: 300, signal },
    {
      ...{ listing: nothing, synced: nothing, reached: nothing, failed: nothing },
      listed: start,
      changed: (type, metadata) => type === "ADDED" && start(metadata),
    },
  );
}
