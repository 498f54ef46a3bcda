import type { CommanderError } from "commander";
import { didYouMean, nearest, slips } from "../core/nearest.js";
import { KubebedError } from "../core/problem.js";
import { redact } from "../core/redact.js";
import { type Invocation, ownWords, takesCommand } from "./command.js";
import { commands } from "./commands.js";

/** What other tools call kubebed's commands. */
const synonyms: Record<string, string[]> = {
  up: ["apply", "create", "start", "restart", "reload", "provision", "deploy", "install", "repair"],
  plan: ["diff"],
  status: ["ps", "info", "get", "show"],
  suspend: ["stop", "halt", "pause", "down", "shutdown"],
  resume: ["unpause", "continue", "wake"],
  ssh: ["shell", "login"],
  push: ["cp", "copy", "upload"],
};

/** People type a guess without reading on, so none of these is ever one. */
const destroying = ["reset", "destroy", "remove"];

function guessCommand(word: string): string | undefined {
  const synonym = Object.keys(synonyms).find((name) => synonyms[name]?.includes(word.toLowerCase()));
  const names = commands.map(({ name }) => name);
  const meant = synonym ?? nearest(word, names);
  return meant && !destroying.includes(meant) ? `(Did you mean ${meant}?)` : undefined;
}

/** `hint` is commander's own guess. */
function suggestion(name: string | undefined, complaint: string, hint = ""): string | undefined {
  const [, kind, word = ""] = /^unknown (command|option) '(.*)'/.exec(complaint) ?? [];
  if (kind === "command") return guessCommand(word);
  if (/^too many arguments/.test(complaint) && !commands.find((command) => command.name === name)?.standalone)
    return "(An inventory goes after -i, and hosts after --limit.)";
  if (kind === "option") {
    if (name === "up" && ["--dry-run", "--check", "--diff"].includes(word)) return "(Did you mean kubebed plan?)";
    // `--frsh` is a slip of the fingers, but `--refresh` asks for something else.
    const isRash = ["--fresh", "--yes"].some((flag) => hint.includes(flag) && slips(word, flag) > 1);
    const runsCommand = takesCommand(commands.find((command) => command.name === name));
    const dashes = runsCommand ? "(If it is for the command to run, put -- before that command.)" : "";
    return `${isRash ? "" : hint} ${dashes}`.trim();
  }
  const [, value, allowed] = /'([^']*)' is invalid.*Allowed choices are (.*)\.$/.exec(complaint) ?? [];
  const choice = value && allowed && didYouMean(value, allowed.split(", "), 3);
  return choice ? `(${choice})` : undefined;
}

/** A stand-in command that fails with commander's complaint, so that it is printed like any other problem. */
export function usageError(error: CommanderError, argv: string[]): Invocation {
  const own = ownWords(argv);
  const name = own.find((word) => commands.some((command) => command.name === word));
  const [complaint = "", hint] = error.message.replace(/^error: /, "").split("\n");
  const cause =
    error.code === "commander.help"
      ? "it names no command of kubebed."
      : [complaint.replace(/\.?$/, "."), suggestion(name, complaint, hint)].join(" ").trim();
  const problem = {
    code: "usage",
    what: "Cannot understand the command line.",
    cause: redact(cause),
    next: name ? `kubebed ${name} --help` : "kubebed --help",
  };
  return {
    command: {
      name: name ?? "usage",
      summary: "",
      examples: {},
      run: () => Promise.reject(new KubebedError("input", problem)),
    },
    flags: { json: own.includes("--json") },
    args: [],
  };
}
