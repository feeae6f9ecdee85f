import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { policyPath } from "../admission/path.ts";
import { connectAdmission } from "../hosts/admission.ts";
import { OUTLAST_CLIENTS } from "../hosts/serve/listen.ts";
import { clientConfig } from "../manifests/address.ts";
import { crdFor } from "../manifests/crd.ts";
import { webhookName, webhooksFor } from "../manifests/webhook.ts";
import { ConfigMap } from "../model/builtins.ts";
import type { Logger } from "../model/context.ts";
import type { Kind } from "../model/kind.ts";
import { ADMISSION_LABEL } from "../model/names.ts";
import type { Seconds } from "../model/object.ts";
import type { Operator } from "../model/operator.ts";
import { selfSignedCertificate } from "./certificate.ts";
import type { Admin } from "./install.ts";
import type { Stack } from "./stack.ts";
import { until } from "./until.ts";
import { dryRunClient, WEBHOOK_CONFIGURATIONS } from "./webhook.ts";

interface Registration {
  /** The kinds whose CRDs to apply, with this server as their conversion webhook. */
  converts: readonly Kind[];
  /** False registers only policies. */
  ownKinds: boolean;
  /** On a user's cluster, the webhooks must not replace deployed ones, nor block writes after `levelset dev` exits. */
  isUserCluster?: boolean;
}

export interface AdmissionServer {
  /**
   * Registers the webhooks, and resolves once the API server calls them. CRDs without conversion must be installed
   * first.
   */
  register(admin: Admin, registration: Registration): Promise<{ name: string; isReached: boolean }>;
  stop(): Promise<void>;
}

/** The API server of a user's cluster, such as kind's, may be unable to reach this machine's loopback. */
const USER_CLUSTER_TIMEOUT: Seconds = 5;

/** Serves the admission app over TLS on a free loopback port, with a certificate and a secret of its own. */
export async function startAdmissionServer(operator: Operator, stack: Stack, log: Logger): Promise<AdmissionServer> {
  const secret = randomBytes(24).toString("hex");
  const certificate = await selfSignedCertificate();
  const app = connectAdmission(operator, { ...stack.functionsEnv, LEVELSET_ADMISSION_SECRET: secret }, log);
  const listener = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  const server = createServer({ ...certificate, ...OUTLAST_CLIENTS }, listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  const address = { url: `https://127.0.0.1:${(server.address() as AddressInfo).port}`, caBundle: certificate.cert };
  const { namespace } = stack.placement;

  /**
   * The API server loads a configuration after a delay. A temporary probe webhook in it shows when that has happened.
   */
  async function apply(admin: Admin, configuration: ReturnType<typeof webhooksFor>[number], timeout?: Seconds) {
    const id = randomBytes(8).toString("hex");
    const path = policyPath(secret, id, "validate");
    const labels = { "levelset.dev/probe": id };
    const probe = {
      ...{ name: "probe.levelset.dev", admissionReviewVersions: ["v1"], sideEffects: "None", failurePolicy: "Ignore" },
      clientConfig: clientConfig(address, path),
      rules: [{ operations: ["CREATE"], apiGroups: [""], apiVersions: ["v1"], resources: [ConfigMap.plural] }],
      namespaceSelector: { matchExpressions: [{ key: ADMISSION_LABEL, operator: "NotIn", values: ["disabled"] }] },
      objectSelector: { matchLabels: labels },
    };
    let wasAsked = false;
    server.on("request", ({ url }) => {
      wasAsked ||= url?.startsWith(path) ?? false;
    });
    const probed = { ...configuration, webhooks: [probe, ...configuration.webhooks] };
    await admin.apply(probed);
    const isAsked = async () => {
      const created = dryRunClient(admin.transport).create(ConfigMap, { metadata: { name: id, namespace, labels } });
      await created.catch((error: unknown) => wasAsked || Promise.reject(error));
      return wasAsked;
    };
    await until("the API server to call the webhook", isAsked, timeout);
    await admin.apply(configuration);
  }

  return {
    async register(admin, { converts, ownKinds, isUserCluster }) {
      await Promise.all(converts.map((kind) => admin.apply(crdFor(kind, address))));
      const name = isUserCluster ? `dev.${webhookName(operator)}` : webhookName(operator);
      const wanted = webhooksFor(operator, { ...stack.placement, ...address, secret, ownKinds });
      let isReached = true;
      for (const kind of WEBHOOK_CONFIGURATIONS) {
        const configuration = wanted.find((each) => each.kind === kind.kind);
        if (!configuration) await admin.client.delete(kind, { name });
        else if (!isUserCluster) await apply(admin, configuration);
        else {
          const webhooks = configuration.webhooks.map((each) => ({ ...each, failurePolicy: "Ignore" }));
          await apply(admin, { ...configuration, metadata: { name }, webhooks }, USER_CLUSTER_TIMEOUT).catch(() => {
            isReached = false;
          });
        }
      }
      return { name, isReached };
    },
    stop: () =>
      new Promise((resolve) => {
        app.close();
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}
