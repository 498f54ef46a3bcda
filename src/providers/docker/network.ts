// A cluster's own network on the engine, with a fixed address for each host.

import { contains, familyOf, normalAddress, nthAddress, overlaps } from "../../core/net.js";
import { KubebedError } from "../../core/problem.js";
import type { ClusterSpec, HostSpec } from "../../core/spec.js";
import { ownLinks } from "../../workstation/links.js";
import { differs, type EngineHost, labelFlags, type Site } from "./hosts.js";

export const networkName = ({ id }: Site): string => `kubebed-${id}`;

export interface Taken {
  range: string;
  by: string;
}

interface Network {
  Name?: string;
  name?: string;
  IPAM?: { Config?: { Subnet: string }[] | null };
  subnets?: { subnet: string }[];
}

const subnetOf = (address: string): string => {
  const prefix = familyOf(address) === 4 ? 24 : 64;
  return `${nthAddress(`${address}/${prefix}`, 0)}/${prefix}`;
};

function refusal(host: HostSpec, address: string, cause: string, next: string): KubebedError {
  const what = `Cannot give ${host.name} the node_ip ${address}.`;
  return new KubebedError("input", { code: "engine-node-ip", host: host.name, what, cause, next });
}

/** One subnet for each family: that of the hosts that exist, or of a `node_ip`, or else a free one. */
export function chooseSubnets(spec: ClusterSpec, hosts: EngineHost[], taken: Taken[]): string[] {
  const present = hosts[0]?.addresses.map(subnetOf);
  if (present?.length === 1 && spec.ipFamily !== "v4") throw differs("ip_family", "v4", spec.ipFamily);
  const used = [...taken, ...[...spec.podCidrs, ...spec.serviceCidrs].map((range) => ({ range, by: "the cluster" }))];
  const userOf = (subnet: string): Taken | undefined => used.find(({ range }) => overlaps(range, subnet));
  const asked = spec.hosts.flatMap(({ nodeIps }) => nodeIps.map(subnetOf));
  const choose = (family: 4 | 6): string => {
    const usual = Array.from({ length: 256 }, (_, n) =>
      subnetOf(family === 4 ? `10.215.${n}.0` : `fd00:215:${n.toString(16)}::`),
    );
    const subnet = asked.find((one) => familyOf(one) === family) ?? usual.find((one) => !userOf(one)) ?? usual[0] ?? "";
    const user = userOf(subnet);
    if (!user) return subnet;
    throw new KubebedError("blocked", {
      code: "subnet-in-use",
      what: `Cannot give the hosts the network ${subnet}.`,
      cause: `${user.by} has ${user.range}.`,
      next: "Set node_ip to addresses in a range that nothing uses.",
    });
  };
  return present ?? (spec.ipFamily === "v4" ? [choose(4)] : [choose(4), choose(6)]);
}

/** The addresses of each host of the inventory, by name. */
export function placeHosts(spec: ClusterSpec, hosts: EngineHost[], subnets: string[]): Map<string, string[]> {
  const placed = new Map(hosts.map(({ name, addresses }) => [name, addresses]));
  const asked = spec.hosts.flatMap(({ nodeIps }) => nodeIps.map(normalAddress));
  for (const host of spec.hosts) {
    const wanted = host.nodeIps.map(normalAddress);
    const own = placed.get(host.name);
    for (const address of wanted.filter((one) => !own?.includes(one))) {
      const holder = [...placed].find(([, theirs]) => theirs.includes(address))?.[0];
      const subnet = subnets.find((one) => contains(one, address));
      const isSpecial = subnet && [0, 1, 255].some((n) => nthAddress(subnet, n) === address);
      if (own) throw refusal(host, address, `it was created with ${own.join(" and ")}.`, "Remove node_ip.");
      if (holder) throw refusal(host, address, `${holder} has it.`, "Choose another address.");
      if (!subnet || isSpecial) {
        const cause = `the hosts share ${subnets.join(" and ")}, whose first address is the engine's.`;
        throw refusal(host, address, cause, "Remove node_ip, or choose another address there.");
      }
    }
    if (own) continue;
    const used = [...asked, ...[...placed.values()].flat()];
    const places = Array.from({ length: 245 }, (_, n) => subnets.map((subnet) => nthAddress(subnet, n + 10)));
    const free = places.find((addresses) => !addresses.some((address) => used.includes(address)));
    if (!free) throw refusal(host, "it needs", "the network holds 245 hosts.", "Use fewer hosts.");
    placed.set(
      host.name,
      free.map((address) => wanted.find((one) => familyOf(one) === familyOf(address)) ?? address),
    );
  }
  return placed;
}

/** The ranges of the engine's other networks, and of this computer's own. */
export async function takenRanges(site: Site): Promise<{ taken: Taken[]; own: string[] }> {
  const { engine } = site;
  const all = (await engine.inspect<Network>("network", await engine.list("network"))).flatMap((network) => {
    const ranges = network.subnets?.map(({ subnet }) => subnet) ?? network.IPAM?.Config?.map(({ Subnet }) => Subnet);
    return (ranges ?? []).map((range) => ({ range, name: network.Name ?? network.name }));
  });
  const own = all.filter(({ name }) => name === networkName(site)).map(({ range }) => range);
  const links = ownLinks().map(({ name, range }) => ({ range, by: `this computer's ${name}` }));
  const taken = [...all.map(({ range, name }) => ({ range, by: `${engine.name}'s network ${name}` })), ...links];
  return { own, taken: taken.filter(({ range }) => !own.some((subnet) => overlaps(subnet, range))) };
}

/** `own` are the subnets that it has now. */
export async function createNetwork(site: Site, subnets: string[], own: string[]): Promise<void> {
  const { engine } = site;
  if (own.toSorted().join() === subnets.toSorted().join()) return;
  if (own.length > 0) await engine.must("remove an unused network", ["network", "rm", networkName(site)]);
  const flags = [...subnets.flatMap((subnet) => ["--subnet", subnet]), ...(subnets.length > 1 ? ["--ipv6"] : [])];
  await engine.must("create the hosts' network", [
    "network",
    "create",
    ...flags,
    ...labelFlags(site),
    networkName(site),
  ]);
}
