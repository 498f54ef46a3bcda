import type { Origin } from "../core/inventory.js";
import { type Item, listItem, mapItem, scalarItem } from "./item.js";
import { checkLimit } from "./limits.js";

const digits = String.raw`\d+(?:_\d+)*`;
const exponent = `e[+-]?${digits}`;
const float = String.raw`(?:${digits}\.(?:${digits})?|\.${digits})(?:${exponent})?|${digits}${exponent}`;
const integer = String.raw`0x(?:_?[\da-f])+|0o(?:_?[0-7])+|0b(?:_?[01])+|[1-9]\d*(?:_\d+)*|0+(?:_0+)*`;

const tokens = {
  number: new RegExp(String.raw`([+-]?)[ \t]*(?:(${float})|(${integer}))`, "iy"),
  string: /(u|r?b?|br)('''|"""|'|")((?:\\.|[^\\])*?)\2/iy,
  constant: /True|False|None/y,
  blank: /[ \t]*(?:#.*)?/y,
};

const escapes = new Map(Object.entries({ a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" }));

/** Python's backslash escapes. An unknown one keeps its backslash. */
export function unescapePython(text: string): string {
  const known = /\\(x[\da-fA-F]{2}|u[\da-fA-F]{4}|U00(?:0[\da-fA-F]|10)[\da-fA-F]{4}|[0-7]{1,3}|[\\'"abfnrtv])/g;
  return text.replace(known, (_, code: string) => {
    if (/^\d/.test(code)) return String.fromCodePoint(Number.parseInt(code, 8));
    return code.length > 1 ? String.fromCodePoint(Number.parseInt(code.slice(1), 16)) : (escapes.get(code) ?? code);
  });
}

/** Each method gives undefined where the text is no Python literal. */
class Parser {
  private position = 0;

  constructor(
    private readonly text: string,
    private readonly origin: Origin,
  ) {}

  whole(): Item | undefined {
    return this.tuple("", 0);
  }

  private take(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.position;
    const match = pattern.exec(this.text);
    if (match) this.position = pattern.lastIndex;
    return match;
  }

  /** Passes `character` if it comes next; the empty string stands for the end. */
  private skip(character: string): boolean {
    this.take(tokens.blank);
    if (this.text.charAt(this.position) !== character) return false;
    this.position += character.length;
    return true;
  }

  /** Elements with commas between them, up to `closer`. */
  private sequence<T>(closer: string, element: () => T | undefined): { parts: T[]; comma: boolean } | undefined {
    const parts: T[] = [];
    let comma = false;
    while (!this.skip(closer)) {
      const part = parts.length === 0 || comma ? element() : undefined;
      if (part === undefined) return undefined;
      parts.push(part);
      comma = this.skip(",");
    }
    return { parts, comma };
  }

  private tuple(closer: string, depth: number): Item | undefined {
    const found = this.sequence(closer, () => this.value(depth));
    if (!found || (closer === "" && found.parts.length === 0)) return undefined;
    return found.parts.length === 1 && !found.comma ? found.parts[0] : listItem(found.parts, this.origin);
  }

  private dictOrSet(depth: number): Item | undefined {
    const pairs = this.sequence("}", (): [Item, Item?] | undefined => {
      const key = this.value(depth);
      if (!key || key.height > 0) return undefined;
      if (!this.skip(":")) return [key];
      const value = this.value(depth);
      return value && [key, value];
    })?.parts;
    if (!pairs) return undefined;
    const entries = pairs.flatMap(([key, value]) => (value ? [[String(key.value), value] as const] : []));
    if (entries.length === pairs.length) return mapItem(new Map(entries), this.origin);
    if (entries.length > 0) return undefined;
    return listItem([...new Map(pairs.map(([key]) => [key.value, key])).values()], this.origin);
  }

  private value(depth: number): Item | undefined {
    checkLimit("nesting", depth, this.origin);
    if (this.skip("(")) return this.tuple(")", depth + 1);
    if (this.skip("{")) return this.dictOrSet(depth + 1);
    if (this.skip("[")) {
      const parts = this.sequence("]", () => this.value(depth + 1))?.parts;
      return parts && listItem(parts, this.origin);
    }
    const constant = this.take(tokens.constant)?.[0];
    if (constant) return scalarItem(constant === "None" ? null : constant === "True", constant, this.origin);
    return this.number() ?? this.string();
  }

  private number(): Item | undefined {
    const [text, sign, float, integer] = this.take(tokens.number) ?? [];
    if (!text) return undefined;
    const size = Number((float ?? integer ?? "").replaceAll("_", ""));
    const exact = float ? Number.isFinite(size) : Number.isSafeInteger(size);
    return scalarItem(exact ? (sign === "-" ? 0 - size : size) : text, text, this.origin);
  }

  /** Python joins strings that stand side by side. */
  private string(): Item | undefined {
    let text: string | undefined;
    for (let match = this.take(tokens.string); match; match = this.take(tokens.string)) {
      const [, prefix = "", , body = ""] = match;
      const raw = /r/i.test(prefix);
      // As in "C:\Users", which is a syntax error to Python.
      if (!raw && /\\(x(?![\da-fA-F]{2})|u(?![\da-fA-F]{4})|U(?!00)|N)/.test(body.replaceAll("\\\\", "")))
        return undefined;
      text = (text ?? "") + (raw ? body : unescapePython(body));
      this.take(tokens.blank);
    }
    return text === undefined ? undefined : scalarItem(text, text, this.origin);
  }
}

/** Types an INI value as Ansible does: what Python's `literal_eval` accepts is that value, and the rest is text. */
export function iniValue(text: string, origin: Origin): Item {
  return new Parser(text, origin).whole() ?? scalarItem(text, text, origin);
}
