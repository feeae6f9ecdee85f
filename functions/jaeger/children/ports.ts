import { type Flags, flagValue, isOn } from "../options.ts";

export interface Port {
  name: string;
  /** Its name in a Service, where a mesh reads the protocol from it. */
  serviceName: string;
  number: number;
  /** The flag that changes its number. */
  flag?: string;
  protocol: "TCP" | "UDP";
}

function tcp(name: string, serviceName: string, number: number, flag?: string): Port {
  return { name, serviceName, number, flag, protocol: "TCP" };
}

function udp(name: string, number: number, processor: string): Port {
  return { name, serviceName: name, number, flag: `processor.${processor}.server-host-port`, protocol: "UDP" };
}

const ADMIN_PORTS = { allInOne: 14269, collector: 14269, query: 16687, ingester: 14270, agent: 14271 };

export function adminPort(component: keyof typeof ADMIN_PORTS): Port {
  return tcp("admin-http", "admin-http", ADMIN_PORTS[component], "admin.http.host-port");
}

export const AGENT_PORTS = [
  udp("zk-compact-trft", 5775, "zipkin-compact"),
  tcp("config-rest", "http-config-rest", 5778, "http-server.host-port"),
  udp("jg-compact-trft", 6831, "jaeger-compact"),
  udp("jg-binary-trft", 6832, "jaeger-binary"),
];

export const QUERY_HTTP = tcp("query", "http-query", 16686, "query.http-server.host-port");
export const QUERY_PORTS = [QUERY_HTTP, tcp("grpc-query", "grpc-query", 16685, "query.grpc-server.host-port")];
export const COLLECTOR_GRPC = tcp("grpc", "grpc-jaeger", 14250, "collector.grpc-server.host-port");

export function takesOtlp(flags: Flags): boolean {
  return !flags.has("collector.otlp.enabled") || isOn(flags, "collector.otlp.enabled");
}

export function collectorPorts(flags: Flags): Port[] {
  const otlp = [
    tcp("grpc-otlp", "grpc-otlp", 4317, "collector.otlp.grpc.host-port"),
    tcp("http-otlp", "http-otlp", 4318, "collector.otlp.http.host-port"),
  ];
  return [
    tcp("zipkin", "http-zipkin", 9411, "collector.zipkin.host-port"),
    isOn(flags, "collector.grpc.tls.enabled") ? { ...COLLECTOR_GRPC, serviceName: "tls-grpc-jaeger" } : COLLECTOR_GRPC,
    tcp("c-tchan-trft", "http-c-tchan-trft", 14267),
    tcp("c-binary-trft", "http-c-binary-trft", 14268, "collector.http-server.host-port"),
    ...(takesOtlp(flags) ? otlp : []),
  ];
}

/** The port that the process listens on, given its flags. */
export function listenPort({ flag, number }: Port, flags: Flags): number {
  return Number(/(?:^|:)(\d+)$/.exec((flag && flagValue(flags, flag)) ?? "")?.[1]) || number;
}

export function containerPorts(ports: Port[], flags: Flags) {
  return ports.map((port) => ({ name: port.name, containerPort: listenPort(port, flags), protocol: port.protocol }));
}

export function probesOn(port: number) {
  const httpGet = { path: "/", port };
  return {
    livenessProbe: { httpGet, initialDelaySeconds: 5, periodSeconds: 15, failureThreshold: 5 },
    readinessProbe: { httpGet, initialDelaySeconds: 1 },
  };
}
