import { SettingsError } from "../settings/settings.ts";
import { jsonLogger } from "../telemetry/log.ts";

export interface Stoppable {
  /** Finishes the work under way, and takes no more. */
  stop(): Promise<void>;
}

/** Runs a host as this process. A bad setting exits without a stack trace, and SIGTERM or SIGINT drains it. */
export async function runAsProcess<Host extends Stoppable>(start: () => Promise<Host>): Promise<Host> {
  const starting = start().catch((error: unknown) => {
    if (!(error instanceof SettingsError)) throw error;
    jsonLogger("error").error(error.message);
    process.exit(1);
  });
  const signalled = new Promise((resolve) => process.on("SIGTERM", resolve).on("SIGINT", resolve));
  void signalled.then(async () => {
    await (await starting).stop();
    process.exit(0);
  });
  return starting;
}
