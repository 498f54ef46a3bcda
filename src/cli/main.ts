import { explainFileError } from "../core/file-errors.js";
import type { CommandDefinition } from "./command.js";
import { parse } from "./parse.js";
import { guardStreams } from "./streams.js";

const explaining = (command: CommandDefinition): CommandDefinition => ({
  ...command,
  run: (call) => command.run(call).catch((error) => Promise.reject(explainFileError(error))),
});

guardStreams();
void parse(process.argv.slice(2)).then(async (invocation) => {
  if (invocation)
    await (await import("./execute.js")).execute({ ...invocation, command: explaining(invocation.command) });
});
