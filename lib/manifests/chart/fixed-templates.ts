import { areExclusive, choicesOf, membersChosen } from "../../model/groups.ts";
import type { Operator } from "../../model/operator.ts";
import { serviceName } from "../../model/webhooks.ts";
import { joined } from "./conditions.ts";
import { MODE_ANNOTATION, RESERVED_SETTINGS } from "./overlay.ts";
import { declaredSettings } from "./settings.ts";

// The templates that hold no object of `installationFor`.

export const isChosen = (name: string) => `(has "${name}" $chosen)`;

/** The variables that every template uses. */
export function preamble({ name }: Operator): string {
  return `{{- $chosen := include "${name}.chosen" . | fromJsonArray }}
{{- $settings := .Values.settings | default dict }}
`;
}

const quoted = (names: readonly string[]) => names.map((name) => ` "${name}"`).join("");

function helpers(operator: Operator): string {
  const { name } = operator;
  const choices = choicesOf(operator);
  const groupOf = choices.flatMap((choice) => choice.names.flatMap((each) => [each, choice.name]));
  const usual = choices.filter(({ isDefault }) => isDefault).map((choice) => choice.name);
  return `{{/* The groups and controllers to install, as JSON. A controller's name stands for its whole group. */}}
{{- define "${name}.chosen" -}}
{{- $groupOf := dict${quoted(groupOf)} -}}
{{- $chosen := list -}}
{{- range .Values.controllers }}{{ $chosen = append $chosen (get $groupOf .) }}{{ end -}}
{{- $chosen | default (list${quoted(usual)}) | toJson -}}
{{- end }}

{{- define "${name}.labels" -}}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | trunc 63 | quote }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | quote }}
{{- end }}

{{- define "${name}.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if not (kindIs "invalid" .) }}{{ toJson . }}{{ end -}}
{{- end }}

{{- define "${name}.image" -}}
{{ .Values.image.repository }}:{{ include "${name}.text" .Values.image.tag | default .Chart.AppVersion | replace "+" "_" }}
{{- end }}

{{/* labelSelector as kubectl's -l takes it. */}}
{{- define "${name}.selector" -}}
{{- $selector := .Values.labelSelector | default dict -}}
{{- $terms := list -}}
{{- range $key, $value := $selector.matchLabels }}{{ $terms = append $terms (printf "%s=%s" $key $value) }}{{ end -}}
{{- range $selector.matchExpressions -}}
{{- if eq .operator "Exists" }}{{ $terms = append $terms .key -}}
{{- else if eq .operator "DoesNotExist" }}{{ $terms = append $terms (print "!" .key) -}}
{{- else }}{{ $terms = append $terms (printf "%s %s (%s)" .key (lower .operator) (join "," .values)) }}{{ end -}}
{{- end -}}
{{- join "," $terms -}}
{{- end }}

{{/* The kubelet would expand $(NAME), and makes $ of $$. */}}
{{- define "${name}.env" -}}
{{- with .Values.controllers }}
- name: LEVELSET_CONTROLLERS
  value: {{ join "," . | toJson }}
{{- end }}
{{- with include "${name}.selector" . }}
- name: LEVELSET_LABEL_SELECTOR
  value: {{ toJson . }}
{{- end }}
{{- range $name, $value := .Values.settings }}
- name: {{ toJson $name }}
  value: {{ include "${name}.text" $value | replace "$" "$$" | toJson }}
{{- end }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* A standalone pod and a worker on SQS share no lock. So when the mode changes, the old pods stop first. */}}
{{- define "${name}.strategy" -}}
{{- $live := lookup "apps/v1" "Deployment" .Release.Namespace "${serviceName(operator)}" -}}
{{- if and $live (ne (dig "metadata" "annotations" "${MODE_ANNOTATION}" "" $live) .Values.mode) -}}
{"type":"Recreate"}
{{- end -}}
{{- end }}
`;
}

