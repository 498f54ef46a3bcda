// The main job, on containerd from release archives, and the life of that cluster afterwards.
import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { request } from "node:https";
import { join } from "node:path";
import { afterAll, describe, expect, test, vi } from "vitest";
import { parse } from "yaml";
import { up } from "../../src/index.js";
import { Bed, errors, repairs, stepsWith } from "./bed.js";
import { everydayCases } from "./everyday.js";
import { projectCases } from "./project.js";

const requests = vi.hoisted(() => new Map<string, number>());

vi.mock("../../src/ssh/connect.js", async (original) => {
  const real = await original<typeof import("../../src/ssh/connect.js")>();
  return {
    ...real,
    async connect(target, options) {
      const shell = await real.connect(target, options);
      const ask = shell.request.bind(shell);
      shell.request = (...values) => {
        requests.set(target.name, (requests.get(target.name) ?? 0) + 1);
        return ask(...values);
      };
      return shell;
    },
  };
});

const bed = new Bed({ cp1: {}, w1: {}, w2: {} });
afterAll(() => bed.destroy());

const invocations = () => bed.onAll("systemctl show -p InvocationID kubelet containerd");
const diffs = (outcome, status) =>
  Object.entries<{ steps }>(outcome.hosts).flatMap(([host, { steps }]) =>
    steps.filter((step) => step.status === status).map(({ id, diff }) => ({ host, id, diff })),
  );

/** Every planned change is made with the same diff, and every other change was shown as `depends`. */
async function upAsPlanned(...flags) {
  const plan = await bed.must("plan", ...flags);
  const done = await bed.must("up", ...flags);
  expect(diffs(done, "changed")).toEqual(expect.arrayContaining(diffs(plan, "pending")));
  expect([...stepsWith(plan, "pending"), ...stepsWith(plan, "depends")]).toEqual(
    expect.arrayContaining(stepsWith(done, "changed")),
  );
  return done;
}

