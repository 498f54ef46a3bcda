import { describe, expect, test } from "vitest";
import { os } from "../../roles/host/os.js";
import { dnsPods, resolver } from "../../roles/host/resolver.js";
import { kubeletConfig, liveDriver } from "../../roles/kubernetes/kubelet.js";
import { node, ready } from "../../roles/kubernetes/node.js";
import { dnsAndProxy } from "../../roles/kubernetes/system-pods.js";
import { bridgeNetwork } from "../../roles/network/bridge.js";
import { clusterOf, hostOf, nodeOf, stepOf, verdict } from "../fixtures.js";
import { decide, printed } from "./decide.js";

const cluster = await clusterOf();
const w1 = hostOf(cluster, "w1");

describe("labels and taints", () => {
  const gpu = { key: "gpu", value: "yes", effect: "NoSchedule" };
  const managed = (text) => ({ "kubebed.io/managed-v1": text });
  const decided = (host, metadata, taints) =>
    decide(stepOf(node(host, cluster), "node.labels"), { nodes: [nodeOf(host, { metadata, spec: { taints } })] });

  test.each([
    ["are added", { labels: { zone: "a" }, taints: [gpu] }, {}, [], "label zone=a\ntaint gpu=yes:NoSchedule"],
    ["are corrected", { labels: { zone: "a" } }, { labels: { zone: "b" } }, [], "label zone=a"],
    [
      "go when they leave the inventory",
      {},
      { labels: { zone: "a" }, annotations: managed("zone gpu:NoSchedule") },
      [gpu],
      "label zone-\ntaint gpu:NoSchedule-",
    ],
    ["of other people stay", {}, { labels: { zone: "a" } }, [gpu], undefined],
    [
      "that are right need nothing",
      { labels: { zone: "" }, taints: [gpu] },
      { labels: { zone: "" }, annotations: managed("zone gpu:NoSchedule") },
      [gpu],
      undefined,
    ],
  ])("%s", (_, wanted, metadata, taints, diff) => {
    const decision = decided({ ...w1, ...wanted }, metadata, taints);
    expect(decision).toMatchObject(diff ? { kind: "change", diff, on: "cp1" } : { kind: "ok" });
  });

  test("a control plane is tainted exactly when it is no worker", () => {
    const key = "node-role.kubernetes.io/control-plane";
    const metadata = { labels: { [key]: "" } };
    expect(decided(cluster.lead, metadata, []).diff).toBe(`taint ${key}:NoSchedule`);
    const tainted = [{ key, effect: "NoSchedule" }];
    expect(decided({ ...cluster.lead, worker: true }, metadata, tainted).diff).toBe(`taint ${key}:NoSchedule-`);
  });
});

test.each([
  [[nodeOf(w1)], 100, "ok"],
  [[], 3, "wait"],
  [undefined, 100, "wait"],
  [[], 100, "change"],
])("registration, case %#: a kubelet is restarted only when its Node was deleted", (nodes, age, expected) => {
  expect(verdict(decide(stepOf(node(w1, cluster), "node.registered"), { nodes, age }))).toBe(expected);
});

test.each([
  [{}, "bridge", "ok"],
  [{ ready: "False", message: "container runtime network not ready" }, "bridge", "wait"],
  [{ ready: "False", message: "container runtime network not ready" }, "none", "warning no-cni"],
  [{ ready: "False", message: "PLEG is not healthy" }, "none", "wait"],
  [{ nodeInfo: { bootID: "before the reboot" } }, "bridge", "wait"],
  [{ nodeInfo: { kubeletVersion: "v1.32.3" } }, "bridge", "wait"],
  [{ spec: { unschedulable: true } }, "bridge", "warning node-cordoned"],
])("readiness of %j with cni %s: %s", (found, kind, expected) => {
  expect(verdict(decide(ready(w1, { ...cluster, cni: { kind } }, []), { nodes: [nodeOf(w1, found)] }))).toBe(expected);
});

