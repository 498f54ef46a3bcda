import { without } from "../core/data.js";
import type { Problem } from "../core/problem.js";
import type { HostSpec } from "../core/spec.js";
import { atLeast } from "../core/version.js";
import { askedDriver, mend, move } from "./advice.js";
import { kubeletDriver, type Node, runtimeDriver } from "./node.js";

function runtimeFinding(node: Node): Problem | undefined {
  const { kubelet, runtime } = node;
  if (runtime?.invalid) return runtime.invalid;
  if (runtime?.criOff) {
    return {
      code: "cri-off",
      what: runtime.running
        ? "containerd will stop serving CRI at its next restart."
        : "containerd does not serve CRI, so a kubelet cannot use it.",
      cause: `${runtime.criOff}.`,
      next: kubelet
        ? mend(
            node,
            "remove the setting behind that and run `systemctl restart containerd`; its journal tells how CRI loads",
          )
        : "Only a node needs CRI. To build the cluster, which turns it on: kubebed up",
    };
  }
  if (kubelet && !runtime?.isRunning) {
    return {
      code: "runtime-down",
      what: `The kubelet's runtime${runtime ? `, ${runtime.name},` : ""} is not running.`,
      cause: `the kubelet uses ${kubelet.endpoint ?? "the default socket"}, and no such daemon was found.`,
      next: mend(
        node,
        runtime ? `run \`systemctl start ${runtime.units}\`, and read its journal if that fails` : "install it",
      ),
    };
  }
  if (!runtime?.isRunning || runtime.running) return undefined;
  return {
    code: "runtime-unread",
    severity: "warning",
    what: `The running ${runtime.name} did not tell its driver, so only its files were judged.`,
    cause: "asking takes curl or the runtime's own client on the host, and a default handler that runs runc.",
    next: "Install curl on the host and run kubebed doctor again.",
  };
}

function kubeletFinding(node: Node, spec: HostSpec): Problem | undefined {
  const { kubelet, tree } = node;
  if (!kubelet) return undefined;
  const next = `kubebed exec ${spec.name} -b -- journalctl -u kubelet -n 30`;
  if (!kubelet.running) {
    const cause = "it has a config, but no process; its files were judged in its place.";
    return { code: "kubelet-down", severity: "warning", what: "The kubelet is not running.", cause, next };
  }
  const expected =
    kubelet.running.driver === "systemd"
      ? ["kubepods.slice", "kubepods-burstable.slice", "kubepods-besteffort.slice"]
      : ["kubepods", "burstable", "besteffort"];
  const missing = without(expected, tree);
  const isElsewhere = kubelet.field("cgroupRoot") || kubelet.field("cgroupsPerQOS")?.value === "false";
  if (missing.length === 0 || isElsewhere || (tree.length === 0 && node.pods.length > 0)) return undefined;
  return {
    code: "kubepods-missing",
    severity: "warning",
    what: `The kubelet runs with ${kubelet.running.driver}, but has not made its cgroups.`,
    cause: `/sys/fs/cgroup lacks ${missing.join(", ")}; the kubelet is still starting, or fails before that step.`,
    next,
  };
}

function cgroupV1({ cgroupVersion, kubelet }: Node): Problem | undefined {
  if (cgroupVersion !== 1) return undefined;
  const setting = kubelet?.field("failCgroupV1");
  const isRefused = setting ? setting.value === "true" : atLeast(kubelet?.version ?? "0", "1.35");
  const reboot = "Boot the host, or the machine that runs it as a container, with systemd.unified_cgroup_hierarchy=1";
  if (!isRefused) {
    return {
      code: "cgroup-v1",
      severity: "warning",
      what: "The host uses cgroup v1.",
      cause: "that works up to Kubernetes 1.34; from 1.35 the kubelet starts only with `failCgroupV1: false`.",
      next: `${reboot}, or give it a newer system.`,
    };
  }
  return {
    code: "cgroup-v1",
    what: "The host uses cgroup v1, on which this kubelet refuses to start.",
    cause: setting
      ? `${setting.source} sets failCgroupV1.`
      : `kubelet ${kubelet?.version} has failCgroupV1 on by default.`,
    next: `${reboot}, or set \`failCgroupV1: false\` in the kubelet's config.`,
  };
}

function systemdFinding(node: Node, spec: HostSpec): Problem | undefined {
  const drivers = [kubeletDriver(node)?.driver, runtimeDriver(node)?.driver];
  const { systemdVersion } = node;
  if (drivers.includes("systemd") && systemdVersion === undefined) {
    return {
      code: "systemd-missing",
      what: "The systemd driver is chosen on a host that does not run systemd.",
      cause: "/run/systemd/system does not exist, so runc cannot create a pod's cgroup.",
      next: move(node, spec, "cgroupfs"),
    };
  }
  if (drivers.includes("systemd") && systemdVersion !== undefined && systemdVersion < 242) {
    return {
      code: "old-systemd",
      severity: "warning",
      what: `systemd ${systemdVersion} can hang a long-running node that uses the systemd driver.`,
      cause:
        "before 242 a D-Bus bug can stop systemd from answering runc. Some distributions, such as RHEL 7, carry the fix.",
      next: `Use a newer image, or: ${move(node, spec, "cgroupfs")}`,
    };
  }
  const isCgroupfs = drivers.every((driver) => driver === "cgroupfs");
  if (!isCgroupfs || node.cgroupVersion !== 2 || systemdVersion === undefined || askedDriver(spec)) return undefined;
  return {
    code: "cgroupfs-on-v2",
    severity: "warning",
    what: "The node uses cgroupfs beside systemd on cgroup v2.",
    cause: "two managers then share one cgroup tree, and Kubernetes advises the systemd driver.",
    next: move(node, spec, "systemd"),
  };
}

/** Findings about what the drivers stand on: the daemons, the kernel's cgroups and systemd. */
export function hostFindings(node: Node, spec: HostSpec): Problem[] {
  const found = [runtimeFinding(node), kubeletFinding(node, spec), cgroupV1(node), systemdFinding(node, spec)];
  return found.filter((problem) => problem !== undefined);
}
