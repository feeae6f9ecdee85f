// A plugin for the Serverless CLI, which fits the finished template to the emulator.
import type { Serverless } from "../serverless.ts";
import type { Resource, Template } from "../template.ts";

const BATCHED = ["sqs:SendMessage", "sqs:DeleteMessage", "sqs:ChangeMessageVisibility"];

function fitResource(resource: Resource): object {
  // The emulator lacks these types. They stay in the template, where the fake EKS reads them.
  if (resource.Type.startsWith("AWS::EKS::")) return { ...resource, Condition: "OnAws" };
  const { Metrics, GenerateSecretString, ...rest } = resource.Properties;
  // The emulator would put punctuation into the webhook's path, whatever the template says.
  if (GenerateSecretString) return { ...resource, Properties: { ...rest, SecretString: "0123456789abcdef".repeat(3) } };
  if (resource.Type !== "AWS::CloudWatch::Alarm" || !Metrics) return resource;
  // The emulator lacks metric math, so such an alarm watches its first metric.
  const [{ MetricStat }] = Metrics as [{ MetricStat: { Metric: object; Stat: string; Period: number } }];
  const Properties = { ...rest, ...MetricStat.Metric, Statistic: MetricStat.Stat, Period: MetricStat.Period };
  return { ...resource, Properties, Metadata: { Metrics } };
}

function fitTemplate(template: Template & { Conditions?: object }): void {
  const urls: Record<string, string> = JSON.parse(process.env.REHEARSAL_URLS ?? "{}");
  // The bucket's policy refuses plain HTTP, which is what the emulator speaks.
  delete template.Resources.ServerlessDeploymentBucketPolicy;
  template.Conditions = { ...template.Conditions, OnAws: { "Fn::Equals": ["emulator", "aws"] } };
  const fitted = JSON.parse(JSON.stringify(template), (key, value) => {
    // The emulator wants a separate permission for each batch call, where IAM uses that of the single call.
    if (key === "Action" && Array.isArray(value)) {
      return value.flatMap((action) => (BATCHED.includes(action) ? [action, `${action}Batch`] : action));
    }
    const [id, attribute] = value?.["Fn::GetAtt"] ?? [];
    // The emulator's function URLs name AWS's own hosts, which a rehearsal must not call.
    if (attribute === "FunctionUrl") return urls[id] ?? "https://not-rehearsed.invalid/";
    return value?.Type && value.Properties ? fitResource(value) : value;
  });
  Object.assign(template, fitted);
}

export default class RehearsalPlugin {
  readonly hooks: Record<string, () => void>;

  constructor({ service }: Serverless) {
    this.hooks = {
      "before:aws:deploy:deploy:createStack"() {
        fitTemplate(service.provider.coreCloudFormationTemplate);
        fitTemplate(service.provider.compiledCloudFormationTemplate);
      },
    };
  }
}
