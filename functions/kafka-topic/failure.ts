/**
 * `refused` needs a user to act, and `unavailable` is transient. `stale` means that the broker's metadata lagged behind
 * the controller's.
 */
type Category = "refused" | "unavailable" | "stale";

const STALE = ["TOPIC_ALREADY_EXISTS", "UNKNOWN_TOPIC_OR_PARTITION"];
const TRANSIENT = ["UNKNOWN_SERVER_ERROR", "BROKER_NOT_AVAILABLE", "REASSIGNMENT_IN_PROGRESS"];
/** A failed login, a mistake in the client's settings, or a certificate or key that TLS will not take. */
const MISCONFIGURED = /^PLT_KFK_AUTHENTICATION$|^ERR_(SSL|TLS|OSSL)_|CERT|^UNABLE_TO_VERIFY/;
const HUNG_UP = /^Connection closed|socket disconnected before secure TLS/;
const WHY_HUNG_UP =
  " A broker hangs up when it stops, or when the cluster's tls and sasl settings do not fit its listener.";

interface ClientError extends Error {
  code?: unknown;
  apiId?: string;
  canRetry?: boolean;
  serverErrorMessage?: string | null;
}

function chainOf(error: unknown): ClientError[] {
  if (!(error instanceof Error)) return [];
  return [error, ...(error instanceof AggregateError ? error.errors : [error.cause]).flatMap(chainOf)];
}

/** A failed call to Kafka. It keeps only the message, since the client's errors hold whole requests and responses. */
export class KafkaFailure extends Error {
  override name = "KafkaFailure";
  readonly category: Category;
  /** The protocol's name for the error, if a broker answered. */
  readonly code: string | undefined;

  /** `action` completes "Cannot …". */
  constructor(action: string, error: unknown) {
    const chain = chainOf(error);
    const answer = chain.find(({ apiId }) => apiId);
    const misconfiguration = chain.findLast(({ code }) => MISCONFIGURED.test(String(code)));
    const root = chain.at(-1);
    const cause = answer
      ? answer.serverErrorMessage || answer.message
      : (chainOf(misconfiguration).at(-1) ?? root)?.message;
    const text = (cause ?? String(error)).trim().replace(/\.$/, "");
    super(`Cannot ${action}: ${text}.${HUNG_UP.test(text) ? WHY_HUNG_UP : ""}`);
    this.code = answer?.apiId;
    if (STALE.includes(this.code ?? "")) this.category = "stale";
    else if (answer) this.category = answer.canRetry || TRANSIENT.includes(this.code ?? "") ? "unavailable" : "refused";
    else this.category = misconfiguration || root?.message === "Broker requires TLS." ? "refused" : "unavailable";
  }
}

/** Resolves to undefined where Kafka answers with one of these errors. */
export function unless<T>(codes: readonly string[], call: Promise<T>): Promise<T | undefined> {
  return call.catch((error: unknown) => {
    if (error instanceof KafkaFailure && codes.includes(error.code ?? "")) return undefined;
    throw error;
  });
}
