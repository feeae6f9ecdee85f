import {
  ConfigMap,
  controller,
  Deployment,
  type Desired,
  Ingress,
  Job,
  met,
  NetworkPolicy,
  Pod,
  type ReconcileContext,
  Secret,
  Service,
  StatefulSet,
  type Uses,
  unmet,
  type Verdict,
} from "levelset";
import * as z from "zod";
import { allFound, REFERENCED_KINDS, resolve } from "../kubernetes/pod-references.ts";
import { reportUnsupported } from "../kubernetes/unsupported-fields.ts";
import { nextBaseline } from "./baseline.ts";
import { readCopy, runningBaseline, writeCopies } from "./baseline-store.ts";
import { type Configuration, configurationOf } from "./configuration.ts";
import { mayHaveRun } from "./earlier-server.ts";
import { isSettled, recreateUsedOf, rollingUpdateOf, rolloutVerdictOf } from "./health.ts";
import { DEFAULT_IMAGE } from "./image.ts";
import { Keycloak, type Server, ServiceMonitor } from "./kinds.ts";
import type { LiveSet } from "./live-set.ts";
import {
  asPairs,
  initialAdminName,
  isOwnedBy,
  networkPolicyName,
  OPERATOR_LABELS,
  PAUSE,
  statefulSetName,
} from "./names.ts";
import { discoveryServiceOf, ingressOf, networkPolicyOf, serviceMonitorOf, serviceOf, withOldPods } from "./network.ts";
import { podTemplateOf } from "./pod.ts";
import { applyServers } from "./rollout.ts";
import { initialAdminOf, requiredReferencesOf } from "./secrets.ts";
import { podLabelsOf } from "./stateful-set.ts";
import { echoInHasErrors, reportWarnings, unsupportedOf, warningsOf } from "./warnings.ts";

const reads = [...REFERENCED_KINDS, Pod, Deployment, Job] as const;
const owns = [StatefulSet, Service, Ingress, NetworkPolicy, ServiceMonitor, Secret, ConfigMap] as const;
const settings = z.object({
  KEYCLOAK_IMAGE: z.string().min(1).default(DEFAULT_IMAGE),
  KEYCLOAK_POD_TEMPLATE: z.enum(["allow", "forbid"]).default("allow"),
});

type Context = ReconcileContext<
  Uses<typeof Keycloak, (typeof reads)[number], (typeof owns)[number], typeof Keycloak, z.output<typeof settings>>
>;

export const keycloakController = controller(Keycloak, {
  reads,
  owns,
  patches: [Keycloak],
  settings,
  childLabels: () => OPERATOR_LABELS,
  pause: PAUSE,
  async reconcile(keycloak, ctx) {
    const found = await ctx.get(StatefulSet, statefulSetName(keycloak.metadata.name));
    const before = found && isOwnedBy(found, keycloak) ? found : undefined;
    const running = await runningBaseline(keycloak, found, ctx);
    const previous = running ?? (await readCopy(keycloak, ctx));
    const baseline = nextBaseline(keycloak, ctx.settings.KEYCLOAK_IMAGE, previous);
    const needsDefault = !previous && !keycloak.spec.image;
    const isImageUnknown = needsDefault && (await mayHaveRun(keycloak, ctx));
    // Store the baseline first, or later runs would mistake this run's children and status for an earlier server's.
    if (needsDefault && !isImageUnknown) await writeCopies(keycloak, baseline, ctx);
    reportPods(keycloak, before, ctx);
    await ensureInitialAdmin(keycloak, !isImageUnknown, ctx);
    refuseForbiddenTemplate(keycloak, ctx);
    // A restored StatefulSet may be deleted or refused before we can apply to it.
    if (running && !before) await writeCopies(keycloak, running, ctx);
    if (!before) await awaitOldDeployment(keycloak, ctx);
    if (isImageUnknown) refuseDefaultImage(ctx);

    const inputs = await resolve(
      ctx,
      requiredReferencesOf(keycloak, podTemplateOf(keycloak, configurationOf(keycloak, baseline))),
    );
    const configuration = configurationOf(keycloak, baseline, inputs);
    const references = allFound(inputs);
    ctx.mark("ReferencesFound", references);
    refuseSecretPorts(configuration, ctx);
    if (references.status !== "True") {
      // Leave a running server alone. For a new one, create the Services and Ingress, which a certificate's issuer may
      // need.
      if (!found) await applyNetwork(keycloak, configuration, undefined, ctx);
      await reportFindings(keycloak, configuration, references, ctx);
      ctx.stop("ReferencesFound", references);
    }

    const live = await applyServers(keycloak, configuration, { found, running, inputs }, ctx);
    reportPods(keycloak, live, ctx);
    await writeCopies(keycloak, baseline, ctx);
    await applyNetwork(keycloak, configuration, live, ctx);
    const { metrics } = configuration;
    if (wantsMonitor(keycloak, configuration) && typeof metrics !== "string" && (await ctx.serves(ServiceMonitor))) {
      await ctx.apply(ServiceMonitor, serviceMonitorOf(keycloak, metrics));
    }

    // Pods change often, and reading them makes each change wake this object. So list them only during a rollout.
    const available = isSettled(live)
      ? met()
      : rolloutVerdictOf(live, await ctx.list(Pod, { labels: podLabelsOf(keycloak, live) }));
    ctx.mark("Available", available);
    await reportFindings(keycloak, configuration, available, ctx);
  },
});

