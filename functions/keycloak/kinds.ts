import { type Decoded, foreignKind, kind } from "levelset";
import * as z from "zod";
import { keycloakSpec, realmImportSpec } from "./spec.ts";

// Every release of upstream's CRDs serves v2alpha1, so the operator can work on those too.
const API_VERSION = "k8s.keycloak.org/v2alpha1";

const common = {
  alsoServes: ["v2beta1"],
  deprecatedVersions: { v2alpha1: `${API_VERSION} is deprecated. Use v2beta1, which has the same fields.` },
  kstatus: false,
};

export const Keycloak = kind(API_VERSION, "Keycloak", {
  ...common,
  description: "A cluster of Keycloak servers.",
  shortNames: ["kc"],
  spec: keycloakSpec,
  status: z.object({
    instances: z.int32().describe("How many pods are ready."),
    selector: z.string().describe("Selects the pods."),
  }),
  conditions: {
    ReferencesFound: "required",
    Available: "required",
    HasErrors: "negative",
    RollingUpdate: "informational",
    RecreateUpdateUsed: "informational",
    UnsupportedFields: "informational",
    Warnings: "informational",
  },
  columns: [{ name: "Instances", jsonPath: ".status.instances", type: "integer" }],
  scale: {
    specReplicasPath: ".spec.instances",
    statusReplicasPath: ".status.instances",
    labelSelectorPath: ".status.selector",
  },
  validate({ spec: { http = {}, httpManagement } }) {
    const { tlsSecret, httpEnabled, httpPort = 8080, httpsPort = 8443 } = http;
    const open = [
      ...(httpEnabled || !tlsSecret ? [{ path: "spec.http.httpPort", port: httpPort }] : []),
      ...(tlsSecret ? [{ path: "spec.http.httpsPort", port: httpsPort }] : []),
      { path: "spec.httpManagement.port", port: httpManagement?.port ?? 9000 },
    ];
    return open.flatMap(({ path, port }, index) => {
      const clash = open.slice(index + 1).find((each) => each.port === port);
      return clash ? { path, message: `port ${port} is also that of ${clash.path}. Change one of them.` } : [];
    });
  },
  moved: {
    "spec.hostname": "hostname.hostname",
    "spec.tlsSecret": "http.tlsSecret",
    "spec.serverConfiguration": "additionalOptions",
    "spec.disableDefaultIngress": "ingress.enabled, with the opposite value",
    "spec.defaultIngressDisabled": "ingress.enabled, with the opposite value",
  },
});

export const KeycloakRealmImport = kind(API_VERSION, "KeycloakRealmImport", {
  ...common,
  description: "A realm to import once into a Keycloak.",
  spec: realmImportSpec,
  conditions: { Done: "required", Started: "informational", HasErrors: "negative", Warnings: "informational" },
  columns: [
    { name: "Keycloak", jsonPath: ".spec.keycloakCRName" },
    { name: "Realm", jsonPath: ".spec.realm.realm" },
  ],
});

export const ServiceMonitor = foreignKind<{ spec: object }, "ServiceMonitor">(
  "monitoring.coreos.com/v1",
  "ServiceMonitor",
  { optional: true },
);

export type Server = Decoded<typeof Keycloak>;
export type RealmImport = Decoded<typeof KeycloakRealmImport>;
