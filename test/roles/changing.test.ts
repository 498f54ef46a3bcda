// Which steps a changed setting leads to. test/e2e/changing.test.ts runs their scripts.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { containerdConfig } from "../../roles/containerd/containerd.js";
import { binaries } from "../../roles/host/binaries.js";
import { upPlaybook } from "../../roles/playbooks/up.js";
import { unknownFlag } from "../../roles/preflight/flags.js";
import { membership } from "../../roles/preflight/membership.js";
import { adoptContainerd } from "../../src/containerd/adopt.js";
import { manifestOf } from "../../src/diagnose/manifests.js";
import { link } from "../../src/engine/graph.js";
import { listInventory } from "../../src/inventory/dump.js";
import { inventoryFromText } from "../../src/inventory/load.js";
import { initConfig } from "../../src/kubernetes/kubeadm-config.js";
import { localFilesOf } from "../../src/run/local-files.js";
import { clusterSpec } from "../../src/settings/cluster.js";
import { bare, clusterOf, hostOf, memberState, stepOf, threeControlPlanes, verdict } from "../fixtures.js";
import { decide } from "./decide.js";

const folder = mkdtempSync(join(tmpdir(), "kubebed-changing-"));
afterAll(() => rmSync(folder, { recursive: true }));

const lanesOf = (cluster) =>
  upPlaybook(cluster, { verify: false, eraseOrder: {}, beforeJoin: () => [], afterJoin: () => [] });
const settingSteps = (cluster) => [...lanesOf(cluster).values()].flat().filter(({ id }) => id.startsWith("settings."));
const decided = (cluster, id, found = {}, name = "cp1") =>
  decide(stepOf(lanesOf(cluster).get(name), id), { state: { marker: hostOf(cluster, name).facts.marker }, ...found });
const patch = (target) => `kubeadm_patches=[{"target": "${target}", "patch": {"spec": {"priority": 1}}}]`;

/** The marker of a node that kubebed 0.1.0 built. */
function older(marker) {
  const fixed = Object.entries(marker.fixed).filter(([name]) => !name.endsWith("_args"));
  return { ...marker, fixed: Object.fromEntries(fixed) };
}

test("a cluster that has its settings gets no step for them, whichever kubebed built it", async () => {
  const vars = `feature_gates=A=true\ncert_sans=lab.test\nkube_proxy_mode=nftables\n${patch("etcd")}`;
  const cluster = await clusterOf({ built: vars, vars });
  expect(settingSteps(cluster)).toEqual([]);
  for (const { facts } of cluster.hosts) facts.marker = older(facts.marker);
  expect(settingSteps(cluster)).toEqual([]);
});

test.each([
  ["", "api_server_args=v=2", "kube-apiserver"],
  ["etcd_args=log-level=debug", "", "etcd"],
  ["", "feature_gates=A=true", "kube-apiserver, kube-controller-manager, kube-scheduler"],
  [patch("etcd"), patch("kube-scheduler"), "etcd, kube-scheduler"],
  ["", "cert_sans=lab.test", undefined],
  ["", "kube_proxy_mode=nftables", undefined],
])("from %j to %j restarts %s", async (built, vars, components) => {
  const cluster = await clusterOf({ built, vars, hosts: threeControlPlanes });
  expect(() => link(lanesOf(cluster))).not.toThrow();
  expect(decided(cluster, "settings.control-plane").summary).toBe(
    components && `restart ${components} with the new settings`,
  );
});

test("a change that was cut off is taken back, though the inventory no longer asks for it", async () => {
  const cluster = await clusterOf({ built: "" });
  cluster.lead.facts.marker.changing = "trial";
  expect(verdict(decided(cluster, "settings.take-back"))).toBe("change");
});

test("a component's own flags and gates come after kubebed's", async () => {
  const vars =
    "feature_gates=A=true\nscheduler_args=feature-gates=A=false,leader-elect=true\netcd_args=log-level=debug";
  const cluster = await clusterOf({ vars });
  const config = parseAllDocuments(initConfig(cluster.lead, cluster))[1].toJS();
  expect(config.scheduler.extraArgs).toEqual([
    { name: "feature-gates", value: "A=true,A=false" },
    { name: "leader-elect", value: "true" },
  ]);
  expect(config.etcd.local.extraArgs.at(-1)).toEqual({ name: "log-level", value: "debug" });
});