describe("from bare hosts", () => {
  test("plan lists the machines before they exist, and then writes nothing to them", async () => {
    expect(await bed.json("plan", "--check")).toMatchObject({ code: 5, changed: 3 });
    await bed.boot();
    const files = () =>
      bed.onAll(
        "find /etc /usr/local /opt /var/lib/kubebed /run/kubebed /root -xdev -printf '%p %T@\\n' 2>/dev/null | sort | cksum",
      );
    const before = await files();
    const { stdout, code } = await bed.run("plan");
    expect({ code, stdout }).toEqual({
      code: 0,
      stdout: expect.stringMatching(/\+SystemdCgroup = true[\s\S]*\+cgroupDriver: systemd/),
    });
    expect(await files()).toEqual(before);
  });

  test("up with --limit builds part of the cluster, as planned, and --no-verify leaves the proof to the next run", async () => {
    const built = await upAsPlanned("--limit", "cp1,w1");
    expect(stepsWith(built, "changed")).toEqual(
      expect.arrayContaining(["cp1 kubeadm.init", "w1 kubeadm.join", "w1 proof.traffic"]),
    );
    expect(await bed.on("w2", "ls /usr/local/bin")).toBe("");

    await bed.kubectl("-n kube-system delete secret --field-selector type=bootstrap.kubernetes.io/token");
    const joined = await bed.must("up", "--limit", "w2", "--no-verify");
    expect(repairs(joined).filter((step) => !step.startsWith("w2"))).toEqual([
      "cp1 network.listen",
      "cp1 network.listened",
      "cp1 network.routes",
      "w1 network.routes",
    ]);
    const proved = await bed.must("up");
    expect(repairs(proved)).toEqual([]);
    expect(stepsWith(proved, "changed")).toContain("w2 proof.traffic");
    await bed.mustWork();
  });

  test("kubeadm's stored config leaves CoreDNS and kube-proxy to a later upgrade", async () => {
    const stored = await bed.kubectl("-n kube-system get configmap kubeadm-config -o yaml");
    expect(stored).toContain("ClusterConfiguration");
    expect(stored).not.toContain("disabled");
  });

  test("the first kubelet's login follows its certificate's rotation", async () => {
    expect(await bed.on("cp1", "grep client- /etc/kubernetes/kubelet.conf | xargs")).toBe(
      "client-certificate: /var/lib/kubelet/pki/kubelet-client-current.pem client-key: /var/lib/kubelet/pki/kubelet-client-current.pem",
    );
  });

  test("the kubeconfig is private, and works from the workstation", async () => {
    const path = join(bed.state, "kubeconfig");
    expect(statSync(path).mode & 0o777).toBe(0o600);
    const { clusters, users } = parse(readFileSync(path, "utf8"));
    const [ca, cert, key] = [
      clusters[0].cluster["certificate-authority-data"],
      users[0].user["client-certificate-data"],
      users[0].user["client-key-data"],
    ].map((text) => Buffer.from(text, "base64"));
    const status = await new Promise((resolve, reject) =>
      request(`${clusters[0].cluster.server}/api/v1/nodes/w2`, { ca, cert, key }, (reply) =>
        resolve(reply.resume().statusCode),
      )
        .on("error", reject)
        .end(),
    );
    expect(status).toBe(200);
  });

  test("no log holds a token or a key", () => {
    const logs = readdirSync(join(bed.state, "logs"))
      .map((name) => readFileSync(join(bed.state, "logs", name), "utf8"))
      .join("");
    expect(logs).toContain("kubeadm.join");
    expect(logs).not.toMatch(/\b[a-z0-9]{6}\.[a-z0-9]{16}\b|PRIVATE KEY|client-key-data: \w/);
  });

  test("the SSH user runs kubectl, ctr and journalctl without sudo", async () => {
    const said = await bed.asUser(
      "w1",
      "kubectl get node w1 -o name && ctr -n k8s.io images ls -q && journalctl -q -u kubelet -n 1",
    );
    expect(said).toMatch(/node\/w1[\s\S]*pause:[\s\S]*kubelet\[/);
  });

  test("a second up changes nothing, restarts nothing and costs two requests a host, also with no state folder", async () => {
    const before = await invocations();
    await bed.asExistingHosts("ssh.json");
    const state = join(bed.dir, "other-state");
    for (const _ of [1, 2]) {
      rmSync(state, { recursive: true, force: true });
      requests.clear();
      const outcome = await up({ cwd: bed.dir, inventory: ["ssh.json"], state });
      expect(stepsWith(outcome, "ok")).toHaveLength(Object.values(outcome.hosts).flatMap(({ steps }) => steps).length);
      expect(Object.fromEntries(requests)).toEqual({ cp1: 2, w1: 2, w2: 2 });
      expect(readFileSync(outcome.outputs.kubeconfig, "utf8")).toContain("https://10.213.0.10:6443");
    }
    expect(await invocations()).toEqual(before);
    expect((await bed.json("plan", "--check")).code).toBe(0);
  });
});

describe("everyday commands", () => everydayCases(bed));

describe("the project's folder", () => projectCases(bed));

describe("plain up", () => {
  test("repairs only what is wrong, as planned", async () => {
    await Promise.all([
      bed.on("w1", "systemctl stop kubelet; truncate -s 5M /usr/local/bin/kubectl; ip route flush proto 211"),
      bed.on("cp1", "ip route flush dev cni0"),
      bed.on(
        "w2",
        "echo net.ipv4.ip_forward=0 >>/etc/sysctl.conf; iptables -t nat -F POSTROUTING; iptables -t nat -A POSTROUTING -j KUBE-POSTROUTING",
      ),
    ]);
    expect(repairs(await upAsPlanned())).toEqual([
      "cp1 network.bridge",
      "w1 download.kubectl",
      "w1 kubelet.service",
      "w1 network.routes",
      "w2 os.sysctl",
      "w2 network.rules",
    ]);
  });

  test("brings back a deleted Node, a worker reset by hand, CoreDNS and a static pod", async () => {
    await Promise.all([
      bed.kubectl("delete node w1"),
      bed.on("w2", "kubeadm reset -f"),
      bed.kubectl("-n kube-system delete deployment coredns"),
    ]);
    await bed.on("cp1", "rm /etc/kubernetes/manifests/kube-scheduler.yaml");
    const repaired = repairs(await bed.must("up"));
    expect(repaired).toEqual(
      expect.arrayContaining(["cp1 kubeadm.files", "cp1 kubeadm.addons", "w1 node.registered", "w2 kubeadm.join"]),
    );
    expect(repaired).not.toContain("cp1 kubeadm.init");
    await bed.mustWork();
  });

  test("restarts a kubelet that has refused a pod for want of the Services", async () => {
    // The refusal comes from a race. A bad image name puts the same words into an event.
    const spec = { nodeName: "w1", containers: [{ name: "early", image: "services have not yet been read" }] };
    await bed.kubectl(`-n kube-system run early --image none --overrides '${JSON.stringify({ spec })}'`);
    await bed.on("w1", "rm /var/lib/kubebed/proven");
    const said = () => bed.kubectl("-n kube-system get events --field-selector involvedObject.name=early");
    await expect.poll(said, { timeout: 30_000 }).toContain("not yet been read");
    const kubelet = () => bed.on("w1", "systemctl show -P InvocationID kubelet");
    const before = await kubelet();
    const outcome = await bed.must("up");
    await bed.kubectl("-n kube-system delete pod early --force");
    expect(await kubelet()).not.toBe(before);
    expect(stepsWith(outcome, "changed")).toContain("w1 proof.pod");
    expect(repairs(outcome)).toEqual([]);
  });

  test("waits for a cluster that lost power, and keeps its data", async () => {
    await bed.kubectl("create configmap kept");
    await Promise.all(["cp1", "w1"].map((host) => bed.cutPower(host)));
    expect(repairs(await bed.must("up"))).toEqual([]);
    expect(await bed.kubectl("get configmap kept -o name")).toBe("configmap/kept");
    await bed.mustWork();
  });

  test("sets labels, taints, kubelet settings and packages, and takes away what leaves the inventory", async () => {
    const seen = () =>
      bed.kubectl(`get node w1 -o 'jsonpath={.metadata.labels.zone} {.spec.taints[*].key} {.status.capacity.pods}'`);
    bed.hosts.w1 = {
      node_labels: { zone: "on" },
      node_taints: ["gpu=yes:NoSchedule"],
      kubelet_config: { maxPods: 33 },
      extra_packages: ["socat"],
    };
    bed.save();
    await bed.must("up");
    await expect.poll(seen, { timeout: 30_000 }).toBe("on gpu 33");
    expect(await bed.on("w1", "command -v socat")).toBe("/usr/bin/socat");
    bed.hosts.w1 = {};
    bed.save();
    await bed.must("up");
    await expect.poll(seen, { timeout: 30_000 }).toBe("110");
  });

  test.each([
    ["pod_cidr=10.200.0.0/16", "setting-fixed", "up --fresh"],
    ["kube_proxy_mode=none", "setting-fixed", "up --fresh"],
    ["kubernetes_version=1.35.8", "needs-upgrade", "upgrade"],
    ["cgroup_driver=cgroupfs", "needs-migration", "migrate"],
    ["cluster_name=other", "foreign-cluster", "up --fresh"],
  ])("refuses %s on a live cluster, and names the way forward", async (setting, code, command) => {
    const outcome = await bed.json("up", "-i", "ssh.json", "-e", setting);
    expect(outcome).toMatchObject({ code: 3, changed: 0 });
    expect(errors(outcome)[0]).toMatchObject({
      code,
      next: expect.stringMatching(new RegExp(command.replace(" ", ".*"))),
    });
  });

  test("reports what differs from kubebed.lock, and --frozen makes that a failure", async () => {
    const path = (await bed.must("lock")).outputs.lock;
    const text = readFileSync(path, "utf8");
    expect(text).toContain((await bed.on("w1", "sha256sum </usr/local/bin/kubelet")).slice(0, 64));
    expect(await bed.must("up", "--frozen")).toMatchObject({ changed: 0, problems: [] });
    writeFileSync(path, text.replace(/"systemd": "\d+"/, '"systemd": "241"'));
    expect((await bed.must("up")).problems).toMatchObject([
      { severity: "warning", host: "cp1", cause: expect.stringContaining("241") },
    ]);
    expect(await bed.json("up", "--frozen")).toMatchObject({ code: 3, changed: 0 });
    rmSync(path);
  });
});

describe("starting over", () => {
  test("needs --yes without a terminal", async () => {
    for (const command of [["up", "--fresh"], ["reset"]])
      expect(await bed.json(...command)).toMatchObject({ code: 2, changed: 0 });
  });

  test("an erase that was cut off is named, and can be called off while the cluster works", async () => {
    // Each host then stops short of erasing anything.
    await bed.onAll(
      'install -m 755 <(printf \'#!/bin/sh\\n[ "$2" != kubebed-network.service ] && exec /usr/bin/systemctl "$@"\') /usr/local/sbin/systemctl',
    );
    expect((await bed.json("up", "--fresh", "--yes")).code).toBe(1);
    await bed.onAll("rm /usr/local/sbin/systemctl");
    const named = { code: "erase-unfinished", what: expect.stringContaining("cp1, w1, w2") };
    expect((await bed.json("status")).problems).toMatchObject([named]);
    expect((await bed.json("doctor")).problems).toContainEqual(expect.objectContaining(named));
    const refused = await bed.json("verify");
    expect(refused).toMatchObject({ code: 3, problems: [named] });
    await bed.must("exec", "all", "-b", "--", ...refused.problems[0].next.split(" -- ")[1].split(" "));
    expect((await bed.json("status")).problems).toEqual([]);
    await bed.must("up", "--no-verify");
    expect(await bed.kubectl("get configmap kept -o name")).toBe("configmap/kept");
  });

  test("up --fresh gives an empty cluster and downloads nothing, while a second run stops or waits", async () => {
    const first = bed.start("up", "--fresh", "--yes", "--json", "-v");
    await first.reaches(/erase\.node/);
    const waiting = bed.json("up", "--wait-lock", "300", "-i", "ssh.json", "--state", "elsewhere");
    const refused = await bed.json("up");
    expect(refused).toMatchObject({
      code: 3,
      problems: [{ code: "locked", cause: expect.stringContaining(`process ${first.child.pid}`) }],
    });
    const outcome = JSON.parse((await first.ended).stdout);
    expect(errors(outcome)).toEqual([]);
    expect(repairs(outcome).filter((step) => /download|packages/.test(step))).toEqual([]);
    expect(await waiting).toMatchObject({ code: 0, changed: 0 });
    expect(await bed.kubectl("get configmap kept --ignore-not-found")).toBe("");
  });

  test("reset removes all of the cluster and nothing else", async () => {
    await bed.on(
      "w1",
      "iptables -N OTHER; iptables -A FORWARD -j OTHER; echo {} >/etc/cni/net.d/87-podman.conflist; cp /etc/cni/net.d/{00-kubebed,10-mine}.conflist; echo x >/etc/kubernetes/audit.yaml",
    );
    await bed.must("reset", "--yes");
    const left =
      await bed.onAll(`iptables-save | grep -E 'KUBE|kubebed' || true; ip route | grep 10.244 || true; ip -o link | grep -E 'cni0|veth' | grep -v eth0@ || true
      grep /var/lib/kubelet/ /proc/mounts || true; ctr -n k8s.io containers ls -q; pgrep -l 'kube|etcd|pause|shim' || true; ip netns list
      find /var/lib/etcd /var/lib/kubelet /etc/kubernetes /etc/cni/net.d /home/*/.kube/config -type f 2>/dev/null || true`);
    expect(left).toEqual(["", "/etc/kubernetes/audit.yaml\n/etc/cni/net.d/87-podman.conflist", ""]);
    expect(await bed.on("w1", "iptables -S FORWARD; ctr -n k8s.io images ls -q; ls /usr/local/bin")).toMatch(
      /-j OTHER[\s\S]*pause[\s\S]*kubeadm/,
    );
    expect(await bed.must("reset", "--yes")).toMatchObject({ changed: 0 });
  });

  test("on cgroup v1, systemd leaves the folder that the kubelet has made for its first pod", async ({ skip }) => {
    skip((await bed.on("w1", "stat -fc %T /sys/fs/cgroup")) === "cgroup2fs");
    const folder = "/sys/fs/cgroup/devices/kubepods.slice/kubepods-burstable.slice/first";
    const slice = "kubepods-burstable.slice";
    const script = `systemctl start ${slice}; mkdir -p ${folder}; systemctl set-property --runtime ${slice} CPUWeight=7
      systemctl start kubepods-burstable-second.slice; ls -d ${folder}`;
    expect(await bed.on("w1", script)).toBe(folder);
  });
});
