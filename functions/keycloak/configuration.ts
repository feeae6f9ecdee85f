import type { Resolved } from "../kubernetes/pod-references.ts";
import type { Baseline } from "./baseline.ts";
import { environmentOf, type Variable } from "./environment.ts";
import type { Server } from "./kinds.ts";
import { importedBy, type Options, optionsOf } from "./options.ts";

export interface Listener {
  name: "http" | "https" | "management";
  port: number;
}

export interface Endpoint extends Listener {
  scheme: "HTTP" | "HTTPS";
  /** Starts and ends with a slash. */
  root: string;
}

/** The server's effective configuration, from the spec's fields, options, variables, arguments and files. */
export interface Configuration {
  baseline: Baseline;
  env: Variable[];
  overridden: string[];
  options: Options;
  /** An option's value. It may come from a Secret, so use it only for decisions and never write it anywhere. */
  option(name: string): string | undefined;
  /** Port options whose value comes from a Secret. A Service or probe would reveal the value. */
  secretPorts: string[];
  hasTls: boolean;
  /** Every port, open or not. */
  ports: Listener[];
  /** The ports that the Service offers. */
  open: Listener[];
  /** Where an Ingress sends requests. */
  main: Listener;
  /** The health and metrics endpoints, or a string that says why one cannot be used. */
  health: Endpoint | string;
  metrics: Endpoint | string;
}

const DEFAULT_PORTS = { "http-port": 8080, "https-port": 8443, "http-management-port": 9000 };

/** Without `inputs`, the options that Secrets and ConfigMaps hold are unknown. */
export function configurationOf(keycloak: Server, baseline: Baseline, inputs: Resolved[] = []): Configuration {
  const { env, overridden } = environmentOf(keycloak, baseline);
  const { containers: [given = {}] = [], volumes } = keycloak.spec.unsupported?.podTemplate?.spec ?? {};
  const options = optionsOf({ ...given, env }, volumes, inputs);
  const option = (name: string) => options(name)?.value;
  const isOn = (name: string, fallback = "false") => (option(name) ?? fallback).toLowerCase() === "true";

  const portOf = (name: keyof typeof DEFAULT_PORTS) =>
    (!options(name)?.isSecret && Number(option(name))) || DEFAULT_PORTS[name];
  const http: Listener = { name: "http", port: portOf("http-port") };
  const https: Listener = { name: "https", port: portOf("https-port") };
  const management: Listener = { name: "management", port: portOf("http-management-port") };

  const hasCertificate = (prefix: string) =>
    Boolean(option(`${prefix}-certificate-file`) ?? option(`${prefix}-key-store-file`));
  const hasTls = hasCertificate("https");
  const listeners = hasTls ? [...(isOn("http-enabled") ? [http] : []), https] : [http];
  // As upstream: when HTTP is enabled, the Ingress uses HTTPS only if `tlsSecret` is set.
  const main = hasTls && (keycloak.spec.http?.tlsSecret || !isOn("http-enabled")) ? https : http;

  const endpoint = (listener: Listener, isTls: boolean, own: string[]): Endpoint | string => {
    const find = (start: string, end: string) =>
      [...own, ""].map((infix) => `${start}-${infix}${end}`).find((name) => option(name)) ?? "";
    const [path, clientAuth] = [find("http", "relative-path"), find("https", "client-auth")];
    const root = `/${option(path) ?? ""}/`.replace(/\/+/g, "/");
    if (options(path)?.isSecret && root !== "/") return `the option ${path} comes from a Secret`;
    if (isTls && option(clientAuth) === "required") return `the option ${clientAuth} demands a client certificate`;
    return { ...listener, scheme: isTls ? "HTTPS" : "HTTP", root };
  };
  const onMain = endpoint(main, main === https, []);
  const isManagementTls = option("http-management-scheme") !== "http" && (hasTls || hasCertificate("https-management"));
  const hasManagement = baseline.health !== "main";
  const usesManagement = hasManagement && !isOn("legacy-observability-interface");
  const metrics = usesManagement ? endpoint(management, isManagementTls, ["management-"]) : onMain;
  const health = isOn("http-management-health-enabled", "true") ? metrics : onMain;
  const imported = importedBy(given, inputs);
  return {
    baseline,
    env,
    overridden: [
      ...overridden,
      ...env.flatMap(({ name }) => (imported.has(name) ? `spec.unsupported.podTemplate: ${name} of envFrom` : [])),
    ],
    options,
    option,
    secretPorts: Object.entries(DEFAULT_PORTS).flatMap(([name, port]) =>
      options(name)?.isSecret && Number(option(name)) !== port ? name : [],
    ),
    hasTls,
    ports: [https, http, ...(hasManagement ? [management] : [])],
    open: [...listeners, ...(hasManagement ? [management] : [])],
    main,
    health:
      (!isOn("health-enabled", "true") && "the option health-enabled is false") ||
      (baseline.health === "unknown" &&
        "the image's tag names no release, and the last release had no management port") ||
      health,
    metrics,
  };
}
