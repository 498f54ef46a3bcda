import { clusterCommands } from "./cluster-commands.js";
import type { CommandDefinition } from "./command.js";
import { machineCommands } from "./machine-commands.js";

/** Every command, under its heading in `--help`. */
export const commandGroups: Record<string, CommandDefinition[]> = {
  "The cluster:": clusterCommands,
  "Machines that kubebed created:": machineCommands,
};

export const commands = Object.values(commandGroups).flat();
