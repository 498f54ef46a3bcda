// run, fault, heal and snapshot, on a sandbox and on the same machines as plain SSH hosts.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { pasteWith, taken } from "../advice/paste.js";
import { Bed, busybox, cli, errors, full } from "./bed.js";

describe.runIf(full)("a test bed", () => {
  let bed: Bed;
  const ssh = ["-i", "ssh.json"];
  const codes = (outcome) => errors(outcome).map(({ code }) => code);
  const faults = async (...flags) =>
    (await bed.json("status", ...flags)).faults.map(({ kind, host }) => `${kind} ${host}`);
  const reaches = async (from, to, port) => {
    const { addresses } = (await bed.json("status")).hosts[to].node;
    return bed.on(from, `timeout 2 bash -c ': </dev/tcp/${addresses[0]}/${port}' && echo yes || echo no`);
  };
  const paste = async (next, shape) => {
    const { code, stdout, stderr } = await pasteWith([process.execPath, cli], bed.dir)(taken(next, shape), {
      yes: true,
    });
    expect(code, stderr).toBe(0);
    return stdout;
  };
  const self = `${process.execPath} ${cli}`;

  beforeAll(async () => {
    bed = new Bed({ cp1: {}, w1: {} }, { containerd_source: "distro" });
    await bed.must("up");
    await bed.asExistingHosts("ssh.json");
  });
  afterAll(() => bed.destroy());

  test("a partition cuts both ways, stops up, and is healed from another state folder", async () => {
    expect(await reaches("w1", "cp1", 6443)).toBe("yes");
    await bed.must("fault", "partition", "w1");
    expect([await reaches("w1", "cp1", 6443), await reaches("cp1", "w1", 10250)]).toEqual(["no", "no"]);
    const refused = await bed.json("up");
    expect(refused).toMatchObject({ code: 3, changed: 0 });
    expect(errors(refused)).toMatchObject([{ code: "fault-in-force", next: "kubebed heal -i inventory.json" }]);
    expect(codes(await bed.json("up", "--limit", "cp1"))).toEqual(["fault-in-force"]);
    expect((await bed.json("doctor")).next).toMatch(/^kubebed heal/);
    expect(await faults()).toEqual(["partition w1"]);
    expect((await bed.must("heal", ...ssh, "--state", "elsewhere")).summary).toMatch(/^The cluster works/);
    expect(await faults()).toEqual([]);
    expect(await bed.on("w1", "iptables-save | grep -c KUBEBED-CUT || true")).toBe("0");
  });

  test("stop holds a service and a component down, and --for ends it with no kubebed running", async () => {
    await bed.must("fault", "stop", "w1", "containerd");
    expect(await bed.on("w1", "systemctl start containerd; systemctl is-active containerd || true")).toBe("inactive");
    await bed.must("fault", "stop", "cp1", "etcd", "--for", "6");
    const etcds = () => bed.on("cp1", "pgrep -cx etcd || true");
    expect(await etcds()).toBe("0");
    await expect.poll(etcds, { timeout: 90_000, interval: 1000 }).toBe("1");
    expect(await faults()).toEqual(["stop w1"]);
    await paste((await bed.must("status")).next, "kubebed heal");
    await bed.mustWork();
  });

  test("slow delays the links, or is refused with the reason", async () => {
    const outcome = await bed.json("fault", "slow", "w1", "--delay", "3000");
    if (outcome.ok) {
      expect(await reaches("cp1", "w1", 10250)).toBe("no");
      await bed.must("heal");
    } else
      expect(errors(outcome)).toMatchObject([{ code: "fault-unsupported", cause: expect.stringMatching(/netem/) }]);
    expect(await faults()).toEqual([]);
  });

  test("a killed host stays down until heal, whose boot ends its other faults", async () => {
    await bed.must("fault", "stop", "cp1", "scheduler");
    await bed.must("fault", "kill", "cp1");
    expect(codes(await bed.json("up"))).toEqual(["fault-in-force"]);
    expect(await bed.json("snapshot", "save", "late")).toMatchObject({
      code: 3,
      problems: [{ code: "fault-in-force" }],
    });
    expect(await faults()).toEqual(["kill cp1"]);
    await bed.must("heal");
    expect(await bed.on("cp1", "pgrep -cx kube-scheduler; ls /etc/tmpfiles.d")).toBe("1");
  });

  // These hosts may not call reboot(2). The VM test sees one that may.
  test("kill on an SSH host asks, and names why a container cannot do it", async () => {
    expect(codes(await bed.json("fault", "kill", "w1", ...ssh))).toEqual(["not-confirmed"]);
    expect(errors(await bed.json("fault", "kill", "w1", "--yes", ...ssh))).toMatchObject([
      { code: "fault-unsupported", cause: expect.stringMatching(/not permitted/) },
    ]);
    expect((await bed.must("heal", ...ssh)).changed).toBe(0);
  });

  test.each([["inventory.json"], ["ssh.json"]])("run with %s holds the lock, and shares it", async (inventory) => {
    const script = `test -s "$KUBECONFIG" && ${self} -i ${inventory} fault partition w1 && trap 'exit 7' TERM &&
      echo started && while :; do sleep 0.1; done`;
    const job = bed.start("-i", inventory, "run", "--logs", `logs-${inventory}`, "--", script);
    await job.reaches(/^started/m);
    for (const other of ["inventory.json", "ssh.json"])
      expect(errors(await bed.json("-i", other, "run", "--", "true"))[0]).toMatchObject({
        code: "locked",
        cause: expect.stringContaining("kubebed run by"),
      });
    const next = bed.start("-i", inventory, "run", "--wait-lock", "300", "--", "touch", `after-${inventory}`);
    await next.reaches(/Waiting for kubebed run/);
    job.child.kill("SIGTERM");
    expect((await job.ended).code).toBe(7);
    expect(readdirSync(join(bed.dir, `logs-${inventory}`))).toEqual(expect.arrayContaining(["cp1", "w1"]));
    expect(await next.ended).toMatchObject({ code: 0, stdout: "", stderr: expect.not.stringContaining("Healing") });
    expect(existsSync(join(bed.dir, `after-${inventory}`))).toBe(true);
  });

  test("run carries the API of hosts that only SSH reaches", async () => {
    const ask = `server=$(grep -om 1 'https://127.0.0.1:.*' "$KUBECONFIG") && curl -sk -m 20 "$server/livez"`;
    expect(await bed.run("run", ...ssh, "--", ask)).toMatchObject({ code: 0, stdout: "ok" });
    expect(readdirSync(bed.state).filter((name) => /^kubeconfig-\d/.test(name))).toEqual([]);
  });

  test("a signal ends the programs of a shell line, and logs that cannot be saved are named", async () => {
    const job = bed.start("run", "--logs", "ssh.json", "--", "sh -c 'echo $$ >pid; echo started; exec sleep 99'; true");
    await job.reaches(/^started/m);
    job.child.kill("SIGTERM");
    expect(await job.ended).toMatchObject({ code: 143, stderr: expect.stringContaining("Cannot create the folder") });
    expect(existsSync(`/proc/${Number(readFileSync(join(bed.dir, "pid"), "utf8"))}/cwd`)).toBe(false);
  });

  test("a killed run leaves no lock", async () => {
    const job = bed.start("run", "--", "echo started; sleep 3");
    await job.reaches(/^started/m);
    job.child.kill("SIGKILL");
    await bed.must("up");
  });

  const volume = "/var/lib/kubebed/volumes/test";
  const state = async () => [
    await bed.kubectl("get configmap,pod -l state -o name"),
    await bed.on("w1", `stat -c '%n %u %a' ${volume}/*; cat ${volume}/*`),
  ];
  async function wander() {
    await bed.kubectl("delete configmap kept");
    await bed.kubectl(`run later -l state=later --image ${busybox} -- sleep 7777`);
    await bed.kubectl("wait pod later --for condition=Ready --timeout 100s");
    await bed.on("w1", `echo new | tee ${volume}/a >${volume}/b`);
  }

  test.each([["ssh.json"], ["inventory.json"]])("a snapshot with %s is gone back to, twice", async (inventory) => {
    const flags = ["-i", inventory];
    await bed.kubectl(
      "create configmap kept --dry-run=client -o yaml | kubectl label --local -f - state=kept -o yaml | kubectl apply -f -",
    );
    await bed.on("w1", `mkdir -p ${volume}; echo old >${volume}/a; chown 1234 ${volume}/a; chmod 640 ${volume}/a`);
    const kubeconfig = readFileSync((await bed.must("up", ...flags)).outputs.kubeconfig, "utf8");
    const before = await state();
    const saved = await bed.must("snapshot", "save", "base", ...flags);
    expect(saved.snapshots).toMatchObject([{ name: "base" }]);
    await wander();
    expect(codes(await bed.json("snapshot", "restore", "base", ...flags))).toEqual(["not-confirmed"]);
    await bed.must("fault", "partition", "w1");
    expect(await paste(saved.next, "kubebed snapshot restore X")).toMatch(/^Restored base\. The cluster works/m);
    expect(readFileSync(join(bed.state, "kubeconfig"), "utf8")).toBe(kubeconfig);
    expect([await state(), await faults()]).toEqual([before, []]);
    expect(await bed.onAll("pgrep -fc '^sleep 7777' || true")).toEqual(["0", "0"]);

    await wander();
    const killed = bed.start("-v", "snapshot", "restore", "base", "--yes", ...flags);
    await killed.reaches(inventory === "ssh.json" ? /Restoring etcd/ : /Booting|Starting/);
    killed.child.kill("SIGKILL");
    await bed.must("up", ...flags);
    expect(await state()).toEqual(before);
    await bed.mustWork();
  });

  test("a run keeps its lock through a restore that boots every host", async () => {
    const script = `${self} snapshot restore base --yes && echo restored && exec sleep 600`;
    const job = bed.start("run", "--", "sh", "-c", script);
    await job.reaches(/^restored/m);
    expect(codes(await bed.json("verify", ...ssh))).toEqual(["locked"]);
    job.child.kill("SIGINT");
    expect((await job.ended).code).toBe(130);
  });

  test("a save on SSH hosts that is killed or has no room spares the cluster and the older snapshot", async () => {
    const [older] = (await bed.must("snapshot", "save", "base", ...ssh)).snapshots;
    const killed = bed.start("-v", "snapshot", "save", "base", ...ssh);
    await killed.reaches(/Saving etcd/);
    killed.child.kill("SIGKILL");
    await bed.must("verify", ...ssh);
    await bed.on(
      "w1",
      "mount -t tmpfs -o size=8M small /mnt; cp -a /var/lib/kubebed/{node.json,ca.crt} /mnt; mount --bind /mnt /var/lib/kubebed",
    );
    const outcome = await bed.json("snapshot", "save", "other", ...ssh);
    await bed.on("w1", "umount /var/lib/kubebed /mnt");
    expect(codes(outcome)).toEqual(["snapshot-space"]);
    expect((await bed.must("snapshot", "list", ...ssh)).snapshots).toEqual([older]);
    expect(await bed.onAll("cd /var/lib/kubebed/snapshots; stat -c %a . * */* | sort -u | xargs")).toEqual([
      "600 700",
      "600 700",
    ]);
  });

  test("a damaged snapshot on SSH hosts is refused before anything changes, and can be deleted", async () => {
    const etcd = () => bed.on("cp1", "pgrep -x etcd");
    const before = await etcd();
    await bed.on("w1", "for file in /var/lib/kubebed/snapshots/*/volumes.tar; do echo >>$file; done");
    const outcome = await bed.json("snapshot", "restore", "base", "--yes", ...ssh);
    expect([outcome.code, codes(outcome), await etcd()]).toEqual([3, ["snapshot-damaged"], before]);
    expect((await bed.must("snapshot", "delete", "base", ...ssh)).snapshots).toEqual([]);
    expect(await bed.onAll("ls /var/lib/kubebed/snapshots")).toEqual(["", ""]);
  });
});

