import { Client } from "../kube/client.ts";
import type { Transport } from "../kube/transport.ts";
import { MutatingWebhookConfiguration, ValidatingWebhookConfiguration } from "../model/builtins.ts";

export const WEBHOOK_CONFIGURATIONS = [MutatingWebhookConfiguration, ValidatingWebhookConfiguration];

/** A client whose creates and patches go through admission, and are not stored. */
export function dryRunClient(transport: Transport): Pick<Client, "create" | "mergePatch"> {
  const request: Transport["request"] = (call) =>
    transport.request({ ...call, query: { ...call.query, dryRun: "All" } });
  return new Client({ ...transport, request }, "levelset.rehearsal");
}
