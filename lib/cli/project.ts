import { existsSync } from "node:fs";
import { dirname, extname, join } from "node:path";
import type { DevSetup } from "../dev/dev-setup.ts";
import { importDefault } from "../dev/on-demand.ts";
import type { Operator } from "../model/operator.ts";

export interface Project {
  /** The folder that holds `functions/`. */
  root: string;
  /** The path of a module in `functions/`, such as "operator". It may not exist. */
  module(name: string): string;
  /** True where the user has no project, and this is the operator that comes with Levelset. */
  shipped: boolean;
}

function projectAt(root: string, extension: string, shipped: boolean): Project {
  return { root, shipped, module: (name) => join(root, "functions", `${name}${extension}`) };
}

/** The nearest folder at or above `from` with a `functions/operator.ts`, or else the shipped operator. */
export function findProject(from = process.cwd()): Project {
  const project = projectAt(from, ".ts", false);
  if (existsSync(project.module("operator"))) return project;
  if (dirname(from) !== from) return findProject(dirname(from));
  return projectAt(join(import.meta.dirname, "../.."), extname(import.meta.filename), true);
}

/** The default export of the project's `functions/operator.ts`. */
export async function loadOperator(project = findProject()): Promise<Operator> {
  const path = project.module("operator");
  const exported = await importDefault<Operator | undefined>(path);
  if (typeof exported?.name !== "string" || !Array.isArray(exported.controllers)) {
    throw new Error(`${path} exports no operator. End it with: export default operator({ name, controllers });`);
  }
  return exported;
}

/** The default export of the project's `functions/dev.ts`, if it has one. */
export async function loadDevSetup(project: Project): Promise<DevSetup> {
  const path = project.module("dev");
  if (!existsSync(path)) return {};
  const setup = await importDefault<DevSetup | undefined>(path);
  if (!setup) throw new Error(`${path} has no default export. End it with: export default { services, demos };`);
  return setup;
}
