import type { Client } from "../kube/client.ts";
import { Lease } from "../model/builtins.ts";
import { CANARY_SEEN_ANNOTATION } from "../model/canary.ts";
import { microTime } from "../model/lease.ts";
import type { Seconds } from "../model/object.ts";
import { truncate } from "../model/text.ts";
import { HEARS_PROGRESS_ANNOTATION } from "../schedule/progress.ts";

export const HEARTBEAT_INTERVAL: Seconds = 15;
export const HEARTBEAT_LABEL = "levelset.dev/heartbeat";
/** On the heartbeat Lease: the operator's controllers, scope and queues. It stays when the relay stops. */
export const DESCRIPTION_ANNOTATION = "levelset.dev/operator";
/** On the heartbeat Lease: what the relay cannot do just now, one line each. */
export const PROBLEMS_ANNOTATION = "levelset.dev/problems";
/** On the heartbeat Lease: the id of a request from `levelset sweep`, and the relay's receipt. */
export const SWEEP_ANNOTATION = "levelset.dev/sweep";
export const SWEEP_SEEN_ANNOTATION = "levelset.dev/sweep-seen";

/** Renews the Lease that shows `kubectl` that a relay is alive. It locks nothing: two relays just both renew it. */
export async function beat(
  client: Client,
  lease: { namespace: string; name: string },
  relay: {
    identity: string;
    problems: readonly string[];
    description: string;
    canary: string | undefined;
    swept?: string | undefined;
  },
): Promise<void> {
  const problems = truncate(relay.problems.join("\n"), 8000);
  const renewed = {
    metadata: {
      ...lease,
      labels: { [HEARTBEAT_LABEL]: "true" },
      annotations: {
        [PROBLEMS_ANNOTATION]: problems,
        [DESCRIPTION_ANNOTATION]: relay.description,
        [HEARS_PROGRESS_ANNOTATION]: "true",
        ...(relay.swept && { [SWEEP_SEEN_ANNOTATION]: relay.swept }),
        ...(relay.canary && { [CANARY_SEEN_ANNOTATION]: relay.canary }),
      },
    },
    spec: {
      holderIdentity: relay.identity,
      leaseDurationSeconds: HEARTBEAT_INTERVAL * 4,
      renewTime: microTime(Date.now()),
    },
  };
  await client.apply(Lease, renewed);
}