function checks(operator: Operator): string {
  const choices = choicesOf(operator);
  const hasSetting = (name: string) => `(hasKey $settings "${name}")`;
  const lacks = (mode: string, name: string) => [
    `(and (eq .Values.mode "${mode}") (not $settings.${name}))`,
    `mode ${mode} needs settings.${name}.`,
  ];
  const faults = [
    ...Object.entries(RESERVED_SETTINGS).map(([name, way]) => [
      hasSetting(name),
      `In place of settings.${name}, use ${way}.`,
    ]),
    lacks("relay", "LEVELSET_WORK_QUEUE_URL"),
    lacks("sqs", "LEVELSET_WORK_QUEUE_URL"),
    lacks("sqs", "LEVELSET_TIMER_QUEUE_URL"),
    [
      '(and .Values.webhook.caBundle (ne .Values.webhook.certificates "secret"))',
      "webhook.caBundle goes with webhook.certificates: secret.",
    ],
    ...choices.flatMap((one, at) =>
      choices
        .slice(at)
        .filter((other) => areExclusive(one, other))
        .map(({ name }) => [
          joined("and", [one.name, name].map(isChosen)),
          `controllers: ${one.name} and ${name} cannot run together. Choose one.`,
        ]),
    ),
  ];
  return preamble(operator) + faults.map(([test, text]) => `{{- if ${test} }}{{ fail "${text}" }}{{ end }}\n`).join("");
}

function monitoring({ name }: Operator): string {
  const metadata = `metadata:
  name: ${name}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: "${name}"
    app.kubernetes.io/component: metrics
    {{- include "${name}.labels" . | nindent 4 }}`;
  return `{{- if .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
${metadata}
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: "${name}"
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
${metadata}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: "${name}"
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      {{- with .Values.serviceMonitor.interval }}
      interval: {{ . }}
      {{- end }}
{{- end }}
`;
}

/** A warning and no failure, since the setting may come from the Secret or from extraEnv. */
function missingSettings(operator: Operator): string[] {
  return declaredSettings(operator)
    .filter(({ requiredBy }) => requiredBy.length > 0)
    .map(({ name, requiredBy }) => {
      const isNeeded = joined(
        "or",
        requiredBy.map((choice) => isChosen(choice.name)),
      );
      return `{{- if and (ne .Values.mode "relay") ${isNeeded} (not (get $settings ${JSON.stringify(name)} | toString)) }}

settings.${name} is not set. The pods do not start unless extraEnv or the Secret ${operator.name}-settings has it.
{{- end }}
`;
    });
}

function notes(operator: Operator, isConverted: boolean): string {
  const { name } = operator;
  const needSqs = choicesOf(operator).filter((choice) => membersChosen(operator, [choice]).consumers?.length);
  const warnings = needSqs.map(
    (choice) => `{{- if and (eq .Values.mode "standalone") ${isChosen(choice.name)} }}

${choice.name} has consumers, which need SQS. Standalone, its objects that promise delivery do not become Ready.
{{- end }}
`,
  );
  const migrate = isConverted
    ? "\nRun `levelset migrate` first too: objects stored in an older version cannot be read without the operator."
    : "";
  return `${preamble(operator)}${name} is installed in mode {{ .Values.mode }}, with: {{ join ", " $chosen }}.

  kubectl get pods --namespace {{ .Release.Namespace }} --selector app.kubernetes.io/name=${name}
${[...warnings, ...missingSettings(operator)].join("")}
An uninstall keeps the CRDs and their objects. Delete those objects first, while the operator can clean up after them,
or take its finalizers off with \`levelset release\`.${migrate}
`;
}

export function fixedTemplates(operator: Operator, isConverted: boolean): Record<string, string> {
  return {
    "templates/_helpers.tpl": helpers(operator),
    "templates/checks.yaml": checks(operator),
    "templates/monitoring.yaml": monitoring(operator),
    "templates/NOTES.txt": notes(operator, isConverted),
  };
}
