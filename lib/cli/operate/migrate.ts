import { unless } from "../../kube/errors.ts";
import { update } from "../../kube/update.ts";
import { CustomResourceDefinition } from "../../model/builtins.ts";
import { type Resource, versionOf } from "../../model/kind.ts";
import type { RawObject } from "../../model/object.ts";
import { ownKinds } from "../../model/operator.ts";
import { carriedBy } from "../../model/versions/carried.ts";
import { type Crd, crdOf, formerVersionsOf, storageVersionOf } from "../cluster/crds.ts";
import { theOperator } from "../cluster/operators.ts";
import type { Session } from "../cluster/session.ts";
import { operatorsOrProject } from "../cluster/source.ts";
import { count, progress, show } from "../cluster/terminal.ts";
import { loadOperator } from "../project.ts";
import { changeEach, formatResult, type Result } from "./each.ts";

interface Migration {
  crd: string;
  version: string;
  rewritten: number;
  unchanged: number;
  failed: Result[];
  /** As they are afterwards. */
  storedVersions: string[];
}

const inVersion = (resource: Resource, name: string) => ({ ...resource, apiVersion: `${resource.group}/${name}` });
const serves = ({ spec }: Crd, version: string) => spec.versions.some(({ name, served }) => served && name === version);

/** A field manager of a version that is gone makes every server-side apply fail. */
function withoutLostManagers(crd: Crd, { metadata: { managedFields = [] } }: RawObject) {
  const kept = managedFields.filter(({ apiVersion = "" }) => serves(crd, versionOf({ apiVersion })));
  // An empty list would mean "leave them as they are".
  return kept.length < managedFields.length
    ? { metadata: { managedFields: kept.length > 0 ? kept : [{}] } }
    : undefined;
}

/** The API server stores an object anew on any write, even an empty one, unless that would change no byte. */
async function rewrite({ client }: Session, crd: Crd, resource: Resource, listed: RawObject): Promise<string> {
  const touch = (as: Resource, subresource?: string) =>
    unless([404], client.mergePatch(as, listed.metadata, {}, subresource));
  // A write to the status subresource skips the spec's validation and other webhooks.
  const hasStatus = crd.spec.versions.some(({ storage, subresources }) => storage && subresources?.status);
  let live = await touch(resource, hasStatus ? "status" : undefined);
  live &&= await update(client, resource, live, (object) => withoutLostManagers(crd, object));
  const from = live && carriedBy(live).unconverted?.from;
  if (from && serves(crd, from)) {
    // A write through the version that it came from converts it again, with today's code.
    await touch(inVersion(resource, from));
    live = await client.get(resource, listed.metadata);
    if (live && carriedBy(live).unconverted)
      throw new Error(`its spec cannot be converted from ${from}. Its status says why. Correct it.`);
  }
  return live && live.metadata.resourceVersion !== listed.metadata.resourceVersion ? "rewritten" : "unchanged";
}

async function migrateKind(session: Session, kind: Resource): Promise<Migration> {
  const crd = await crdOf(session, kind);
  if (!crd) throw new Error(`${kind.kind} has no CRD in this cluster, so there is nothing to migrate.`);
  const version = storageVersionOf(crd);
  const resource = inVersion(kind, version);
  progress(`Listing ${crd.metadata.name}`);
  const objects = await session.client.list(resource, { metadataOnly: true });
  const results = await changeEach(
    objects.map((object) => ({ resource, object })),
    ({ object }) => rewrite(session, crd, resource, object),
  );
  const failed = results.filter((each) => each.failed);
  const trim = (live: RawObject) => {
    if (live.metadata.uid !== crd.metadata.uid || storageVersionOf(live as Crd) !== version)
      throw new Error(`${crd.metadata.name} got another storage version in the meantime. Run this again.`);
    return { status: { storedVersions: [version] } };
  };
  const isDone = failed.length === 0;
  if (isDone && formerVersionsOf(crd).length > 0)
    await update(session.client, CustomResourceDefinition, crd as RawObject, trim, { subresource: "status" });
  const amount = (result: string) => results.filter((each) => each.result === result).length;
  return {
    ...{ crd: crd.metadata.name, version, rewritten: amount("rewritten"), unchanged: amount("unchanged"), failed },
    storedVersions: isDone ? [version] : (crd.status?.storedVersions ?? []),
  };
}

function formatMigration({ crd, version, rewritten, unchanged, failed, storedVersions }: Migration): string[] {
  const end =
    failed.length === 0
      ? `All are stored as ${version}.`
      : `${failed.length} failed, so storedVersions stays ${storedVersions.join(", ")}. Fix them, and run this again.`;
  return [
    ...failed.map(formatResult),
    `${crd}: ${count(rewritten, "object")} rewritten, ${unchanged} unchanged. ${end}`,
  ];
}

async function kindsOf(session: Session, args: readonly string[]): Promise<Resource[]> {
  if (args.length > 0) return Promise.all(args.map((typed) => session.discovery.resolve(typed, [])));
  return ownKinds(theOperator(session, await operatorsOrProject(session, loadOperator)).operator);
}

/** Every step can be repeated, and storedVersions is trimmed last, so it may be interrupted at any point. */
export async function migrate(session: Session, args: readonly string[]): Promise<void> {
  const items: Migration[] = [];
  for (const kind of await kindsOf(session, args)) {
    const migration = await migrateKind(session, kind);
    items.push(migration);
    if (!session.flags.output) show(session.flags, migration, formatMigration);
  }
  if (session.flags.output) show(session.flags, { items }, () => []);
}
