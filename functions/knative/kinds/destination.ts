import { isoDuration } from "levelset";
import * as z from "zod";

const text = z.string().min(1);

export const reference = z
  .strictObject({
    apiVersion: text.optional(),
    group: text.optional().describe("Accepted in place of apiVersion, but not resolved."),
    kind: text,
    name: text,
    namespace: z.string().optional().describe("This object's own by default."),
    address: text.optional().describe("Which of the target's status.addresses to use."),
  })
  .refine(({ apiVersion, group }) => apiVersion ?? group, {
    path: ["apiVersion"],
    error: "is required, such as v1 or serving.knative.dev/v1",
  });

export function isHttpUrl(uri: string): boolean {
  return /^https?:\/\/[^/\s]/i.test(uri) && URL.canParse(uri);
}

export function isPem(text: string): boolean {
  return text.includes("-----BEGIN CERTIFICATE-----");
}

export const destination = z
  .strictObject({
    ref: reference.optional().describe("A Service, or any object that has status.address.url."),
    uri: z.string().optional().describe("An absolute URL or, beside ref, one relative to its address."),
    CACerts: z.string().optional().describe("The certificates, in PEM, that an https destination is checked against."),
    audience: z.string().optional().describe("Accepted, but no OIDC token is sent."),
  })
  .superRefine(({ ref, uri, CACerts }, ctx) => {
    const fault = (message: string, ...path: string[]) => ctx.addIssue({ code: "custom", path, message });
    if (!ref && !uri) fault("needs ref, uri or both");
    if (!ref && uri && !isHttpUrl(uri)) fault("without ref, it must be an absolute http or https URL", "uri");
    if (ref && uri && !staysOnHost(uri)) fault("beside ref, it must be relative, such as /events", "uri");
    if (CACerts && !isPem(CACerts)) fault("expected certificates in PEM", "CACerts");
  });

function staysOnHost(uri: string): boolean {
  return !URL.canParse(uri) && URL.parse(uri, "http://ref.invalid")?.host === "ref.invalid";
}

export const delivery = z
  .strictObject({
    deadLetterSink: destination.optional().describe("Gets the events that could not be delivered."),
    retry: z.int32().min(0).optional().describe("How many attempts may follow the first."),
    backoffPolicy: z.enum(["linear", "exponential"]).optional(),
    backoffDelay: isoDuration().optional().describe("The wait before the first retry."),
    timeout: isoDuration()
      .regex(/[1-9]/, "must be longer than zero")
      .optional()
      .describe("The limit for each attempt."),
    retryAfterMax: isoDuration().optional().describe("Honours Retry-After on 429 and 503, up to this long."),
    format: z.enum(["binary", "json"]).optional().describe("Events are always sent in binary mode."),
  })
  .describe("How events are retried, and where they go when that fails.");

export type Reference = z.output<typeof reference>;
export type Destination = z.output<typeof destination>;
export type Delivery = z.output<typeof delivery>;

/** The URL of a destination. `uri` is absent while its reference does not resolve. */
export interface ResolvedAddress {
  uri?: string | undefined;
  CACerts?: string | undefined;
}

/** A child's settings replace its parent's as a whole, except that the dead-letter sink is inherited. */
export function effectiveDelivery(own: Delivery | undefined, parent: Delivery | undefined): Delivery | undefined {
  return own ? { ...own, deadLetterSink: own.deadLetterSink ?? parent?.deadLetterSink } : parent;
}

/** The same settings, with the sink as the URL that it resolved to. */
export function withSink(given: Delivery | undefined, uri?: string, CACerts?: string): Delivery | undefined {
  return given && { ...given, deadLetterSink: given.deadLetterSink && uri ? { uri, CACerts } : undefined };
}

/** Like `withSink`, but a sink that has not resolved stays as it was given, so that its events wait for it. */
export function withSinkOrRef(given: Delivery | undefined, uri?: string, CACerts?: string): Delivery | undefined {
  return uri ? withSink(given, uri, CACerts) : given;
}

export function defaultNamespaces(namespace: string | undefined, ...destinations: (Destination | undefined)[]): void {
  for (const each of destinations) if (each?.ref) each.ref.namespace ||= namespace;
}
