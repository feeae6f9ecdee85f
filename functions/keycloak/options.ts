import { posix } from "node:path";
import type { V1Container, V1PodSpec } from "@kubernetes/client-node";
import type { Wire } from "levelset";
import type { Resolved } from "../kubernetes/pod-references.ts";

export const CONF = "/opt/keycloak/conf";

export interface Setting {
  value: string;
  /** All or part of the value comes from a Secret, so no child may show it. */
  isSecret: boolean;
}

/** The value that a server gives an option. Undefined if nothing in the pod sets it. */
export type Options = (name: string) => Setting | undefined;

type Container = Omit<Wire<V1Container>, "name">;
type Volumes = Wire<V1PodSpec>["volumes"];
type Settings = Map<string, Setting>;

/** The variable from which Keycloak reads an option. */
export function variableName(option: string): string {
  return `KC_${option.replace(/[^A-Za-z0-9]/g, "_").toUpperCase()}`;
}

function contentOf(inputs: Resolved[], kind: "Secret" | "ConfigMap", name: string | undefined): Settings {
  const isSecret = kind === "Secret";
  const entries = inputs
    .filter((each) => each.kind === kind && each.name === name)
    .flatMap(({ data = {} }) => Object.entries(data));
  return new Map(
    entries.map(([key, text]) => [key, { value: isSecret ? Buffer.from(text, "base64").toString() : text, isSecret }]),
  );
}

/** Expands references to variables. A reference to an unknown variable is left as it is. */
function expand({ value, isSecret }: Setting, reference: RegExp, variables: Settings): Setting {
  const expanded = value.replace(reference, (whole, name: string | undefined, fallback) => {
    if (name === undefined) return "$";
    const found = variables.get(name);
    isSecret ||= found?.isSecret ?? false;
    return found?.value ?? (typeof fallback === "string" ? fallback : whole);
  });
  return { value: expanded, isSecret };
}

const KUBERNETES_REFERENCE = /\$\$|\$\(([^)]+)\)/g;
const KEYCLOAK_REFERENCE = /\$\{([^:}]+)(?::([^}]*))?\}/g;

/** The variables that `envFrom` brings. */
export function importedBy({ envFrom = [] }: Container, inputs: Resolved[]): Settings {
  return new Map(
    envFrom.flatMap(({ prefix = "", secretRef, configMapRef }) =>
      [...contentOf(inputs, "Secret", secretRef?.name), ...contentOf(inputs, "ConfigMap", configMapRef?.name)].map(
        ([key, setting]) => [prefix + key, setting] as const,
      ),
    ),
  );
}

function variablesOf(container: Container, inputs: Resolved[]): Settings {
  const variables = importedBy(container, inputs);
  for (const { name, value = "", valueFrom } of container.env ?? []) {
    const { secretKeyRef, configMapKeyRef } = valueFrom ?? {};
    const source = secretKeyRef ?? configMapKeyRef;
    const setting = valueFrom
      ? source && contentOf(inputs, secretKeyRef ? "Secret" : "ConfigMap", source.name).get(source.key)
      : expand({ value, isSecret: false }, KUBERNETES_REFERENCE, variables);
    if (setting) variables.set(name, setting);
  }
  return variables;
}

/** The options on a command line, as `--name=value` or `--name value`. */
export function argumentOptions(args: string[] = []): [option: string, value: string][] {
  return args.flatMap((arg, index): [string, string][] => {
    const [, name, inline] = /^--([^=]+)(?:=(.*))?$/s.exec(arg === "-cf" ? "--config-file" : arg) ?? [];
    if (!name || ["verbose", "optimized", "import-realm", "debug"].includes(name)) return [];
    const value = inline ?? args[index + 1];
    return value === undefined || (inline === undefined && value.startsWith("-")) ? [] : [[name, value]];
  });
}

/** The content of a file that a Secret or ConfigMap provides. */
function fileAt(path: string, container: Container, volumes: Volumes, inputs: Resolved[]): Setting | undefined {
  for (const { name, mountPath, subPath = "" } of container.volumeMounts ?? []) {
    const inside = posix.join(subPath, posix.relative(posix.join("/", mountPath), posix.join("/", path)));
    const { secret, configMap, projected } = volumes?.find((volume) => volume.name === name) ?? {};
    const sources = [
      { secret: secret && { ...secret, name: secret.secretName }, configMap },
      ...(projected?.sources ?? []),
    ];
    for (const each of sources) {
      const source = each.secret ?? each.configMap;
      const key = source?.items?.length ? source.items.find((item) => item.path === inside)?.key : inside;
      const file = key && contentOf(inputs, each.secret ? "Secret" : "ConfigMap", source?.name).get(key);
      if (file) return file;
    }
  }
  return undefined;
}

/** Reads options from a pod, in order of precedence: arguments, variables, keycloak.conf, system properties. */
export function optionsOf(container: Container, volumes: Volumes, inputs: Resolved[]): Options {
  const variables = variablesOf(container, inputs);
  const settings: Settings = new Map();
  const setIfAbsent = (name: string, setting: Setting) => settings.has(name) || settings.set(name, setting);
  const setAllIfAbsent = (text: Setting | undefined, pair: RegExp) => {
    for (const [, option = "", value = ""] of text?.value.matchAll(pair) ?? []) {
      setIfAbsent(variableName(option), { value: value.trim(), isSecret: text?.isSecret ?? false });
    }
  };
  const plain = (value: string) => expand({ value, isSecret: false }, KUBERNETES_REFERENCE, variables);

  for (const [option, value] of argumentOptions(container.args).toReversed())
    setIfAbsent(variableName(option), plain(value));
  for (const [name, setting] of variables) setIfAbsent(name, setting);
  const file = settings.get("KC_CONFIG_FILE")?.value ?? `${CONF}/keycloak.conf`;
  setAllIfAbsent(fileAt(file, container, volumes, inputs), /^[ \t]*([\w.-]+)[ \t]*[=:](.*)$/gm);
  const properties = [
    ...(container.args ?? []).map(plain),
    variables.get("JAVA_OPTS_APPEND"),
    variables.get("JAVA_OPTS"),
  ];
  for (const text of properties) setAllIfAbsent(text, /(?:^|\s)-Dkc\.([\w.-]+)=(\S*)/g);

  const keyStore = `${CONF}/server.keystore`;
  if (fileAt(keyStore, container, volumes, inputs)) setIfAbsent("KC_HTTPS_KEY_STORE_FILE", plain(keyStore));
  if (container.args?.includes("start-dev")) setIfAbsent("KC_HTTP_ENABLED", plain("true"));

  return (name) => {
    const setting = settings.get(variableName(name));
    return setting?.value ? expand(setting, KEYCLOAK_REFERENCE, variables) : undefined;
  };
}
