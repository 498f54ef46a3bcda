import type { Inventory, InventoryHost, Variable } from "../core/inventory.js";
import { KubebedError } from "../core/problem.js";

export interface Resolved {
  value: unknown;
  text?: string | undefined;
  secret: boolean;
}

export class Resolver {
  readonly secrets: string[] = [];
  readonly #plain = new Map<Variable, Resolved>();

  constructor(_inventory: Inventory) {}

  resolve(host: InventoryHost, name: string, password = false): Resolved {
    const variable = host.vars.get(name);
    if (!variable) return { value: undefined, secret: false };
    if (variable.locked) throw new KubebedError("input", variable.locked);
    const resolved = this.#plain.get(variable) ?? { ...variable, secret: variable.secret ?? false };
    if (!this.#plain.has(variable) && (password || resolved.secret))
      this.secrets.push(variable.text ?? String(variable.value));
    this.#plain.set(variable, resolved);
    return resolved;
  }
}
