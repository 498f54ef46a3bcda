import { spawnSync } from "node:child_process";
import { describe, expect, test } from "vitest";
import { packetRules } from "../../roles/network/rules.js";
import { upPlaybook } from "../../roles/playbooks/up.js";
import { proof } from "../../roles/proof/proof.js";
import { provenPath } from "../../roles/proof/records.js";
import { proveFunction, secondsToServe } from "../../roles/proof/traffic.js";
import { checkTrials, peersOf, proofTrials } from "../../roles/proof/trials.js";
import { clusterOf, nodeOf, stepOf } from "../fixtures.js";
import { decide } from "./decide.js";

describe("the whole proof runs", async () => {
  const cluster = await clusterOf({ built: "" });
  const covered = ["cp1", "w1", "w2"];
  const well = { proven: "run", checked: { passed: true, covered }, lives: { now: 100, components: [] } };
  const restarted = { name: "kubelet", state: "up", startedAt: 99, deaths: [{ startedAt: 95, endedAt: 97 }] };

  function started(w1, { proxy = {}, forced = false, of = cluster } = {}) {
    const step = stepOf(proof(of, [], { forced }).get("cp1"), "proof.pods");
    const found = of.selected.flatMap((name) =>
      Object.entries({ ...well, ...(name === "w1" && w1) }).map(([kind, value]) => [`${kind} ${name}`, value]),
    );
    return decide(step, {
      ...Object.fromEntries(found),
      nodes: of.hosts.map((host) => nodeOf(host)),
      workloads: [{}, {}, proxy],
    });
  }

  test("not while the last one holds", () => expect(started({}).kind).toBe("ok"));

  test.each([
    [{ proven: "" }, "w1 has changed"],
    [{ checked: { passed: false, covered: [] } }, "after a boot"],
    [{ checked: { passed: false, failure: "no answer", covered } }, "w1 gets no answer"],
    [{ checked: { passed: true, covered: ["cp1", "w1"] } }, "together with w2"],
    [{ lives: { now: 100, components: [restarted] } }, "kubelet has restarted on w1"],
  ])("on %j", (w1, words) => expect(started(w1).diff).toContain(words));

  test("when kube-proxy lacks a pod", () =>
    expect(started({}, { proxy: { status: { numberUnavailable: 1 } } }).kind).toBe("change"));

  test("on demand, with two pods on a single node", async () => {
    const of = await clusterOf({ hosts: "[controlplane]\ncp1\n", built: "" });
    const { script } = started({}, { forced: true, of });
    expect(new Set(script.text.match(/kubebed-proof-\w+-\d/g)).size).toBe(2);
  });
});

test("every change of up forgets the host's proof first", async () => {
  const lanes = upPlaybook(await clusterOf(), {
    verify: false,
    eraseOrder: {},
    beforeJoin: () => [],
    afterJoin: () => [],
  });
  const changes = lanes
    .get("w1")
    .map((step) => decide(step))
    .filter(({ kind }) => kind === "change");
  expect(changes.length).toBeGreaterThan(10);
  expect(changes.filter(({ script }) => !script.text.split("\n")[0].includes(`rm '${provenPath}'`))).toEqual([]);
});

test.each([
  [2, 1],
  [8, 7],
  [30, 3],
])("of %i nodes each tries %i, and is tried by as many", (count, tried) => {
  const hosts = Array.from({ length: count }, (_, name) => ({ name }));
  const peers = hosts.map((host) => peersOf(host, hosts));
  expect(peers.map((list, i) => list.filter((peer) => peer !== hosts[i]).length)).toEqual(Array(count).fill(tried));
  expect(hosts.map((host) => peers.flat().filter((peer) => peer === host).length)).toEqual(Array(count).fill(tried));
});

describe("the trials of w1", () => {
  const listener = (name, n) => ({
    name,
    token: `${name}${n}`,
    addresses: [`10.244.${n}.${name.length}`, `fd00:${n}::${name.length}`],
  });
  const dnsPod = {
    spec: { nodeName: "cp1" },
    status: { podIPs: [{ ip: "10.244.0.9" }], conditions: [{ type: "Ready", status: "True" }] },
  };

  async function calls(trials, vars, names = ["pod", "witness"]) {
    const listeners = { cp1: names.map((name) => listener(name, 0)), w1: names.map((name) => listener(name, 1)) };
    const all = trials(await clusterOf({ vars }), "w1", ["cp1"], {
      listeners,
      service: ["10.96.5.5"],
      dnsPods: [dnsPod],
    });
    return all.map(({ call }) => call.slice(0, call[0] === "resolves" ? 2 : undefined).join(" "));
  }

  test("in the proof", async () => {
    expect(await calls(proofTrials, "ip_family=dual")).toEqual([
      "greets 10.244.0.3 pod0",
      "greets fd00:0::3 pod0",
      "carries 10.244.0.3 pod0 52",
      "carries fd00:0::3 pod0 72",
      "serves 10.96.0.1",
      "resolves 10.96.0.10",
      "greets 10.96.5.5 pod0,witness0,pod1,witness1",
    ]);
    expect(await calls(proofTrials, "kube_proxy_mode=none")).toEqual([
      "greets 10.244.0.3 pod0",
      "carries 10.244.0.3 pod0 52",
    ]);
  });

  test.each([
    ["search a.svc.cluster.local svc.cluster.local\nnameserver 10.96.0.10\n", "cluster's DNS at 10.96.0.10"],
    ["nameserver 169.254.25.10\nnameserver 10.96.0.10\n", "cluster's DNS at 10.96.0.10"],
    ["nameserver 10.96.0.99\n", "10.96.0.99 for the domain cluster.local"],
    ["search a.svc.lab. svc.lab. lab.\nnameserver 10.96.0.10\n", "10.96.0.10 for the domain lab,"],
  ])("ask DNS as a pod with %j does", async (resolver, words) => {
    for (const trials of [proofTrials, checkTrials]) {
      const all = trials(await clusterOf({}), "w1", [], { listeners: {}, service: [], dnsPods: [], resolver });
      expect(all.at(-1).failure).toContain(words);
    }
  });

  test("in every later run", async () => {
    expect(await calls(checkTrials, "")).toEqual(["greets 10.244.0.7 witness0", "resolves 10.96.0.10"]);
    expect(await calls(checkTrials, "cni=flannel", ["pod"])).toEqual(["resolves 10.244.0.9", "resolves 10.96.0.10"]);
  });
});

