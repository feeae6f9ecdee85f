import { Command } from "commander";
import { ownPackage } from "../dev/own-package.ts";
import { registerChart } from "./chart.ts";
import { registerCheck } from "./check.ts";
import { registerDeploy, registerPackage, registerRehearse } from "./deploy.ts";
import { registerDev } from "./dev.ts";
import { registerImage } from "./image.ts";
import { registerImport } from "./import.ts";
import { registerInit } from "./init.ts";
import { registerInvoke } from "./invoke.ts";
import { registerManifests } from "./manifests.ts";
import { registerOperate } from "./operate.ts";
import { registerServe } from "./serve.ts";
import { registerSweep } from "./sweep.ts";
import { registerTest } from "./test.ts";

/**
 * Each command has a file that declares it and imports its heavy parts inside its action, so that `--help` stays quick.
 * For a user's mistake an action throws a plain Error, which is printed without a stack.
 */
const commands: ((program: Command) => void)[] = [
  // In the order of `--help`.
  registerInit,
  registerDev,
  registerInvoke,
  registerCheck,
  registerImport,
  registerTest,
  registerImage,
  registerChart,
  registerManifests,
  registerPackage,
  registerRehearse,
  registerDeploy,
  registerServe,
  registerSweep,
  registerOperate,
];

export function createProgram(): Command {
  const program = new Command("levelset")
    .description("Write, run and debug serverless Kubernetes operators.")
    .version(ownPackage.version)
    .enablePositionalOptions()
    .showHelpAfterError("Add --help for usage and examples.");
  for (const register of commands) register(program);
  return program;
}