test.each([
  ["etcd_args=data-dir=/srv", /data-dir/],
  ["etcd_args=heartbeat-interval=250", /1000 ms.*five heartbeats of 250/],
  ["etcd_args=election-timeout=200", /200 ms.*five heartbeats of 100/],
  ["api_server_args=advertise-address=192.0.2.9", /node_ip/],
  ["scheduler_args=leader-elect=false", /leader/],
])("%s is refused", async (vars, words) => {
  const error = await clusterOf({ vars, hosts: threeControlPlanes }).catch((thrown) => thrown);
  expect(JSON.stringify(error.problems)).toMatch(words);
});

test("a flag that a component lacks is named with the nearest one", async () => {
  const cluster = await clusterOf({ vars: "api_server_args=event-tll=1h" });
  const stdout = "kube-apiserver\0Error: unknown flag: --event-tll\n      --event-ttl duration\n\0";
  expect(unknownFlag(cluster.lead, cluster).parse({ code: 0, stdout, stderr: "" })).toMatchObject({
    code: "component-flag",
    next: expect.stringContaining("event-ttl"),
  });
});

test("an upgrade waits for settings that up has not applied", async () => {
  const [before, after] = [await clusterOf(), await clusterOf({ built: "", vars: "api_server_args=v=2" })];
  const state = memberState(before.lead, before);
  expect(verdict(decide(membership(after.lead, after, true), { state, lead: state }))).toBe("settings-pending");
});

test("kubespray's flags stay out of a cluster that an older kubebed built without them", async () => {
  const { lead } = await clusterOf({ built: "" });
  const text = "[controlplane]\ncp1\n[all:vars]\nkube_kubeadm_apiserver_extra_args={'v': 2}\n";
  const { spec } = await clusterSpec(await inventoryFromText(text, "hosts.ini", {}));
  const flagsWith = (marker) =>
    spec.unsettled.asBuilt({ nodes: new Map([["cp1", { ...marker, interfaces: [] }]]), nodeNames: [] }).spec
      .componentArgs["kube-apiserver"];
  expect(flagsWith(older(lead.facts.marker))).toEqual({});
  expect(flagsWith(lead.facts.marker)).toEqual({ v: "2" });
});

describe("a lone control plane that gains others", async () => {
  const lone = await clusterOf({ hosts: "[controlplane]\ncp1\n[workers]\nw1\n" });
  async function grown(more = {}) {
    const cluster = await clusterOf({ hosts: threeControlPlanes, ...more });
    for (const host of lone.hosts) hostOf(cluster, host.name).facts.marker = memberState(host, lone).marker;
    return cluster;
  }
  const found = [{ path: manifestOf("kube-scheduler"), text: "    - --leader-elect=false\n" }];

  test.each(["", "control_plane_endpoint=192.0.2.11:6443"])("elects a leader before they join (%s)", async (vars) => {
    const cluster = await grown({ vars });
    expect(decided(cluster, "settings.control-plane", { found }).summary).toContain("kube-scheduler");
    const join = link(lanesOf(cluster)).find(({ host, step }) => host === "cp2" && step.id === "kubeadm.join");
    expect(join.waitsFor.map(({ host, step }) => `${host} ${step.id}`)).toContain("cp1 settings.recorded");
  });

  test("gives etcd the usual timeouts back", async () => {
    const hurried = [{ path: manifestOf("etcd"), text: "    - --election-timeout=100\n" }];
    const usual = [{ path: manifestOf("etcd"), text: "    - --election-timeout=1000\n" }];
    const cluster = await grown();
    expect(decided(cluster, "settings.control-plane", { found: hurried }).summary).toContain("etcd");
    expect(decided(cluster, "settings.control-plane", { found: usual }).summary ?? "").not.toContain("etcd");
  });

  test.each([
    ["cp1", ["cp1", "cp2", "cp3"], "settings-pending"],
    ["cp1", ["cp1", "cp2", "cp3", "w1"], "ok"],
    ["cp2", ["cp2"], "settings-pending"],
  ])("%s with --limit %j: %s", async (name, limit, expected) => {
    const cluster = await grown({ limit });
    const lead = memberState(lone.lead, lone);
    const state = name === "cp1" ? lead : bare;
    expect(verdict(decide(membership(hostOf(cluster, name), cluster), { state, lead }))).toBe(expected);
  });
});

