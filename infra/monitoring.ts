import { METRIC_NAMESPACE, type MetricName } from "../lib/hosts/telemetry/embedded-metrics.ts";
import type { Seconds } from "../lib/model/object.ts";
import type { Config } from "./config.ts";
import type { Plan } from "./plan-types.ts";
import { deadLettersId, queueId, visibilityOf } from "./queues.ts";
import { attribute, idOf, jsonText, type Resources, ref, type Value } from "./template.ts";

interface Metric {
  namespace: string;
  name: string;
  dimension: [name: string, value: Value];
  statistic: "Sum" | "Maximum" | "p99";
}

interface Alarm {
  id: string;
  says: string;
  /** A heading in docs/guides/operations.md. */
  runbook: string;
  metric: Metric | Formula;
  above?: number;
  /** It must hold in each of this many periods. */
  periods?: number;
  period?: Seconds;
  /** It fires when the metric is zero or absent, in place of high. */
  onSilence?: boolean;
}

/** CloudWatch's metric math, over metrics by name. */
interface Formula {
  expression: string;
  over: Record<string, Metric>;
}

/** A pulse may wait for a whole invocation, and CloudWatch may not have the last minutes yet. */
function minutesOfSilence({ functions }: Plan, { settings }: Config): number {
  const invocation = functions.find(({ consumes }) => consumes?.queue === "work")?.timeout ?? 0;
  return Math.max(5, Math.ceil((Number(settings.LEVELSET_PULSE_SECONDS || 60) + invocation) / 60) + 2);
}

function metricsOf(stack: string) {
  const from =
    <Name extends string>(namespace: string, dimension: Metric["dimension"]) =>
    (name: Name, statistic: Metric["statistic"] = "Sum"): Metric => ({ namespace, name, dimension, statistic });
  return {
    own: from<MetricName>(METRIC_NAMESPACE, ["service", stack]),
    queue: (id: string) => from("AWS/SQS", ["QueueName", attribute(id, "QueueName")]),
    lambda: (name: string) => from("AWS/Lambda", ["FunctionName", ref(`${idOf(name)}LambdaFunction`)]),
  };
}

function alarmsFor(stack: string, plan: Plan, config: Config): Alarm[] {
  const { own, queue, lambda } = metricsOf(stack);
  const queues = plan.queues.flatMap(({ name, fifo }): Alarm[] => [
    {
      id: `${idOf(name)}OldMessages`,
      says: `Messages in the ${name} queue are not being handled.`,
      runbook: "Old messages",
      metric: queue(queueId(name))("ApproximateAgeOfOldestMessage", "Maximum"),
      // A crash hides a message for one visibility timeout, and its delay may count towards its age.
      above: Math.max(2 * visibilityOf(name, plan), 600) + (fifo ? 0 : 900),
    },
    {
      id: `${idOf(name)}DeadLetters`,
      says: `The ${name} queue has dead letters.`,
      runbook: "Dead letters",
      metric: queue(deadLettersId(name))("ApproximateNumberOfMessagesVisible", "Maximum"),
    },
  ]);
  if (config.runIn !== "lambda") return queues;
  const functions = plan.functions.flatMap(({ name, url }): Alarm[] => [
    {
      id: `${idOf(name)}Throttles`,
      says: `Lambda is throttling the function ${name}.`,
      runbook: "Throttles",
      metric: lambda(name)("Throttles"),
    },
    {
      id: `${idOf(name)}Errors`,
      says: `The function ${name} fails to start, crashes or times out.`,
      runbook: "Function errors",
      metric: lambda(name)("Errors"),
      // A single crash is retried.
      periods: 2,
    },
    ...(url
      ? [
          {
            id: `${idOf(name)}UrlErrors`,
            says: `The URL of the function ${name} answers with 5xx.`,
            runbook: "URL errors",
            metric: lambda(name)("Url5xxCount"),
          },
        ]
      : []),
  ]);
  const alarm = (runbook: string, says: string, metric: Alarm["metric"], more?: Partial<Alarm>): Alarm => ({
    id: runbook.replace(/ (\w)/g, (_space, letter: string) => letter.toUpperCase()),
    ...{ says, runbook, metric, ...more },
  });
  // Without FILL, CloudWatch goes on judging by the last real data points for several periods.
  const pulses = { expression: "FILL(pulses, 0)", over: { pulses: own("RelayPulses") } };
  const silence = { onSilence: true, period: 60, periods: minutesOfSilence(plan, config) };
  // One broken object, at its longest backoff, runs at most twice in a period.
  const allFail = {
    expression: "IF(runs >= 3 AND failed >= runs, 1, 0)",
    over: { runs: own("Reconciles"), failed: own("FailedReconciles") },
  };
  return [
    alarm("Silent relay", "No pulse from the relay reached the function.", pulses, silence),
    alarm("Relay problems", "Some of the relay's watches are down.", own("RelayProblems", "Maximum"), { periods: 3 }),
    alarm("Spinning keys", "An object is reconciled without pause.", own("SpinningKeys", "Maximum")),
    alarm("Unread objects", "The function cannot read from the cluster.", own("UnreadObjects"), { periods: 2 }),
    alarm("Failing reconciles", "Every reconcile fails.", allFail, { periods: 3 }),
    ...queues,
    ...functions,
  ];
}

