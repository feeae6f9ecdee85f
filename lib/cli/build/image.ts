import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { ownPackage } from "../../dev/own-package.ts";
import { parseImage } from "../../manifests/image-name.ts";
import { packageImage } from "./artifacts.ts";
import { crane, type Login, startRegistry, withLogin } from "./crane.ts";
import { tarFolder } from "./tar.ts";

export interface ImageOptions {
  /** The project's folder. */
  root: string;
  /** With a tag, such as registry.example.com/sites:1.0.0. */
  image: string;
  /** An image with Node 24 on its PATH. That of the container file by default. */
  base?: string | undefined;
  platforms?: readonly string[] | undefined;
  /** Writes an OCI archive here, and pushes nothing. */
  output?: string | undefined;
  /** The folder that `packageImage` built earlier. Without it the project is bundled now. */
  files?: string | undefined;
  /** For the image's registry, in place of the user's own login. */
  login?: Login | undefined;
  progress?: ((line: string) => void) | undefined;
}

const PLATFORMS = ["linux/amd64", "linux/arm64"];

/** The Dockerfile's settings, as flags for crane. */
const CONFIGURATION = [
  ...["--workdir=/app", "--user=1000:1000", "--env=LEVELSET_HOST=0.0.0.0"],
  ...["--exposed-ports=8080/tcp", "--cmd=node,relay/index.mjs"],
];

export function defaultBase(): string {
  return /^FROM (\S+)/m.exec(readFileSync(join(ownPackage.root, "infra/Dockerfile"), "utf8"))?.[1] as string;
}

async function bundled(root: string): Promise<string> {
  const files = join(root, ".serverless", "image");
  // Chunk names hold a hash, so a new build would not overwrite the old chunks.
  rmSync(files, { recursive: true, force: true });
  await packageImage(root);
  return files;
}

/** crane ignores `--platform` for a single-platform image, so the platform is checked here. */
async function requirePlatform(base: string, platform: string, env: NodeJS.ProcessEnv): Promise<void> {
  const { os, architecture } = JSON.parse(await crane(["config", `--platform=${platform}`, "--", base], env));
  if (`${platform}/`.startsWith(`${os}/${architecture}/`)) return;
  throw new Error(`${base} is for ${os}/${architecture}, not ${platform}. Choose another --base, or name --platform.`);
}

/** The tag moves last, so a push that fails half-way leaves it as it was. Resolves to the digest. */
async function push(layer: string, image: string, options: ImageOptions, env: NodeJS.ProcessEnv): Promise<string> {
  const { base = defaultBase(), platforms = PLATFORMS, progress } = options;
  const manifests: string[] = [];
  for (const platform of platforms) {
    progress?.(`Building for ${platform} on ${base}…`);
    const target = [`--platform=${platform}`, `--repo=${parseImage(image).repository}`];
    manifests.push(await crane(["mutate", ...target, `--append=${layer}`, ...CONFIGURATION, "--", base], env));
  }
  const index = await crane(["index", "append", `--tag=${image}`, ...manifests.map((each) => `-m=${each}`)], env);
  return index.slice(index.lastIndexOf("@") + 1);
}

/** crane joins platforms only in a registry, so the image passes through one on loopback. */
async function archive(layer: string, output: string, options: ImageOptions, dir: string): Promise<string> {
  const [store, layout] = [join(dir, "registry"), join(dir, "layout")];
  for (const folder of [store, dirname(output)]) mkdirSync(folder, { recursive: true });
  const registry = await startRegistry(store);
  try {
    const passing = `${registry.host}/image:latest`;
    const digest = await push(layer, passing, options, {});
    await crane(["pull", "--format=oci", passing, layout]);
    const index = JSON.parse(readFileSync(join(layout, "index.json"), "utf8"));
    index.manifests[0].annotations = {
      "io.containerd.image.name": options.image,
      "org.opencontainers.image.ref.name": options.image,
    };
    writeFileSync(join(layout, "index.json"), JSON.stringify(index));
    await tarFolder(layout, output);
    return digest;
  } finally {
    await registry.stop();
  }
}

/** Builds the operator's image with no Docker daemon, and pushes or saves it. Resolves to `IMAGE@DIGEST`. */
export async function buildImage(options: ImageOptions): Promise<string> {
  const { root, image, output, login, progress, base = defaultBase(), platforms = PLATFORMS } = options;
  const { repository, tag, digest } = parseImage(image);
  if (!tag || digest) throw new Error(`The image needs a tag and no digest, as in ${repository}:1.0.0.`);
  parseImage(base);
  const odd = platforms.find((platform) => !/^linux\/\w+(\/\w+)?$/.test(platform));
  if (odd !== undefined) throw new Error(`A platform is written like linux/arm64. Got ${JSON.stringify(odd)}.`);

  const dir = mkdtempSync(join(tmpdir(), "levelset-image-"));
  try {
    const env = login ? withLogin(repository.split("/")[0] as string, login, dir) : {};
    await Promise.all(platforms.map((platform) => requirePlatform(base, platform, env)));
    if (!options.files) progress?.("Bundling the operator…");
    const layer = join(dir, "layer.tar");
    await tarFolder(options.files ?? (await bundled(root)), layer, { prefix: "app", except: "Dockerfile" });
    return `${image}@${await (output ? archive(layer, output, options, dir) : push(layer, image, options, env))}`;
  } finally {
    rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
  }
}
