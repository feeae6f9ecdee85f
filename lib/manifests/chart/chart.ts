import { stringify } from "yaml";
import { choicesOf } from "../../model/groups.ts";
import { choose, convertedKinds, type Operator } from "../../model/operator.ts";
import { ISSUERS } from "../certificates.ts";
import { type InstallationOptions, type Part, partFor } from "../installation.ts";
import type { Manifest } from "../manifest.ts";
import { type Dimension, type Dimensions, joined, type Variant, variantsOf } from "./conditions.ts";
import { fixedTemplates, isChosen, preamble } from "./fixed-templates.ts";
import { overlaid, PIPELINES, STAND_IN } from "./overlay.ts";
import { computed, templateOf } from "./template.ts";
import { MODES, valuesFiles } from "./values.ts";

/** In Chart.yaml. Only a chart that has it is ever overwritten. */
export const GENERATED_ANNOTATION = "levelset.dev/generated";

const oneOf = (path: string, values: readonly string[]): Dimension => ({
  values,
  test: (some) => `(eq $.Values.${path} ${some.map((value) => `"${value}"`).join(" ")})`,
});
const whether = (path: string): Dimension => ({
  values: ["yes", "no"],
  test: ([value]) => (value === "yes" ? `$.Values.${path}` : `(not $.Values.${path})`),
});
const anyOf = (values: readonly string[], test: (value: string) => string): Dimension => ({
  ...{ values, isSet: true },
  test: (some) => joined("or", some.map(test)),
});

const WEBHOOK_ADDRESS = { mode: oneOf("mode", MODES), certificates: oneOf("webhook.certificates", ISSUERS) };
const SCOPE = { admission: whether("webhook.admission"), scoped: whether("namespaces") };

function optionsOf({ mode, certificates, admission, scoped, choice }: Variant): InstallationOptions {
  return {
    image: "",
    settings: {
      LEVELSET_OPERATOR_NAMESPACE: STAND_IN.namespace,
      LEVELSET_LABEL_SELECTOR: STAND_IN.selector,
      ...(scoped === "yes" && { LEVELSET_NAMESPACES: STAND_IN.namespaces }),
      ...(choice && { LEVELSET_CONTROLLERS: choice }),
    },
    serve: mode !== "relay",
    standalone: mode === "standalone",
    admission: admission === "yes",
    admissionUrl: `https://${STAND_IN.host}`,
    admissionSecret: STAND_IN.secret,
    certManager: certificates === "cert-manager",
    caBundle: certificates === "secret" ? STAND_IN.caBundle : undefined,
  };
}

type Described = Map<Variant, Manifest[]>;

function describe(operator: Operator, dimensions: Dimensions, part: Part): Described {
  return new Map(variantsOf(dimensions).map((variant) => [variant, partFor(operator, optionsOf(variant), part)]));
}

function written(operator: Operator, dimensions: Dimensions, described: Described, isKept = (_: Manifest) => true) {
  const objects = [...described].map(
    ([variant, all]) => [variant, all.filter(isKept).map((each) => overlaid(each, operator.name))] as const,
  );
  return templateOf({ dimensions, objects: new Map(objects), placeholders: PIPELINES });
}

const isInNamespace = ({ kind }: Manifest) => kind === "Role" || kind === "RoleBinding";

/** One namespace may be the operator's own and a handled one at once. It then has one Role, with the rules of both. */
function namespacedRoles(operator: Operator, dimensions: Dimensions, rbac: Described): string {
  const roles = [...rbac].map(([variant, all]) => ({ variant, all: all.filter(isInNamespace) }));
  const places = [...new Set(roles.flatMap(({ all }) => all.map(({ metadata }) => metadata.namespace as string)))];
  const listOf = (place: string) => {
    if (place === STAND_IN.namespaces) return "($.Values.namespaces | default list)";
    return place === STAND_IN.namespace ? "(list $.Release.Namespace)" : `(list "${place}")`;
  };
  const moved = (role: Manifest) => ({
    ...role,
    metadata: { ...role.metadata, namespace: computed("toJson $namespace") as unknown as string },
  });
  const placed = roles.flatMap(({ variant, all }) =>
    places.map((place): [Variant, Manifest[]] => [
      { ...variant, place },
      all.filter(({ metadata }) => metadata.namespace === place).map(moved),
    ]),
  );
  const place = anyOf(places, (each) => `(has $namespace ${listOf(each)})`);
  const template = written(operator, { ...dimensions, place }, new Map(placed));
  return `{{- range $namespace := concat ${places.map(listOf).join(" ")} | uniq }}\n${template}{{- end }}\n`;
}

/** The files of an operator's Helm chart, by path. */
export function chartFor(operator: Operator, { image, version }: { image: string; version: string }) {
  const choices = choicesOf(operator).map(({ name }) => name);
  const choice = choices.length > 0 && { choice: anyOf(choices, isChosen) };
  const isConverted = choices.some((name) => convertedKinds(choose(operator, [name])).length > 0);
  const all = { ...WEBHOOK_ADDRESS, ...SCOPE, ...choice };
  const templateFor = (part: Part, dimensions: Dimensions = all) =>
    preamble(operator) + written(operator, dimensions, describe(operator, dimensions, part));
  const rbac = describe(operator, all, "rbac");
  // The namespace is Helm's, which keeps the release in it.
  const clusterWide = written(operator, all, rbac, (each) => !isInNamespace(each) && each.kind !== "Namespace");
  const chart = {
    ...{ apiVersion: "v2", name: operator.name, description: `The ${operator.name} operator`, type: "application" },
    ...{ version, appVersion: version },
    annotations: { [GENERATED_ANNOTATION]: "true" },
  };
  return {
    "Chart.yaml": stringify(chart, { compat: "yaml-1.1" }),
    ...valuesFiles(operator, image),
    ...fixedTemplates(operator, isConverted),
    // Helm never upgrades what is in a chart's crds/ folder. CRDs are slow to make, so they vary only where they can.
    "templates/crds.yaml": templateFor("crds", { ...(isConverted && WEBHOOK_ADDRESS), ...choice }),
    "templates/rbac.yaml": preamble(operator) + clusterWide + namespacedRoles(operator, all, rbac),
    "templates/pods.yaml": templateFor("pods"),
    "templates/admission.yaml": templateFor("admission"),
  };
}
