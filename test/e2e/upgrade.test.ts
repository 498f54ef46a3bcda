import { afterAll, expect, test } from "vitest";
import { markerPath } from "../../src/cluster/marker.js";
import { Bed, busybox, errors, full, stepsWith } from "./bed.js";

const patch = { metadata: { annotations: { patched: "yes" } } };
const bed = new Bed(
  {
    cp1: { kubeadm_patches: [{ target: "kube-scheduler", type: "merge", patch }] },
    w1: { cgroup_driver: "cgroupfs" },
  },
  { containerd_source: "distro", kubernetes_version: "1.33.4" },
);
afterAll(() => bed.destroy());

const versions = () => bed.kubectl("get nodes -o jsonpath={..kubeletVersion}");

test.runIf(full)("up never upgrades, and upgrade skips no minor", async () => {
  await bed.must("up");
  await bed.kubectl(
    `create deployment web --image ${busybox} --replicas 2 -- sh -c 'trap exit TERM; sleep 3600 & wait'`,
  );
  await bed.kubectl(`run alone --image ${busybox} -- sleep 3600`);
  await bed.asExistingHosts("ssh.json");
  expect(errors(await bed.json("upgrade", "-i", "ssh.json", "-e", "kubernetes_version=1.35.8"))[0]).toMatchObject({
    code: "version-skip",
  });
  bed.vars.kubernetes_version = "1.34.3";
  bed.save();
  expect(errors(await bed.json("up"))[0]).toMatchObject({ code: "needs-upgrade" });
  expect(stepsWith(await bed.must("upgrade", "--dry-run"), "pending")).toEqual(
    expect.arrayContaining(["cp1 upgrade.snapshot", "w1 upgrade.kubeadm"]),
  );
  expect(await versions()).toBe("v1.33.4 v1.33.4");
});

test.runIf(full)("upgrade resumes after a kill, and keeps workloads, drivers and patches", async () => {
  const killed = bed.start("upgrade", "-v");
  await killed.reaches(/\[w1\] download\.kubelet/);
  killed.child.kill("SIGKILL");
  expect(errors(await bed.json("up"))[0]).toMatchObject({ host: "w1", code: "upgrade-unfinished" });
  const finished = Number(await bed.on("cp1", `stat -c %Y ${markerPath}`)) * 1000;
  await bed.must("upgrade");

  // The worker's turn came only after the new kubelet had restarted the control plane, and had seen it Ready.
  const started = await bed.kubectl("get pods -n kube-system -l tier=control-plane -o jsonpath={..running.startedAt}");
  expect(started.split(" ").map((time) => Date.parse(time) < finished)).toEqual([true, true, true, true]);
  expect(await versions()).toBe("v1.34.3 v1.34.3");
  expect(await bed.kubectl("get daemonset kube-proxy -n kube-system -o jsonpath={..image}")).toContain(":v1.34.3");
  expect(await bed.kubectl("get nodes -o jsonpath={..unschedulable}")).toBe("");
  expect(
    await bed.kubectl(
      "wait deployment/web --for condition=Available --timeout 90s && kubectl wait pod/alone --for condition=Ready --timeout 90s",
    ),
  ).toContain("pod/alone");
  const { hosts } = await bed.must("doctor");
  expect([hosts.cp1.driver.kubelet, hosts.w1.driver.kubelet]).toEqual(["systemd", "cgroupfs"]);
  expect(await bed.on("cp1", "cat /etc/kubernetes/manifests/kube-scheduler.yaml")).toMatch(
    /patched: "yes"[\s\S]*kube-scheduler:v1\.34\.3/,
  );
  expect(
    await bed.on("cp1", "grep -c /registry/deployments/default/web /var/lib/kubebed/snapshots/before-1.34.3.db"),
  ).not.toBe("0");
  expect((await bed.must("up")).changed).toBe(0);
});
