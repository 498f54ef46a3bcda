import type { Origin } from "../core/inventory.js";
import { errorAt } from "./errors.js";

export const limits = {
  hosts: { most: 50_000, of: "hosts", next: "Check the ranges in host names, or split the inventory." },
  groups: { most: 50_000, of: "groups", next: "Split the inventory." },
  hostEntries: { most: 500_000, of: "host entries with ranges expanded", next: "Use child groups to repeat hosts." },
  memberships: { most: 2_000_000, of: "direct and inherited group memberships", next: "Use fewer parent groups." },
  nameLength: { most: 1_000, of: "characters in a host name", next: "Check that this file is an inventory." },
  fileBytes: { most: 16 * 1024 * 1024, of: "bytes in one file or one program's output", next: "Split it up." },
  lineLength: { most: 500_000, of: "characters on an INI line", next: "Move the long value to a YAML file." },
  yamlEntries: { most: 300_000, of: "lines and comma-separated entries in a YAML or JSON file", next: "Split it up." },
  nesting: { most: 100, of: "levels of nesting", next: "Flatten the structure." },
  aliasedValues: {
    most: 500_000,
    of: "values copied by YAML aliases",
    next: "Put shared values in group variables.",
  },
  listedValues: { most: 5_000_000, of: "values in a listing", next: "List fewer hosts with --limit." },
  graphLines: { most: 1_000_000, of: "lines in a graph", next: "kubebed inventory --list" },
} as const;

export const programSeconds = 120;

export function checkLimit(name: keyof typeof limits, count: number, origin: Origin): void {
  const { most, of, next } = limits[name];
  if (count <= most) return;
  throw errorAt(origin, "inventory-limit", `it passes the limit of ${most.toLocaleString("en-US")} ${of}.`, next);
}
