import { Secret } from "../model/builtins.ts";
import type { Labels } from "../model/object.ts";
import type { Operator } from "../model/operator.ts";
import { callersOf, INJECT_CA_ANNOTATION, webhookHost } from "../model/webhooks.ts";
import type { Manifest } from "./manifest.ts";
import { type Grant, identitiesOf, rolesFor } from "./rbac.ts";

/** Who makes the certificate of the webhooks in the cluster. With `secret`, the user does. */
export const ISSUERS = ["operator", "cert-manager", "secret"] as const;
export type Issuer = (typeof ISSUERS)[number];

/** The operator has a Secret of its own, so that it never overwrites one that someone else made. */
export function certificateName(operator: { name: string }, issuer: Issuer): string {
  return `${operator.name}-admission-${issuer === "operator" ? "ca" : "tls"}`;
}

/** Asks the issuer to keep the `caBundle` of a webhook configuration or a CRD current. */
export function injectionFor(operator: { name: string }, namespace: string, issuer: Issuer): Labels | undefined {
  if (issuer === "secret") return undefined;
  const annotation = issuer === "operator" ? INJECT_CA_ANNOTATION : "cert-manager.io/inject-ca-from";
  return { [annotation]: `${namespace}/${certificateName(operator, issuer)}` };
}

/** The Secret that the operator fills, which is listed so that an uninstall removes it, and the rights to do so. */
export function ownCertificateFor(operator: Operator, namespace: string): Manifest[] {
  const name = certificateName(operator, "operator");
  const grants: Grant[] = [
    { on: Secret, name, verbs: ["get", "create", "patch"], only: namespace },
    ...callersOf(operator).map(({ resource, name }) => ({ on: resource, name, verbs: ["get", "patch"] })),
  ];
  const subjects = [{ kind: "ServiceAccount", name: identitiesOf(operator).functionsAccount, namespace }];
  return [
    { apiVersion: "v1", kind: "Secret", metadata: { name, namespace } },
    ...rolesFor(`${operator.name}-certificates`, grants, subjects, { namespace }),
  ];
}

/** Has cert-manager make and renew the certificate. */
export function certManagerFor(operator: { name: string }, namespace: string): Manifest[] {
  const name = certificateName(operator, "cert-manager");
  const head = (kind: string) => ({ apiVersion: "cert-manager.io/v1", kind, metadata: { name, namespace } });
  const spec = {
    secretName: name,
    dnsNames: [webhookHost(operator, namespace)],
    issuerRef: { name, kind: "Issuer" },
    // With the same key, the old and new certificates verify each other while the pods and the webhook's CA are
    // updated.
    privateKey: { rotationPolicy: "Never" },
  };
  return [
    { ...head("Issuer"), spec: { selfSigned: {} } },
    { ...head("Certificate"), spec },
  ];
}
