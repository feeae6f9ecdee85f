import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { CustomResourceDefinition } from "../../model/builtins.ts";
import { valueAt } from "../../model/schema/path.ts";
import { readDocuments } from "../check/documents.ts";
import { objectsIn, positionsIn } from "../check/report.ts";
import { sourcesOf } from "../check/sources.ts";
import { crdOf } from "../cluster/crds.ts";
import type { ClusterFlags } from "../cluster/flags.ts";
import { withSession } from "../cluster/session.ts";
import { escapeLine } from "../cluster/terminal.ts";
import { readCrd } from "./crd.ts";
import { BANNER, moduleOf } from "./generate.ts";

interface ImportFlags extends Pick<ClusterFlags, "context" | "kubeconfig"> {
  output?: string;
  apiVersion?: string;
}

const isPath = (source: string) => source === "-" || /\/|\.(ya?ml|json)$/i.test(source) || existsSync(source);

/** Other objects are passed over, so that a project's whole install file will do. */
async function crdsInFiles(paths: readonly string[]): Promise<unknown[]> {
  const crds: unknown[] = [];
  for (const path of paths) {
    if (/^https?:/.test(path)) throw new Error(`Download it first: curl -L URL | levelset import -`);
    const before = crds.length;
    for await (const source of sourcesOf([path])) {
      if ("problem" in source) throw new Error(escapeLine(`${source.file}: ${source.problem}`));
      for (const reading of readDocuments(source.text)) {
        if ("problem" in reading) {
          const { line } = positionsIn(source.text)(reading.start + reading.problem.offset);
          throw new Error(escapeLine(`${source.file}:${line}: ${reading.problem.message}`));
        }
        const objects = objectsIn(reading.tree.value).map(({ object }) => object);
        crds.push(...objects.filter((object) => valueAt(object, ["kind"]) === CustomResourceDefinition.kind));
      }
    }
    if (crds.length === before)
      throw new Error(`${path === "-" ? "The input" : path} holds no CustomResourceDefinition.`);
  }
  return crds;
}

async function crdsInCluster(names: readonly string[], { context, kubeconfig }: ImportFlags): Promise<unknown[]> {
  const crds: unknown[] = [];
  await withSession({ context, kubeconfig }, async (session) => {
    const served = await session.discovery.kinds();
    for (const name of names) {
      const group = served.filter((each) => each.group === name);
      for (const kind of group.length > 0 ? group : [await session.discovery.resolve(name, [])]) {
        const crd = await crdOf(session, kind);
        if (!crd) throw new Error(`${kind.kind} has no CRD. A built-in kind is exported by "levelset" already.`);
        crds.push(crd);
      }
    }
  });
  return crds;
}

export async function importKinds(sources: readonly string[], flags: ImportFlags): Promise<void> {
  const { output, apiVersion } = flags;
  const existing = output && existsSync(output) ? readFileSync(output, "utf8").trim() : "";
  if (existing && !existing.startsWith(BANNER))
    throw new Error(`${output} was not written by this command, so it is left as it is. Name another file.`);
  const names = sources.filter((source) => !isPath(source));
  const crds = [
    ...(await crdsInFiles(sources.filter(isPath))),
    ...(names.length > 0 ? await crdsInCluster(names, flags) : []),
  ];
  const kinds = crds.map((crd) => readCrd(crd, apiVersion));
  const text = await moduleOf(kinds);
  if (!output) return void process.stdout.write(text);
  mkdirSync(dirname(output), { recursive: true });
  writeFileSync(output, text);
  console.log(`Wrote ${[...new Set(kinds.map(({ kind }) => kind))].sort().join(", ")} to ${output}.`);
}
