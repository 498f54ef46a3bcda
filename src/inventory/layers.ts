import type { Item, Vars } from "./item.js";

const valueCounts = new WeakMap<Vars, number>();

/** Maps laid over one another, the last on top. Nothing is copied, so shared variables cost nothing for each host. */
export class Layers implements Vars {
  private readonly layers: Vars[];

  constructor(layers: Vars[]) {
    this.layers = layers.filter(({ size }) => size > 0);
  }

  get(name: string): Item | undefined {
    return this.layers.findLast((layer) => layer.has(name))?.get(name);
  }

  has(name: string): boolean {
    return this.get(name) !== undefined;
  }

  get size(): number {
    return this.merged().size;
  }

  forEach(visit: (item: Item, name: string, vars: Vars) => void): void {
    for (const [name, item] of this) visit(item, name, this);
  }

  entries() {
    return this.merged().entries();
  }

  keys() {
    return this.merged().keys();
  }

  values() {
    return this.merged().values();
  }

  [Symbol.iterator]() {
    return this.entries();
  }

  /** How many values the layers hold, overridden ones included. */
  valueCount(): number {
    return this.layers.reduce((total, layer) => {
      const count = valueCounts.get(layer) ?? [...layer.values()].reduce((sum, { size }) => sum + size, 0);
      valueCounts.set(layer, count);
      return total + count;
    }, 0);
  }

  private merged(): Vars {
    const merged = new Map<string, Item>();
    for (const layer of this.layers) {
      for (const [name, item] of layer) {
        merged.delete(name); // so that the order stays weakest first
        merged.set(name, item);
      }
    }
    return merged;
  }
}
