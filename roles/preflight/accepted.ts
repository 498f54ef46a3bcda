// Asks the installed kubeadm and kubelet whether they take the inventory's settings, while nothing depends on it yet.

import { argsSettings } from "../../src/cluster/setting-classes.js";
import { judged, probe, step } from "../../src/core/decide.js";
import type { Cluster, Host } from "../../src/core/host.js";
import type { Component } from "../../src/core/local-files.js";
import type { Problem } from "../../src/core/problem.js";
import { lines, type Script, sh } from "../../src/core/script.js";
import type { Probe, Step } from "../../src/core/step.js";
import { decisive } from "../../src/diagnose/causes.js";
import { patchesDns } from "../../src/kubernetes/kubeadm-config.js";
import { scratchConfig } from "../../src/kubernetes/scratch-config.js";

/** No such file can exist. */
const nowhere = "/dev/null/kubebed";

/** The kubelet has no dry run. It validates its config first, and these flags stop it before it touches the host. */
const stops = ["client-ca-file", "tls-cert-file", "tls-private-key-file", "lock-file", "kubeconfig"].map(
  (flag) => `--${flag}=${nowhere}`,
);

function trial(host: Host, cluster: Cluster): Script {
  const version = `v${cluster.versions.kubernetes}`;
  const phases = [
    sh`dry kubelet-start`,
    ...(host.controlPlane && host.kubeadmPatches.length > 0 ? [sh`dry control-plane all`, sh`dry etcd local`] : []),
    ...(host.controlPlane && patchesDns(host) ? [sh`phase addon coredns --print-manifest`] : []),
  ];
  return lines(
    // Another version has other gates and fields.
    sh`[[ $(kubeadm version -o short) == ${version}?([-+]*) ]] || exit 0`,
    scratchConfig(host, cluster),
    phases.map((phase) => sh`said=$(${phase} 2>&1) || { printf 'kubeadm\n%s' "$said"; exit; }`),
    hasOwnSettings(host, cluster) &&
      sh`[[ $(kubelet --version) == *' '${version}?([-+]*) ]] || exit 0
echo kubelet; timeout 30 kubelet --config out/config.yaml ${stops} 2>&1`,
  );
}

function complaint(program: string, said: string[]): string | undefined {
  if (program === "kubelet")
    return said.find((line) => /^panic: |command failed|^Error: /.test(line) && !line.includes(nowhere));
  const own = said.filter((line) => !/^([WI]\d{4} |\[[a-z-]+\] |To see the stack trace|$)/.test(line));
  return own
    .slice(
      Math.max(
        0,
        own.findIndex((line) => /^error|^panic: /.test(line)),
      ),
    )
    .join(" ");
}

const flagsBySetting = (all: Partial<Cluster["componentArgs"]>): [string, object][] =>
  Object.entries(all).map(([component, flags]) => [argsSettings[component as Component], flags]);

const setByUser = (host: Host, { featureGates, componentArgs }: Cluster): string[] =>
  Object.entries({
    feature_gates: featureGates,
    kubelet_config: host.kubeletConfig,
    kubeadm_patches: host.kubeadmPatches,
    ...Object.fromEntries(flagsBySetting(host.controlPlane ? componentArgs : {})),
  })
    .filter(([, value]) => Object.keys(value).length > 0)
    .map(([name]) => name);

/** It finds nothing where the programs are not installed in the wanted version. */
export function rejection(host: Host, cluster: Cluster): Probe<Problem | undefined> {
  return probe(trial(host, cluster), ({ stdout }) => {
    const [program = "", ...said] = stdout.split("\n");
    const line = complaint(program, said);
    if (!line) return undefined;
    return {
      code: program === "kubelet" ? "kubelet-config-invalid" : "kubeadm-config",
      what: `${program === "kubelet" ? "The kubelet" : "kubeadm"} rejects the settings of ${host.name}.`,
      cause: decisive(line),
      // A command of kubebed's here would be printed with the -e that may hold the mistake.
      next: `Correct ${setByUser(host, cluster).join(" or ") || "the setting that it names"}, in the inventory or in -e, and try again.`,
    };
  });
}

export const unasked: Probe<undefined> = { script: sh`:`, parse: () => undefined, light: true };

/** kubebed's own settings need no check, so a plain first install pays nothing for it. */
export const hasOwnSettings = (host: Host, cluster: Cluster): boolean => setByUser(host, cluster).length > 0;

/** For a host that gets its programs only in this run. */
export function accepted(host: Host, cluster: Cluster): Step[] {
  if (!hasOwnSettings(host, cluster) || host.facts.marker?.state === "finished") return [];
  return [
    step({
      id: "kubeadm.accepted",
      after: ["preflight.cluster", "download.kubeadm", "download.kubelet"].map((id) => ({ id })),
      probes: { problem: rejection(host, cluster) },
      decide: ({ problem }) => judged(problem),
    }),
  ];
}
