import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire, registerHooks } from "node:module";
import { basename, join, sep } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { cachedDirectory } from "./cache.js";
import { runInstaller } from "./installer.js";
import { ownLockfile, ownPackage } from "./own-package.ts";

const AWS_CLIENTS = ["cloudformation", "ec2", "ecr", "iam", "lambda", "s3", "sts"];

/**
 * npm packages that few commands need, so a user's project does not install them. Their versions are those in Levelset's
 * lockfile. Code that is bundled into functions must not import them.
 */
export const ON_DEMAND = {
  aws: { title: "the AWS deployment tools", names: ["osls", ...AWS_CLIENTS.map((name) => `@aws-sdk/client-${name}`)] },
  import: { title: "the type generator", names: ["json-schema-to-typescript"] },
  kafka: { title: "the shipped operator's Kafka client", names: ["@platformatic/kafka"] },
};

type Group = keyof typeof ON_DEMAND;

/** `lib`, `infra` and `functions` are below this, in a checkout and in the package's `dist`. */
const OWN_CODE = new URL("../..", import.meta.url).href;

const rangeOf = (name: string) => ownPackage.devDependencies[name] ?? "";

/** A project may have another release of the package for its own use. Every range is `^MAJOR.MINOR.PATCH`. */
function isInstalled(name: string): boolean {
  const folders = createRequire(import.meta.url).resolve.paths(name) ?? [];
  const manifest = folders
    // NODE_PATH adds folders in which `import` does not look.
    .filter((folder) => import.meta.filename.startsWith(join(folder, "..", sep)))
    .map((folder) => join(folder, name, "package.json"))
    .find(existsSync);
  if (!manifest) return false;
  const { version } = JSON.parse(readFileSync(manifest, "utf8"));
  const least = rangeOf(name).slice(1);
  return version.split(".")[0] === least.split(".")[0] && version.localeCompare(least, "en", { numeric: true }) >= 0;
}

function installIntoCache(group: Group): Promise<string> {
  const { title, names } = ON_DEMAND[group];
  const manifest = JSON.stringify({ dependencies: Object.fromEntries(names.map((name) => [name, rangeOf(name)])) });
  const lockfile = ownLockfile();
  const hash = createHash("sha256").update(manifest).update(lockfile).digest("hex").slice(0, 12);
  return cachedDirectory(`npm-${group}-${hash}-${process.arch}`, async (dir) => {
    mkdirSync(dir);
    writeFileSync(join(dir, "package.json"), manifest);
    writeFileSync(join(dir, "package-lock.json"), lockfile);
    // `npm run X --dry-run` passes that flag down, and an empty folder would stay in the cache.
    const args = ["install", "--no-dry-run", "--ignore-scripts", "--no-audit", "--no-fund"];
    const progress = `Installing ${title} from npm. This happens once.`;
    const failure = await runInstaller(progress, "npm", args, { cwd: dir }).catch((error: Error) => error.message);
    if (!failure) return;
    const command = `npm install --save-dev ${names.map((name) => `${name}@${rangeOf(name)}`).join(" ")}`;
    throw new Error(`npm could not install ${title} (${failure}). To use the project's npm settings, run: ${command}`);
  });
}

/**
 * Runs `load`, during which Levelset's own code can import the group's packages. Those that the project lacks come from
 * the user's cache, where they are installed on first use.
 */
export async function withPackages<T>(group: Group, load: () => T | Promise<T>): Promise<T> {
  const missing = ON_DEMAND[group].names.filter((name) => !isInstalled(name));
  if (missing.length === 0) return load();
  const parentURL = pathToFileURL(join(await installIntoCache(group), "package.json")).href;
  const hooks = registerHooks({
    resolve(specifier, context, next) {
      const isMissing = missing.some((name) => `${specifier}/`.startsWith(`${name}/`));
      return next(
        specifier,
        isMissing && context.parentURL?.startsWith(OWN_CODE) ? { ...context, parentURL } : context,
      );
    },
  });
  try {
    return await load();
  } finally {
    hooks.deregister();
  }
}

/** The path of the Serverless CLI's script. */
export function findOsls(): Promise<string> {
  return withPackages("aws", () => fileURLToPath(import.meta.resolve("osls/bin/serverless.js")));
}

/** TypeScript suggests `./site.js` for `./site`, and Node finds neither. */
function explainImport(error: Error & { code?: string; url?: string }): never {
  const meant = error?.code === "ERR_MODULE_NOT_FOUND" && error.url?.replace(/(\.js)?$/, ".ts");
  if (meant && existsSync(new URL(meant))) {
    error.message += `. Import it with its own extension, as ${basename(fileURLToPath(meant))}.`;
  }
  throw error;
}

/** The default export of a module in a project's `functions/`, or in that of the shipped operator. */
export async function importDefault<T>(path: string): Promise<T> {
  const { href } = pathToFileURL(path);
  const isShipped = href.startsWith(`${OWN_CODE}functions/`);
  return (await (isShipped ? withPackages("kafka", () => import(href)) : import(href).catch(explainImport))).default;
}
