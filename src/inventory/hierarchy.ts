import { errorAt, warningAt } from "./errors.js";
import { checkLimit } from "./limits.js";
import type { Group, Host, Tree } from "./tree.js";

/** What follows from the groups' children. */
export interface Hierarchy {
  /** Each group's hosts, those of its descendants included, in Ansible's order. */
  members: Map<Group, Host[]>;
  /** Each host's groups, `all` first and the strongest last. */
  groupsOf: Map<Host, Group[]>;
}

/** Parents before their children. */
function topologicalOrder(tree: Tree): Group[] {
  const finished = new Set<Group>();
  const visit = (group: Group, path: Group[]) => {
    for (const [child, origin] of group.children) {
      if (finished.has(child)) continue;
      if (path.includes(child)) {
        const loop = [...path.slice(path.indexOf(child)), child].map(({ name }) => name).join(" > ");
        throw errorAt(origin, "group-cycle", `the groups form a cycle: ${loop}.`, "Remove one of these children.");
      }
      checkLimit("nesting", path.length, origin);
      visit(child, [...path, child]);
    }
    finished.add(group);
  };
  for (const group of tree.groups.values()) if (!finished.has(group)) visit(group, [group]);
  return [...finished].reverse();
}

function byPrecedence(tree: Tree): Group[] {
  const depths = new Map<Group, number>();
  const depth = (group: Group) => depths.get(group) ?? 0;
  for (const group of topologicalOrder(tree)) {
    for (const [child, origin] of group.children) {
      depths.set(child, Math.max(depth(child), depth(group) + 1));
      checkLimit("nesting", depth(child), origin);
    }
  }
  return [...tree.groups.values()].sort(
    (a, b) => depth(a) - depth(b) || a.priority - b.priority || (a.name < b.name ? -1 : 1),
  );
}

/** Puts groups with no parent under `all`, and exactly the hosts with no other group in `ungrouped`. */
function adoptOrphans({ groups, hosts, all, ungrouped }: Tree): void {
  const children = new Set<Group>([all]);
  const grouped = new Set<Host>();
  for (const group of groups.values()) {
    for (const child of group.children.keys()) children.add(child);
    if (group !== all && group !== ungrouped) for (const host of group.hosts) grouped.add(host);
  }
  for (const group of groups.values()) if (!children.has(group)) all.children.set(group, group.origin);
  for (const host of hosts.values()) {
    if (grouped.has(host)) ungrouped.hosts.delete(host);
    else ungrouped.hosts.add(host);
  }
}

function warnOfNamesakes(tree: Tree, members: Map<Group, Host[]>): void {
  for (const [{ name }, hosts] of members) {
    const host = tree.hosts.get(name);
    if (!host || hosts.every((member) => member === host)) continue;
    const cause = "as in Ansible, the variables written beside that host go to the whole group.";
    const what = `${name} is the name of both a host and a group.`;
    tree.warnings.push(warningAt(host.origin, "host-named-like-group", what, cause, "Rename one of them."));
  }
}

export function resolveHierarchy(tree: Tree): Hierarchy {
  adoptOrphans(tree);
  const members = new Map<Group, Host[]>();
  const groupsOf = new Map<Host, Group[]>(Array.from(tree.hosts.values(), (host) => [host, []]));
  let memberships = 0;
  for (const group of byPrecedence(tree)) {
    const hosts: Host[] = [];
    // A Set's iterator also visits what is added meanwhile, which makes this breadth-first.
    const descendants = new Set([group]);
    for (const descendant of descendants) {
      memberships += descendant.hosts.size + descendant.children.size;
      checkLimit("memberships", memberships, group.origin);
      for (const child of descendant.children.keys()) descendants.add(child);
      for (const host of descendant.hosts) {
        const groups = groupsOf.get(host) ?? [];
        if (groups.at(-1) === group) continue;
        groups.push(group);
        hosts.push(host);
      }
    }
    members.set(group, hosts);
  }
  warnOfNamesakes(tree, members);
  return { members, groupsOf };
}
