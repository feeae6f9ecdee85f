// Plain JavaScript with no dependencies, because the launcher runs this on Node 20.
import { accessSync, chmodSync, constants, statSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";
import { cachedDirectory } from "./cache.js";
import { runInstaller } from "./installer.js";

/**
 * @template {string} Name
 * @typedef {object} ProgramsWanted
 * @property {readonly Name[]} programs Names of executables.
 * @property {readonly string[]} packages The conda-forge packages that hold them, such as `openjdk=21`.
 * @property {(path: string, name: Name) => boolean} [accepts] Turns down a program on PATH, for instance an old one.
 * @property {readonly string[]} [firstIn] Directories to search before PATH.
 * @property {boolean} [forAllUsers] For root: installs into /var/cache/levelset, where another user can run them.
 * @property {string} [advice] How to get the programs without conda.
 */

/** @param {string} path */
function isExecutable(path) {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/**
 * Every executable of that name in `firstIn` and on PATH, in order.
 * @param {string} name
 * @param {readonly string[]} firstIn
 */
export function onPath(name, firstIn = []) {
  const dirs = [...firstIn, ...(process.env.PATH ?? "").split(delimiter)].filter(Boolean);
  return dirs.map((dir) => resolve(dir, name)).filter(isExecutable);
}

/**
 * @param {ProgramsWanted<string>} wanted
 * @param {string[]} missing
 * @param {string} prefix
 */
async function installFromCondaForge({ packages, advice }, missing, prefix) {
  const { MAMBA_EXE, CONDA_EXE } = process.env;
  // Shell set-up often defines these as shell functions, and leaves the programs off PATH.
  const [installer] = [
    ...["micromamba", "mamba", "conda"].flatMap((name) => onPath(name)),
    ...[MAMBA_EXE ?? "", CONDA_EXE ?? ""].filter(isExecutable),
  ];
  const byHand = advice ?? `Put ${missing.join(", ")} on PATH`;
  if (!installer) {
    throw new Error(
      `Cannot find ${missing.join(", ")}. ${byHand}, or install micromamba, mamba or conda ` +
        `(https://mamba.readthedocs.io), with which Levelset fetches ${packages.join(" ")} from conda-forge.`,
    );
  }
  const args = ["create", "--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge", ...packages];
  const names = packages.join(" ");
  const failure = await runInstaller(`Installing ${names} from conda-forge. This happens once.`, installer, args);
  if (failure) throw new Error(`${installer} could not install ${names} (${failure}). ${byHand}.`);
}

/**
 * Finds each program on PATH, or else installs it from conda-forge into the user's cache. Resolves to their paths, and
 * rejects with what to install where neither works.
 *
 * @example
 * const { java, mvn } = await findPrograms({ programs: ["java", "mvn"], packages: ["openjdk=21", "maven"] });
 *
 * @template {string} Name
 * @param {ProgramsWanted<Name>} wanted
 * @returns {Promise<Record<Name, string>>}
 */
export async function findPrograms(wanted) {
  const { programs, packages, firstIn, advice, forAllUsers, accepts = () => true } = wanted;
  const paths = new Map(programs.map((name) => [name, onPath(name, firstIn).find((path) => accepts(path, name))]));
  const missing = programs.filter((name) => !paths.get(name));
  if (missing.length > 0) {
    const key = [...packages, process.arch].join("_").replace(/[^\w.-]+/g, "-");
    /** @param {string} dir */
    const install = async (dir) => {
      await installFromCondaForge({ programs, packages, advice }, missing, dir);
      if (forAllUsers) chmodSync(dirname(dir), 0o755);
    };
    const prefix = await cachedDirectory(key, install, forAllUsers ? "/var/cache/levelset" : undefined);
    for (const name of missing) {
      const path = join(prefix, "bin", name);
      if (!isExecutable(path)) throw new Error(`${path} is missing: ${packages.join(" ")} should have held it.`);
      paths.set(name, path);
    }
  }
  return /** @type {Record<Name, string>} */ (Object.fromEntries(paths));
}
