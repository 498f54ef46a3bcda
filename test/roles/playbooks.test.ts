import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { migratePlaybook, rollBack } from "../../roles/playbooks/migrate.js";
import { removePlaybook } from "../../roles/playbooks/remove.js";
import { resetPlaybook } from "../../roles/playbooks/reset.js";
import { upPlaybook } from "../../roles/playbooks/up.js";
import { upgradePlaybook } from "../../roles/playbooks/upgrade.js";
import { facts } from "../../src/cluster/facts.js";
import { doctorScript } from "../../src/doctor/probe.js";
import { link } from "../../src/engine/graph.js";
import { clusterScript, hostScripts } from "../../src/run/log-scripts.js";
import { clusterOf, hostOf, memberState, nodeOf, oneControlPlane, threeControlPlanes } from "../fixtures.js";

const eraseOrder = { version: 1, hosts: {} };
const up = (cluster, verify = true) =>
  upPlaybook(cluster, { verify, eraseOrder, beforeJoin: () => [], afterJoin: () => [] });

const reset = (cluster) => resetPlaybook(cluster, eraseOrder);

const remove = (name) => (cluster) =>
  removePlaybook(
    hostOf(cluster, name) ?? { name, nodeName: name, nodeIps: [], controlPlane: name.startsWith("cp") },
    cluster,
    eraseOrder,
  );

function migrate(cluster) {
  const due = cluster.hosts.filter(({ name }) => cluster.selected.includes(name));
  return migratePlaybook(
    cluster,
    "cgroupfs",
    due,
    cluster.hosts.map((host) => nodeOf(host)),
  );
}

const layouts = [
  ["[controlplane]\ncp1\n", ["cp1"], []],
  [oneControlPlane, ["cp1", "w1", "w2"], ["w1"]],
  [threeControlPlanes, ["cp1", "cp2", "cp3", "w1"], ["w1", "cp2", "cp1"]],
];
const settings = [
  ...["bridge", "flannel", "calico", "antrea", "none", "https://example.test/cni.yaml"].map((cni) => `cni=${cni}`),
  ...["distro", "existing"].map((source) => `containerd_source=${source}`),
  "ip_family=v6",
  "ip_family=dual\nkube_proxy_mode=ipvs\nhttp_proxy=http://proxy.test:3128",
  "kube_proxy_mode=none\nkubernetes_version=1.30.3",
];
const upgrading = { built: "kubernetes_version=1.32.3", purpose: { upgrading: true } };

/** A title, a playbook and the options of its cluster. */
const cases = layouts.flatMap(([hosts, all, singles]) =>
  [
    ...settings.flatMap((vars) => [
      ["up", up, { vars }],
      ["up --fresh", up, { vars, built: vars, erasing: all }],
      ...singles.slice(0, 2).map((name) => ["up", up, { vars, built: vars, limit: [name] }]),
    ]),
    ["up --no-verify", (cluster) => up(cluster, false), {}],
    ["reset", reset, { built: "", erasing: all }],
    ["upgrade", upgradePlaybook, upgrading],
    ["migrate", migrate, { built: "" }],
    ["a roll-back", (cluster) => new Map([["cp1", rollBack(cluster.lead, cluster)]]), { built: "" }],
    ...singles.flatMap((name) => [
      ["up", up, { built: "", limit: [name], absent: all.slice(-1).filter((last) => last !== name) }],
      ["up --fresh", up, { built: "", limit: [name], erasing: [name] }],
      ["reset", reset, { built: "", limit: [name], erasing: [name] }],
      ["upgrade", upgradePlaybook, { ...upgrading, limit: [name] }],
      ["migrate", migrate, { built: "", limit: [name] }],
      ["remove", remove(name), { built: "", erasing: [name] }],
      ["remove", remove(name), { built: "", absent: [name] }],
    ]),
  ].map(([title, playbook, options]) => [
    `${title} on ${all} with ${JSON.stringify(options)}`,
    playbook,
    { hosts, ...options },
  ]),
);

test.each(cases)("%s links, and probes only hosts of the run", async (_, playbook, options) => {
  const cluster = await clusterOf(options);
  const nodes = link(playbook(cluster));
  expect(nodes.length).toBeGreaterThan(0);
  const asked = nodes.flatMap(({ host, step }) => Object.values(step.probes).map((probe) => probe.host ?? host));
  expect(cluster.hosts.map(({ name }) => name)).toEqual(expect.arrayContaining([...new Set(asked)]));
});