test.each([
  ["systemd", "systemd", "systemd", "ok"],
  ["systemd", "systemd", null, "ok"],
  [null, "systemd", null, "wait"],
  ["cgroupfs", "systemd", null, "cgroup-mismatch"],
  ["cgroupfs", "cgroupfs", "cgroupfs", "cgroup-mismatch"],
  ["systemd", "systemd", "cgroupfs", "change"],
])("a systemd node with kubelet %s, runtime %s and pods %s: %s", (kubelet, runtime, pods, expected) => {
  const decided = (listening) =>
    verdict(decide(liveDriver(w1, cluster, []), { live: { kubelet, runtime, pods }, listening }));
  expect([decided(true), decided(false)]).toEqual([expected, "wait"]);
});

describe("the kubelet's config", () => {
  const right = "cgroupDriver: systemd\nlogging: {}\nresolvConf: /etc/kubebed/resolv.conf\n";
  const applied = { version: 1, settings: { maxPods: 50 } };

  test.each([
    ["is left alone with keys of kubeadm's", {}, { text: `${right}maxPods: 50\n` }, []],
    [
      "gets its driver back",
      {},
      { text: right.replace("systemd", "cgroupfs") },
      ["-cgroupDriver: cgroupfs", "+cgroupDriver: systemd"],
    ],
    ["gains a setting", { maxPods: 50 }, { text: right }, ["+maxPods: 50"]],
    ["loses one that left the inventory", {}, { text: `${right}maxPods: 50\n`, applied }, ["-maxPods: 50"]],
  ])("%s", (_, settings, found, edits) => {
    const { diff = "" } = decide(kubeletConfig({ ...w1, kubeletConfig: settings }, cluster, []), found);
    expect(diff.match(/^[-+]\w.*/gm) ?? []).toEqual(edits);
  });

  test("gets kubeadm's own value back for a setting that left the inventory", () => {
    const found = {
      text: `${right}clusterDNS:\n  - 169.254.20.10\n`,
      applied: { version: 1, settings: { clusterDNS: ["169.254.20.10"] } },
    };
    expect(decide(kubeletConfig(w1, cluster, []), found).diff).toContain("-  - 169.254.20.10\n+  - 10.96.0.10");
  });

  test("is not written over when it is not YAML", () => {
    expect(verdict(decide(kubeletConfig(w1, cluster, []), { text: "a: [" }))).toBe("kubelet-config-invalid");
  });
});

test.each([
  [[{}, {}, {}], undefined],
  [[undefined, undefined, undefined], undefined],
  [[{ code: 404 }, {}, { code: 404 }], "put back coredns and kube-proxy"],
  [[{ spec: { replicas: 0 } }, {}, {}], "put back coredns"],
])("add-ons found as %j: %s", (found, summary) => {
  expect(decide(dnsAndProxy(cluster), { found }).summary).toBe(summary);
});

test("add-ons whose first install was cut off are installed again, though their workloads exist", () => {
  const found = [{}, {}, {}];
  expect(decide(dnsAndProxy(cluster), { found, owed: true }).summary).toBe("install coredns and kube-proxy");
});

