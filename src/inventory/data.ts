import type { Origin } from "../core/inventory.js";
import { type Item, listItem, mapItem, scalarItem, unsafeItem } from "./item.js";
import { checkLimit } from "./limits.js";
import type { Vault } from "./vault.js";

/** A map, unless it is the way JSON spells `!vault` or `!unsafe`. */
export function jsonMapItem(entries: Map<string, Item>, origin: Origin, vault: Vault): Item {
  const [sealed, unsafe] = [entries.get("__ansible_vault")?.text, entries.get("__ansible_unsafe")?.text];
  if (sealed !== undefined) return vault.scalar(sealed, origin);
  return unsafe === undefined ? mapItem(entries, origin) : unsafeItem(unsafe, origin);
}

/** Wraps data from a parser that keeps no line numbers. */
export function dataItem(data: unknown, origin: Origin, vault: Vault, depth = 0): Item {
  checkLimit("nesting", depth, origin);
  if (data instanceof Date) return scalarItem(data.toISOString(), data.toISOString(), origin);
  if (typeof data !== "object" || data === null) return scalarItem(data, String(data), origin);
  const inner = (part: unknown) => dataItem(part, origin, vault, depth + 1);
  if (Array.isArray(data)) return listItem(data.map(inner), origin);
  return jsonMapItem(new Map(Object.entries(data).map(([key, part]) => [key, inner(part)])), origin, vault);
}
