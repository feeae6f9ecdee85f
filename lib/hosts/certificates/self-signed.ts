import { isIP } from "node:net";
import { BACKDATE_MS, type Certificate, LIFETIME_MS } from "./rotation.ts";

/** A new self-signed server certificate and its key. The certificate is its own `caBundle`. */
export async function selfSigned(hosts: readonly string[], now = Date.now()): Promise<Certificate> {
  const altNames = hosts.map((host) =>
    isIP(host) ? { type: 7 as const, ip: host } : { type: 2 as const, value: host },
  );
  // It is 300 modules, and most processes make no certificate.
  const { generate } = (await import("selfsigned")).default;
  const made = await generate([{ name: "commonName", value: "levelset-admission" }], {
    keyType: "ec",
    algorithm: "sha256",
    notBeforeDate: new Date(now - BACKDATE_MS),
    notAfterDate: new Date(now + LIFETIME_MS),
    extensions: [{ name: "subjectAltName", altNames }],
  });
  return { cert: made.cert, key: made.private };
}
