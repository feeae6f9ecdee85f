import type { Desired, Ingress, Labels, Service } from "levelset";
import { asText } from "../../kubernetes/as-text.ts";
import type { Instance } from "../kind.ts";
import { type Flags, flagValue } from "../options.ts";
import { type Component, componentFor, flagsFor } from "../topology.ts";
import { dnsName, metadataOf } from "./names.ts";
import { settingsOf, withoutEmpty } from "./pod.ts";
import { AGENT_PORTS, adminPort, collectorPorts, listenPort, type Port, QUERY_HTTP, QUERY_PORTS } from "./ports.ts";

/** A Service keeps the default port numbers. Only `targetPort` follows the options. */
function servicePorts(ports: Port[], role: "collector" | "query" | "agent", host: Component, flags: Flags) {
  const entry = (port: Port, target = port) => ({
    name: port.serviceName,
    port: port.number,
    targetPort: listenPort(target, flags),
    protocol: port.protocol,
  });
  return [...ports.map((port) => entry(port)), entry(adminPort(role), adminPort(host))];
}

function collectorServices(jaeger: Instance, host: Component, selector: Labels): Desired<typeof Service>[] {
  const { metadata, spec } = jaeger;
  const flags = flagsFor(spec, host);
  const ports = servicePorts(collectorPorts(flags), "collector", host, flags);
  const { name, labels } = metadataOf(jaeger, dnsName(metadata.name, "-collector"), "service-collector");
  const headless = dnsName(metadata.name, "-collector-headless");
  return [
    {
      metadata: { name, labels, annotations: asText(spec.collector?.annotations) },
      spec: { type: spec.collector?.serviceType || "ClusterIP", selector, ports },
    },
    {
      metadata: { name: headless, labels, annotations: { "prometheus.io/scrape": "false" } },
      spec: { clusterIP: "None", selector, ports },
    },
  ];
}

function queryService(jaeger: Instance, host: Component, selector: Labels): Desired<typeof Service> {
  const { query = {} } = jaeger.spec;
  const type = query.serviceType || "ClusterIP";
  const nodePorts = type === "ClusterIP" ? [] : [query.nodePort, query.grpcNodePort];
  const ports = servicePorts(QUERY_PORTS, "query", host, flagsFor(jaeger.spec, host));
  return {
    metadata: {
      ...metadataOf(jaeger, dnsName(jaeger.metadata.name, "-query"), "service-query"),
      annotations: asText(query.annotations),
    },
    spec: { type, selector, ports: ports.map((port, index) => ({ ...port, nodePort: nodePorts[index] || undefined })) },
  };
}

function agentService(jaeger: Instance, selector: Labels): Desired<typeof Service> {
  const ports = servicePorts(AGENT_PORTS, "agent", "allInOne", flagsFor(jaeger.spec, "allInOne"));
  return {
    metadata: metadataOf(jaeger, dnsName(jaeger.metadata.name, "-agent"), "service-agent"),
    spec: { clusterIP: "None", selector, ports },
  };
}

/** The Services in front of a component's pods. */
export function servicesFor(jaeger: Instance, component: Component, selector: Labels): Desired<typeof Service>[] {
  return [
    ...(componentFor(jaeger.spec, "collector") === component ? collectorServices(jaeger, component, selector) : []),
    ...(componentFor(jaeger.spec, "query") === component ? [queryService(jaeger, component, selector)] : []),
    ...(component === "allInOne" ? [agentService(jaeger, selector)] : []),
  ];
}

export function ingressFor(jaeger: Instance): Desired<typeof Ingress> {
  const { metadata, spec } = jaeger;
  const { hosts = [], tls = [], secretName, ingressClassName, pathType } = spec.ingress ?? {};
  const { labels, annotations } = settingsOf(jaeger, spec.ingress);
  const backend = { service: { name: dnsName(metadata.name, "-query"), port: { number: QUERY_HTTP.number } } };
  const basePath = flagValue(flagsFor(spec, componentFor(spec, "query")), "query.base-path");
  const match = pathType || "ImplementationSpecific";
  const path = basePath || (match === "ImplementationSpecific" ? undefined : "/");
  const http = { paths: [{ path, pathType: match, backend }] };
  const rules = hosts.length > 0 ? hosts.map((host) => ({ host, http })) : basePath ? [{ http }] : [];
  return {
    metadata: { ...metadataOf(jaeger, `${metadata.name}-query`, "query-ingress", labels), annotations },
    spec: withoutEmpty({
      ingressClassName,
      rules,
      defaultBackend: rules.length === 0 ? backend : undefined,
      tls: tls.length === 0 && secretName ? [{ secretName }] : tls,
    }),
  };
}
