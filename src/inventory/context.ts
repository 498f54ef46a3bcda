import type { Problem } from "../core/problem.js";
import { syntaxError } from "./errors.js";
import { type Place, readText } from "./files.js";
import { type Item, noVars, type Vars } from "./item.js";
import type { Vault } from "./vault.js";

/** What the readers of one load share. */
export interface Context {
  cwd: string;
  vault: Vault;
  warnings: Problem[];
}

/** The yaml package is slow to load, and an INI inventory may never need it. */
export async function yamlItem(text: string, file: string, context: Context, secret = false): Promise<Item> {
  const { readYaml } = await import("./yaml.js");
  return readYaml(text, { ...context, file, secret });
}

/** The entries of a map; an empty value counts as an empty map. */
export function varsOf(item: Item, subject: string): Vars {
  if (item.entries) return item.entries;
  if (!item.locked && (!item.value || item.items?.length === 0)) return noVars;
  const next = "Write each variable as name: value, with a space after the colon.";
  throw syntaxError(item.origin, `${subject} must be a map, not ${item.items ? "a list" : "a single value"}.`, next);
}

export async function readVarsFile(place: Place, context: Context): Promise<Vars> {
  const { text, secret } = await context.vault.file(await readText(place), place.file);
  return varsOf(await yamlItem(text, place.file, context, secret), "a file of variables");
}
