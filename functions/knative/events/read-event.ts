import * as z from "zod";
import { type CloudEvent, headerValue, MAX_BODY_BYTES, malformed, quoted, requireValid } from "./event.ts";

type Headers = Readonly<Record<string, string | string[] | undefined>>;

const TRACING = /^trace(parent|state)$/;
const BINARY = /^(ce-.*|content-type|content-encoding)$/;
const JSON_TYPE = /^[^;]*[/+]json\s*(;|$)/i;

function pick(headers: Headers, names: RegExp): Record<string, string> {
  const picked = Object.entries(headers).filter(([name, value]) => names.test(name) && value !== undefined);
  return Object.fromEntries(picked.map(([name, value]) => [name, String(value)]));
}

function mediaTypeOf(headers: Headers): string {
  const [type = ""] = String(headers["content-type"] ?? "").split(";", 1);
  return type.trim().toLowerCase();
}

/** The members of a valid JSON object, each as the text that it was written in. */
function membersOf(json: string): Map<string, string> {
  const members = new Map<string, string>();
  let [depth, name, start] = [0, "", -1];
  for (const { 0: token, index } of json.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]:,]/g)) {
    if (depth === 1 && start < 0 && token.startsWith('"')) name = JSON.parse(token);
    else if (depth === 1 && token === ":") start = index + 1;
    else if (depth === 1 && start >= 0 && (token === "," || token === "}")) {
      members.set(name, json.slice(start, index).trim());
      start = -1;
    }
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
  }
  return members;
}

function jsonObjectIn(body: Uint8Array): string {
  try {
    const json = new TextDecoder("utf-8", { fatal: true }).decode(body);
    JSON.parse(json);
    if (json.trimStart().startsWith("{")) return json;
  } catch (error) {
    throw malformed(`the body is not JSON in UTF-8 (${(error as Error).message})`);
  }
  throw malformed("the body must be a JSON object");
}

const CORE = ["specversion", "id", "source", "type", "subject", "time", "dataschema", "datacontenttype", "data_base64"];

function textOf(name: string, source: string): string {
  if (source.startsWith('"')) return JSON.parse(source);
  if (CORE.includes(name)) throw malformed(`${name} must be a string, got ${source.slice(0, 80)}`);
  if (/^[[{]/.test(source)) throw malformed(`${quoted(name)} must be a string, a number or a boolean`);
  return source;
}

/** An attribute's own value, where its header would lose the type or could be taken for percent-encoded. */
function exactValue(source: string): string | number | boolean | undefined {
  const value: string | number | boolean = JSON.parse(source);
  if (typeof value === "string") return headerValue(value).includes("%") ? value : undefined;
  return typeof value === "boolean" || String(value | 0) === source ? value : undefined;
}

function fromStructured(body: Uint8Array): CloudEvent {
  const members = membersOf(jsonObjectIn(body));
  const data = members.get("data");
  const given = [...members].filter(([name, source]) => name !== "data" && source !== "null");
  const {
    data_base64: base64,
    datacontenttype,
    ...attributes
  } = Object.fromEntries(given.map(([name, source]) => [name, textOf(name, source)]));
  if (base64 !== undefined && data !== undefined && data !== "null")
    throw malformed("it has both data and data_base64");
  if (base64 !== undefined && !z.base64().safeParse(base64).success) throw malformed("data_base64 is not base64");
  if (datacontenttype !== undefined && !/^[ -~]+$/.test(datacontenttype))
    throw malformed("datacontenttype is not a media type");

  const headers = Object.fromEntries(
    Object.entries(attributes).map(([name, text]) => [`ce-${name}`, headerValue(text)]),
  );
  const type = datacontenttype ?? (data !== undefined && base64 === undefined ? "application/json" : undefined);
  if (type) headers["content-type"] = type;
  const isText = !JSON_TYPE.test(type ?? "") && (data === "null" || data?.startsWith('"'));
  const values = given.flatMap(([name, source]) => {
    const value = `ce-${name}` in headers ? exactValue(source) : undefined;
    return value === undefined ? [] : [[name, value] as const];
  });
  return {
    headers,
    data: base64 ?? Buffer.from((isText ? JSON.parse(data ?? "") : data) ?? "").toString("base64"),
    ...(values.length > 0 && { values: Object.fromEntries(values) }),
  };
}

/** Stops once it has more than an event may hold. */
export async function readUpToLimit(stream: AsyncIterable<Uint8Array> | []): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of stream) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > MAX_BODY_BYTES) break;
  }
  return Buffer.concat(chunks);
}

/** Whether a request or a response says that it holds an event. Header names are in lower case. */
export function declaresEvent(headers: Headers): boolean {
  return mediaTypeOf(headers).startsWith("application/cloudevents") || "ce-specversion" in headers;
}

/** Reads an event in binary or structured mode. Throws a Refusal that names the cause. */
export function readEvent(headers: Headers, body: Buffer): CloudEvent {
  const type = mediaTypeOf(headers);
  if (!declaresEvent(headers))
    throw malformed("it has neither the header ce-specversion nor the content type application/cloudevents+json");
  if (type.startsWith("application/cloudevents") && type !== "application/cloudevents+json")
    throw malformed(
      `${quoted(type)} is not supported. Send one event, in binary mode or as application/cloudevents+json`,
    );
  const event =
    type === "application/cloudevents+json"
      ? fromStructured(body)
      : { headers: pick(headers, BINARY), data: body.toString("base64") };
  return requireValid({ ...event, headers: { ...pick(headers, TRACING), ...event.headers } });
}
