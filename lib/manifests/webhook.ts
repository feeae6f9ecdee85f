import { TIMEOUT } from "../admission/decide.ts";
import { admissionPath, policyPath } from "../admission/path.ts";
import { MutatingWebhookConfiguration, ValidatingWebhookConfiguration } from "../model/builtins.ts";
import { type Kind, versionOf } from "../model/kind.ts";
import { ADMISSION_LABEL, CONVERSION_ANNOTATION, CONVERSION_FIELD } from "../model/names.ts";
import { type Operator, ownKinds } from "../model/operator.ts";
import type { PolicyHook } from "../model/policy.ts";
import type { Selector } from "../model/selector.ts";
import { webhookName } from "../model/webhooks.ts";
import { clientConfig, type WebhookAddress } from "./address.ts";
import type { Manifest } from "./manifest.ts";
import { NAMESPACE_LABEL, policyScope } from "./policies.ts";
import { identitiesOf, type Placement } from "./rbac.ts";

export { webhookName };

const OPT_OUT = { key: ADMISSION_LABEL, operator: "NotIn", values: ["disabled"] };

type WebhookOptions = Placement &
  WebhookAddress & {
    /** The one given to `admissionApp`. It is added to the address. */
    secret?: string | undefined;
    /** The operator's label selector. Objects of its own kinds that are outside it belong to someone else. */
    selector?: Selector | undefined;
    /** False registers only policies. */
    ownKinds?: boolean;
  };

function isOperator(operator: Operator, namespace: string): string {
  const { functionsAccount, functionsGroup } = identitiesOf(operator);
  return [
    `request.userInfo.?username.orValue("") == "system:serviceaccount:${namespace}:${functionsAccount}"`,
    `"${functionsGroup}" in request.userInfo.?groups.orValue([])`,
  ].join(" || ");
}

/** The API server evaluates these itself, so a write that they skip succeeds even while the webhook is down. */
function matchConditions(operator: Operator, { definition }: Kind, namespace: string) {
  const { immutable, defaulted, versions } = definition ?? {};
  const entries = (map: string, keys: readonly string[] = []) =>
    keys.map((key) => `.metadata.?${map}[?${JSON.stringify(key)}]`);
  const watched = new Set([
    ".?spec",
    ...entries("labels", defaulted?.labels),
    ...entries("annotations", defaulted?.annotations),
    ...entries("annotations", immutable?.annotations),
    ...(versions ? [...entries("annotations", [CONVERSION_ANNOTATION]), `.?${CONVERSION_FIELD}`] : []),
  ]);
  return [
    { name: "not-being-deleted", expression: "!has(object.metadata.deletionTimestamp)" },
    { name: "not-from-the-operator", expression: `!(${isOperator(operator, namespace)})` },
    {
      name: "new-or-changed",
      expression: ["oldObject == null", ...[...watched].map((part) => `object${part} != oldObject${part}`)].join(
        " || ",
      ),
    },
  ];
}

function objectSelector(selector: Selector) {
  const matchExpressions = selector.map(({ key, values, negated }) =>
    values
      ? { key, operator: negated ? "NotIn" : "In", values }
      : { key, operator: negated ? "DoesNotExist" : "Exists" },
  );
  return { matchExpressions };
}

const COMMON = { admissionReviewVersions: ["v1"], sideEffects: "None", timeoutSeconds: TIMEOUT };
/** The webhook is called again if a later webhook changes the object. */
const MUTATING = { ...COMMON, reinvocationPolicy: "IfNeeded" };

function ownWebhook(operator: Operator, kind: Kind, options: WebhookOptions) {
  const { namespace, namespaces, selector, secret } = options;
  const handled = namespaces ? [{ key: NAMESPACE_LABEL, operator: "In", values: namespaces }] : [];
  // The API server converts a write in another version, asks about that, and converts the answer back.
  const apiVersions = [kind.definition?.versions ? versionOf(kind) : "*"];
  return {
    name: `${kind.plural}.${kind.group}`,
    clientConfig: clientConfig(options, admissionPath(secret)),
    rules: [{ operations: ["CREATE", "UPDATE"], apiGroups: [kind.group], apiVersions, resources: [kind.plural] }],
    namespaceSelector: { matchExpressions: [OPT_OUT, ...handled] },
    ...(selector && { objectSelector: objectSelector(selector) }),
    matchConditions: matchConditions(operator, kind, namespace),
    failurePolicy: "Fail",
    ...MUTATING,
  };
}

export function policyWebhookName(operator: { name: string }, policy: { name: string }): string {
  return `${policy.name}.${webhookName(operator)}`;
}

function policyWebhooks(operator: Operator, hook: PolicyHook, options: WebhookOptions) {
  return (operator.policies ?? [])
    .filter((policy) => policy[hook])
    .map((policy) => ({
      name: policyWebhookName(operator, policy),
      clientConfig: clientConfig(options, policyPath(options.secret, policy.name, hook)),
      ...policyScope(policy, hook, options, isOperator(operator, options.namespace)),
      ...(hook === "mutate" ? MUTATING : COMMON),
    }));
}

function configuration({ apiVersion, kind }: Kind, operator: Operator, webhooks: object[]) {
  return { apiVersion, kind, metadata: { name: webhookName(operator) }, webhooks } satisfies Manifest;
}

/** The mutating webhooks. The operator's own kinds have only such a one, since it is asked before the CRD's type check. */
export function webhookFor(operator: Operator, options: WebhookOptions) {
  const own = options.ownKinds === false ? [] : ownKinds(operator).map((kind) => ownWebhook(operator, kind, options));
  return configuration(MutatingWebhookConfiguration, operator, [
    ...own,
    ...policyWebhooks(operator, "mutate", options),
  ]);
}

/** Registers `admissionApp`. A policy validates in a second configuration, so that no later mutation escapes it. */
export function webhooksFor(operator: Operator, options: WebhookOptions) {
  const validating = configuration(
    ValidatingWebhookConfiguration,
    operator,
    policyWebhooks(operator, "validate", options),
  );
  return [webhookFor(operator, options), validating].filter(({ webhooks }) => webhooks.length > 0);
}

/** For kubectl. An operator may have one of each, and both have its `webhookName`. */
export const WEBHOOK_KINDS = "mutatingwebhookconfigurations,validatingwebhookconfigurations";
