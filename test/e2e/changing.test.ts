// One cluster with a workload. Its settings change in turn, and none may cost it that pod.
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { Bed, busybox, errors, full, repairs } from "./bed.js";

describe.runIf(full)("a live cluster", () => {
  const bed = new Bed({ cp1: {}, w1: {} }, { containerd_source: "distro" });
  const admin = (words, host = "cp1") => bed.on(host, `kubectl --kubeconfig /etc/kubernetes/admin.conf ${words}`);
  const keeper = () => admin("get pod keeper -o jsonpath={.status.containerStatuses[0].containerID}");
  const stored = () => admin("-n kube-system get configmap kubeadm-config -o jsonpath={.data.ClusterConfiguration}");
  const manifests = () => bed.on("cp1", "cksum /etc/kubernetes/manifests/*");
  const commandOf = (name, host = "cp1") =>
    bed.on(
      host,
      `for p in /proc/[0-9]*; do [[ $(cat $p/comm) != ${name.slice(0, 15)} ]] || tr '\\0' ' ' <$p/cmdline; done; :`,
    );
  const withVars = (vars) => ["-e", JSON.stringify(vars)];
  async function change(vars) {
    Object.assign(bed.vars, vars);
    bed.save();
    const outcome = await bed.must("up");
    expect(repairs(await bed.must("up"))).toEqual([]);
    return repairs(outcome);
  }
  let original = "";

  beforeAll(async () => {
    await bed.must("up");
    await admin(`run keeper --image ${busybox} -- sleep 86400`);
    await admin("wait pod keeper --for=condition=Ready --timeout=100s");
    original = await keeper();
  });
  afterEach(async () => expect(await keeper()).toBe(original));
  afterAll(() => bed.destroy());

  test.each([
    [{ api_server_args: { "runtime-confg": "api/all=true" } }, "component-flag", /runtime-config/],
    [{ scheduler_args: { "kube-api-burst": "many" } }, "component-flag", /many/],
    [{ etcd_args: { "no-such": 1 } }, "component-flag", /no-such/],
    [{ feature_gates: { NoSuchGate: true } }, "kubelet-config-invalid", /NoSuchGate/],
  ])("names %j before any change", async (vars, code, words) => {
    const outcome = await bed.json("up", ...withVars(vars));
    expect(outcome).toMatchObject({ code: 3, changed: 0 });
    expect(errors(outcome)[0].code).toBe(code);
    expect(JSON.stringify(errors(outcome)[0])).toMatch(words);
  });

  test("takes flags, gates, patches, a name and a proxy mode, and stores them for kubeadm", async () => {
    await change({
      api_server_args: { "runtime-config": "networking.k8s.io/v1beta1=true" },
      controller_manager_args: { "terminated-pod-gc-threshold": 99 },
      etcd_args: { "quota-backend-bytes": 3_000_000_000 },
      feature_gates: { ImageVolume: true },
      cert_sans: ["api.lab.test"],
      kube_proxy_mode: "nftables",
      kubeadm_patches: [
        { target: "kube-scheduler", patch: { metadata: { labels: { lab: "yes" } } } },
        { target: "corednsdeployment", patch: { spec: { template: { metadata: { labels: { lab: "yes" } } } } } },
        { target: "kubeletconfiguration", type: "json", patch: [{ op: "add", path: "/maxPods", value: 77 }] },
      ],
    });
    expect(await admin("api-versions")).toContain("networking.k8s.io/v1beta1");
    expect(await commandOf("kube-controller-manager")).toContain("--terminated-pod-gc-threshold=99");
    expect(await commandOf("kube-scheduler")).toContain("ImageVolume=true");
    expect(await admin("--tls-server-name api.lab.test get --raw /readyz")).toBe("ok");
    expect(await admin("-n kube-system get pod -l lab=yes -o name")).toMatch(/coredns.*kube-scheduler/s);
    expect(await admin("get node w1 -o jsonpath={.status.capacity.pods}")).toBe("77");
    expect(await bed.onAll("curl -s 127.0.0.1:10249/proxyMode")).toEqual(["nftables", "nftables"]);
    expect(await stored()).toMatch(/api\.lab\.test.*runtime-config.*threshold.*quota-backend-bytes/s);
  });

  test.each([
    ["dies", { "audit-policy-file": "/no/such/file" }, /no\/such\/file/],
    ["would fail its probes", { "anonymous-auth": false }, /401/],
  ])("takes back an API server that %s", async (_, flags, cause) => {
    const before = [await manifests(), await stored()];
    const outcome = await bed.json("up", ...withVars({ api_server_args: flags }));
    expect(errors(outcome)).toMatchObject([
      { what: expect.stringContaining("it runs as before"), cause: expect.stringMatching(cause) },
    ]);
    expect([await manifests(), await stored()]).toEqual(before);
    expect(repairs(await bed.must("up"))).not.toContain("cp1 settings.control-plane");
  });

  test("takes back after a kill, by itself or in the next run", async () => {
    const before = await manifests();
    const bad = withVars({ scheduler_args: { config: "/no/such/file" } });
    const killed = bed.start("up", "-v", ...bad);
    await killed.reaches(/Restarting kube-scheduler/);
    killed.child.kill("SIGKILL");
    await expect.poll(manifests, { timeout: 20_000 }).not.toBe(before);
    await expect.poll(manifests, { timeout: 120_000 }).toBe(before);
    await bed.must("up");

    // What a power cut leaves.
    await bed.on(
      "cp1",
      `cd /etc/kubernetes; kept=tmp/kubebed-earlier-1; mkdir -p $kept; cp manifests/kube-scheduler.yaml $kept; : >$kept/kube-scheduler.uid
      sed -i 's|- kube-scheduler$|&\\n    - --config=/no/such/file|' manifests/kube-scheduler.yaml
      sed -i 's/}$/,"changing":"trial"}/' /var/lib/kubebed/node.json`,
    );
    expect(repairs(await bed.must("up"))).toContain("cp1 settings.take-back");
    expect(await manifests()).toBe(before);
  });

  test("goes back when the variables go", async () => {
    bed.vars = { containerd_source: "distro", api_server_args: { "event-ttl": "2h" } };
    await change({});
    expect(await admin("api-versions")).not.toContain("networking.k8s.io/v1beta1");
    expect(await bed.on("w1", "cat /var/lib/kubelet/config.yaml")).not.toMatch(/ImageVolume|maxPods/);
    expect(await bed.onAll("curl -s 127.0.0.1:10249/proxyMode")).toEqual(["iptables", "iptables"]);
    await expect(admin("--tls-server-name api.lab.test get --raw /readyz")).rejects.toThrow(/not api.lab.test/);
  });

  test("takes back a kube-proxy that dies, and leaves the next node alone", async () => {
    const kubectl = "kubectl --kubeconfig /etc/kubernetes/admin.conf";
    // Only the nftables mode reads this field.
    const setPeriod = (value) =>
      admin(`-n kube-system get configmap kube-proxy -o jsonpath='{.data.config\\.conf}' |
        sed '/^nftables:/,/ syncPeriod/ s/ syncPeriod: .*/ syncPeriod: ${value}/' >/tmp/config.conf
        ${kubectl} -n kube-system create configmap kube-proxy --from-file /tmp/config.conf --dry-run=client -o json |
        ${kubectl} -n kube-system patch configmap kube-proxy --patch-file /dev/stdin`);
    const onWorker = () =>
      admin("-n kube-system get pod -l k8s-app=kube-proxy --field-selector spec.nodeName=w1 -o name");
    await setPeriod("-1s");
    const before = await onWorker();
    expect(errors(await bed.json("up", "-e", "kube_proxy_mode=nftables"))).toMatchObject([
      { what: expect.stringContaining("it runs as before"), cause: expect.stringMatching(/SyncPeriod/i) },
    ]);
    expect(await onWorker()).toBe(before);
    expect(await bed.on("cp1", "curl -s 127.0.0.1:10249/proxyMode")).toBe("iptables");
    await setPeriod("0s");
  });

  test("gains a control plane, which has the same flags, and every node then dials the shared name", async () => {
    bed.hosts = { cp1: {}, cp2: {}, w1: {} };
    await change({});
    expect(await commandOf("kube-apiserver", "cp2")).toContain("--event-ttl=2h");
    for (const host of ["cp1", "cp2"])
      for (const name of ["kube-scheduler", "kube-controller-manager"])
        expect(await commandOf(name, host)).toContain("--leader-elect=true");
    for (const host of ["cp1", "cp2"]) expect(await commandOf("etcd", host)).not.toContain("--election-timeout");
    const shared = "https://api.kubebed.internal:6443";
    for (const text of await bed.onAll("grep -h server: /etc/kubernetes/kubelet.conf /home/*/.kube/config"))
      expect(text.split(/\s*server: /)).toEqual(["", shared, shared]);
    expect(await admin("-n kube-system get configmap kube-proxy -o yaml")).toContain(shared);
    expect(await admin("-n kube-public get configmap cluster-info -o yaml")).toContain(shared);

    expect(await change({ scheduler_args: { v: 2 } })).toContain("cp2 settings.control-plane");
    expect(await commandOf("kube-scheduler", "cp2")).toContain("--v=2");
  });
});

describe.runIf(full)("an upgrade", () => {
  const bed = new Bed({ cp1: {} }, { containerd_source: "distro", kubernetes_version: "1.33.4" });
  afterAll(() => bed.destroy());

  test("waits for a new flag until the advice is followed, and then keeps it", async () => {
    await bed.must("up");
    Object.assign(bed.vars, { kubernetes_version: "1.34.3", api_server_args: { "event-ttl": "2h" } });
    bed.save();
    const [problem] = errors(await bed.json("upgrade"));
    expect(problem.code).toBe("settings-pending");
    await bed.must(...problem.next.split(" ").slice(1));
    await bed.must("upgrade");
    expect(await bed.on("cp1", "cat /etc/kubernetes/manifests/kube-apiserver.yaml")).toMatch(
      /event-ttl=2h.*v1\.34\.3/s,
    );
    expect(repairs(await bed.must("up"))).toEqual([]);
  });
});
