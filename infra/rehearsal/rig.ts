import { appendFileSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { startRegistry } from "../../lib/cli/build/crane.ts";
import { loadOperator, type Project } from "../../lib/cli/project.ts";
import { selfSignedCertificate } from "../../lib/dev/certificate.ts";
import { startControlPlane } from "../../lib/dev/control-plane.ts";
import { Admin } from "../../lib/dev/install.ts";
import { findKubernetesPrograms } from "../../lib/dev/kubernetes-programs.ts";
import { ownPackage } from "../../lib/dev/own-package.ts";
import { chosenOf, defaultNamespace } from "../../lib/hosts/settings/settings.ts";
import { type Kubectl, run } from "../deploy/programs.ts";
import { ADMISSION_FUNCTION } from "../plan.ts";
import { idOf } from "../template.ts";
import { pushEmptyBase } from "./base-image.ts";
import { CLUSTER, type Eks, startEks } from "./eks.ts";
import { type Emulator, findEmulator, REGION, startEmulator } from "./emulator.ts";
import { localSettings, sealEnvironment } from "./environment.ts";
import { startApiGateway, startFunctionUrl } from "./gateways.ts";
import { startKubelet } from "./kubelet.ts";
import { TLS_HOST } from "./proxy.ts";
import { type ReleaseOptions, rehearsedParts, stageRelease } from "./release.ts";
import { samplesIn } from "./samples.ts";

export type Rig = Awaited<ReturnType<typeof startRig>>;

function folder(...path: string[]): string {
  mkdirSync(join(...path), { recursive: true });
  return join(...path);
}

/** Starts an AWS account, an EKS cluster and a registry, all on loopback. Disposing of `parts` stops them. */
export async function startRig(project: Project, samples: string, dir: string, parts: AsyncDisposableStack) {
  const keep = <Part extends { stop(): unknown }>(part: Part) =>
    parts.adopt(part, async () => void (await part.stop()));
  const operator = chosenOf(
    await loadOperator(project),
    rehearsedParts(project.root).levelset.settings as NodeJS.ProcessEnv,
  );
  const namespace = defaultNamespace(operator);
  // All that may have to be downloaded comes first, while the user's proxies and mirrors are still known.
  const programs = await findKubernetesPrograms();
  await findEmulator();
  const registry = keep(await startRegistry(folder(dir, "registry")));
  const settings = await localSettings(project, operator, dir, keep);
  const home = join(dir, "home");
  sealEnvironment(home, programs.kubectl);

  const stack = () => `${operator.name}-${rig.stage}`;
  const gateway = keep(
    await startApiGateway((): { emulator: Emulator; eks: Eks } => ({ emulator, eks }), registry.host),
  );
  const gatewayEnv = { AWS_ENDPOINT_URL_EKS: gateway.url, AWS_ENDPOINT_URL_ECR: gateway.url };
  const baseImage = `${registry.host}/base:latest`;
  const [controlPlane, emulator] = await Promise.all([
    startControlPlane({ dir: join(dir, "cluster") }).then(keep),
    startEmulator(folder(dir, "aws"), gatewayEnv).then(keep),
    pushEmptyBase(baseImage),
  ]);
  const eks = keep(await startEks({ controlPlane, emulator, kubeconfig: join(home, "kubeconfig") }, stack));
  const admin = new Admin(controlPlane.kubeconfig);
  parts.defer(() => admin.transport.close());

  const certificate = await selfSignedCertificate([TLS_HOST]);
  const caBundle = join(dir, "function-urls.crt");
  writeFileSync(caBundle, certificate.cert);
  const urls: Record<string, string> = {};
  for (const name of [ADMISSION_FUNCTION, ...(operator.endpoints ?? []).map((each) => each.name)]) {
    const { url } = keep(await startFunctionUrl(emulator, () => `${stack()}-${name}`, certificate));
    urls[`${idOf(name)}LambdaFunctionUrl`] = `${url}/`;
  }
  const { accessKeyId, secretAccessKey } = emulator.root.credentials;
  Object.assign(process.env, {
    ...{ AWS_ENDPOINT_URL: emulator.endpoint, ...gatewayEnv, REHEARSAL_URLS: JSON.stringify(urls) },
    ...{ AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey },
  });

  const kubectl: Kubectl = (args, input) => run(programs.kubectl, args, { input });
  const kubelet = keep(startKubelet({ dir, admin, kubectl, emulator, namespace, stack }));
  const ended = new AbortController();
  parts.defer(() => ended.abort());

  const rig = {
    ...{ project, operator, namespace, dir, registry, baseImage, caBundle, urls },
    ...{ emulator, eks, admin, kubectl, kubelet, stack },
    samples: samplesIn(samples, operator, admin, kubectl),
    stage: "rehearsal",
    /** Who runs the commands: at first the account's root user. */
    keys: {} as NodeJS.ProcessEnv,
    /** Laid under each release's options. */
    defaults: {} as ReleaseOptions,
    failed: Promise.race([controlPlane.failed, kubelet.failed]),

    /** The project, or an earlier checkout of it, in a folder where commands can be run. */
    release(options: ReleaseOptions = {}, root = project.root) {
      // An earlier release may know none of the defaults.
      const { levelset: block, ...defaults } = root === project.root ? rig.defaults : {};
      const given = { ...(root === project.root && { baseImage }), ...block, ...options.levelset };
      const levelset = { ...given, settings: { ...settings, ...given.settings } };
      const cwd = stageRelease(root, operator.name, { ...defaults, ...options, levelset });
      parts.defer(() => rmSync(cwd, { recursive: true, force: true, maxRetries: 5 }));

      async function node(program: string, args: readonly string[]): Promise<string> {
        const log = (text: string) => appendFileSync(join(dir, "commands.log"), text);
        log(`\n$ ${args.join(" ")}\n`);
        const env = { ...process.env, ...rig.keys };
        return run(process.execPath, [program, ...args], { cwd, env, signal: ended.signal, onStderr: log });
      }
      const levelsetCommand = (...args: string[]) => node(join(ownPackage.root, "lib/cli/launcher.js"), args);
      const ofStage = () => ["--stage", rig.stage, "--region", REGION];
      return {
        ...{ dir: cwd, node, levelset: levelsetCommand, ofStage },
        deploy: (...flags: string[]) => levelsetCommand("deploy", ...ofStage(), "--cluster", CLUSTER, ...flags),
        // A real function URL has a certificate that the API server already trusts.
        deployAndApply: () =>
          levelsetCommand("deploy", ...ofStage(), "--cluster", CLUSTER, "--apply", "--ca-bundle", caBundle),
      };
    },
  };
  return rig;
}

export type Release = ReturnType<Rig["release"]>;
