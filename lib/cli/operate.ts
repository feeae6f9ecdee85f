import type { Command } from "commander";
import {
  type ClusterFlags,
  namespaceOption,
  timeoutOption,
  withClusterFlags,
  withSelectionFlags,
} from "./cluster/flags.ts";
import type { Session } from "./cluster/session.ts";
import { examples } from "./help.ts";

/** Runs an action against the cluster that its flags name. */
export async function inCluster(flags: ClusterFlags, run: (session: Session) => Promise<void>): Promise<void> {
  await (await import("./cluster/session.ts")).withSession(flags, run);
}

export const OBJECTS = "KIND/NAME..., KIND NAME..., or a KIND with --all or -l";

function registerWhy(program: Command): void {
  const command = program
    .command("why")
    .description("show why an object is not ready, or will not go: what it reads and owns, and the root cause")
    .argument("<object...>", "KIND/NAME or KIND NAME; short names work")
    .addOption(namespaceOption("the context's"));
  withClusterFlags(command)
    .addHelpText(
      "after",
      examples({
        "Find out why a Site is not ready": "levelset why site/shop -n web",
        "See what holds up the deletion of a namespace": "levelset why ns/web",
      }),
    )
    .action((args, flags) => inCluster(flags, async (session) => (await import("./why/run.ts")).why(session, args)));
}

function registerStatus(program: Command): void {
  const command = program
    .command("status")
    .description("list the objects that the cluster's operators handle, worst first")
    .argument("[objects...]", "only these: KIND[,KIND] or KIND/NAME...")
    .option("-w, --watch", "keep the list up to date");
  withSelectionFlags(command, "all")
    .addHelpText(
      "after",
      examples({
        "Everything, in every namespace": "levelset status",
        "Follow the Sites of one namespace": "levelset status sites -n web --watch",
      }),
    )
    .action((args, flags) =>
      inCluster(flags, async (session) => (await import("./operate/status.ts")).status(session, args, flags)),
    );
}

const ANNOTATION_COMMANDS = [
  ["retry", "reconcile objects again now, without waiting for their backoff"],
  ["pause", "stop reconciling objects; their children stay, and deletion still cleans up"],
  ["resume", "reconcile paused objects again"],
] as const;

function registerAnnotationCommands(program: Command): void {
  for (const [verb, description] of ANNOTATION_COMMANDS) {
    const command = program
      .command(verb)
      .description(description)
      .argument("[objects...]", OBJECTS)
      .option("--all", "every handled object in the namespace");
    withSelectionFlags(command)
      .addHelpText(
        "after",
        examples({
          "One object": `levelset ${verb} site/shop -n web`,
          "Every Site in the cluster": `levelset ${verb} sites --all -A`,
        }),
      )
      .action((args, flags) =>
        inCluster(flags, async (session) =>
          (await import("./operate/annotate.ts")).annotate(session, verb, args, flags),
        ),
      );
  }
}

function registerRedrive(program: Command): void {
  const command = program
    .command("redrive")
    .description("send dead letters back: keys to the work queue, and a consumer's messages to its own")
    .option("--dry-run", "list them, and move nothing")
    .option("--discard", "delete those that are unreadable, or that no controller takes");
  withClusterFlags(command)
    .addHelpText(
      "after",
      examples({
        "See what is there": "levelset redrive --dry-run",
        "Send it back, with the AWS credentials of a profile": "AWS_PROFILE=prod levelset redrive",
      }),
    )
    .action((flags) =>
      inCluster(flags, async (session) => (await import("./operate/redrive.ts")).redrive(session, flags)),
    );
}

function registerDoctor(program: Command): void {
  const command = program
    .command("doctor")
    .description("check an installation from end to end, and say how to fix what is wrong")
    .addOption(timeoutOption("the canary"));
  withClusterFlags(command)
    .addHelpText(
      "after",
      examples({
        "Check the cluster's operator": "levelset doctor",
        "Check one of several, in another cluster": "levelset doctor --operator sites --context prod",
      }),
    )
    .action((flags) => inCluster(flags, async (session) => (await import("./doctor/run.ts")).doctor(session, flags)));
}

function registerRelease(program: Command): void {
  const command = program
    .command("release")
    .description("remove the operator's finalizers, skipping their cleanup")
    .argument("[objects...]", OBJECTS)
    .option("--all", "every object, in every namespace unless -n is given")
    .option("-y, --yes", "do not ask first")
    .option("--dry-run", "say what would be left behind, and change nothing")
    .option("--shared", "also where a finalizer shared with another operator may be that one's");
  withSelectionFlags(command, "the context's, or all with --all or -l")
    .addHelpText(
      "after",
      examples({
        "Let go of an object whose cleanup can never succeed": "levelset release site/shop -n web",
        "Uninstall, once the operator has stopped": "levelset release --all",
      }),
    )
    .action((args, flags) =>
      inCluster(flags, async (session) => (await import("./operate/release.ts")).release(session, args, flags)),
    );
}

function registerMigrate(program: Command): void {
  const command = program
    .command("migrate")
    .description("store every object in its kind's present version, so that old versions can be removed")
    .argument("[kinds...]", "only these, in place of the operator's own");
  withClusterFlags(command)
    .addHelpText(
      "after",
      examples({
        "After a release that changes a kind's version": "levelset migrate",
        "One kind only": "levelset migrate databases",
      }),
    )
    .action((args, flags) =>
      inCluster(flags, async (session) => (await import("./operate/migrate.ts")).migrate(session, args)),
    );
}

/** The commands for an operator that is running. They need a kubeconfig, and not its source. */
export function registerOperate(program: Command): void {
  for (const register of [
    registerWhy,
    registerStatus,
    registerAnnotationCommands,
    registerRedrive,
    registerDoctor,
    registerMigrate,
    registerRelease,
  ]) {
    register(program);
  }
}
