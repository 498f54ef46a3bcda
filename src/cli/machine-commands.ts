import { define } from "./command.js";

const machineCommand = (name: "suspend" | "resume" | "destroy", summary: string) =>
  define({
    name,
    summary,
    async run({ options }) {
      const commands = await import("../run/everyday/machines.js");
      return { outcome: await commands[name](options) };
    },
  });

export const machineCommands = [
  machineCommand("suspend", "pause the machines"),
  machineCommand("resume", "continue suspended machines, and start stopped ones"),
  machineCommand("destroy", "delete the machines"),
];