describe("the operating system", () => {
  const decided = (id, found, facts = {}) =>
    decide(
      stepOf(
        [os, resolver].flatMap((role) => role({ ...w1, facts: { ...w1.facts, ...facts } }, cluster)),
        `os.${id}`,
      ),
      found,
    );

  test.each([
    ["swap", { fstab: "#/swap.img none swap sw 0 0\n", masked: true }, {}, "ok"],
    ["swap", { fstab: "/swap.img\tnone\tswap\tsw\t0\t0\n", masked: true }, {}, "change"],
    ["swap", { devices: printed("Filename\n/dev/zram0 partition\n"), masked: true }, {}, "change"],
    ["swap", { devices: printed("Filename\n/dev/zram0 partition\n"), masked: false }, { container: true }, "ok"],
    ["modules", { absent: [], banned: [], saved: "overlay\nbr_netfilter\n" }, {}, "ok"],
    ["modules", { absent: printed("overlay"), banned: [] }, {}, "change"],
    ["modules", { absent: printed("overlay"), banned: [] }, { container: true }, "kernel-module"],
    ["modules", { absent: printed("!br_netfilter"), banned: [] }, {}, "kernel-module"],
    ["sysctl", { live: ["=0", "=1"], assignments: [] }, {}, "change"],
  ])("%s found as %j on %j: %s", (id, found, facts, expected) => {
    expect(verdict(decided(id, found, facts))).toBe(expected);
  });

  test("IPv6 forwarding is turned on only after the kernel is told to keep its router", () => {
    const host = { ...w1, facts: { ...w1.facts, kernelRouterInterfaces: ["eth0.5"] } };
    const step = stepOf(os(host, { ...cluster, ipFamily: "dual" }), "os.sysctl");
    const { script } = decide(step, { live: [], assignments: [] });
    expect(script.text).toMatch(/conf\/eth0\.5\/accept_ra'\n.*conf\/all\/forwarding'/s);
  });

  test.each([
    ["nameserver 192.0.2.53\n", undefined, "-> /etc/resolv.conf"],
    ["nameserver 127.0.0.53\n", "nameserver 192.0.2.53\n", "-> /run/systemd/resolve/resolv.conf"],
    ["nameserver ::1\nnameserver 192.0.2.53\n", undefined, "@@\n+nameserver 192.0.2.53"],
    ["nameserver 127.0.0.11\n", undefined, "+nameserver 192.0.2.12"],
    ["nameserver 10.96.0.10\n", undefined, "+nameserver 192.0.2.12"],
    ["nameserver 10.244.1.5\nnameserver 192.0.2.53\n", undefined, "@@\n+nameserver 192.0.2.53"],
    ["nameserver 127.0.0.53\n", "nameserver 10.96.0.10\nnameserver 192.0.2.53\n", "@@\n+nameserver 192.0.2.53"],
  ])("pods get no resolver that leads back to them from %j", (plain, resolved, words) => {
    expect(decided("resolver", { plain, resolved, link: "" }).diff).toContain(words);
  });

  test.each([
    ["nameserver 192.0.2.53\n", "ok"],
    ["nameserver 192.0.2.53\nnameserver 10.96.0.10\n", "change"],
    ["search kube-system.svc.cluster.local\nnameserver 10.96.0.10\n", "ok"],
  ])("a CoreDNS pod that began with %j: %s", (text, expected) => {
    expect(verdict(decide(dnsPods(w1, cluster), { sandboxes: printed(`abc\0${text}\0`) }))).toBe(expected);
  });
});

describe("the built-in network", () => {
  const nodes = cluster.hosts.map((host, i) => nodeOf(host, { spec: { podCIDRs: [`10.244.${i}.0/24`] } }));
  const [bridge, routes] = bridgeNetwork(w1, cluster);

  test.each([
    ["10.244.1.1/24", false],
    ["10.244.7.1/24", true],
  ])("a bridge at %s has its pods replaced: %s", (address, replaced) => {
    const decision = decide(bridge, { nodes, addresses: printed(`4: cni0 inet ${address} scope global`) });
    expect(decision.diff).toContain('"subnet": "10.244.1.0/24"');
    expect(decision.script.text.includes("ip link delete cni0")).toBe(replaced);
  });

  test("routes go to every other node, and that of a node that left goes", () => {
    const { script } = decide(routes, { nodes, live: ["10.244.9.0/24 via 192.0.2.99"] });
    expect(
      script.text
        .replaceAll("'", "")
        .match(/^ip route \w+ \S+( via \S+)?/gm)
        .slice(-3),
    ).toEqual([
      "ip route delete 10.244.9.0/24 via 192.0.2.99",
      "ip route replace 10.244.0.0/24 via 192.0.2.11",
      "ip route replace 10.244.2.0/24 via 192.0.2.13",
    ]);
  });

  test("routes are left alone while the API does not answer", () => {
    expect(decide(routes, { nodes: undefined, live: ["10.244.0.0/24 via 192.0.2.11"] }).kind).toBe("wait");
  });
});
