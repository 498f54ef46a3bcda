import { isAlias, isMap, isScalar, isSeq, type ParsedNode, type Scalar, type YAMLMap } from "yaml";
import type { Origin } from "../core/inventory.js";
import type { Problem } from "../core/problem.js";
import { jsonMapItem } from "./data.js";
import { syntaxError, warningAt } from "./errors.js";
import { type Item, listItem, mapItem, scalarItem, unsafeItem } from "./item.js";
import { checkLimit } from "./limits.js";
import type { Vault } from "./vault.js";
import { plainScalar } from "./yaml-scalar.js";
import { parseYaml, type Syntax, unquotedJinja } from "./yaml-syntax.js";

export interface YamlOptions {
  file: string;
  /** The text came out of Vault. */
  secret?: boolean;
  vault: Vault;
  warnings: Problem[];
}

const standardTag = "tag:yaml.org,2002:";

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Aliases and merge keys are resolved here: the library searches the whole document for each alias. */
class Converter {
  private readonly anchors = new Map<string, Item>();
  private aliased = 0;

  constructor(
    private readonly syntax: Syntax,
    private readonly json: boolean,
    private readonly options: YamlOptions,
  ) {}

  item(node: ParsedNode | null, origin: Origin, unsafe: boolean): Item {
    if (!node) return scalarItem(null, "", origin);
    if (isAlias(node)) {
      const target = this.anchors.get(node.source);
      if (!target) {
        const cause = "a value starts with *, but no anchor of that name is complete above it.";
        throw syntaxError(origin, cause, "Define the &anchor first, or put the value in quotes.");
      }
      this.aliased += target.size;
      checkLimit("aliasedValues", this.aliased, origin);
      return { ...target, origin };
    }
    const { tag } = node;
    if (tag && !tag.startsWith(standardTag) && !["!", "!unsafe", "!vault", "!vault-encrypted"].includes(tag)) {
      throw syntaxError(origin, "a value starts with !, but not with !vault or !unsafe.", "Put the value in quotes.");
    }
    const literal = unsafe || tag === "!unsafe";
    let item: Item;
    if (isMap(node)) item = this.map(node, origin, literal);
    else if (isSeq(node))
      item = listItem(
        node.items.map((part) => this.item(part, this.at(part), literal)),
        origin,
      );
    else item = this.scalar(node, origin, literal);
    if (tag === "!unsafe") item.unsafe = true;
    if (this.options.secret) item.secret = true;
    if (node.anchor) this.anchors.set(node.anchor, item);
    return item;
  }

  private at(node: ParsedNode): Origin {
    return this.syntax.originAt(node.range[0]);
  }

  private scalar({ source, tag, type, range }: Scalar.Parsed, origin: Origin, unsafe: boolean): Item {
    // The library ends a block with a newline even where the file has none; Ansible does not.
    const text = type?.startsWith("BLOCK") && range[1] === this.syntax.openEnd ? source.replace(/\n$/, "") : source;
    if (tag?.startsWith("!vault")) return this.options.vault.scalar(text, origin);
    const kind = tag?.startsWith(standardTag) ? tag.slice(standardTag.length) : undefined;
    const typed = kind ? kind !== "str" : type === "PLAIN";
    const value = !typed ? text : this.json ? JSON.parse(text) : plainScalar(text);
    return unsafe && typeof value === "string" ? unsafeItem(value, origin) : scalarItem(value, text, origin);
  }

  private map(node: YAMLMap.Parsed, origin: Origin, unsafe: boolean): Item {
    const merged: [string, Item][] = [];
    const own = new Map<string, Item>();
    for (const { key, value } of node.items) {
      const where = this.at(key);
      if (isMap(key)) throw unquotedJinja(where);
      const name = this.item(key, where, false).text;
      if (name === undefined) throw syntaxError(where, "a key is a list, not a name.", "Put the key in quotes.");
      const item = this.item(value, where, unsafe);
      if (isScalar(key) && key.type === "PLAIN" && name === "<<") {
        // Of several maps, the first wins.
        for (const source of (item.items ?? [item]).toReversed()) {
          if (!source.entries) throw syntaxError(where, "<< merges something that is not a map.", "Write <<: *anchor.");
          for (const entry of source.entries) merged.push(entry);
        }
        continue;
      }
      const earlier = own.get(name);
      if (earlier) {
        const cause = `it replaces the one on line ${earlier.origin.line}, as in Ansible.`;
        const what = `the key ${name} is repeated.`;
        this.options.warnings.push(warningAt(where, "duplicate-key", what, cause, "Join the two, or remove one."));
      }
      own.set(name, item);
    }
    if (this.json) return jsonMapItem(own, origin, this.options.vault);
    return mapItem(merged.length > 0 ? new Map([...merged, ...own]) : own, origin);
  }
}

/** Reads YAML or JSON as Ansible does. An entry's origin is the line of its key. */
export async function readYaml(text: string, options: YamlOptions): Promise<Item> {
  const syntax = parseYaml(text, options.file);
  await options.vault.prepareFor(text);
  const origin = syntax.originAt(syntax.root?.range[0] ?? 0);
  return new Converter(syntax, isJson(text), options).item(syntax.root, origin, false);
}
