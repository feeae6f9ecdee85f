import { cronSchedule, freeForm, goDuration, stringMap } from "levelset";
import * as z from "zod";
import {
  affinity,
  fields,
  localObjectReference,
  podSecurityContext,
  probe,
  resourceRequirements,
  securityContext,
  text,
  toleration,
  volume,
  volumeMount,
} from "../../kubernetes/schemas.ts";
import { leavesOf } from "../options.ts";

export const count = z.int32().min(0);

/** Helm charts write "" for an unset field, and upstream treats it as unset. */
function orEmpty(format: z.ZodString, expected: string) {
  return text.refine((value) => value === "" || format.safeParse(value).success, { params: { expected } });
}

export const schedule = orEmpty(cronSchedule(), 'a cron schedule of five fields such as "55 23 * * *", or @daily');
export const duration = orEmpty(goDuration(), "a duration in h, m or s, such as 48h or 1h30m");

export const options = freeForm()
  .superRefine((block, ctx) => {
    const seen = new Map<string, string>();
    for (const [path, value] of leavesOf(block)) {
      const name = path.join(".");
      const refuse = (message: string) => ctx.addIssue({ code: "custom", path, message });
      if (!/^[^\s=-][^\s=]*$/.test(name)) {
        refuse("is not the name of a flag. Write it like log-level, without leading dashes, spaces or =");
      } else if (Array.isArray(value) && value.some((each) => typeof each === "object")) {
        refuse("a list of flag values takes only strings, numbers and booleans");
      } else if ((seen.get(name) ?? String(value)) !== String(value)) {
        refuse("this flag is set twice, nested and flat, to different values. Remove one");
      }
      seen.set(name, String(value));
    }
  })
  .describe("Command-line flags, nested or flat. {log-level: debug} becomes --log-level=debug.");

/** What may be set for the whole instance, and again for each component. */
export const common = {
  labels: stringMap(),
  annotations: stringMap(),
  resources: resourceRequirements,
  affinity,
  tolerations: z.array(toleration),
  volumes: z.array(volume),
  volumeMounts: z.array(volumeMount),
  securityContext: podSecurityContext,
  containerSecurityContext: securityContext,
  serviceAccount: text,
  livenessProbe: probe,
  imagePullSecrets: z.array(localObjectReference),
  imagePullPolicy: z.enum(["Always", "IfNotPresent", "Never", ""]),
};

const commonSpec = fields(common);
export type Common = z.output<typeof commonSpec>;
