import { execFile } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { onFreePort } from "../../dev/ports.ts";
import { startProcess } from "../../dev/process.ts";
import { findPrograms } from "../../dev/programs.js";

export interface Login {
  username: string;
  password: string;
}

export async function findCrane(): Promise<string> {
  const advice = "Put crane (https://github.com/google/go-containerregistry) on PATH";
  return (await findPrograms({ programs: ["crane"], packages: ["crane=0.21"], advice })).crane;
}

/** Runs crane, and resolves to what it printed. */
export async function crane(args: readonly string[], env: NodeJS.ProcessEnv = {}): Promise<string> {
  const program = await findCrane();
  return new Promise((resolve, reject) => {
    execFile(program, args, { env: { ...process.env, ...env } }, (error, stdout, stderr) => {
      if (!error) return resolve(stdout.trim());
      const cause = /^Error: (.*)/ms.exec(stderr)?.[1]?.trim() ?? (stderr.trim() || error.message);
      const isRefused = /UNAUTHORIZED|DENIED|status code 40[13]/.test(cause);
      const advice = `\nLog in with \`docker login\`, or with \`${program} auth login REGISTRY -u USER --password-stdin\`.`;
      reject(new Error(cause + (isRefused ? advice : "")));
    });
  });
}

/** Environment variables that give crane the user's logins plus this one. The new login is written only to `dir`. */
export function withLogin(registry: string, { username, password }: Login, dir: string): NodeJS.ProcessEnv {
  const own = join(process.env.DOCKER_CONFIG || join(homedir(), ".docker"), "config.json");
  const config = existsSync(own) ? JSON.parse(readFileSync(own, "utf8")) : {};
  const auths = { ...config.auths, [registry]: { auth: Buffer.from(`${username}:${password}`).toString("base64") } };
  // An empty helper makes this registry's login come from the file, whatever store holds the others.
  const credHelpers = { ...config.credHelpers, [registry]: "" };
  writeFileSync(join(dir, "config.json"), JSON.stringify({ ...config, auths, credHelpers }), { mode: 0o600 });
  return { DOCKER_CONFIG: dir };
}

/** A registry on loopback, which keeps its images and its log in `dir`. */
export async function startRegistry(dir: string): Promise<{ host: string; stop(): Promise<void> }> {
  const program = await findCrane();
  return onFreePort(async (port) => {
    const host = `127.0.0.1:${port}`;
    const args = ["registry", "serve", "--address", host, "--disk", dir];
    const server = startProcess(program, args, { log: join(dir, "registry.log") });
    await server.until(() => server.output().includes("serving on port"));
    return { host, stop: () => server.stop() };
  });
}
