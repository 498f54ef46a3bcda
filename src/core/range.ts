// Address ranges in CIDR form, of either family.
import ipaddr from "ipaddr.js";

export const prefixOf = (range: string): number => ipaddr.parseCIDR(range)[1];

export function contains(range: string, address: string): boolean {
  const [point, network] = [ipaddr.parse(address), ipaddr.parseCIDR(range)];
  return point.kind() === network[0].kind() && point.match(network);
}

export function overlaps(a: string, b: string): boolean {
  return contains(a, b.replace(/\/.*/, "")) || contains(b, a.replace(/\/.*/, ""));
}
