// The entry point of a local relay or functions process: `host-process.ts relay|functions OPERATOR_MODULE`.
import { runAsProcess } from "../hosts/serve/process.ts";
import { startRelay } from "../hosts/serve/relay-host.ts";
import { chosenOf } from "../hosts/settings/settings.ts";
import { exitWithError } from "./errors.ts";
import { runLocalFunctions } from "./local-functions.ts";
import { importDefault } from "./on-demand.ts";
import { until } from "./until.ts";

process.on("uncaughtException", exitWithError);

const [role, module = ""] = process.argv.slice(2);
const operator = chosenOf(await importDefault(module), process.env);

if (role === "relay") {
  const relay = await runAsProcess(() => startRelay(operator, process.env));
  await until("the watches to start", () => relay.state().started, Infinity);
} else {
  await runLocalFunctions(operator);
}
// Not through the logger, whose level could hide it from the supervisor.
process.stdout.write(`${JSON.stringify({ level: "info", message: "started", role })}\n`);
