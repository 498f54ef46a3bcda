import { parse, TomlError } from "smol-toml";
import type { Context } from "./context.js";
import { dataItem } from "./data.js";
import { syntaxError } from "./errors.js";
import { type Item, mapItem, noVars, scalarItem } from "./item.js";

/** A TOML inventory in the shape of a YAML one. The two differ only in that TOML lists its children by name. */
export function tomlItem(text: string, file: string, { vault }: Context): Item {
  let data: unknown;
  try {
    data = parse(text);
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    throw syntaxError({ file, line: error.line }, "it is not valid TOML.", "Check its quotes and brackets.");
  }
  const origin = { file };
  const groups = new Map(dataItem(data, origin, vault).entries ?? noVars);
  for (const [name, { entries }] of groups) {
    const names = entries?.get("children")?.items;
    if (!entries || !names) continue;
    const children = new Map(names.map(({ text = "" }) => [text, scalarItem(null, "", origin)]));
    groups.set(name, mapItem(new Map(entries).set("children", mapItem(children, origin)), origin));
  }
  return mapItem(groups, origin);
}
