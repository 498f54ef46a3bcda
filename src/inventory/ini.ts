import type { Origin } from "../core/inventory.js";
import { errorAt, syntaxError } from "./errors.js";
import type { Item } from "./item.js";
import { checkLimit } from "./limits.js";
import { iniValue } from "./python-literal.js";
import type { Group, Tree } from "./tree.js";

/** Words as Python's shlex splits them. The shlex package differs: it knows `$'…'`, and no comments. */
function splitWords(line: string, origin: Origin): string[] {
  const piece = /(\s+)|#.*|'([^']*)'|"([^"\\]*(?:\\.[^"\\]*)*)"|\\(.)|([^\s#'"\\]+)/sy;
  const words: string[] = [];
  let word: string | undefined;
  while (piece.lastIndex < line.length) {
    const match = piece.exec(line);
    if (!match) {
      const cause = "a quote is never closed, or the line ends in a backslash.";
      throw syntaxError(origin, cause, "Close the quote, and keep a host and its variables on one line.");
    }
    const text = match[2] ?? match[3]?.replace(/\\(["\\])/g, "$1") ?? match[4] ?? match[5];
    if (text === undefined && word !== undefined) words.push(word);
    word = text === undefined ? undefined : (word ?? "") + text;
  }
  return word === undefined ? words : [...words, word];
}

type Value = (text: string, origin: Origin) => Item;

function readHostLine(tree: Tree, group: Group, line: string, origin: Origin, value: Value): void {
  const [entry = "", ...pairs] = splitWords(line, origin);
  if (entry.endsWith(":") || entry === "---") {
    const next = "Give a port after the colon, or name the file *.yml if it is YAML.";
    throw syntaxError(origin, "this file is read as INI, and the line looks like YAML or lacks a port.", next);
  }
  if (entry.includes("=")) {
    const next = "Put a host's name before it, or move it to a section such as [all:vars].";
    throw syntaxError(origin, "the line starts with a variable where a host's name belongs.", next);
  }
  const vars = new Map<string, Item>();
  pairs.forEach((pair, i) => {
    const equals = pair.indexOf("=");
    if (equals < 1) {
      const next = "Write name=value with no spaces around the =, and quote a value that holds spaces.";
      throw syntaxError(origin, `word ${i + 2} of the host's line is not name=value.`, next);
    }
    vars.set(pair.slice(0, equals), value(pair.slice(equals + 1), origin));
  });
  tree.addHosts(group, entry, vars, origin);
}

function parseHeader(line: string, origin: Origin): { name: string; kind: string } | undefined {
  if (!line.startsWith("[")) return undefined;
  const [, name, kind = "hosts"] = /^\[\s*([^:\]\s]+)\s*(?::\s*(\w+)\s*)?\]\s*(?:[#;].*)?$/.exec(line) ?? [];
  if (name && ["hosts", "vars", "children"].includes(kind)) return { name, kind };
  if (!name && !line.endsWith("]")) return undefined; // a host, such as [2001:db8::1]:22
  const cause = name ? `a section of the kind :${kind} does not exist.` : "the section's name is empty or malformed.";
  throw syntaxError(origin, cause, "Write [GROUP], [GROUP:vars] or [GROUP:children], with no spaces in the name.");
}

/** Adds an INI inventory to `tree`. `secret` says that the text came out of Vault. */
export function readIni(tree: Tree, text: string, file: string, secret = false): void {
  const value: Value = secret ? (typed, origin) => ({ ...iniValue(typed, origin), secret }) : iniValue;
  // Groups that were used before any section defined them. Each joins its parents only then, which fixes their order.
  const awaited = new Map<string, { origin: Origin; parents: [Group, Origin][] }>();
  const awaitGroup = (name: string, origin: Origin) => {
    const entry = awaited.get(name) ?? { origin, parents: [] };
    awaited.set(name, entry);
    return entry;
  };
  let group = tree.ungrouped;
  let kind = "hosts";

  for (const [index, raw] of text.split("\n").entries()) {
    const line = raw.trim();
    if (!line || line.startsWith("#") || line.startsWith(";")) continue;
    const origin = { file, line: index + 1 };
    checkLimit("lineLength", line.length, origin);
    const header = parseHeader(line, origin);
    if (header) {
      kind = header.kind;
      if (kind === "vars" && !tree.groups.has(header.name)) awaitGroup(header.name, origin);
      group = tree.group(header.name, origin);
      if (kind === "vars") continue;
      for (const [parent, where] of awaited.get(group.name)?.parents ?? []) tree.addChild(parent, group, where);
      awaited.delete(group.name);
    } else if (kind === "hosts") {
      readHostLine(tree, group, line, origin, value);
    } else if (kind === "vars") {
      const equals = line.indexOf("=");
      if (equals < 1) {
        throw syntaxError(origin, `a line of [${group.name}:vars] is not name=value.`, "Write it as name=value.");
      }
      tree.setGroupVariable(group, line.slice(0, equals).trim(), value(line.slice(equals + 1).trim(), origin));
    } else {
      const name = /^([^:\]\s=]+)\s*(?:#.*)?$/.exec(line)?.[1];
      if (!name) {
        const cause = `a line of [${group.name}:children] is not a group's name.`;
        throw syntaxError(origin, cause, `Write one group on each line; hosts belong under [${group.name}].`);
      }
      const child = tree.groups.get(name);
      if (child) tree.addChild(group, child, origin);
      else awaitGroup(name, origin).parents.push([group, origin]);
    }
  }

  for (const [name, { origin, parents }] of awaited) {
    const section = parents[0] ? `[${parents[0][0].name}:children]` : `[${name}:vars]`;
    const cause = `${section} names the group ${name}, which is never defined.`;
    throw errorAt(origin, "group-undefined", cause, `Correct the name, or add a [${name}] section; it may be empty.`);
  }
}
