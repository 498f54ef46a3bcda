// How commands word their outcomes.
import { relative } from "node:path";
import { quote as typed } from "shlex";
import type { Outcome } from "../core/events.js";
import type { Options } from "./options.js";

export const namesOf = (items: { name: string }[]): string[] => items.map(({ name }) => name);

/** "1 node", "3 nodes". */
export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** The first few names, and how many more there are. */
export function listed(names: string[]): string {
  return names.length <= 8 ? names.join(", ") : `${names.slice(0, 6).join(", ")} and ${names.length - 6} more`;
}

export function useIt(kubeconfig = ""): string {
  const near = relative(process.cwd(), kubeconfig);
  const path = near.startsWith("..") ? kubeconfig : near;
  return `kubectl --kubeconfig ${typed(path)} get nodes`;
}

/** Words a plan's outcome. `command` is what would carry it out. */
export function planned(outcome: Outcome, command: string, { limit }: Options): Outcome {
  if (!outcome.ok) return outcome;
  const settled = Object.values(outcome.hosts).every(({ steps }) => steps.every(({ status }) => status === "ok"));
  if (settled) return { ...outcome, summary: "Nothing to change.", next: "kubebed status" };
  return {
    ...outcome,
    summary:
      outcome.changed > 0
        ? `${counted(outcome.changed, "change")} pending.`
        : "No change is certain, but the cluster is not ready.",
    next: limit ? `${command} --limit ${typed(limit)}` : command,
  };
}
