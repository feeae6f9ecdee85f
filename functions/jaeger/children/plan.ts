import type { Instance } from "../kind.ts";
import { componentsOf, hasAgentDaemonSet, hasIngress, isAutoscaled } from "../topology.ts";
import { agentDaemonSet } from "./agent.ts";
import { configMapsFor } from "./configuration.ts";
import { autoscalerFor, deploymentFor } from "./deployments.ts";
import { cronJobsFor, setupJobFor } from "./jobs.ts";
import { metadataOf } from "./names.ts";
import { ingressFor } from "./network.ts";
import type { PodSpec, SecretKeys } from "./pod.ts";

/** All children except the Services, whose selectors come from the live Deployments. */
export function planFor(jaeger: Instance, secretKeys: SecretKeys = new Set()) {
  const { metadata, spec } = jaeger;
  const { dependencies, esIndexCleaner, esRollover } = spec.storage;
  const sections = [
    spec,
    spec.allInOne,
    spec.collector,
    spec.query,
    spec.ingester,
    spec.agent,
    dependencies,
    esIndexCleaner,
    esRollover,
  ];
  return {
    account: { metadata: metadataOf(jaeger, metadata.name, "service-account") },
    mayBeUsersAccount: sections.some((section) => section?.serviceAccount === metadata.name),
    configMaps: configMapsFor(jaeger),
    setupJob: setupJobFor(jaeger, secretKeys),
    components: componentsOf(spec).map((component) => ({
      component,
      deployment: deploymentFor(jaeger, component, secretKeys),
      autoscaler: isAutoscaled(spec, component) ? autoscalerFor(jaeger, component) : undefined,
    })),
    agent: hasAgentDaemonSet(spec) ? agentDaemonSet(jaeger) : undefined,
    ingress: hasIngress(spec) ? ingressFor(jaeger) : undefined,
    cronJobs: cronJobsFor(jaeger, secretKeys),
  };
}

export type Plan = ReturnType<typeof planFor>;

export function podsOf({ components, agent, setupJob, cronJobs }: Plan): (PodSpec | undefined)[] {
  const workloads = [
    ...components.map(({ deployment }) => deployment),
    agent,
    setupJob,
    ...cronJobs.map(({ spec }) => spec?.jobTemplate),
  ];
  return workloads.map((each) => each?.spec?.template.spec);
}
