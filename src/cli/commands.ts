import { clusterCommands } from "./cluster-commands.js";
import type { CommandDefinition } from "./command.js";
import { everydayCommands } from "./everyday-commands.js";
import { machineCommands } from "./machine-commands.js";
import { setupCommands } from "./setup-commands.js";

/** Every command, under its heading in `--help`. */
export const commandGroups: Record<string, CommandDefinition[]> = {
  "The cluster:": clusterCommands,
  "Every day:": everydayCommands,
  "Machines that kubebed created:": machineCommands,
  "Setting up:": setupCommands,
};

export const commands = Object.values(commandGroups).flat();
