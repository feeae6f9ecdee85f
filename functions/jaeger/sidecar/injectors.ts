import {
  ConfigMap,
  controller,
  Deployment,
  type Kind,
  Namespace,
  type ReconcileContext,
  Secret,
  type Stored,
  type Uses,
} from "levelset";
import { keepContainer } from "../children/keep-pods.ts";
import { truncateName } from "../children/names.ts";
import type { Container } from "../children/pod.ts";
import { withKept } from "../kept.ts";
import { type Instance, Jaeger } from "../kind.ts";
import { choose, combine, type Injected, type InjectValue, injectValueOf } from "./choose.ts";
import { type Settings, settings } from "./settings.ts";
import { AGENT, INJECTED, type Sidecar, sidecarFor, withSidecar } from "./sidecar.ts";

/** Lists the variables, volumes and pull secrets added with the agent, so that only those are removed with it. */
const ADDED = "levelset.dev/jaeger-sidecar";
const AGENT_ANNOTATION = "levelset.dev/jaeger-agent";

type Target = Stored<typeof Deployment>;
type Context = Pick<
  ReconcileContext<Uses<Kind, typeof Jaeger | typeof ConfigMap | typeof Secret, never, typeof Deployment, Settings>>,
  "get" | "list" | "patch" | "event" | "settings"
>;

const containersOf = (deployment: Target) => deployment.spec?.template.spec?.containers ?? [];
const agentOf = (deployment: Target) => containersOf(deployment).find(({ name }) => name === AGENT);
const injectedInto = ({ metadata }: Target) => metadata.labels?.[INJECTED];

/** Skips Deployments that are being deleted, belong to a Jaeger, or have an agent that the user wrote. */
function isExcluded(deployment: Target): boolean {
  const { labels, deletionTimestamp } = deployment.metadata;
  // By label, since a restored one has no owner at first.
  const isJaegerChild = labels?.["app.kubernetes.io/managed-by"] === "jaeger-operator";
  const hasOwnAgent = !injectedInto(deployment) && agentOf(deployment) !== undefined;
  return deletionTimestamp !== undefined || isJaegerChild || hasOwnAgent;
}

/**
 * The annotation holds the Deployment's uid, which differs on a restored copy, and whether the Jaeger's spec set the
 * image.
 */
function agentAnnotationOf({ metadata }: Target) {
  const [uid, image] = metadata.annotations?.[AGENT_ANNOTATION]?.split(" ") ?? [];
  return { hasSeenJaeger: uid === metadata.uid, imageWasChosen: image === "image" };
}

function injectedAgentOf(deployment: Target): Injected | undefined {
  const label = injectedInto(deployment);
  const args = agentOf(deployment)?.args?.join(" ") ?? "";
  return label ? { label, args, hasSeenJaeger: agentAnnotationOf(deployment).hasSeenJaeger } : undefined;
}

/** Finds the variables that containers get through `envFrom`. An injected `env` entry would override them. */
async function envFromCheck(ctx: Context, deployment: Target) {
  const inherited = new Set<string>();
  const reads = containersOf(deployment).flatMap(({ name, envFrom = [] }) =>
    envFrom.map(async ({ configMapRef, secretRef, prefix = "" }) => {
      const source = configMapRef?.name
        ? await ctx.get(ConfigMap, configMapRef.name)
        : secretRef?.name
          ? await ctx.get(Secret, secretRef.name)
          : undefined;
      for (const key of Object.keys(source?.data ?? {})) inherited.add(`${name}/${prefix}${key}`);
    }),
  );
  await Promise.all(reads);
  return ({ name }: Container, variable: string) => inherited.has(`${name}/${variable}`);
}

/**
 * A running agent keeps its image, which may be from a mirror or another release, until the Jaeger sets `agent.image`.
 */
