// The plainest controller without a cache: list the keys, then GET and PATCH each, 40 at a time.
import { credentialsFrom } from "../../lib/hosts/settings/cluster-access.ts";
import { Client } from "../../lib/kube/client.ts";
import { httpTransport } from "../../lib/kube/transport.ts";
import { Widget } from "./operator.ts";

const client = new Client(httpTransport(credentialsFrom(process.env)), "direct");
const keys = (await client.list(Widget, { metadataOnly: true })).values();

async function work() {
  for (const { metadata: at } of keys) {
    const { metadata, status } = await client.get(Widget, at);
    const observedGeneration = metadata.generation;
    const ready = status?.conditions?.[0] ?? {
      type: "Ready",
      status: "True",
      lastTransitionTime: metadata.creationTimestamp,
    };
    const settled = { observedGeneration, conditions: [{ ...ready, observedGeneration }] };
    await client.mergePatch(
      Widget,
      at,
      { metadata: { resourceVersion: metadata.resourceVersion }, status: settled },
      "status",
    );
  }
}

await Promise.all(Array.from({ length: 40 }, work));
// Its CPU time is read after the last write.
setInterval(() => {}, 60_000);
