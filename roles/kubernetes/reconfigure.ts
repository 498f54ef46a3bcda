// The part of a live cluster's new settings that goes through its API. A node's marker is settled last.

import { change, fail, ok, retry, step } from "../../src/core/decide.js";
import type { Cluster, Host, Role } from "../../src/core/host.js";
import { lines, type Script, sh } from "../../src/core/script.js";
import type { Step } from "../../src/core/step.js";
import * as kube from "../common/kube.js";
import {
  changedSettings,
  having,
  isPending,
  mark,
  patchedTargets,
  recordedId,
  settingsDiff,
} from "../common/pending.js";
import { exists } from "../common/probes.js";
import { proxySettings } from "./kube-proxy.js";
import { addonsOwed } from "./system-pods.js";

const config = ["--config", kube.kubeadmPaths.init];

const patchDns = sh`${kube.apiFunctions}
dns() { kube -n kube-system rollout "$1" deployment coredns "\${@:2}"; }
revision=$(kube -n kube-system get deployment coredns -o jsonpath='{.metadata.annotations.deployment\.kubernetes\.io/revision}') || revision=
kubeadm init phase addon coredns ${config}
said=$(dns status --timeout=180s 2>&1) || {
  dns undo --to-revision="\${revision:-0}"; dns status --timeout=180s || true
  ${fail({
    code: "system-pod-crash",
    what: "CoreDNS does not return with the new patches. They were taken back.",
    cause: sh`"$(tail -n 2 <<<"$said" | tr '\n' ' ')"`,
    next: "Correct kubeadm_patches, and run the command again.",
  })}
}`;

const dnsPatches = (host: Host, cluster: Cluster): Step =>
  step({
    id: "settings.coredns",
    after: [{ id: "api.ready" }],
    serial: "coredns",
    probes: { state: kube.nodeState, owed: exists(addonsOwed) },
    decide({ state: { marker }, owed }) {
      if (!marker || !patchedTargets(host, cluster, marker).includes(kube.dnsTarget)) return ok;
      // A CoreDNS that is still to be installed gets them then, and could not start yet.
      const script = lines(!owed && patchDns, mark(having(host, cluster, marker, [], [kube.dnsTarget]), "unpublished"));
      return change("give CoreDNS the new patches", script, { timeoutSeconds: 600, explain: kube.explainKubeadm });
    },
  });

/** kubeadm reads kubeadm-config at an upgrade and at a join, and a join takes the API's address from cluster-info. */
function publish({ endpoint }: Cluster): Script {
  const readdress = sh`kube -n kube-public get configmap cluster-info -o json | sed -E ${String.raw`/^ *"kubeconfig":/ s|server: https://[^\\]*|server: https://${endpoint}|`} | kube replace -f -`;
  return lines(
    kube.apiFunctions,
    retry(sh`kubeadm init phase upload-config kubeadm ${config}`, { seconds: 90 }),
    retry(readdress, { seconds: 30 }),
  );
}

const recorded = (host: Host, cluster: Cluster, earlier: Step[]): Step =>
  step({
    id: recordedId,
    after: [{ id: "kubelet.service" }, ...earlier],
    probes: { state: kube.nodeState },
    decide({ state: { marker } }) {
      const names = marker ? changedSettings(host, cluster, marker) : [];
      if (!marker || (!marker.changing && names.length === 0)) return ok;
      const after = having(host, cluster, marker, names);
      const diff = settingsDiff(marker, after) || undefined;
      if (!host.controlPlane) return change("record the new settings", mark(after, undefined), { diff });
      return change("store the new settings for kubeadm", lines(publish(cluster), mark(after, undefined)), { diff });
    },
  });

export const reconfigure: Role = (host, cluster) => {
  if (!isPending(host, cluster)) return [];
  const proxied = cluster.kubeProxyMode !== "none";
  const steps = host.controlPlane
    ? [...(proxied ? [proxySettings(host, cluster)] : []), dnsPatches(host, cluster)]
    : [];
  return [...steps, recorded(host, cluster, steps)];
};
