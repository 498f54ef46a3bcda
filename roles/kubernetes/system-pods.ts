// CoreDNS and kube-proxy, which kubeadm installs once and never looks at again.

import { fail, ok, step } from "../../src/core/decide.js";
import type { Cluster } from "../../src/core/host.js";
import { type Script, sh, sideBySide } from "../../src/core/script.js";
import type { Ref, Step } from "../../src/core/step.js";
import * as kube from "../common/kube.js";
import { apiChange } from "../common/node.js";
import { exists } from "../common/probes.js";
import { apiReady, joined } from "../common/refs.js";

/** Exists from `kubeadm init` until both are whole, which their workloads alone do not show. */
export const addonsOwed = `${kube.stateFolder}/addons-owed-v1`;

const isGone = (workload?: kube.Workload): boolean => workload?.code === 404;
/** Side by side, since each kubeadm holds its own requests back after the first ten. */
const runPhases = (phases: string[]): Script =>
  sideBySide(phases.map((phase) => sh`kubeadm init phase ${phase.split(" ")} --config ${kube.kubeadmPaths.init}`));
/** kubeadm would repeat a rejected request for five minutes before it says why. */
const tryDnsPatches = sh`said=$(kubeadm init phase addon coredns --config ${kube.kubeadmPaths.init} --print-manifest 2>/dev/null |
  sed -E '/^\[/d; s/^---(.)/---\n\1/' | kube apply --dry-run=server -f - 2>&1) || [[ $said != *' is invalid'* ]] || ${fail(
    {
      code: "kubeadm-config",
      what: "The API server rejects CoreDNS with its patches.",
      cause: sh`"$(grep -m 1 ' is invalid' <<<"$said")"`,
      next: "Correct kubeadm_patches, and run the command again.",
    },
  )}`;
const scaleDns = sh`kube -n kube-system scale deployment coredns --replicas=2`;

/** An init that has just ended has seen the API answer, and nothing waits for these until its node has a network. */
const placeOf = (cluster: Cluster): Pick<Step, "after" | "overlap"> =>
  cluster.lead.facts.marker
    ? { after: [apiReady(cluster)] }
    : { after: [joined(cluster.lead, cluster)], overlap: true };

export const dnsAndProxy = (cluster: Cluster): Step =>
  step({
    id: "kubeadm.addons",
    ...placeOf(cluster),
    probes: { found: kube.systemWorkloads, owed: exists(addonsOwed) },
    decide({ found: [dns, dnsService, proxy], owed }) {
      const scaledAway = dns?.spec?.replicas === 0;
      const gone = [
        ...(owed || isGone(dns) || isGone(dnsService) || scaledAway ? ["coredns"] : []),
        ...((owed || isGone(proxy)) && cluster.kubeProxyMode !== "none" ? ["kube-proxy"] : []),
      ];
      if (gone.length === 0) return ok;
      const summary = `${owed ? "install" : "put back"} ${gone.join(" and ")}`;
      // An init that skips them stores them as disabled, and an upgrade would then leave them behind.
      const phases = [...gone.map((name) => `addon ${name}`), ...(owed ? ["upload-config kubeadm"] : [])];
      const calls = [
        kube.patchesDns(cluster.lead) && tryDnsPatches,
        scaledAway && scaleDns,
        runPhases(phases),
        sh`rm -f ${addonsOwed}`,
      ];
      return { ...apiChange(cluster, summary, ...calls), timeoutSeconds: 900, explain: kube.explainKubeadm };
    },
  });

const required = "requiredDuringSchedulingIgnoredDuringExecution";
const apart = { labelSelector: { matchLabels: { "k8s-app": "kube-dns" } }, topologyKey: "kubernetes.io/hostname" };
const keepApart = kube.apiSend("PATCH", "/apis/apps/v1/namespaces/kube-system/deployments/coredns", {
  spec: { template: { spec: { affinity: { podAntiAffinity: { [required]: [apart] } } } } },
});

/** Both CoreDNS pods would start on the first node that is Ready, and the cluster would lose its DNS with that node. */
export function spreadDns(cluster: Cluster, after: Ref[]): Step {
  const controlPlanes = cluster.hosts.filter((host) => host.controlPlane).length + cluster.absentControlPlanes.length;
  return step({
    id: "dns.spread",
    after,
    probes: { found: kube.systemWorkloads },
    decide({ found: [dns] }) {
      const pods = dns?.spec?.template?.spec;
      if (controlPlanes < 2 || !pods || pods.affinity?.podAntiAffinity?.[required]) return ok;
      return apiChange(cluster, "keep the CoreDNS pods on different nodes", kube.orExplain(keepApart));
    },
  });
}
