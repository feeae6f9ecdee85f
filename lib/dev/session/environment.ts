import { url as inspectorUrl } from "node:inspector";
import type { Environment } from "../../hosts/settings/settings.ts";

/** The longest deadline that the settings allow, so that a run can pause at a breakpoint. */
const DEBUG_DEADLINE = "840";

/** These would override our settings, and point at the user's AWS account or a deployed cluster. */
const UNSET = [
  "AWS_PROFILE",
  "AWS_SESSION_TOKEN",
  "LEVELSET_EKS_CLUSTER",
  "LEVELSET_KUBECONFIG_FROM",
  "LEVELSET_TOKEN_FROM",
];

/** What the relay and the functions get on top of the user's environment. Undefined removes a variable. */
export function localSettings(sqs: Environment, inspectPort: number | undefined): Environment {
  const { env } = process;
  const isDebugged = inspectPort !== undefined || inspectorUrl() !== undefined;
  return {
    ...Object.fromEntries(Object.entries(env).filter(([name]) => name.startsWith("LEVELSET_"))),
    ...(isDebugged && !env.LEVELSET_DEADLINE_SECONDS && { LEVELSET_DEADLINE_SECONDS: DEBUG_DEADLINE }),
    ...Object.fromEntries(UNSET.map((name) => [name, undefined])),
    ...sqs,
  };
}