function watched(metric: Alarm["metric"], Period: Seconds) {
  const identify = ({ namespace, name, dimension: [Name, Value] }: Metric) => ({
    Namespace: namespace,
    MetricName: name,
    Dimensions: [{ Name, Value }],
  });
  if (!("expression" in metric)) return { ...identify(metric), Statistic: metric.statistic, Period };
  const inputs = Object.entries(metric.over).map(([Id, each]) => ({
    Id,
    MetricStat: { Metric: identify(each), Stat: each.statistic, Period },
    ReturnData: false,
  }));
  return { Metrics: [...inputs, { Id: "result", Expression: metric.expression, ReturnData: true }] };
}

function alarmResource(alarm: Alarm, topic: Value) {
  const { says, runbook, metric, above = 0, periods = 1, period = 300, onSilence } = alarm;
  return {
    Type: "AWS::CloudWatch::Alarm",
    Properties: {
      AlarmDescription: `${says} See "${runbook}" in Levelset's docs/guides/operations.md.`,
      ...watched(metric, period),
      EvaluationPeriods: periods,
      Threshold: above,
      ComparisonOperator: onSilence ? "LessThanOrEqualToThreshold" : "GreaterThanThreshold",
      TreatMissingData: onSilence ? "breaching" : "notBreaching",
      AlarmActions: [topic],
      OKActions: [topic],
    },
  };
}

function dashboardBody(stack: string, plan: Plan, onLambda: boolean, alarmIds: string[]): Value {
  const { own, queue, lambda } = metricsOf(stack);
  const ofQueues = (id: (name: string) => string, metric: string, statistic: Metric["statistic"]) =>
    plan.queues.map(({ name }) => queue(id(name))(metric, statistic));
  const ofFunctions = (metric: string, statistic?: Metric["statistic"]) =>
    plan.functions.map(({ name }) => lambda(name)(metric, statistic));
  const charts: Record<string, Metric[]> = {
    "Messages sent": ofQueues(queueId, "NumberOfMessagesSent", "Sum"),
    "Age of the oldest message (s)": ofQueues(queueId, "ApproximateAgeOfOldestMessage", "Maximum"),
    "Dead letters": ofQueues(deadLettersId, "ApproximateNumberOfMessagesVisible", "Maximum"),
    ...(onLambda && {
      Reconciles: [own("Reconciles"), own("FailedReconciles"), own("UnreadObjects")],
      "Reconcile duration, p99 (ms)": [own("ReconcileDuration", "p99")],
      Relay: [own("RelayPulses"), own("RelayProblems", "Maximum"), own("SpinningKeys", "Maximum")],
      Invocations: ofFunctions("Invocations"),
      "Errors and throttles": [...ofFunctions("Errors"), ...ofFunctions("Throttles")],
      Concurrency: ofFunctions("ConcurrentExecutions", "Maximum"),
    }),
  };
  const widgets = Object.entries(charts).map(([title, drawn]) => {
    const metrics = drawn.map((each) => [each.namespace, each.name, ...each.dimension, { stat: each.statistic }]);
    return { type: "metric", width: 8, height: 6, properties: { title, region: ref("AWS::Region"), metrics } };
  });
  const alarms = alarmIds.map((id) => attribute(id, "Arn"));
  return jsonText({ widgets: [{ type: "alarm", width: 24, height: 3, properties: { alarms } }, ...widgets] });
}

/** The alarms, their SNS topic and the dashboard. */
export function monitoringResources(stack: string, plan: Plan, config: Config): Resources {
  const onLambda = config.runIn === "lambda";
  const topic = config.alarmTopic ?? ref("AlarmTopic");
  const alarms: Resources = Object.fromEntries(
    alarmsFor(stack, plan, config).map((alarm) => [`${alarm.id}Alarm`, alarmResource(alarm, topic)]),
  );
  const Properties = {
    // Dashboards belong to no region, so the name must tell two apart.
    DashboardName: { "Fn::Sub": `${stack}-\${AWS::Region}` },
    DashboardBody: dashboardBody(stack, plan, onLambda, Object.keys(alarms)),
  };
  return {
    ...(!config.alarmTopic && { AlarmTopic: { Type: "AWS::SNS::Topic", Properties: {} } }),
    ...alarms,
    Dashboard: { Type: "AWS::CloudWatch::Dashboard", Properties },
  };
}
