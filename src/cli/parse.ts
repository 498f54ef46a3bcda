import { Command, CommanderError } from "commander";
import { ownVersion } from "../workstation/package.js";
import { type CommandDefinition, type Invocation, takesCommand } from "./command.js";
import { commandGroups } from "./commands.js";
import { commonFlags } from "./flags.js";

const examples = `
Examples:
  kubebed up                     a two-node cluster on this computer
  kubebed up -i inventory.ini    a cluster on your own hosts
  kubebed up --help              the flags of one command`;

/** What follows a command's own flags in its help. */
function helpTail({ name, examples }: CommandDefinition, program: Command): string {
  const section = (heading: string, rows: string[][]): string => {
    const width = Math.max(...rows.map(([term = ""]) => term.length));
    return ["", heading, ...rows.map(([term = "", text]) => `  ${term.padEnd(width)}  ${text}`)].join("\n");
  };
  const lines = Object.entries(examples).map(([words, text]) => [`kubebed ${name} ${words}`.trim(), text]);
  const common = program.options.map(({ flags, description }) => [flags, description]);
  return `${section("Examples:", lines)}\n${section("Flags of every command:", common)}`;
}

function buildProgram(choose: (invocation: Invocation) => void): Command {
  const program = new Command("kubebed")
    .description("From an Ansible inventory to a proven Kubernetes cluster, over SSH.")
    .usage("<command> [flags]")
    .exitOverride()
    .configureOutput({ outputError() {} })
    .configureHelp({
      subcommandTerm: (command) => `${command.name()} ${command.usage().replace("[options]", "").trim()}`,
    })
    .helpOption("-h, --help", "show help")
    .addHelpText("after", examples);
  for (const flag of commonFlags()) program.addOption(flag);
  program.option("-V, --version", "print the version").on("option:version", () => {
    process.stdout.write(`${ownVersion()}\n`);
    throw new CommanderError(0, "commander.version", "");
  });
  for (const [heading, commands] of Object.entries(commandGroups)) {
    program.commandsGroup(heading);
    for (const command of commands) {
      const parser = program.command(command.name).description(command.summary);
      for (const argument of command.arguments ?? []) parser.addArgument(argument);
      for (const flag of command.flags ?? []) parser.addOption(flag);
      parser.on("beforeHelp", () => {
        // As in `exec all df -h`.
        const given = parser.args.findIndex((word) => ["-h", "--help"].includes(word));
        if (takesCommand(command) && given >= (command.arguments?.length ?? 0)) throw mixedFlags();
      });
      parser.addHelpText("after", () => helpTail(command, program));
      parser.action(() => choose({ command, flags: parser.optsWithGlobals(), args: parser.args }));
    }
  }
  return program.helpCommand("help [command]", "show a command's flags");
}

const mixedFlags = (): CommanderError =>
  new CommanderError(2, "kubebed.dashes", "flags are mixed with the command to run; put -- before that command");

/** In `exec all grep -v x`, the `-v` would be taken for kubebed's own, and the command would quietly change. */
function checkRemoteCommand({ command, args }: Invocation, argv: string[]): void {
  if (!takesCommand(command)) return;
  const words = args.slice((command.arguments?.length ?? 1) - 1);
  if (words.every((word, index) => argv.at(index - words.length) === word)) return;
  throw mixedFlags();
}

/** Gives nothing when it has already answered, as for `--help`. */
export function tryParse(argv: string[]): Invocation | CommanderError | undefined {
  let invocation: Invocation | undefined;
  const program = buildProgram((chosen) => {
    invocation = chosen;
  });
  try {
    program.parse(argv, { from: "user" });
    if (invocation) checkRemoteCommand(invocation, argv);
    return invocation;
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    return error.exitCode === 0 ? undefined : error;
  }
}

/** A usage error becomes a command that reports it. */
export async function parse(argv: string[]): Promise<Invocation | undefined> {
  const parsed = tryParse(argv);
  return parsed instanceof CommanderError ? (await import("./usage.js")).usageError(parsed, argv) : parsed;
}
