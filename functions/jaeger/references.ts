import { met, pending } from "levelset";
import { absentAmong, allFound, type Reader, type Reference, referencesOf } from "../kubernetes/pod-references.ts";
import { type Plan, podsOf } from "./children/plan.ts";
import type { PodSpec } from "./children/pod.ts";

const secrets = (names: (string | undefined)[]) =>
  names.flatMap((name): Reference[] => (name ? [{ kind: "Secret", name }] : []));

function isIssuedByCertManager({ ingress }: Plan): boolean {
  const annotations = Object.keys(ingress?.metadata.annotations ?? {});
  return annotations.some((key) => key.startsWith("cert-manager.io/") || key === "kubernetes.io/tls-acme");
}

/** Which referenced objects are missing, and which pods can start without them. */
export async function checkReferences(ctx: Reader, plan: Plan) {
  const pods = podsOf(plan).filter((pod) => pod !== undefined);
  const certificates = secrets((plan.ingress?.spec?.tls ?? []).map(({ secretName }) => secretName));
  const pullSecrets = secrets(pods.flatMap(({ imagePullSecrets = [] }) => imagePullSecrets.map(({ name }) => name)));
  const absent = await absentAmong(ctx, [...pods.flatMap(referencesOf), ...pullSecrets, ...certificates]);
  const isAbsent = ({ kind, name, key, optional }: Reference) =>
    !optional && absent.some((each) => each.kind === kind && each.name === name && each.key === key);

  const expected = isIssuedByCertManager(plan) ? certificates.filter(isAbsent).map(({ name }) => name) : [];
  const unexpected = absent.filter(({ kind, name }) => kind !== "Secret" || !expected.includes(name));
  const waiting = pending("AwaitingCertificate", `Waiting for cert-manager to make Secret ${expected.join(", ")}.`);
  return {
    verdict: unexpected.length > 0 ? allFound(unexpected) : expected.length > 0 ? waiting : met(),
    canStart: (pod: PodSpec | undefined) => !pod || !referencesOf(pod).some(isAbsent),
  };
}