describe("in up", () => {
  async function waitedFor(options, host, id) {
    const all = new Set(link(up(await clusterOf(options))).filter((node) => node.host === host && node.step.id === id));
    for (const node of all) for (const earlier of node.waitsFor) all.add(earlier);
    return [...all].map((node) => `${node.host} ${node.step.id}`);
  }

  test.each([
    ["cp1", "kubeadm.init", ["cp1 packages", "cp1 download.kubelet", "cp1 containerd.cri", "cp1 os.sysctl"]],
    [
      "w1",
      "kubeadm.join",
      ["cp1 kubeadm.init", "w1 containerd.images", "w1 download.cni-plugins", "w1 kubelet.enabled", "w1 os.api-name"],
    ],
    ["cp2", "kubeadm.join", ["cp1 api.ready", "cp2 etcd.stale-member"]],
    ["w1", "network.bridge", ["cp1 network.listened"]],
    ["cp1", "network.bridge", ["cp1 dns.spread"]],
    ["cp1", "proof.pods", ["w1 network.bridge", "cp3 network.bridge"]],
    ["w1", "proof.pod", ["w1 node.ready", "w1 network.routes", "cp1 proof.pods"]],
    ["w1", "proof.traffic", ["cp1 kubeadm.addons", "cp2 node.ready", "cp3 network.routes"]],
  ])("%s starts %s only after %j", async (host, id, earlier) => {
    expect(await waitedFor({ hosts: threeControlPlanes }, host, id)).toEqual(expect.arrayContaining(earlier));
  });

  test("a worker joins a cluster that stands only once its API answers", async () => {
    expect(await waitedFor({ built: "" }, "w1", "kubeadm.join")).toContain("cp1 api.ready");
  });

  test.each([
    ["machines of their own", {}, []],
    ["containers on two CPUs", { container: true, bootId: "one" }, ["w2"]],
    ["containers on eight", { container: true, bootId: "one", cpus: 8 }, []],
    ["containers on several machines", { container: true }, []],
  ])("of %s, with %j, %j install after the control plane", async (_, own, late) => {
    const facts = { cp1: own, w1: own, w2: own };
    for (const host of ["w1", "w2"])
      for (const id of ["packages", "download.kubelet"])
        expect((await waitedFor({ facts }, host, id)).includes("cp1 containerd.images")).toBe(late.includes(host));
  });

  test.each([
    ["machines of their own", {}, []],
    ["containers on two CPUs", { container: true, bootId: "one" }, ["w1", "w2"]],
    ["containers on four", { container: true, bootId: "one", cpus: 4 }, ["w2"]],
  ])("of %s, with %j, %j are erased while the control plane starts", async (_, own, late) => {
    const options = { built: "", erasing: ["cp1", "w1", "w2"], facts: { cp1: own, w1: own, w2: own } };
    const init = await waitedFor(options, "cp1", "kubeadm.init");
    expect(init).toContain("cp1 network.open");
    for (const host of ["w1", "w2"]) {
      expect((await waitedFor(options, host, "erase.node")).includes("cp1 erase.node")).toBe(late.includes(host));
      expect(init).not.toContain(`${host} erase.node`);
    }
  });

  test("no control plane of the old cluster is left when the new one starts", async () => {
    const options = { hosts: threeControlPlanes, built: "", erasing: ["cp1", "cp2", "cp3", "w1"] };
    expect(await waitedFor(options, "cp1", "kubeadm.init")).toEqual(
      expect.arrayContaining(["cp2 erase.node", "cp3 erase.node"]),
    );
  });

  test.each([
    [{}, false],
    [{ built: "" }, true],
    [{ vars: "cni=none" }, true],
  ])("with %j, the test pods wait for all else: %s", async (options, waits) => {
    expect((await waitedFor(options, "cp1", "proof.pods")).includes("w1 node.ready")).toBe(waits);
  });

  test("a worker pulls its images after the control plane's, while that one starts", async () => {
    const earlier = await waitedFor({}, "w1", "containerd.images");
    expect(earlier).toContain("cp1 containerd.images");
    expect(earlier).not.toContain("cp1 kubeadm.init");
  });

  test("no host is erased before every host has the order", async () => {
    const earlier = await waitedFor({ built: "", erasing: ["cp1", "w1", "w2"] }, "w1", "erase.node");
    expect(earlier).toEqual(expect.arrayContaining(["cp1 erase.order", "w2 erase.order"]));
  });

  test("--limit leaves another worker alone but for its routes", async () => {
    const lanes = up(await clusterOf({ built: "", limit: ["w1"] }));
    expect(lanes.get("w2").map(({ id }) => id)).toEqual(["network.routes"]);
  });
});

