import type { Transport } from "../../kube/transport.ts";
import { kindId, type Resource } from "../../model/kind.ts";
import { nearest } from "../../model/schema/hints.ts";

export interface Served extends Resource {
  /** The names that kubectl accepts for the kind, in lower case. */
  names: string[];
  verbs: string[];
}

interface Group {
  metadata?: { name?: string };
  versions?: {
    version: string;
    resources?: {
      resource: string;
      responseKind?: { kind?: string };
      scope: string;
      singularResource?: string;
      shortNames?: string[];
      verbs?: string[];
    }[];
  }[];
}

const AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

function servedBy({ metadata: { name: group = "" } = {}, versions = [] }: Group): Served[] {
  return versions.flatMap(({ version, resources = [] }) =>
    resources.flatMap(({ resource: plural, responseKind, scope, singularResource, shortNames = [], verbs = [] }) => {
      const kind = responseKind?.kind;
      if (!kind) return [];
      const names = [kind.toLowerCase(), plural, singularResource || plural, ...shortNames];
      const apiVersion = group ? `${group}/${version}` : version;
      return { apiVersion, kind, group, plural, namespaced: scope === "Namespaced", names, verbs };
    }),
  );
}

/** The kinds that a cluster serves, fetched once. */
export class Discovery {
  readonly #transport: Transport;
  #served: Promise<Served[]> | undefined;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** Every version of every kind, in the server's order of preference. */
  versions(): Promise<Served[]> {
    this.#served ??= Promise.all(["/api", "/apis"].map((path) => this.#groupsAt(path))).then((groups) =>
      groups.flat().flatMap(servedBy),
    );
    return this.#served;
  }

  /** Each kind once. */
  async kinds(): Promise<Served[]> {
    return [...Map.groupBy(await this.versions(), kindId).values()].flatMap((versions) => versions.slice(0, 1));
  }

  async find(type: { apiVersion: string; kind: string }): Promise<Served | undefined> {
    return (await this.versions()).find((each) => kindId(each) === kindId(type));
  }

  /**
   * Resolves `deploy`, `Deployment` or `deployments.v1.apps`. If several kinds match, one that an operator handles
   * wins.
   */
  async resolve(typed: string, handled: readonly Resource[]): Promise<Served> {
    const [name = "", ...rest] = typed.toLowerCase().split(".");
    const suffix = rest.join(".");
    const all = await this.versions();
    const matches = all.filter(({ names, group, apiVersion }) => {
      const qualifiers = [group, apiVersion.split("/").reverse().join(".")];
      return names.includes(name) && (!suffix || qualifiers.some((each) => `${each}.`.startsWith(`${suffix}.`)));
    });
    const isHandled = (served: Served) => handled.some((each) => kindId(each) === kindId(served));
    const found = matches.find(({ group }) => group === "") ?? matches.find(isHandled) ?? matches[0];
    if (found) return found;
    const meant = nearest(
      name,
      [...all.filter(isHandled), ...all].flatMap(({ names }) => names),
    );
    const hint = meant && meant !== name ? `Did you mean "${meant}"?` : "`kubectl api-resources` lists those it has.";
    throw new Error(`The cluster has no kind "${typed}". ${hint}`);
  }

  async #groupsAt(path: string): Promise<Group[]> {
    const action = { verb: "list", resource: "the cluster's kinds" };
    const list = await this.#transport.request({ action, method: "GET", path, accept: AGGREGATED });
    return (list as { items?: Group[] }).items ?? [];
  }
}
