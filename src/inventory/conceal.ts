import { redact } from "../core/redact.js";
import { type Item, listedValue, type Vars } from "./item.js";

const hidden = "[redacted]";
const loginPassword = /^ansible_(\w+_)?(pass|password|passphrase|private_key)$/;
const credential = /pass|pwd|secret|token|key|credential|auth/i;

function namesUsedBy(value: unknown): string[] {
  const templates = JSON.stringify(value)?.match(/\{\{.*?\}\}|\{%.*?%\}/g) ?? [];
  return templates.flatMap((template) => template.match(/[A-Za-z_]\w*/g) ?? []);
}

/** The variables that hold a login's password, and those that their Jinja takes it from. */
export function passwordNames(names: Iterable<string>, vars: Vars): Set<string> {
  const found = new Set([...names].filter((name) => loginPassword.test(name)));
  for (const name of found) {
    for (const used of namesUsedBy(vars.get(name)?.value)) if (vars.has(used)) found.add(used);
  }
  return found;
}

function conceal(name: string, item: Item, password: boolean): unknown {
  const sensitive = password || loginPassword.test(name) || (item.secret === true && credential.test(name));
  if (item.items) return item.items.map((part) => conceal("", part, sensitive));
  if (item.entries) {
    return Object.fromEntries(Array.from(item.entries, ([key, part]) => [key, conceal(key, part, sensitive)]));
  }
  if (item.listed && !item.unsafe) return item.listed; // still encrypted
  const { value } = item;
  const onlyReference = typeof value === "string" && !item.unsafe && /^\{\{\s*[\w.]+\s*\}\}$/.test(value);
  if (sensitive && value !== null && value !== "" && !onlyReference) return hidden;
  return item.secret && typeof value === "string" && redact(value) !== value ? redact(value) : listedValue(item);
}

/** A variable as a listing shows it. Hosts share most variables, so each is worked out once. */
export function concealer(): (name: string, item: Item, password: boolean) => unknown {
  const shown = new Map<Item, unknown>();
  return (name, item, password) => {
    if (password) return conceal(name, item, true);
    if (!shown.has(item)) shown.set(item, conceal(name, item, false));
    return shown.get(item);
  };
}