test("the packet rules masquerade only what leaves the pod range, in each family", async () => {
  const cluster = await clusterOf({ vars: "ip_family=dual" });
  const { diff } = decide(packetRules(cluster.lead, cluster));
  const added = [...diff.replaceAll("'", "").matchAll(/\|\| (\w+) -w (.*) -m comment --comment kubebed (.*)/g)].map(
    ([, ...parts]) => parts.join(" "),
  );
  expect(added.slice(0, 5)).toEqual([
    "iptables -t nat -A POSTROUTING -s 10.244.0.0/16 ! -d 10.244.0.0/16 -j MASQUERADE",
    `iptables -t filter -A FORWARD -d ${cluster.serviceCidrs[0]} -j REJECT`,
    "iptables -t filter -A FORWARD -s 10.244.0.0/16 -j ACCEPT",
    "iptables -t filter -A FORWARD -d 10.244.0.0/16 -j ACCEPT",
    "iptables -t filter -A INPUT -s 10.244.0.0/16 -i cni0 -p tcp -m multiport --dports 6443,10250 -j ACCEPT",
  ]);
  expect(added[5]).toBe(
    `ip6tables -t nat -A POSTROUTING -s ${cluster.podCidrs[1]} ! -d ${cluster.podCidrs[1]} -j MASQUERADE`,
  );
});

test.each([
  ["lived through the API's restart", 500, 10, 130],
  ["has had time to catch up", 500, 135, 12],
  ["started after the API server", 5, 10, 12],
  ["does not run", undefined, 10, 12],
])("a new Service gets its time where kube-proxy %s", (_, proxyAge, apiAge, seconds) => {
  const aged = (name, age, now) => ({ now, components: age ? [{ name, startedAt: now - age }] : [] });
  expect(secondsToServe(aged("kube-proxy", proxyAge, 9000), aged("kube-apiserver", apiAge, 1000))).toBe(seconds);
});

test.each([
  ["this run's", 500, undefined],
  ["an earlier run's", 500, 15],
  ["an earlier run's", 10, 90],
])(
  "with %s endpoints and an API server of %i s, the controller manager is awaited for %s s",
  async (of, age, seconds) => {
    const cluster = await clusterOf({ built: "" });
    const decision = decide(stepOf(proof(cluster, []).get("cp1"), "proof.dns"), {
      api: undefined,
      run: cluster.runId,
      slices: [{ metadata: { labels: { "kubebed.io/proof": of === "this run's" ? cluster.runId : "other" } } }],
      nodes: cluster.hosts.map((host) => nodeOf(host)),
      found: [{ status: { readyReplicas: 2 } }],
      lives: { now: 1000, components: [{ name: "kube-apiserver", startedAt: 1000 - age }] },
    });
    expect(decision.timeoutSeconds).toBe(seconds);
  },
);

test.each([
  [12, "no right answer from the cluster's DNS", 1],
  [50, "no right answer from the cluster's DNS", 0],
  [50, "no answer from the pod on w1", 1],
])("with %i s for kube-proxy, 20 s of %j end with %i", async (toServe, failure, status) => {
  const cluster = await clusterOf({});
  const silent = `cp() { :; }; try() { failure=$said; ((++tries > 4)) || { ((SECONDS += 5)); return 124; }; }`;
  const script = `${proveFunction(cluster.lead, cluster, toServe).text}\n${silent}\nprove trials`;
  expect(spawnSync("bash", ["-c", script], { env: { ...process.env, said: failure } }).status).toBe(status);
});

describe("an API server that serves before it is ready", async () => {
  const cluster = await clusterOf({ built: "" });
  const hook = (name) => `[-]poststarthook/${name} failed: reason withheld`;
  const roles = hook("rbac/bootstrap-roles");
  const choices = { eraseOrder: { version: 1, hosts: {} }, beforeJoin: () => [], afterJoin: () => [] };
  const stepWith = (verify, id) => stepOf(upPlaybook(cluster, { ...choices, verify }).get("cp1"), id);

  test.each([
    [true, `${roles}; ${hook("scheduling/bootstrap-system-priority-classes")}`, "ok"],
    [true, `${roles}; [-]etcd failed: reason withheld`, "wait"],
    [false, roles, "wait"],
  ])("with the proof %s and %j: %s", (verify, api, kind) =>
    expect(decide(stepWith(verify, "api.ready"), { api, managers: true }).kind).toBe(kind),
  );

  test("does not pass the proof", () => {
    const found = { api: roles, nodes: cluster.hosts.map((host) => nodeOf(host)) };
    expect(decide(stepWith(true, "proof.dns"), found).otherwise.cause).toContain("rbac/bootstrap-roles");
  });
});
