import * as z from "zod";

/**
 * A CloudEvent as it travels in binary mode: headers as they came, and the data in base64. It is never parsed and
 * written again, which would change numbers and add attributes.
 */
export const cloudEvent = z.object({
  headers: z.record(z.string(), z.string()),
  data: z.string(),
  /** For filters: attributes of a structured event whose exact value or type is lost in a header. */
  values: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])).optional(),
});
export type CloudEvent = z.output<typeof cloudEvent>;

export const MAX_BODY_BYTES = 256 * 1024;
/** With the rest of a request, this stays within the 16 KiB that Node and other servers take. */
const MAX_HEADER_BYTES = 12 * 1024;

/** Why an event is not accepted. */
export class Refusal extends Error {
  override name = "Refusal";
  readonly status: 400 | 404 | 413;

  constructor(status: Refusal["status"], message: string) {
    super(message);
    this.status = status;
  }
}

export function tooLarge(): Refusal {
  return new Refusal(413, `The event is larger than ${MAX_BODY_BYTES / 1024} KiB.`);
}

/** For messages: a sender's text, short and on one line. */
export function quoted(text: string): string {
  return JSON.stringify(text.slice(0, 80));
}

/** Most receivers decode nothing, so only a value that a header cannot carry is percent-encoded. */
export function headerValue(text: string): string {
  if (/^([!-~]([ -~]*[!-~])?)?$/.test(text)) return text;
  return text.toWellFormed().replace(/[^!#$&-~]+/gu, encodeURIComponent);
}

/** Some senders percent-encode and some do not. No encoder leaves a space or a quote, or escapes a letter or a digit. */
const NEVER_ENCODED = /[^!#-~]|%(3[0-9]|[46][1-9a-f]|[57][0-9a])/i;

/** An attribute as it was sent and, if it may have been percent-encoded, decoded. Empty if the event lacks it. */
export function attributeValuesOf({ headers, values = {} }: CloudEvent, name: string): (string | number | boolean)[] {
  if (Object.hasOwn(values, name)) return [values[name] ?? ""];
  const header = headers[name === "datacontenttype" ? "content-type" : `ce-${name}`];
  if (header === undefined) return [];
  // Headers hold one character for each byte.
  const sent = Buffer.from(header, "latin1").toString();
  if (name === "datacontenttype" || NEVER_ENCODED.test(sent)) return [sent];
  try {
    return [sent, decodeURIComponent(sent)];
  } catch {
    return [sent];
  }
}

const timestamp = z.iso.datetime({ offset: true });

function faultsOf({ headers }: CloudEvent): string[] {
  const { "ce-specversion": version, "ce-time": time } = headers;
  const names = Object.keys(headers).flatMap((name) => (name.startsWith("ce-") ? name.slice(3) : []));
  return [
    ...["specversion", "id", "source", "type"]
      .filter((name) => !headers[`ce-${name}`])
      .map((name) => `${name} is missing`),
    ...(version && version !== "1.0" ? [`specversion must be "1.0", got ${quoted(version)}`] : []),
    ...(time !== undefined &&
    !timestamp.safeParse(time.toUpperCase().replaceAll("%3A", ":").replace("%2B", "+")).success
      ? [`time must be in RFC 3339, such as 2030-01-31T12:00:00Z, got ${quoted(time)}`]
      : []),
    ...names
      .filter((name) => !/^[a-z0-9]+$/.test(name))
      .map((name) => `the name ${quoted(name)} may hold only lower-case letters and digits`),
    // Node's HTTP server refuses control characters, but a Lambda function URL may not, and they could never be
    // delivered.
    ...Object.entries(headers)
      .filter(([, value]) => /[^\t -~\x80-\xff]/.test(value))
      .map(([name]) => `the header ${quoted(name)} holds a control character`),
  ];
}

export function malformed(cause: string): Refusal {
  return new Refusal(400, `This is not a valid CloudEvent: ${cause}.`);
}

/** Throws a Refusal unless the event is one of CloudEvents 1.0. */
export function requireValid(event: CloudEvent): CloudEvent {
  if (Object.entries(event.headers).flat().join(": ").length > MAX_HEADER_BYTES)
    throw new Refusal(413, `The event's attributes are larger than ${MAX_HEADER_BYTES / 1024} KiB.`);
  const faults = faultsOf(event);
  if (faults.length > 0) throw malformed(faults.slice(0, 8).join("; "));
  return event;
}
