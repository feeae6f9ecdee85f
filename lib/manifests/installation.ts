import { SECRET_PLACEHOLDER } from "../admission/path.ts";
import { chosenOf, readTuning } from "../hosts/settings/settings.ts";
import type { Labels } from "../model/object.ts";
import { needsWebhookServer, type Operator, ownKinds } from "../model/operator.ts";
import { caBundlePatch, clientConfigsOf, serviceName } from "../model/webhooks.ts";
import { NOT_DEPLOYED, type WebhookAddress } from "./address.ts";
import { certManagerFor, type Issuer, injectionFor, ownCertificateFor } from "./certificates.ts";
import { crdFor } from "./crd.ts";
import type { Manifest } from "./manifest.ts";
import { identitiesOf, rbacFor } from "./rbac.ts";
import { webhooksFor } from "./webhook.ts";
import { relayFor, serveFor } from "./workloads.ts";

export const PARTS = ["crds", "rbac", "pods", "admission"] as const;
export type Part = (typeof PARTS)[number];

export interface InstallationOptions {
  image: string;
  /** The pods' variables, which also give the operator's namespace, scope and controllers. */
  settings: Readonly<Record<string, string>>;
  /** The functions run in the cluster, in place of Lambda. */
  serve: boolean;
  /** With `serve`: the relay runs in the same pods, and there is no SQS. */
  standalone?: boolean | undefined;
  /** IAM roles, for IRSA. Pod Identity needs nothing in the cluster. */
  relayRole?: string | undefined;
  serveRole?: string | undefined;
  /** Whether the operator's own kinds are checked. Policies and conversion do not depend on it. */
  admission: boolean;
  admissionUrl?: string | undefined;
  /** Without it, the webhook's address holds a placeholder. */
  admissionSecret?: string | undefined;
  /** For `serve`, the certificate comes from cert-manager, or from the user's Secret with this CA, or else from the operator. */
  certManager?: boolean | undefined;
  caBundle?: string | undefined;
}

function planOf(whole: Operator, options: InstallationOptions) {
  const { settings, serve, standalone = false, admission, admissionUrl, certManager, caBundle } = options;
  const operator = chosenOf(whole, settings);
  const { operatorNamespace: namespace, scope, deadline } = readTuning(operator, settings);
  const wanted: Issuer = caBundle ? "secret" : certManager ? "cert-manager" : "operator";
  const issuer = serve && needsWebhookServer(operator, admission) ? wanted : undefined;
  const address: WebhookAddress = serve
    ? { service: { name: serviceName(operator) }, namespace, caBundle }
    : { url: (admissionUrl ?? NOT_DEPLOYED).replace(/\/+$/, ""), caBundle };
  return { ...options, whole, operator, namespace, scope, deadline, standalone, issuer, address };
}

type Plan = ReturnType<typeof planOf>;

function annotated(manifest: Manifest, added: Labels | undefined): Manifest {
  const { metadata } = manifest;
  return added
    ? { ...manifest, metadata: { ...metadata, annotations: { ...metadata.annotations, ...added } } }
    : manifest;
}

/** Adds the CA with which the API server verifies the operator's webhooks. */
function trusting(manifest: Manifest, { operator, namespace, issuer, caBundle }: Plan): Manifest {
  if (clientConfigsOf(manifest).length === 0 || caBundle) return manifest;
  if (issuer) return annotated(manifest, injectionFor(operator, namespace, issuer));
  // After a move to Lambda, the CA that was injected for the pods would stay, and the function URL be refused.
  const { spec, webhooks } = caBundlePatch(manifest, () => null);
  return spec ? { ...manifest, spec: { ...(manifest.spec as object), ...spec } } : { ...manifest, webhooks };
}

function crds(plan: Plan): Manifest[] {
  return ownKinds(plan.operator).map((kind) => trusting(crdFor(kind, plan.address), plan));
}

function rbac({ operator, namespace, scope, standalone, issuer, relayRole, serveRole }: Plan): Manifest[] {
  const { relayAccount, functionsAccount } = identitiesOf(operator);
  const roles = { [relayAccount]: relayRole, [functionsAccount]: serveRole };
  const withRole = (manifest: Manifest): Manifest => {
    const role = manifest.kind === "ServiceAccount" && roles[manifest.metadata.name];
    return role ? annotated(manifest, { "eks.amazonaws.com/role-arn": role }) : manifest;
  };
  return [
    { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } },
    ...rbacFor(operator, { namespace, namespaces: scope.namespaces, standalone }).map(withRole),
    ...(issuer === "operator" ? ownCertificateFor(operator, namespace) : []),
  ];
}

function pods(plan: Plan): Manifest[] {
  const { operator, standalone, serve } = plan;
  return [...(standalone ? [] : [relayFor(operator, plan)]), ...(serve ? serveFor(operator, plan) : [])];
}

function admission(plan: Plan): Manifest[] {
  const { operator, namespace, scope, address, issuer, admissionUrl, admissionSecret: secret } = plan;
  const place = address.service
    ? address
    : { ...address, secret, url: secret ? address.url : `${address.url}/${SECRET_PLACEHOLDER}` };
  const configurations = webhooksFor(operator, { namespace, ...scope, ownKinds: plan.admission, ...place });
  // An address that is yet to be filled in must not stop users from creating objects.
  const lenience = !plan.serve && !admissionUrl && { failurePolicy: "Ignore" };
  return [
    ...(issuer === "cert-manager" ? certManagerFor(operator, namespace) : []),
    ...configurations.map((each) =>
      trusting({ ...each, webhooks: each.webhooks.map((hook) => ({ ...hook, ...lenience })) }, plan),
    ),
  ];
}

const BUILDERS = { crds, rbac, pods, admission } satisfies Record<Part, (plan: Plan) => Manifest[]>;

/** One part of `installationFor`, for a caller that needs no other. */
export function partFor(operator: Operator, options: InstallationOptions, part: Part): Manifest[] {
  return BUILDERS[part](planOf(operator, options));
}

/** All that an operator needs in its cluster, by part, in the order in which to apply it. The chart is made from it. */
export function installationFor(operator: Operator, options: InstallationOptions): Record<Part, Manifest[]> {
  const plan = planOf(operator, options);
  return { crds: crds(plan), rbac: rbac(plan), pods: pods(plan), admission: admission(plan) };
}
