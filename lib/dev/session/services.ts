import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { describeError } from "../../model/text.ts";
import type { LocalService, RunningService } from "../dev-setup.ts";

/** Starts each service, and resolves to those that came up, by name. It never rejects. */
export async function startServices(
  services: readonly LocalService[],
  dir: string,
  { print, started }: { print(text: string): void; started(service: RunningService): void },
): Promise<Map<string, RunningService>> {
  const running = new Map<string, RunningService>();
  await Promise.all(
    services.map(async (service) => {
      const { name } = service;
      try {
        const own = join(dir, "services", name);
        mkdirSync(own, { recursive: true });
        const up = await service.start({ dir: own });
        running.set(name, up);
        started(up);
      } catch (error) {
        print(
          `Going on without ${name}, which could not start (--no-${name} skips the attempt). ${describeError(error)}`,
        );
      }
    }),
  );
  return running;
}

/** The services' settings, except those that the user has set. */
export function environmentOf(services: Map<string, RunningService>): Record<string, string> {
  const entries = [...services.values()].flatMap(({ env }) => Object.entries(env));
  return Object.fromEntries(entries.filter(([name]) => !process.env[name]));
}
