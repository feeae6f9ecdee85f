import { met, unmet, type Verdict } from "levelset";
import { releaseIn } from "./baseline.ts";
import type { Configuration } from "./configuration.ts";
import { isBefore, isSameBuild, RELEASE, releaseOf } from "./image.ts";
import type { Server } from "./kinds.ts";

type Finding = string | false | undefined;

function ignored(why: string, given: Record<string, unknown>): Finding {
  const paths = Object.keys(given).filter((path) => given[path] !== undefined);
  return paths.length > 0 && `${paths.map((path) => `spec.${path}`).join(", ")}: ${why}`;
}

function templateFindings({ spec }: Server): Finding[] {
  const { metadata = {}, spec: pod } = spec.unsupported?.podTemplate ?? {};
  const { labels: _labels, annotations: _annotations, ...otherMetadata } = metadata;
  const [server] = pod?.containers ?? [];
  const inTemplate = (why: string, given: Record<string, unknown>) =>
    ignored(
      why,
      Object.fromEntries(Object.entries(given).map(([at, value]) => [`unsupported.podTemplate.${at}`, value])),
    );
  return [
    ...Object.entries(otherMetadata).map(([field, value]) =>
      inTemplate("ignored, since only labels and annotations reach the pods.", { [`metadata.${field}`]: value }),
    ),
    inTemplate("ignored. The container is named keycloak.", {
      "spec.containers[0].name": server?.name === "keycloak" ? undefined : server?.name,
    }),
    inTemplate("ignored. Use spec.image.", { "spec.containers[0].image": server?.image }),
    inTemplate("ignored. Use spec.imagePullSecrets.", { "spec.imagePullSecrets": pod?.imagePullSecrets }),
    inTemplate(spec.resources ? "ignored, since spec.resources is set." : "use spec.resources.", {
      "spec.containers[0].resources": server?.resources,
    }),
  ];
}

/** Only a stock server is sure to lack these: a custom image or template may bring its own configuration. */
function startFindings({ spec }: Server, { baseline, hasTls, option }: Configuration): Finding[] {
  if (spec.image || baseline.optimized || spec.unsupported?.podTemplate?.spec) return [];
  return [
    !hasTls &&
      option("http-enabled") !== "true" &&
      "Keycloak will not start without a listener. Set spec.http.tlsSecret or spec.http.httpEnabled.",
    !option("hostname") &&
      option("hostname-strict") !== "false" &&
      "Keycloak will not start without a host name. Set spec.hostname.hostname, or spec.hostname.strict to false.",
  ];
}

function imageFinding(keycloak: Server, image: string, defaultImage: string): Finding {
  if (keycloak.spec.image || isSameBuild(image, defaultImage)) return undefined;
  const [kept, offered] = [releaseIn(keycloak, image), releaseOf(defaultImage)];
  if (kept && offered && !isBefore(kept, offered)) return undefined;
  return (
    `The pods keep ${image}. The default, ${defaultImage}, ${kept && offered ? "is" : "may be"} newer. ` +
    "To upgrade, back up the database, then set spec.image to it and spec.startOptimized to false."
  );
}

/** The fields that are valid and not acted on. */
export function unsupportedOf(keycloak: Server, configuration: Configuration): string[] {
  const { admin, update, hostname, truststores = {}, serviceMonitor } = keycloak.spec;
  const findings = [
    ignored("ignored, since this operator never calls the admin API.", { "admin.tlsSecret": admin?.tlsSecret }),
    update?.strategy === "Auto" && "spec.update.strategy: Auto works as RecreateOnImageChange, with no update Job.",
    ignored("ignored, since there is no update Job.", {
      "update.scheduling": update?.scheduling,
      "update.labels": update?.labels,
    }),
    !isBefore(releaseIn(keycloak, configuration.baseline.image), "26") &&
      ignored("passed on, but Keycloak 26 does not read it.", {
        "hostname.adminUrl": hostname?.adminUrl,
        "hostname.strictBackchannel": hostname?.strictBackchannel,
      }),
    Object.values(truststores).some(({ secret, configMap }) => !secret && !configMap) &&
      "spec.truststores: an entry with neither secret nor configMap is ignored.",
    serviceMonitor !== undefined &&
      serviceMonitor.enabled !== false &&
      configuration.option("metrics-enabled") !== "true" &&
      "spec.serviceMonitor: ignored until the option metrics-enabled is true.",
    serviceMonitor?.enabled !== false &&
      configuration.option("metrics-enabled") === "true" &&
      typeof configuration.metrics === "string" &&
      `spec.serviceMonitor: no ServiceMonitor is made, since ${configuration.metrics}.`,
    ...configuration.overridden.map((entry) => `${entry}: ignored, since a field or an earlier entry sets it too.`),
    ...templateFindings(keycloak),
  ];
  return findings.filter((finding) => typeof finding === "string");
}

/** Warnings about fields that do take effect. */
export function warningsOf(keycloak: Server, configuration: Configuration, defaultImage: string): string[] {
  const { baseline, health, main } = configuration;
  const findings = [
    imageFinding(keycloak, baseline.image, defaultImage),
    typeof health === "string" &&
      `The probes only check that port ${main.port} is open, since ${health}.` +
        (baseline.health === "unknown" ? ` State the release in the annotation ${RELEASE}.` : ""),
    ...startFindings(keycloak, configuration),
  ];
  return findings.filter((finding) => typeof finding === "string");
}

interface Reporter {
  mark(condition: "Warnings" | "HasErrors", verdict: Verdict): void;
  event(type: "Warning", reason: string, message: string): void;
}

/** Puts warnings in a condition of their own and an Event. */
export function reportWarnings(ctx: Reporter, warnings: string[]): void {
  if (warnings.length === 0) return;
  ctx.mark("Warnings", met("SpecWarning", warnings.join(" ")));
  ctx.event("Warning", "SpecWarning", warnings.join(" "));
}

/** Upstream puts warnings in the message of HasErrors, so repeat them there unless there is an error. */
export function echoInHasErrors(ctx: Reporter, notes: string[], outcome: Verdict): void {
  if (notes.length === 0 || outcome.status === "False") return;
  ctx.mark("HasErrors", unmet("SpecWarning", notes.map((note) => `warning: ${note}`).join("\n")));
}
