import fc from "fast-check";
import { expect, test } from "vitest";
import { assignAddresses } from "../../../src/providers/vagrant/addresses.js";
import { host, specOf } from "./helpers.js";

const around = { seed: "abcd0000", localAddresses: [] };
const at = (name, ...nodeIps) => host(name, { nodeIps });

test("addresses count up in a range that VirtualBox allows, in both families", () => {
  expect(assignAddresses(specOf(["cp1", "w1"], { ipFamily: "dual" }), [], around)).toEqual([
    { name: "cp1", ipv4: "192.168.56.10", ipv6: "fd6b:6265:abcd::10" },
    { name: "w1", ipv4: "192.168.56.11", ipv6: "fd6b:6265:abcd::11" },
  ]);
});

test("a network that the workstation is on already is passed over", () => {
  const [first] = assignAddresses(specOf(["cp1"]), [], { ...around, localAddresses: ["192.168.56.1", "::1"] });
  expect(first.ipv4).toBe("192.168.57.10");
});

test("hosts without an address join those that have one", () => {
  const spec = specOf(["cp1", at("w1", "192.168.77.10", "fd3b:1:2:3:0::10")], { ipFamily: "dual" });
  expect(assignAddresses(spec, [], around)[0]).toEqual({ name: "cp1", ipv4: "192.168.77.11", ipv6: "fd3b:1:2:3::11" });
});

test("machines keep distinct addresses while hosts come and go", () => {
  const inventories = fc.array(fc.shuffledSubarray(["a", "b", "c", "d", "e"]), { maxLength: 6 });
  const property = fc.property(inventories, (history) => {
    const held = new Map();
    for (const names of history) {
      for (const one of assignAddresses(specOf(names, { ipFamily: "v6" }), [...held.values()], around)) {
        expect(one).toEqual(held.get(one.name) ?? one);
        held.set(one.name, one);
      }
      expect(new Set([...held.values()].flatMap(({ ipv4, ipv6 }) => [ipv4, ipv6])).size).toBe(held.size * 2);
    }
  });
  fc.assert(property, { seed: 4 });
});

test.each([
  ["the workstation's address", specOf([at("cp1", "192.168.56.1")]), /workstation takes \.1/],
  ["the NAT address", specOf([at("cp1", "10.0.2.15")]), /NAT network/],
  ["an address in the pod range", specOf(["cp1"], { podCidrs: ["192.168.0.0/16"] }), /range 192\.168\.0\.0\/16/],
  ["another machine's address", specOf([at("cp1", "192.168.56.20")]), /the machine old has it/],
])("%s is refused", (_, spec, message) => {
  expect(() => assignAddresses(spec, [{ name: "old", ipv4: "192.168.56.20" }], around)).toThrow(message);
});
