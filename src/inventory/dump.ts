import type { Problem } from "../core/problem.js";
import { concealer, passwordNames } from "./conceal.js";
import type { Item } from "./item.js";
import { checkLimit } from "./limits.js";
import { type LoadOptions, load } from "./load.js";
import { matchHosts } from "./pattern.js";
import type { Group } from "./tree.js";

export interface DumpOptions extends LoadOptions {
  limit?: string;
}

/** Names that Ansible sets itself, and leaves out of a listing even where an inventory sets them. */
const reserved =
  /^(groups|group_names|hostvars|inventory_(dir|file|hostname(_short)?)|playbook_dir|play_hosts|role_(names?|path|uuid)|ansible_(facts|forks|limit|verbosity|version))$/;

async function loadSelected(options: DumpOptions) {
  const { inventory, tree } = await load(options);
  const matched = options.limit === undefined ? undefined : await matchHosts(inventory, options.limit, options.cwd);
  const selected = new Set(matched?.names ?? inventory.hosts.keys());
  // Ansible shows the hosts of `all` under their other groups only.
  const hostsOf = (group: Group) =>
    group === tree.all ? [] : Array.from(group.hosts, ({ name }) => name).filter((name) => selected.has(name));
  return { inventory, tree, selected, hostsOf, warnings: [...inventory.warnings, ...(matched?.warnings ?? [])] };
}

function sortedObject(entries: [string, unknown][]): object {
  return Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** The document of `ansible-inventory --list`, without passwords. */
export async function listInventory(options: DumpOptions): Promise<{ list: object; warnings: Problem[] }> {
  const { inventory, tree, selected, hostsOf, warnings } = await loadSelected(options);
  const hosts = [...inventory.hosts.values()].filter(({ name }) => selected.has(name));
  checkLimit(
    "listedValues",
    hosts.reduce((sum, { vars }) => sum + vars.valueCount(), 0),
    tree.all.origin,
  );

  const show = concealer();
  const hostvars: [string, object][] = [];
  for (const host of hosts) {
    const vars: [string, Item][] = [...host.vars].filter(([name]) => !reserved.test(name));
    const passwords = passwordNames(
      vars.map(([name]) => name),
      host.vars,
    );
    const shown = vars.map(([name, item]): [string, unknown] => [name, show(name, item, passwords.has(name))]);
    if (shown.length > 0) hostvars.push([host.name, sortedObject(shown)]);
  }

  const entries: [string, object][] = [];
  for (const group of tree.groups.values()) {
    const lists = { children: Array.from(group.children.keys(), ({ name }) => name), hosts: hostsOf(group) };
    const filled = Object.entries(lists).filter(([, names]) => names.length > 0);
    if (filled.length > 0) entries.push([group.name, Object.fromEntries(filled)]);
  }
  entries.push(["_meta", { hostvars: sortedObject(hostvars), profile: "inventory_legacy" }]);
  return { list: sortedObject(entries), warnings };
}

/** The text of `ansible-inventory --graph`, with no newline at its end. */
export async function graphInventory(options: DumpOptions): Promise<{ text: string; warnings: Problem[] }> {
  const { tree, hostsOf, warnings } = await loadSelected(options);
  // A group is drawn once under each of its parents, so the drawing can be far larger than the inventory.
  const sizes = new Map<Group, number>();
  const sizeOf = (group: Group): number => {
    const size =
      sizes.get(group) ??
      [...group.children.keys()].reduce((sum, child) => sum + sizeOf(child), 1 + hostsOf(group).length);
    sizes.set(group, size);
    return size;
  };
  checkLimit("graphLines", sizeOf(tree.all), tree.all.origin);

  const lines: string[] = [];
  const line = (text: string, depth: number) => lines.push(depth === 0 ? text : `${"  |".repeat(depth)}--${text}`);
  const draw = (group: Group, depth: number) => {
    line(`@${group.name}:`, depth);
    for (const child of group.children.keys()) draw(child, depth + 1);
    for (const name of hostsOf(group)) line(name, depth + 1);
  };
  draw(tree.all, 0);
  return { text: lines.join("\n"), warnings };
}