/** Findings, by probe name, that lead steps to the changes that a bare host does not. */
function drifted(host, cluster) {
  const pods = cluster.hosts.map((_, i) => ({
    metadata: { name: `kubebed-proof-${cluster.runId}-${i}`, uid: "a-b", ownerReferences: [{ kind: "Job" }] },
    spec: {},
    status: { phase: "Running", podIPs: [{ ip: "10.244.0.2" }] },
  }));
  return {
    nodes: cluster.hosts.map((one, i) => nodeOf(one, { spec: { podCIDRs: [`10.244.${i}.0/24`] } })),
    pods,
    proving: cluster.runId,
    state: memberState(host, cluster, { state: "started" }),
    members: cluster.hosts.map(({ name }) => ({ id: name, name, voting: true, healthy: true })),
    leftovers: "/etc/kubernetes",
    order: true,
    moving: { version: 1, to: "cgroupfs", created: [] },
    rivals: ["/etc/default/kubelet:1:--cgroup-driver=cgroupfs"],
    addresses: ["10.9.0.1/24"],
    wanted: "CA",
  };
}

// `name= other=`, loops over one quoted word, shared functions' unused variables, and globs expanded on purpose.
const meant = "SC1007,SC2041,SC2043,SC2034,SC2206";
const hasShellcheck = process.env.CI || !spawnSync("shellcheck", ["--version"]).error;

test.runIf(hasShellcheck)("shellcheck passes every probe, and every change of a bare or a drifted host", async () => {
  const scripts = new Map(
    [doctorScript, facts.script, clusterScript, ...hostScripts].map(({ text }) => [text, "other"]),
  );
  for (const [, playbook, options] of cases.filter(
    ([, , { limit, hosts }]) => !limit && hosts === threeControlPlanes,
  )) {
    const cluster = await clusterOf(options);
    for (const { host, step } of link(playbook(cluster))) {
      if (host === "cp3") continue;
      const probes = Object.entries(step.probes);
      const absent = probes.map(([name, { parse }]) => [name, parse({ code: 1, stdout: "", stderr: "" })]);
      const drift = drifted(hostOf(cluster, host), cluster);
      const changes = [absent, absent.map(([name, value]) => [name, drift[name] ?? value])]
        .map((found) => step.decide(Object.fromEntries(found)))
        .filter(({ kind }) => kind === "change");
      const parts = changes.flatMap(({ inputs, watch }) => Object.values({ ...inputs, ...watch?.probes }));
      for (const { script, inputs = {} } of [...Object.values(step.probes), ...changes, ...parts])
        if (script)
          scripts.set([...Object.keys(inputs).map((name) => `${name}=/input`), script.text].join("\n"), step.id);
    }
  }
  expect([...scripts.values()]).toEqual(expect.arrayContaining(["kubeadm.join", "erase.node", "proof.traffic"]));
  const folder = mkdtempSync(join(tmpdir(), "kubebed-scripts-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  // Scripts that differ only in their quoted words are the same to shellcheck.
  const shapes = new Map([...scripts].map((entry) => [entry[0].replace(/'[^']*'/g, "''"), entry]));
  const files = [...shapes.values()].map(([text, id], i) => {
    writeFileSync(join(folder, `${i}-${id}`), text);
    return `${i}-${id}`;
  });
  const { status, stdout } = spawnSync(
    "shellcheck",
    ["-s", "bash", "-S", "warning", "-e", meant, "-f", "gcc", ...files],
    {
      cwd: folder,
      encoding: "utf8",
    },
  );
  expect({ status, stdout }).toEqual({ status: 0, stdout: "" });
});