function refuseDefaultImage(ctx: Context): void {
  ctx.reject(
    "ImageUnknown",
    `A server seems to have run here before, and its image is not known. The default, ${ctx.settings.KEYCLOAK_IMAGE}, could migrate its database for good. Restore its StatefulSet, or set spec.image, with spec.startOptimized: false for a stock image.`,
  );
}

function refuseSecretPorts({ secretPorts }: Configuration, ctx: Context): void {
  if (secretPorts.length === 0) return;
  ctx.reject(
    "PortInSecret",
    `A Secret holds ${secretPorts.join(" and ")}, which the Service would show to everyone. Set the port as a plain value.`,
  );
}

function reportPods(keycloak: Server, live: LiveSet | undefined, ctx: Context): void {
  ctx.setStatus({ instances: live?.status?.readyReplicas ?? 0, selector: asPairs(podLabelsOf(keycloak, live)) });
  ctx.mark("RollingUpdate", rollingUpdateOf(live));
  ctx.mark("RecreateUpdateUsed", recreateUsedOf(live));
}

function refuseForbiddenTemplate({ spec }: Server, ctx: Context): void {
  const isUsed = Object.keys(spec.unsupported?.podTemplate ?? {}).length > 0;
  if (!isUsed || ctx.settings.KEYCLOAK_POD_TEMPLATE === "allow") return;
  ctx.reject(
    "PodTemplateForbidden",
    "spec.unsupported.podTemplate: this operator runs with KEYCLOAK_POD_TEMPLATE=forbid. Remove the field.",
  );
}

async function ensureInitialAdmin(keycloak: Server, mayCreate: boolean, ctx: Context): Promise<void> {
  const name = initialAdminName(keycloak);
  const isWanted = mayCreate && (keycloak.spec.bootstrapAdmin?.user?.secret || name) === name;
  // It is retained, since it may hold the only password that the database knows.
  if (isWanted || (await ctx.exists(Secret, name)))
    await ctx.ensure(Secret, initialAdminOf(keycloak), { retain: true });
}

/** Missing Secrets that only cause a warning. Pods may start without them, and cert-manager needs the Ingress first. */
async function absentExtras({ spec: { imagePullSecrets = [], ingress } }: Server, ctx: Context): Promise<string[]> {
  const wanted = imagePullSecrets.map(({ name }) => ({ path: "spec.imagePullSecrets", name }));
  if (ingress?.tlsSecret && ingress.enabled !== false) {
    wanted.push({ path: "spec.ingress.tlsSecret", name: ingress.tlsSecret });
  }
  const found = await Promise.all(wanted.map(({ name }) => ctx.exists(Secret, name)));
  return wanted.filter((_, index) => !found[index]).map(({ path, name }) => `${path}: Secret ${name} does not exist.`);
}

async function awaitOldDeployment(keycloak: Server, ctx: Context): Promise<void> {
  const old = await ctx.get(Deployment, keycloak.metadata.name);
  if (!old || !isOwnedBy(old, keycloak)) return;
  const message = `Deployment ${old.metadata.name} still runs release 18, which must not share a database with a later one. Delete it.`;
  ctx.stop("Available", unmet("OldDeploymentRuns", message));
}

async function applyNetwork(keycloak: Server, configuration: Configuration, live: LiveSet | undefined, ctx: Context) {
  const { ingress, networkPolicy } = keycloak.spec;
  const labels = podLabelsOf(keycloak, live);
  const wantsPolicy = networkPolicy
    ? networkPolicy.enabled !== false
    : configuration.baseline.defaultNetworkPolicy || (await ctx.exists(NetworkPolicy, networkPolicyName(keycloak)));
  const applyService = (service: Desired<typeof Service>) =>
    ctx.apply(Service, service, {
      adapt: (desired, old) => (live && !isSettled(live) ? withOldPods(desired, old) : desired),
    });
  // Together, so that a refused Service does not leave the pods without their NetworkPolicy.
  await Promise.all([
    applyService(serviceOf(keycloak, configuration, labels)),
    applyService(discoveryServiceOf(keycloak, labels)),
    wantsPolicy && ctx.apply(NetworkPolicy, networkPolicyOf(keycloak, configuration, labels)),
  ]);
  if (ingress?.enabled !== false) await ctx.apply(Ingress, ingressOf(keycloak, configuration));
}

function wantsMonitor({ spec }: Server, { option }: Configuration): boolean {
  return spec.serviceMonitor?.enabled !== false && option("metrics-enabled") === "true";
}

async function reportFindings(keycloak: Server, configuration: Configuration, outcome: Verdict, ctx: Context) {
  const unsupported = unsupportedOf(keycloak, configuration);
  if (keycloak.spec.serviceMonitor && wantsMonitor(keycloak, configuration) && !(await ctx.serves(ServiceMonitor))) {
    unsupported.push("spec.serviceMonitor: ignored until the cluster has the ServiceMonitor CRD.");
  }
  const warnings = [
    ...warningsOf(keycloak, configuration, ctx.settings.KEYCLOAK_IMAGE),
    ...(await absentExtras(keycloak, ctx)),
  ];
  reportUnsupported(ctx, unsupported);
  reportWarnings(ctx, warnings);
  echoInHasErrors(ctx, [...unsupported, ...warnings], outcome);
}
