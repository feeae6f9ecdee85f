import { errorForUser } from "../dev/errors.ts";
import { createProgram } from "./program.ts";

// The launcher was killed, so it can no longer forward signals.
process.once("disconnect", () => process.kill(process.pid, "SIGTERM"));
process.channel?.unref();

// A reader such as `head` has closed the pipe.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
  process.exit();
});

try {
  await createProgram().parseAsync();
} catch (error) {
  console.error(`error: ${errorForUser(error)}`);
  process.exitCode = 1;
}