function sidecarIn(deployment: Target, jaeger: Instance): Sidecar {
  const sidecar = sidecarFor(withKept(jaeger), deployment.metadata, deployment.spec?.template ?? {});
  const agent = agentOf(deployment);
  const keepsImage = agent && !jaeger.spec.agent?.image && !agentAnnotationOf(deployment).imageWasChosen;
  const container = { ...keepContainer(sidecar.container, agent), ...(keepsImage && { image: agent.image }) };
  return { ...sidecar, container };
}

async function setAgent(ctx: Context, deployment: Target, jaeger: Instance | undefined): Promise<void> {
  const inherits = jaeger && (await envFromCheck(ctx, deployment));
  await ctx.patch(Deployment, deployment.metadata.name, (live) => {
    const template = live.spec?.template;
    if (!template?.spec || isExcluded(live) || injectValueOf(live) !== injectValueOf(deployment)) return undefined;
    const history = { added: live.metadata.annotations?.[ADDED]?.split(" "), inherits };
    const { pod, added } = withSidecar(template.spec, jaeger && sidecarIn(live, jaeger), history);
    const { containers, volumes = null, imagePullSecrets = null } = pod;
    const stamp = jaeger ? `${live.metadata.uid}${jaeger.spec.agent?.image ? " image" : ""}` : null;
    return {
      metadata: {
        labels: { [INJECTED]: jaeger ? truncateName(jaeger.metadata.name) : null },
        annotations: { [ADDED]: added.join(" ") || null, [AGENT_ANNOTATION]: stamp },
      },
      spec: { template: { spec: { containers, volumes, imagePullSecrets } } },
    };
  });
}

async function injectInto(
  ctx: Context,
  requested: InjectValue,
  deployments: Target[],
  injected?: Injected,
): Promise<void> {
  const choice = requested === false ? undefined : await choose(ctx, requested, injected);
  if (choice && "reason" in choice) {
    ctx.event("Warning", choice.reason, choice.message);
    if (choice.keepsAgent) return;
  }
  const jaeger = choice && "jaeger" in choice ? choice.jaeger : undefined;
  if (jaeger && !jaeger.spec) {
    // A typing mistake in a Jaeger must not restart every application that reports to it.
    ctx.event(
      "Warning",
      "JaegerInvalid",
      `Jaeger ${jaeger.metadata.name} is invalid. Its agents wait until it is corrected.`,
    );
    return;
  }
  if (!jaeger && !injected) return;
  await Promise.all(deployments.map((deployment) => setAgent(ctx, deployment, jaeger as Instance | undefined)));
}

/** Adds, updates and removes the agent of a Deployment that asks for one or has one. */
export const deploymentInjector = controller(Deployment, {
  name: "jaeger-sidecar",
  reads: [Jaeger, Namespace, ConfigMap, Secret],
  settings,
  patches: [Deployment],
  crossNamespace: true,
  async reconcile(deployment, ctx) {
    const [own, injected] = [injectValueOf(deployment), injectedAgentOf(deployment)];
    // Return before any read: reads are recorded in an annotation, which would change an unrelated Deployment.
    if ((!own && !injected) || isExcluded(deployment)) return;
    const needsNamespace = own === true || own === undefined;
    const namespace = needsNamespace ? await ctx.get(Namespace, deployment.metadata.namespace ?? "") : undefined;
    await injectInto(ctx, combine(own, injectValueOf(namespace)), [deployment], injected);
  },
});

/**
 * Injects the first agent into the Deployments of an annotated Namespace. `deploymentInjector` maintains it after that.
 */
export const namespaceInjector = controller(Namespace, {
  name: "jaeger-sidecar-namespace",
  reads: [Jaeger, ConfigMap, Secret],
  settings,
  patches: [Deployment],
  crossNamespace: true,
  async reconcile(namespace, ctx) {
    const requested = injectValueOf(namespace);
    if (!requested) return;
    const deployments = await ctx.list(Deployment);
    const waiting = deployments.filter(
      (each) => injectValueOf(each) === undefined && !injectedInto(each) && !isExcluded(each),
    );
    if (waiting.length > 0) await injectInto(ctx, requested, waiting);
  },
});
