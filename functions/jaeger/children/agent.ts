import type { DaemonSet, Desired } from "levelset";
import { AGENT_IMAGE } from "../images.ts";
import type { Instance } from "../kind.ts";
import { argsOf, flagsOf, withDefaults } from "../options.ts";
import { componentFor, flagsFor } from "../topology.ts";
import { dnsName, metadataOf, selectorOf } from "./names.ts";
import { podTemplate, settingsOf } from "./pod.ts";
import { AGENT_PORTS, adminPort, COLLECTOR_GRPC, containerPorts, listenPort, probesOn } from "./ports.ts";

/** The agent's image, arguments and ports, shared by the sidecar and the DaemonSet. */
export function agentProgram({ metadata, spec }: Instance, tags?: string) {
  // A headless Service resolves to the pods, so use the container's port and not the Service's.
  const port = listenPort(COLLECTOR_GRPC, flagsFor(spec, componentFor(spec, "collector")));
  const collector = `dns:///${dnsName(metadata.name, "-collector-headless")}.${metadata.namespace}.svc:${port}`;
  const flags = withDefaults(flagsOf(spec.agent?.options), {
    "reporter.grpc.host-port": collector,
    "agent.tags": tags,
  });
  return {
    image: spec.agent?.image || AGENT_IMAGE,
    args: argsOf(flags),
    ports: containerPorts([...AGENT_PORTS, adminPort("agent")], flags),
    admin: listenPort(adminPort("agent"), flags),
  };
}

export function agentDaemonSet(jaeger: Instance): Desired<typeof DaemonSet> {
  const { agent = {} } = jaeger.spec;
  const name = `${jaeger.metadata.name}-agent`;
  const { labels } = metadataOf(jaeger, name, "agent", settingsOf(jaeger, agent).labels);
  const { admin, ports, ...program } = agentProgram(jaeger);
  const probes = probesOn(admin);
  const template = podTemplate(jaeger, agent, {
    labels,
    metricsPort: admin,
    container: {
      name: "jaeger-agent-daemonset",
      ...program,
      ...probes,
      livenessProbe: agent.livenessProbe ?? probes.livenessProbe,
      ports: ports.map((port) => ({ ...port, hostPort: port.containerPort })),
    },
    pod: {
      hostNetwork: agent.hostNetwork || undefined,
      dnsPolicy: agent.dnsPolicy || (agent.hostNetwork ? "ClusterFirstWithHostNet" : undefined),
      priorityClassName: agent.priorityClassName,
    },
  });
  return {
    metadata: { name: `${name}-daemonset`, labels },
    spec: { selector: { matchLabels: selectorOf(jaeger, name, "agent") }, template },
  };
}
