// INI files and `-e` give text where YAML gives types. This reads a value as the type that its schema asks for.

import { parseDocument } from "yaml";
import { asBoolean, isMap } from "../core/data.js";
import type { Item } from "../inventory/item.js";
import { Invalid } from "./findings.js";
import type { Schema } from "./schema/types.js";

export function mapValues<T, U>(map: Record<string, T>, change: (value: T, key: string) => U): Record<string, U> {
  return Object.fromEntries(Object.entries(map).map(([key, value]) => [key, change(value, key)]));
}

/** JSON or YAML. */
export function parseData(text: string): unknown {
  const document = parseDocument(text);
  const [error] = document.errors;
  if (error) throw new Invalid(`it is neither JSON nor YAML (${error.code.toLowerCase().replaceAll("_", " ")}).`);
  try {
    return document.toJS();
  } catch {
    throw new Invalid("it holds a YAML alias that cannot be expanded.");
  }
}

function parseFlow(text: string): unknown {
  const value = parseData(text);
  if (isMap(value) && Object.entries(value).some(([key, item]) => item === null && key.includes(":"))) {
    throw new Invalid(
      "a key and its value have run together. On an INI host line, quotes are removed before the value is read.",
      `Put a space after each colon, and single quotes around the whole value: '{"key": "value"}'`,
    );
  }
  return value;
}

function splitList(text: string): string[] {
  return text
    .split(/[,\n]/)
    .map((item) => item.trim())
    .filter(Boolean);
}

function asMap(value: unknown): unknown {
  if (!Array.isArray(value) || !value.every((item) => typeof item === "string" && item.includes("="))) return value;
  return Object.fromEntries(value.map((item: string) => item.split(/\s*=\s*(.*)/s, 2)));
}

export function coerce(value: unknown, schema: Schema): unknown {
  switch (schema.type) {
    case "string":
      return typeof value === "object" ? (value ?? "") : String(value);
    case "integer":
      return typeof value === "string" && /^\s*\d+\s*$/.test(value) ? Number(value) : value;
    case "boolean":
      return asBoolean(value) ?? value;
    case "array": {
      const list = typeof value === "string" ? fromText(value) : value;
      return [list ?? []].flat().map((item) => coerce(item, schema.items ?? {}));
    }
    case "object": {
      const map = asMap(typeof value === "string" ? fromText(value) : value);
      if (!isMap(map)) return value;
      const others = typeof schema.additionalProperties === "object" ? schema.additionalProperties : {};
      return mapValues(map, (item, key) => coerce(item, schema.properties?.[key] ?? others));
    }
    default:
      return value;
  }
}

/** A number inside a list or a map, where text is wanted, is as it was typed: a chart's `1.10`, or a password of `007`. */
export function withTypedParts(value: unknown, item: Item | undefined, schema: Schema): unknown {
  if (typeof value === "number") return (schema.type === "string" && item?.value === value && item.text) || value;
  if (Array.isArray(value)) return value.map((part, i) => withTypedParts(part, item?.items?.[i], schema.items ?? {}));
  if (!isMap(value) || schema.type !== "object") return value;
  const others = typeof schema.additionalProperties === "object" ? schema.additionalProperties : {};
  return mapValues(value, (part, key) =>
    withTypedParts(part, item?.entries?.get(key), schema.properties?.[key] ?? others),
  );
}

function fromText(text: string): unknown {
  return /^\s*[[{]/.test(text) ? parseFlow(text) : splitList(text);
}
