import { hasCode } from "../../kube/errors.ts";
import { type RecordedCall, recording } from "../../kube/recording.ts";
import type { Transport } from "../../kube/transport.ts";
import type { RawObject } from "../../model/object.ts";
import type { Read } from "../../model/read-set.ts";
import { describeError } from "../../model/text.ts";
import { Secrets } from "../../reconcile/secrets.ts";
import type { Identity } from "../cluster/targets.ts";
import { diffOf } from "./diff.ts";
import { objectPathOf } from "./dry-run.ts";

export interface Write extends Identity {
  action: "create" | "update" | "replace" | "delete" | "unchanged" | "refused";
  diff: string[];
  error?: string;
}

const SECRET = { apiVersion: "v1", kind: "Secret" };
const isEvent = ({ call }: RecordedCall) => call.method === "POST" && call.action.resource === "events";

/** Everything that one run asks of the API server, and the Secret values that it comes across. */
export class Trace {
  readonly transport: Transport;
  /** The outside change at which a dry run ended. */
  stoppedAt: string | undefined;
  readonly #calls: RecordedCall[] = [];
  readonly #secrets = new Secrets();

  constructor(cluster: Transport) {
    const recorded = recording(cluster, (call) => this.#calls.push(call));
    this.transport = {
      ...recorded,
      request: async (call) => {
        // Later calls would only record that the dry run was stopped, which would not happen in a real run.
        if (this.stoppedAt !== undefined) throw new Error("The dry run has ended.");
        const isSecret = call.action.resource === "secrets";
        if (isSecret) this.#secrets.notice(SECRET, call.body as object | undefined);
        const body = (await recorded.request(call)) as RawObject & { items?: RawObject[] };
        if (isSecret) for (const secret of body.items ?? [body]) this.#secrets.notice(SECRET, secret);
        return body;
      },
    };
  }

  stop(description: string): void {
    this.stoppedAt ??= description;
  }

  blank = (text: string): string => this.#secrets.blank(text);

  /** The object as the run left it. */
  latest(uid: string): RawObject | undefined {
    return this.#calls.findLast(({ after }) => after?.metadata.uid === uid && after.kind !== "PartialObjectMetadata")
      ?.after;
  }

  /** Whether the first read of an object found nothing. */
  wasAbsent({ name, namespace }: Read, plural: string | undefined): boolean {
    const isAbout = ({ call: { path, action } }: RecordedCall) =>
      path.endsWith(`/${plural}/${encodeURIComponent(name)}`) && (action.namespace ?? "") === namespace;
    return name !== "" && hasCode(this.#calls.find(isAbout)?.error, 404);
  }

  events(): { type: string; reason: string; message: string }[] {
    return this.#calls
      .filter((each) => isEvent(each) && !each.error)
      .map(({ call }) => call.body as { type: string; reason: string; message: string })
      .map(({ type, reason, message }) => ({ type, reason, message: this.blank(message) }));
  }

  /** The writes to each object, combined, in the order of each object's first write. */
  writes(kindOf: (resource: string) => string): Write[] {
    const writes = this.#calls.filter((each) => each.call.method !== "GET" && !isEvent(each));
    return [...Map.groupBy(writes, ({ call }) => objectPathOf(call))].map(([path, calls]) => {
      const [first, last] = [calls[0], calls.at(-1)] as [RecordedCall, RecordedCall];
      const { resource, namespace } = first.call.action;
      const name = decodeURIComponent(path.slice(path.lastIndexOf("/") + 1));
      const identity = { kind: kindOf(resource.replace(/\/status$/, "")), namespace, name };
      const done = calls.filter(({ error }) => !error);
      const after = done.at(-1)?.after;
      // A write that failed may have been sent before the object was read.
      const { before } = done[0] ?? first;
      const diff = after ? diffOf(before, after, this.blank) : [];
      if (last.error) return { ...identity, action: "refused", diff, error: this.blank(describeError(last.error)) };
      if (!after) return { ...identity, action: "delete", diff };
      if (done.some(({ call }) => call.method === "DELETE")) return { ...identity, action: "replace", diff };
      return { ...identity, action: !before ? "create" : diff.length > 0 ? "update" : "unchanged", diff };
    });
  }
}
