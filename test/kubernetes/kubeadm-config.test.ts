import { execFile } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import {
  controlPlaneTaint,
  initConfig,
  joinConfig,
  kubeadmPaths,
  patchFiles,
  pauseImage,
} from "../../src/kubernetes/kubeadm-config.js";
import { clusterOf, hostOf, threeControlPlanes } from "../fixtures.js";
import { machine } from "../steps/machine.js";

const families = ["v4", "v6", "dual"];

const clusterAt = (version, vars = "", options = {}) =>
  clusterOf({ hosts: threeControlPlanes, vars: `kubernetes_version=${version}\n${vars}`, ...options });

const configsOf = (cluster) => ({
  init: initConfig(cluster.lead, cluster),
  "control-plane join": joinConfig(hostOf(cluster, "cp2"), cluster),
  "worker join": joinConfig(hostOf(cluster, "w1"), cluster),
});

describe.each([
  ["v1beta3", "1.30.3"],
  ["v1beta4", "1.34.3"],
])("%s", (api, version) => {
  test.each(families)("configs for %s match their golden file", async (family) => {
    const configs = Object.entries(configsOf(await clusterAt(version, `ip_family=${family}`)));
    const text = configs.map(([title, config]) => `# ${title}\n${config}`).join("---\n");
    await expect(text).toMatchFileSnapshot(`golden/${api}-${family}.yaml`);
  });
});

test.each([
  ["[controlplane]\ncp1\n", "", true],
  ["[controlplane]\ncp1\n", "control_plane_endpoint=lb.test:6443", false],
  [threeControlPlanes, "", false],
])("leader election on %j with %j is off: %s", async (hosts, vars, off) => {
  const cluster = await clusterOf({ hosts, vars });
  expect(initConfig(cluster.lead, cluster).includes("leader-elect")).toBe(off);
  expect(initConfig(cluster.lead, cluster).includes("election-timeout")).toBe(off);
});

test("a user who sets one of etcd's timeouts gets etcd's default for the other", async () => {
  const cluster = await clusterOf({ vars: "etcd_args=heartbeat-interval=150" });
  expect(initConfig(cluster.lead, cluster)).not.toContain("election-timeout");
});

test("a control plane that lists its own taint gets it once", async () => {
  const cluster = await clusterOf();
  const config = parse(joinConfig({ ...cluster.lead, taints: [{ ...controlPlaneTaint }] }, cluster));
  expect(config.nodeRegistration.taints).toEqual([controlPlaneTaint]);
});

test("no patch or setting of the user's moves the node's driver", async () => {
  const cluster = await clusterOf({ vars: "cgroup_driver=cgroupfs" });
  const kubeadmPatches = [{ target: "kubeletconfiguration", type: "merge", patch: { cgroupDriver: "x", maxPods: 9 } }];
  const files = patchFiles({ ...hostOf(cluster, "w1"), kubeadmPatches, kubeletConfig: { cgroupDriver: "y" } }, cluster);
  expect(Object.values(files).map((text) => parse(text))).toMatchObject([{ cgroupDriver: "cgroupfs", maxPods: 9 }]);
});

// Each subfolder is named after a version, and holds bin/kubeadm.
const folder = process.env.KUBEBED_TEST_KUBEADM;

describe.skipIf(!folder && !process.env.CI).each(["1.29.4", "1.30.3", "1.31.4", "1.32.3", "1.33.4", "1.34.3"])(
  "kubeadm %s (needs KUBEBED_TEST_KUBEADM)",
  (version) => {
    // With no network of its own, kubeadm can ask nobody for a release or an image.
    async function kubeadm(config, ...words) {
      const program = join(folder ?? "KUBEBED_TEST_KUBEADM", version, "bin/kubeadm");
      if (!existsSync(program)) throw new Error(`${program} is missing.`);
      const path = machine().path("config.yaml");
      // kubeadm wants the discovery file to exist, but does not read it here.
      writeFileSync(path, config.replace(kubeadmPaths.discovery, path));
      return promisify(execFile)("unshare", ["--map-root-user", "--net", program, ...words, "--config", path]);
    }

    test.each([
      ["ip_family=v4", {}],
      ["ip_family=v6\nkube_proxy_mode=none", {}],
      ["ip_family=dual\nkube_proxy_mode=ipvs\ncgroup_driver=cgroupfs", { facts: { cp1: { container: true } } }],
    ])("finds no fault in the configs for %j", async (vars, options) => {
      for (const config of Object.values(configsOf(await clusterAt(version, vars, options))))
        expect(await kubeadm(config, "config", "validate")).toEqual({ stdout: "ok\n", stderr: "" });
    });

    test("does refuse a config with an unknown field", async () => {
      const { init } = configsOf(await clusterAt(version));
      await expect(kubeadm(init.replace("certSANs", "certSans"), "config", "validate")).rejects.toThrow(/certSans/);
    });

    test("wants the pause image that containerd is given", async () => {
      const cluster = await clusterAt(version);
      const { stdout } = await kubeadm(configsOf(cluster).init, "config", "images", "list");
      expect(stdout.split("\n")).toContain(pauseImage(cluster));
    });
  },
);
