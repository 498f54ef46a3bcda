import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { retryLostCgroups } from "../../roles/kubernetes/cgroup-race.js";
import { retryEarlyPods } from "../../roles/proof/early-pods.js";
import { clusterOf, hostOf } from "../fixtures.js";

const cause =
  "failed to create container for [kubepods burstable pod27af] : mkdir /sys/fs/cgroup/devices/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod27af.slice: no such file or directory";
const facts = { cp1: { cgroupVersion: 1 } };
const cluster = await clusterOf({ facts });

test.each([
  [`"Error syncing pod, skipping" err="${cause}"`, "restart kubelet\n"],
  ['"Started kubelet"', ""],
])("a kubelet that logs %s gets %j, and the journal is not followed past the script", (line, expected) => {
  const script = `exec 3>&1
journalctl() { echo "$LINE"; exec sleep 600; }
systemctl() { echo "$@" >&3; }
${retryLostCgroups(cluster.lead).text}
sleep 0.5`;
  // It returns only when no process holds its output.
  const options = { encoding: "utf8", env: { ...process.env, LINE: line }, timeout: 20_000 };
  expect(execFileSync("bash", ["-euo", "pipefail", "-c", script], options)).toBe(expected);
});

test("only the systemd driver on cgroup v1 has the race", async () => {
  expect(retryLostCgroups(hostOf(cluster, "w1"))).toBe(false);
  expect(retryLostCgroups((await clusterOf({ facts, vars: "cgroup_driver=cgroupfs" })).lead)).toBe(false);
});

test("a pending pod that lost its cgroup is tried again by the proof", () => {
  const pod = (name) => ({ metadata: { name }, spec: { nodeName: "cp1" }, status: { phase: "Pending" } });
  const retry = (message) =>
    retryEarlyPods(cluster.lead, cluster, pod("test"), [pod("dns")], [{ involvedObject: { name: "dns" }, message }]);
  expect(retry(`unable to ensure pod container exists: ${cause}`).script.text).toContain("'dns' 'test'");
  expect(retry("Readiness probe failed")).toBeUndefined();
});