describe.runIf(full)("two control planes", () => {
  let bed: Bed;
  beforeAll(async () => {
    bed = new Bed({ cp1: {}, cp2: {} }, { containerd_source: "distro", addons: ["storage"] });
    await bed.asExistingHosts("ssh.json");
    await bed.must("up");
  });
  afterAll(() => bed.destroy());

  test.each([[["kill", "cp2"]], [["stop", "cp1", "etcd"]]])("heal brings quorum back after fault %j", async (words) => {
    await bed.must("fault", ...words);
    await expect(bed.kubectl("get nodes --request-timeout 8s")).rejects.toThrow();
    await bed.must("heal", "--timeout", "120");
  });

  test("as SSH hosts they go back to a snapshot, with a claim's data", async () => {
    const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Mi" } } };
    const writer = {
      name: "writer",
      image: busybox,
      command: ["sleep", "9999"],
      volumeMounts: [{ name: "data", mountPath: "/data" }],
    };
    const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "kept" } }];
    const items = [
      { kind: "PersistentVolumeClaim", spec: claim },
      { kind: "Pod", spec: { terminationGracePeriodSeconds: 1, volumes, containers: [writer] } },
    ].map((item) => ({ apiVersion: "v1", metadata: { name: "kept" }, ...item }));
    const inPod = (script) =>
      bed.asUser(
        "cp1",
        `timeout 100 sh -c 'until kubectl exec kept -- true; do sleep 1; done'; kubectl exec kept -- sh -c '${script}'`,
      );
    await bed.kubectl(`create -f - <<<'${JSON.stringify({ apiVersion: "v1", kind: "List", items })}'`);
    await inPod("echo old >/data/note");
    bed.inventory = "ssh.json";
    await bed.must("snapshot", "save", "base");
    await inPod("echo new >/data/note");
    await bed.kubectl("delete pod,pvc kept && kubectl create configmap later");
    await bed.must("snapshot", "restore", "base", "--yes");
    for (const host of ["cp1", "cp2"])
      expect(await bed.kubectl("get pod/kept configmap/later -o name --ignore-not-found", host)).toBe("pod/kept");
    expect(await inPod("cat /data/note")).toBe("old");
    await bed.mustWork();
    expect((await bed.must("up")).changed).toBe(0);
  });
});
