import { extname } from "node:path";
import { type Context, readVarsFile } from "./context.js";
import { inside, namesIn, type Place, statOf } from "./files.js";
import type { Vars } from "./item.js";

const extensions = ["", ".yml", ".yaml", ".json"];

function filesUnder(folder: Place, above: string[]): Place[] {
  return namesIn(folder, above).flatMap((name) => {
    if (name.startsWith(".") || name.endsWith("~") || !extensions.includes(extname(name))) return [];
    const place = inside(folder, name);
    const stats = statOf(place);
    if (stats?.isDirectory()) return extname(name) ? [] : filesUnder(place, [...above]);
    return stats?.isFile() ? [place] : [];
  });
}

/** Reads a `group_vars` or `host_vars` folder: for each of `names`, the variables of its files in order. */
export async function readVarsFolder(
  folder: Place,
  names: Iterable<string>,
  context: Context,
): Promise<Map<string, Vars[]>> {
  const found = new Map<string, Vars[]>();
  if (!statOf(folder)?.isDirectory()) return found;
  // macOS may store an accent in a file's name as two characters, where an editor writes one.
  const present = new Map(namesIn(folder).map((name) => [name.normalize(), name]));
  for (const name of names) {
    for (const extension of extensions) {
      const entry = present.get(name.normalize() + extension);
      const place = entry === undefined ? undefined : inside(folder, entry);
      const stats = place && statOf(place);
      if (!stats) continue;
      const layers: Vars[] = [];
      for (const file of stats.isDirectory() ? filesUnder(place, []) : [place]) {
        layers.push(await readVarsFile(file, context));
      }
      found.set(name, layers);
      break;
    }
  }
  return found;
}
