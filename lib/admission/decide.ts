import type { Logger } from "../model/context.ts";
import { present } from "../model/decode.ts";
import { type Kind, kindId } from "../model/kind.ts";
import { effectiveNamespaceOf, type RawObject, type Seconds } from "../model/object.ts";
import type { Operator } from "../model/operator.ts";
import type { Policy, PolicyHook } from "../model/policy.ts";
import { formatFault } from "../model/schema/faults.ts";
import { describeError, show } from "../model/text.ts";
import { keepingStored, otherVersion } from "../model/versions/convert.ts";
import { admitReading, type Decision, UNTOUCHED } from "./admit.ts";
import { enforce } from "./enforce.ts";
import { admissionReader, type Cluster } from "./reader.ts";
import type { Request } from "./review.ts";

/** How long the API server waits for a webhook. */
export const TIMEOUT: Seconds = 10;
/** Leaves time to tell the user which check was slow. */
const DEADLINE: Seconds = TIMEOUT - 2;

export interface Surroundings {
  /** Hears of errors in a kind's own functions and in policies. */
  log: Logger;
  /** Absent when nothing reads, so that admission needs no credentials. */
  cluster?: Cluster | undefined;
}

interface Question {
  operator: Operator;
  kinds: ReadonlyMap<string, Kind>;
  request: Request;
  /** Absent when the question is for the object's own kind. */
  asked: { policy: string; hook: PolicyHook } | undefined;
}

const warning = (text: string): Decision => ({ ...UNTOUCHED, warnings: [text] });
const refusal = (message: string): Decision => ({ allowed: false, message, warnings: [] });
const idOf = ({ kind: { group, kind } }: Request) => (group ? `${kind}.${group}` : kind);

function policyOf({ operator, request, asked }: Question): Policy | undefined {
  return operator.policies?.find(({ name, kind }) => name === asked?.policy && kindId(kind) === idOf(request));
}

/** A new object may lack its namespace. A Namespace is reviewed as if it were in itself, and must not get one. */
function placed(kind: Kind, { namespace }: Request, object: NonNullable<Request["object"]>): RawObject {
  const metadata = kind.namespaced ? { namespace: namespace || undefined, ...object.metadata } : object.metadata;
  return { ...object, metadata } as unknown as RawObject;
}

function ruleOnOwn({ kinds, request }: Question, { cluster }: Surroundings, signal: AbortSignal) {
  const { subResource, object, oldObject, userInfo, requestKind } = request;
  if (!object || subResource || object.metadata.deletionTimestamp) return UNTOUCHED;
  const kind = kinds.get(idOf(request));
  // During an upgrade the configuration may be ahead of the code, or behind it. Reconcile checks the object either way.
  if (!kind?.definition || otherVersion(kind.definition, request.kind.version ?? ""))
    return warning("This version of the operator does not know this kind, so it checked nothing.");
  const submitted = placed(kind, request, object);
  const stored = oldObject ?? undefined;
  const through = requestKind?.version ?? "";
  const isThroughOther = stored && otherVersion(kind.definition, through);
  const declared = { name: kind.kind, reads: kind.definition.reads ?? [] };
  return admitReading(
    kind.definition,
    {
      sent: submitted,
      meant: isThroughOther ? { ...submitted, spec: keepingStored(kind, through, submitted, stored) } : submitted,
      stored,
      user: userInfo?.username,
    },
    admissionReader(declared, cluster, submitted.metadata.namespace, signal),
  );
}

function ruleByPolicy(question: Question, hook: PolicyHook, { cluster, log }: Surroundings, signal: AbortSignal) {
  const { request } = question;
  const policy = policyOf(question);
  // A configuration that outlived its policy must not block every write.
  if (!policy) return warning("This version of the operator does not know this policy, so it checked nothing.");
  if (!request.object) return UNTOUCHED;
  const { kind, name, reads } = policy;
  const object = placed(kind, request, request.object);
  return enforce(policy, hook, object, {
    ...admissionReader({ name: `Policy ${name}`, reads }, cluster, effectiveNamespaceOf(object), signal),
    user: request.userInfo?.username,
    groups: request.userInfo?.groups ?? [],
    previous: request.oldObject ? present(kind, placed(kind, request, request.oldObject)) : undefined,
    log,
    signal,
  });
}

/** Rules on one AdmissionReview. It never rejects, and takes no longer than the API server waits. */
export async function decide(question: Question, surroundings: Surroundings): Promise<Decision> {
  const { operator, kinds, request, asked } = question;
  const late = new AbortController();
  const expiry = Promise.withResolvers<never>();
  const timer = setTimeout(() => {
    late.abort(new Error(`It took longer than ${DEADLINE} s.`));
    expiry.reject(late.signal.reason);
  }, DEADLINE * 1000);
  try {
    const decision = asked
      ? ruleByPolicy(question, asked.hook, surroundings, late.signal)
      : ruleOnOwn(question, surroundings, late.signal);
    return await Promise.race([decision, expiry.promise]);
  } catch (error) {
    surroundings.log.error(`Admission failed: ${describeError(error)}`, {
      kind: request.kind.kind,
      policy: asked?.policy,
      error: show(error),
    });
    const { reads = [], failurePolicy = "Fail" } =
      (asked ? policyOf(question) : { reads: kinds.get(idOf(request))?.definition?.reads }) ?? {};
    // An error could quote an object that this user may not read.
    const isPrivate = reads.length > 0 && !late.signal.aborted;
    const message = formatFault({
      path: `The ${asked ? `policy ${asked.policy}` : `operator ${operator.name}`} failed to check this object`,
      message: isPrivate ? "the operator's log has the cause" : String(late.signal.reason ?? error),
    });
    return failurePolicy === "Fail" ? refusal(message) : warning(message);
  } finally {
    clearTimeout(timer);
  }
}

/** Manifests from Git, applied as they are, must neither block the operator's own objects nor fail in silence. */
export function decideWithoutSecret(question: Question): Decision {
  const message =
    "Nothing was checked: the webhook's address lacks its secret. Apply `levelset manifests --with-secret`.";
  return policyOf(question)?.failurePolicy === "Fail" ? refusal(message) : warning(message);
}
