import { type Command, InvalidArgumentError, Option } from "commander";
import type { LocalService } from "../dev/dev-setup.ts";
import { errorForUser } from "../dev/errors.ts";
import { examples } from "./help.ts";
import { findProject, loadDevSetup, loadOperator } from "./project.ts";

interface DevFlags {
  dir?: string;
  demo: boolean;
  kubeconfig?: string;
  inspect?: number;
  simulatePods?: boolean;
  standalone?: boolean;
}

function port(text: string): number {
  if (/^\d+$/.test(text) && Number(text) >= 1024 && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError("Expected a port from 1024 to 65535.");
}

/** The `--no-NAME` flags depend on the project, so commander passes them through unparsed. */
function chosenServices(services: readonly LocalService[], leftovers: readonly string[]): LocalService[] {
  const flagOf = ({ name }: LocalService) => `--no-${name}`;
  const unknown = leftovers.find((word) => !services.map(flagOf).includes(word));
  if (unknown !== undefined) {
    const offered = [
      "--dir",
      "--no-demo",
      "--simulate-pods",
      "--standalone",
      "--kubeconfig",
      "--inspect",
      ...services.map(flagOf),
    ];
    throw new Error(`unknown option '${unknown}'. Here \`levelset dev\` takes ${offered.join(", ")}.`);
  }
  return services.filter((service) => !leftovers.includes(flagOf(service)));
}

async function runDev(flags: DevFlags, command: Command): Promise<void> {
  // Not `once`: Ctrl-C arrives from the terminal, and again from npm and from the launcher.
  const signalled = new Promise<0>((resolve) => {
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => resolve(0));
  });
  const project = findProject();
  await loadOperator(project);
  const { services = [], demos = [] } = await loadDevSetup(project);
  const chosen = chosenServices(services, command.args);

  const { createScreen } = await import("../dev/session/screen.ts");
  const { Session } = await import("../dev/session/session.ts");
  const screen = createScreen(process.stdout);
  const session = new Session({
    module: project.module("operator"),
    reloads: !project.shipped,
    services: chosen,
    demos: flags.demo ? demos : [],
    dir: flags.dir,
    kubeconfig: flags.kubeconfig,
    inspectPort: flags.inspect,
    simulatePods: flags.simulatePods,
    standalone: flags.standalone,
    screen,
  });
  const end = await Promise.race([signalled, session.run().catch((error: unknown) => ({ error }))]);
  screen.close();
  if (end) console.error(`error: ${errorForUser(end.error)}`);
  await session.stop();
  if (!end) screen.print("Stopped.");
  // A demo, or a server that was still starting, would keep this process alive.
  process.exit(end ? 1 : 0);
}

export function registerDev(program: Command): void {
  program
    .command("dev")
    .description("run the operator on this machine, with a real control plane and an SQS emulator")
    .option("--dir <folder>", "keep state and logs there between runs, and write <folder>/kubeconfig")
    .addOption(
      new Option("--standalone", "run as `serve --standalone` does, with the queue in memory").conflicts("inspect"),
    )
    .option("--no-demo", "play no demo")
    .addOption(
      new Option("--simulate-pods", "run the workload controllers, and mark their pods ready").conflicts("kubeconfig"),
    )
    .option("--kubeconfig <file>", "use the cluster of that file's current context; its CRDs are never replaced")
    .addOption(new Option("--inspect [port]", "let a debugger attach to the functions").preset("9229").argParser(port))
    .allowUnknownOption()
    .allowExcessArguments()
    .addHelpText("after", "  --no-<service>       leave out a local service that functions/dev.ts names")
    .addHelpText(
      "after",
      examples({
        "Start a throwaway cluster, and reload on save": "levelset dev",
        "Keep the cluster's objects between runs": "levelset dev --dir .levelset --no-demo",
        "Run against kind": "kind get kubeconfig > kind.yaml && levelset dev --kubeconfig kind.yaml",
      }),
    )
    .action(runDev);
}
