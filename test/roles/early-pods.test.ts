import { expect, test } from "vitest";
import { retryEarlyPods } from "../../roles/proof/early-pods.js";
import { clusterOf } from "../fixtures.js";

const cause =
  "failed to create container for [kubepods burstable pod27af] : mkdir /sys/fs/cgroup/devices/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod27af.slice: no such file or directory";
const facts = { cp1: { cgroupVersion: 1 } };
const cluster = await clusterOf({ facts });

test("a pending pod that lost its cgroup is tried again by the proof", () => {
  const pod = (name) => ({ metadata: { name }, spec: { nodeName: "cp1" }, status: { phase: "Pending" } });
  const retry = (message) =>
    retryEarlyPods(cluster.lead, cluster, pod("test"), [pod("dns")], [{ involvedObject: { name: "dns" }, message }]);
  expect(retry(`unable to ensure pod container exists: ${cause}`).script.text).toContain("'dns' 'test'");
  expect(retry("Readiness probe failed")).toBeUndefined();
});
