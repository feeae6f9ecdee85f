import { addAbortListener } from "node:events";
import { type Connection, type ConnectionOptions, ConnectionPool, metadataV12, parseBroker } from "@platformatic/kafka";

export type Security = Pick<ConnectionOptions, "tls" | "sasl">;

const CONNECT_MS = 5000;
const REQUEST_MS = 10_000;
/** Below the 350 s after which an AWS NAT gateway forgets a connection. */
const IDLE_MS = 300_000;

/** The client takes no AbortSignal, so an aborted call goes on in the background until its own timeout. */
function abortable<T>(signal: AbortSignal, call: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const listener = addAbortListener(signal, () => reject(signal.reason));
    call.then(resolve, reject).finally(() => listener[Symbol.dispose]());
  });
}

type Send<T> = (connection: Connection) => Promise<T>;

const describeCluster = (connection: Connection) => metadataV12.api.async(connection, [], false, false);

function newPool({ tls, sasl }: Security): ConnectionPool {
  const pool = new ConnectionPool("levelset", {
    tls,
    // A frozen Lambda runs no timer, so a session is renewed when it is next used.
    sasl: sasl && { ...sasl, lazyReauthentication: true },
    connectTimeout: CONNECT_MS,
    requestTimeout: REQUEST_MS,
    connectionsMaxIdle: IDLE_MS,
  });
  pool.on("connect", ({ connection }) => connection.socket.unref());
  return pool;
}

/** The connections to one cluster, which outlive an invocation and never keep a process alive. */
export class Connections {
  readonly #servers: readonly string[];
  readonly #security: Security;
  #pool: ConnectionPool;
  #reader: Connection | undefined;

  constructor(servers: readonly string[], security: Security) {
    this.#servers = servers;
    this.#security = security;
    this.#pool = newPool(security);
  }

  /** Sends a request to any broker. */
  async toAny<T>(signal: AbortSignal, send: Send<T>): Promise<T> {
    if (!this.#reader?.isConnected()) {
      const attempts = this.#servers.map(async (server) => {
        const connection = await this.#pool.get(parseBroker(server));
        // A broker that hangs still accepts connections, so the first to answer is taken.
        await describeCluster(connection);
        return connection;
      });
      this.#reader = await abortable(signal, Promise.any(attempts));
    }
    return this.#send(signal, this.#reader, send);
  }

  /** Sends a request to the broker that the cluster names for changes. */
  async toController<T>(signal: AbortSignal, send: Send<T>): Promise<T> {
    const { brokers, controllerId } = await this.toAny(signal, describeCluster);
    const broker = brokers.find(({ nodeId }) => nodeId === controllerId);
    if (!broker) throw new Error("the cluster has no controller");
    return this.#send(signal, await abortable(signal, this.#pool.get(broker)), send);
  }

  close(): Promise<void> {
    return this.#pool.close();
  }

  #send<T>(signal: AbortSignal, connection: Connection, send: Send<T>): Promise<T> {
    signal.throwIfAborted();
    const pool = this.#pool;
    const call = send(connection).catch((error: unknown) => {
      // After Lambda freezes the process, the other connections are dead too. Timing out on each would exceed the
      // deadline.
      if (!connection.isConnected() && pool === this.#pool) {
        this.#pool = newPool(this.#security);
        pool.close().catch(() => {});
      }
      throw error;
    });
    return abortable(signal, call);
  }
}