describe("registry_auth", () => {
  const path = "/etc/containerd/config.toml";
  const own = `version = 2\n[plugins."io.containerd.grpc.v1.cri".registry.configs."own.test".auth]\npassword = "hunter2"\n`;
  const filesWith = (text) => ({ path, files: [{ path, text }], missing: [], hostsFiles: [] });
  const logins = '{"docker.io": {"username": "me", "password": "Vw9pLm"}}';

  test("comes and goes, and the host's own login stays", () => {
    const needs = { pauseImage: "pause", cniBinDir: "/bin", cniConfDir: "/etc", registryMirrors: {} };
    const adopt = (text, logins) =>
      adoptContainerd(filesWith(text), { driver: "systemd", cluster: { ...needs, logins } }).edits[0]?.after;
    const wanted = { "a.test": { username: "me", password: `Vw9"p'\\Lm` } };
    const added = adopt(own, { wanted, earlier: [] });
    expect(added).toContain("Vw9");
    expect(adopt(added, { wanted, earlier: ["a.test"] })).toBeUndefined();
    const removed = adopt(added, { wanted: {}, earlier: ["a.test"] });
    expect(removed).toContain("hunter2");
    expect(removed).not.toMatch(/Vw9|a\.test/);
  });

  test("is in no diff, and closes the file", async () => {
    const cluster = await clusterOf({ vars: `registry_auth=${logins}` });
    const { diff, script } = decide(containerdConfig(cluster.lead, cluster), { found: filesWith(own) });
    expect(diff).toContain("registry-1.docker.io");
    expect(diff).not.toMatch(/Vw9pLm|hunter2/);
    expect(script.text).toContain("chmod '0600'");
  });

  test.each([
    ["a map", `registry_auth=${logins}`, []],
    ["a text", "", [`registry_auth='${logins}'`]],
    ["a reference", `mine=Vw9pLm\nregistry_auth=${logins.replace("Vw9pLm", "{{ mine }}")}`, []],
  ])("is not listed as %s", async (_, vars, extraVars) => {
    writeFileSync(join(folder, "hosts.ini"), `[controlplane]\ncp1\n[all:vars]\n${vars}\n`);
    const listed = JSON.stringify(
      await listInventory({ sources: [join(folder, "hosts.ini")], extraVars, cwd: folder }),
    );
    expect(listed).toContain("registry_auth");
    expect(listed).not.toContain("Vw9pLm");
  });
});

describe("the workstation's files", () => {
  const path = join(folder, "file");
  const ca = readFileSync(new URL("../released/0.1.0/stored/cp1/ca.crt", import.meta.url), "utf8");
  async function read(content, vars) {
    writeFileSync(path, content);
    const spec = await clusterOf({ vars });
    return { ...spec, localFiles: await localFilesOf({ spec }) };
  }

  test("only the certificates of a PEM file are taken", async () => {
    const { localFiles } = await read(`a note\n${ca}${ca}`, `ca_certificates=${path}`);
    expect(Object.values(localFiles.certificates)).toEqual([ca]);
  });

  test.each([
    ["no PEM", "text", `ca_certificates=${path}`],
    ["damaged", ca.slice(0, 200), `ca_certificates=${path}`],
    ["no program for Linux", "\xcf\xfa\xed\xfe", `binaries=kubelet=${path}`],
  ])("one is refused: %s", async (cause, content, vars) => {
    const error = await read(content, vars).catch((thrown) => thrown);
    expect(error.problems[0].cause).toContain(cause);
  });

  test("a build for another architecture blocks the run", async () => {
    const head = Buffer.from("7f454c460201010000000000000000000200b700", "hex");
    const cluster = await read(head, `binaries=kubelet=${path}`);
    expect(decide(stepOf(binaries(cluster.lead, cluster), "preflight.kubelet")).reason.cause).toMatch(/arm64.*amd64/);
  });
});
