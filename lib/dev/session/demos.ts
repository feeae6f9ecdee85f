import type { Client } from "../../kube/client.ts";
import { ApiError, hasCode } from "../../kube/errors.ts";
import { Namespace } from "../../model/builtins.ts";
import type { Kind } from "../../model/kind.ts";
import { ADMISSION_LABEL } from "../../model/names.ts";
import { conditionOf } from "../../model/readiness.ts";
import { describeError } from "../../model/text.ts";
import type { Demo, Stage, StagedObject } from "../dev-setup.ts";
import type { Admin } from "../install.ts";
import { until } from "../until.ts";
import { dryRunClient } from "../webhook.ts";

const DEMO_LABEL = "levelset.dev/demo";

export const namespaceOf = ({ name }: Pick<Demo, "name">) => `demo-${name}`;

function createStage({ admin, hasAdmission }: DemoOptions, namespace: string, say: (text: string) => void): Stage {
  const { client, transport } = admin;
  let skipsAdmission = false;

  // Server-side apply would refuse a mistyped field before admission could explain it.
  async function write(via: Pick<Client, "create" | "mergePatch">, kind: Kind, object: StagedObject) {
    const metadata = { ...object.metadata, ...(kind.namespaced && { namespace }) };
    if (await client.get(kind, metadata)) return via.mergePatch(kind, metadata, object).then(() => "Changed");
    return via.create(kind, { ...object, metadata }).then(() => "Created");
  }

  return {
    namespace,
    say,
    async apply(kind, object) {
      const attempt = () => write(client, kind, object);
      // The API server's cache gets the namespace's new label after a delay.
      const verb = await (skipsAdmission ? until(`${kind.kind} to be stored`, attempt, 30) : attempt());
      say(`${verb} ${kind.kind} ${object.metadata.name}.`);
    },
    get: (kind, name) => client.get(kind, { namespace, name }) as Promise<never>,
    async refused(kind, object) {
      const subject = `${kind.kind} ${object.metadata.name}`;
      if (!hasAdmission) return say(`Admission is off, so its refusal of ${subject} cannot be shown.`);
      const refusal = await write(dryRunClient(transport), kind, object).catch((error: unknown) =>
        hasCode(error, 400, 403, 422) ? error : Promise.reject(error),
      );
      if (!(refusal instanceof ApiError)) throw new Error(`${subject} would have been admitted.`);
      say(`${subject} is refused: ${refusal.detail.replace(/^admission webhook .*? denied the request: /, "")}`);
    },
    async skipAdmission() {
      const labels = { [ADMISSION_LABEL]: "disabled" };
      await client.mergePatch(Namespace, { name: namespace }, { metadata: { labels } });
      skipsAdmission = true;
      say("Turned admission off in this namespace.");
    },
    async delete(kind, name) {
      await client.delete(kind, { namespace, name });
      say(`Deleted ${kind.kind} ${name}.`);
    },
    async ready(kind, name, status = "True", reason) {
      const ready = await until(`${kind.kind} ${name} to have Ready=${status} ${reason ?? ""}`.trim(), async () => {
        const object = await client.get(kind, { namespace, name });
        const found = object && conditionOf(object, "Ready");
        const isCurrent = object?.status?.observedGeneration === object?.metadata.generation;
        if (isCurrent && found?.status === status && (!reason || found.reason === reason)) return found;
        throw new Error(`It has ${JSON.stringify(found ?? "no such condition")}.`);
      });
      say(`${kind.kind} ${name}: Ready=${status}${ready.message ? `, ${ready.reason}: ${ready.message}` : "."}`);
    },
    async gone(kind, name) {
      await until(`${kind.kind} ${name} to be gone`, async () => !(await client.get(kind, { namespace, name })));
      say(`${kind.kind} ${name} is gone.`);
    },
  };
}

/** An earlier run under the same `--dir` may have left the namespace. One that no demo made is never touched. */
async function freshNamespace(client: Client, name: string): Promise<void> {
  const earlier = await client.get(Namespace, { name });
  if (earlier && !earlier.metadata.labels?.[DEMO_LABEL]) throw new Error(`Namespace ${name} is in other use.`);
  if (earlier) await client.delete(Namespace, earlier.metadata);
  await until(`the earlier namespace ${name} to be gone`, async () => !(await client.get(Namespace, { name })));
  await client.create(Namespace, { metadata: { name, labels: { [DEMO_LABEL]: "true" } } });
}

export interface DemoOptions {
  admin: Admin;
  hasAdmission: boolean;
  /** The names of the services that are up. */
  services: readonly string[];
  /** Deletes each demo's namespace afterwards. */
  deletesNamespaces: boolean;
  print(text: string): void;
}

/** Plays all demos at once, and prints each as one block when it ends. It never rejects. */
export async function playDemos(demos: readonly Demo[], options: DemoOptions): Promise<void> {
  const { admin, services, deletesNamespaces, print } = options;
  print(`Playing the demo: ${demos.map(({ name }) => name).join(", ")}.`);
  const outcomes = await Promise.all(
    demos.map(async ({ name, title, needs = [], play }) => {
      const absent = needs.filter((service) => !services.includes(service));
      if (absent.length > 0) {
        print(`Demo ${name} is skipped: it needs ${absent.join(" and ")}.`);
        return "skipped";
      }
      const namespace = namespaceOf({ name });
      const lines = [`\nDemo ${name}: ${title}`];
      try {
        await freshNamespace(admin.client, namespace);
        await play(createStage(options, namespace, (text) => lines.push(text))).finally(
          () => deletesNamespaces && admin.client.delete(Namespace, { name: namespace }),
        );
        return "played";
      } catch (error) {
        lines.push(`This demo failed. ${describeError(error)}`);
        return "failed";
      } finally {
        print(lines.join("\n  "));
      }
    }),
  );
  const counts = [...Map.groupBy(outcomes, String)].map(([outcome, all]) => `${all.length} ${outcome}`);
  print(`\nThe demo is over: ${counts.sort().join(", ")}. The operator keeps running.`);
}
