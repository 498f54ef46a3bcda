import type { Argument, Option } from "commander";
import type { Outcome } from "../core/events.js";
import type { Options } from "../run/options.js";
import type { CommonFlags } from "./flags.js";

/** Those before `--`. The rest is a command to run. */
export const ownWords = (argv: string[]): string[] => (argv.includes("--") ? argv.slice(0, argv.indexOf("--")) : argv);

/** What a command hands back: its document, and how a person sees it. */
export interface Answer {
  outcome: Outcome;
  /** Printed on stdout unless `--json` is given. */
  text?: string;
  /** Likewise, on stderr. */
  errorText?: string;
  /** Printed by `--json` in place of the outcome. */
  document?: object;
  /** In place of the code that `outcome.failure` gives. */
  exitCode?: number;
}

export interface Call<Flags> {
  /** With the command's own flags. */
  options: Options & Flags & { json?: boolean };
  args: string[];
  /** Prints the answer now, for a command that goes on running. */
  announce(answer: Answer): Promise<void>;
}

export interface CommandDefinition<Flags = unknown> {
  name: string;
  summary: string;
  /** Two command lines for its help, each without `kubebed NAME`, and what it is for. */
  examples: Record<string, string>;
  arguments?: Argument[];
  flags?: Option[];
  /** Its stdout is for programs, so everything else goes to stderr. */
  pipeable?: boolean;
  /** It takes no inventory. */
  standalone?: boolean;
  /** Imports its code only when called, which keeps `--help` and every other command quick. */
  run(call: Call<Flags>): Promise<Answer | Outcome>;
}

export function define<Flags extends object>(command: CommandDefinition<Flags>): CommandDefinition {
  return command;
}

/** Its last argument is another program's command line. */
export const takesCommand = (command?: CommandDefinition): boolean => command?.arguments?.at(-1)?.name() === "command";

export interface Invocation {
  command: CommandDefinition;
  flags: CommonFlags;
  args: string[];
}
