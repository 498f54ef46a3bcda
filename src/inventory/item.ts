import type { Origin, Variable } from "../core/inventory.js";
import { checkLimit } from "./limits.js";

/** A value read from any format. It serves as a variable as it is, and aliases share it. */
export interface Item extends Variable {
  /** A map's entries in the order written, by their keys as typed. */
  entries?: Vars;
  /** A list's elements. */
  items?: Item[];
  /** What a listing shows in place of `value`: the same, with Vault scalars still encrypted. */
  listed?: unknown;
  /** How many values it holds when written out; a long text counts as several. */
  size: number;
  /** The levels of lists and maps in it. */
  height: number;
}

export type Vars = ReadonlyMap<string, Item>;

export const noVars: Vars = new Map();

export function scalarItem(value: unknown, text: string, origin: Origin): Item {
  return { value, text, origin, size: 1 + (text.length >> 5), height: 0 };
}

export function listedValue(item: Item): unknown {
  return item.listed ?? item.value;
}

function collection(parts: Iterable<Item>, origin: Origin, build: (pick: (item: Item) => unknown) => unknown): Item {
  const item: Item = { value: build((part) => part.value), origin, size: 1, height: 1 };
  let listedDiffers = false;
  for (const part of parts) {
    item.size += part.size;
    item.height = Math.max(item.height, part.height + 1);
    if (part.secret) item.secret = true;
    if (part.locked) item.locked ??= part.locked;
    if (part.listed) listedDiffers = true;
  }
  checkLimit("nesting", item.height, origin);
  if (listedDiffers) item.listed = build(listedValue);
  return item;
}

export function listItem(items: Item[], origin: Origin): Item {
  const item = collection(items, origin, (pick) => items.map(pick));
  item.items = items;
  return item;
}

export function mapItem(entries: Vars, origin: Origin): Item {
  // Object.fromEntries makes `__proto__` an ordinary key, which assignment would not.
  const item = collection(entries.values(), origin, (pick) =>
    Object.fromEntries(Array.from(entries, ([key, part]) => [key, pick(part)])),
  );
  item.entries = entries;
  return item;
}

/** Text that Jinja must leave alone. */
export function unsafeItem(text: string, origin: Origin): Item {
  return { ...scalarItem(text, text, origin), unsafe: true, listed: { __ansible_unsafe: text } };
}
