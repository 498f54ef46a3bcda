import { quote } from "shlex";
import { change, check, ok, on, step, wait } from "../../src/core/decide.js";
import type { Cluster, Host } from "../../src/core/host.js";
import type { Problem } from "../../src/core/problem.js";
import { lines, sh } from "../../src/core/script.js";
import type { Lanes, Ref, Step } from "../../src/core/step.js";
import { compareReleases, versionNumbers } from "../../src/core/version.js";
import { command } from "../../src/steps/command.js";
import { restartUnit } from "../../src/steps/service.js";
import * as kube from "../common/kube.js";
import { awaitApi, startOver } from "../common/node.js";
import { exists } from "../common/probes.js";
import { isLead } from "../common/refs.js";
import { containerdConfig, containerdService } from "../containerd/containerd.js";
import { pullImages } from "../containerd/images.js";
import { binary } from "../host/binaries.js";
import { apiAnswers } from "../kubernetes/control-plane.js";
import { kubeadmFiles } from "../kubernetes/kubeadm.js";
import { kubeletConfig, kubeletService, liveDriver, upgradedPrefix } from "../kubernetes/kubelet.js";
import { ready } from "../kubernetes/node.js";
import { nodeRepair } from "../kubernetes/repair.js";
import { startShortcuts, stopShortcuts } from "../kubernetes/shortcuts.js";
import { staticPodsOnce } from "../preflight/manifests.js";
import { membership } from "../preflight/membership.js";
import { unproving } from "../proof/records.js";
import { drain, uncordon } from "../teardown/drain.js";
import { oneAtATime } from "./lanes.js";

/** The nodes that have not ended this upgrade, the leading control plane first and workers last. */
export function outdated(cluster: Cluster): Host[] {
  const lags = ({ facts: { marker } }: Host): boolean =>
    !!marker &&
    (marker.operation === "upgrade" || marker.state === "finished") &&
    (marker.kubernetes !== cluster.versions.kubernetes || marker.state === "started");
  return cluster.hosts.filter(lags).sort((a, b) => Number(isLead(b, cluster)) - Number(isLead(a, cluster)));
}

function refusal(host: Host, cluster: Cluster): Problem | undefined {
  const [from, to] = [host.facts.marker?.kubernetes ?? "", cluster.versions.kubernetes];
  const what = `Cannot upgrade ${host.name} from ${from} to ${to}.`;
  const [major, minor = 0] = versionNumbers(from);
  if (compareReleases(to, from) < 0)
    return {
      code: "no-downgrade",
      what,
      cause: "that is a downgrade.",
      next: `Set kubernetes_version to ${from} or later. Or ${startOver}`,
    };
  if ((versionNumbers(to)[1] ?? 0) > minor + 1)
    return {
      code: "version-skip",
      what,
      cause: "Kubernetes upgrades one minor version at a time.",
      next: `kubebed upgrade -e kubernetes_version=${major}.${minor + 1}`,
    };
  const waiting = outdated(cluster).find(
    (other) =>
      other.controlPlane && !cluster.selected.includes(other.name) && (!host.controlPlane || isLead(other, cluster)),
  );
  return (
    waiting && {
      code: "version-skew",
      what,
      cause: `the control plane ${waiting.name} must go first, and --limit leaves it out.`,
      next: `kubebed upgrade --limit ${quote([waiting.name, ...cluster.selected].join())}`,
    }
  );
}

export const etcdBackupPath = (cluster: Cluster): string =>
  `${kube.stateFolder}/snapshots/before-${cluster.versions.kubernetes}.db`;

function runUpgrade(host: Host, cluster: Cluster): Step {
  const version = cluster.versions.kubernetes;
  const done = upgradedPrefix + version;
  // CreateJob gives a pod 15 s, which a slow host misses. kubebed proves the cluster itself afterwards.
  const ignored = [...kube.ignoredPreflight(host, cluster), "CreateJob"].map(
    (name) => `--ignore-preflight-errors=${name}`,
  );
  const verb = isLead(host, cluster) ? ["apply", `v${version}`, "--yes"] : ["node"];
  const started = {
    ...kube.markerFor(host, cluster, "upgrade", "started"),
    kubernetes: host.facts.marker?.kubernetes ?? version,
  };
  const script = lines(
    pullImages(host, cluster),
    kube.writeRecord(kube.markerPath, started),
    host.controlPlane && startShortcuts(host, done),
    // The patches carry this node's cgroup driver and settings, which kubeadm would otherwise replace with the cluster's.
    sh`kubeadm upgrade ${verb} --patches ${kube.kubeadmPaths.patches} ${ignored}; touch ${done}`,
  );
  // No watch: kubeadm rolls a failed static pod back by itself, and must not be stopped before it has.
  const upgrade = change(`run kubeadm upgrade to ${version}`, script, {
    timeoutSeconds: 2400,
    explain: kube.explainKubeadm,
  });
  return step({ id: "upgrade.kubeadm", probes: { done: exists(done) }, decide: ({ done }) => (done ? ok : upgrade) });
}

/** The node before this one may have restarted the API server. */
function clusterAnswers({ lead }: Cluster): Step {
  return step({
    id: "upgrade.api",
    probes: { trouble: on(lead, kube.apiTrouble) },
    decide: ({ trouble }) =>
      trouble === undefined ? ok : awaitApi(`The API server on ${lead.name} is not ready.`, trouble, 300),
  });
}

/**
 * A kubelet of another minor gives static pods new UIDs, and so replaces etcd and the API server some seconds after its
 * start. Until then the old ones answer, and their mirror pods look Ready: only the kubelet's own list tells them apart.
 */
function staticPods(host: Host, after: Ref[]): Step {
  return step({
    id: "upgrade.static-pods",
    after,
    probes: { pods: kube.apiList<kube.KubePod>(`/api/v1/nodes/${host.nodeName}/proxy/pods`) },
    decide({ pods = [] }) {
      const own = pods.filter(
        ({ metadata: { labels, annotations } }) =>
          labels?.tier === "control-plane" && annotations?.["kubernetes.io/config.source"] === "file",
      );
      const late = own.find((pod) => !kube.isReady(pod));
      if (own.length > 0 && !late) return ok;
      const otherwise = {
        code: "api-down",
        what: `The control plane on ${host.name} does not come up under the new kubelet.`,
        cause: late ? `the pod ${late.metadata.name} is not Ready.` : "the kubelet does not list its pods.",
        next: "kubebed logs ./kubebed-logs",
      };
      // No watch: a new pod fails on its port for as long as the old one still has it.
      return wait("the new kubelet to run the control plane", 600, otherwise);
    },
  });
}

function finish(host: Host, cluster: Cluster): Step {
  const version = cluster.versions.kubernetes;
  const recorded = change(
    `record ${version}`,
    lines(stopShortcuts, kube.writeRecord(kube.markerPath, kube.markerFor(host, cluster, "upgrade", "finished"))),
  );
  return step({
    id: "upgrade.finish",
    probes: { state: kube.nodeState },
    decide: ({ state: { marker } }) => (marker?.kubernetes === version && marker.state === "finished" ? ok : recorded),
  });
}

/** It waits for no other node's turn: with expired certificates, no control plane can come back alone. */
function repairFirst(host: Host, cluster: Cluster): Step {
  const kubernetes = host.facts.marker?.kubernetes ?? cluster.versions.kubernetes;
  const asBuilt = { ...cluster, versions: { ...cluster.versions, kubernetes } };
  return { ...nodeRepair(host, asBuilt, [], restartUnit("kubelet")), overlap: true };
}

function upgradeSteps(host: Host, cluster: Cluster): Step[] {
  const path = etcdBackupPath(cluster);
  const later = kube
    .downloadNames(host, cluster.versions)
    .filter((name) => ["kubelet", "kubectl", "crictl"].includes(name));
  const downloads = later.map((name) => binary(host, cluster, name));
  const repaired = repairFirst(host, cluster);
  const upgraded = runUpgrade(host, cluster);
  const drained = drain(host.nodeName, cluster);
  const configured = kubeletConfig(host, cluster, [upgraded]);
  // The new pause image needs a restart of containerd, which is safest while the node is drained.
  const pause = containerdConfig(host, cluster);
  const runtime = containerdService([pause]);
  const running = kubeletService(host, cluster, [upgraded, configured, runtime, ...downloads]);
  const backup = command("upgrade.snapshot", kube.saveBackup(path), {
    creates: path,
    summary: `save a backup of etcd as ${path}`,
  });
  return [
    membership(host, cluster, true),
    staticPodsOnce(host),
    check("upgrade.allowed", refusal(host, cluster)),
    repaired,
    { ...clusterAnswers(cluster), behind: [repaired] },
    ...(isLead(host, cluster) ? [backup] : []),
    binary(host, cluster, "kubeadm"),
    kubeadmFiles(host, cluster),
    upgraded,
    drained,
    ...downloads,
    pause,
    runtime,
    configured,
    running,
    liveDriver(host, cluster, [running]),
    ...(host.controlPlane ? [staticPods(host, [running]), apiAnswers(host, cluster, [running])] : []),
    ready(host, cluster, [running], { warnOfCordon: false }),
    uncordon(host.nodeName, cluster, [drained]),
    finish(host, cluster),
  ].map(unproving);
}

export function upgradePlaybook(cluster: Cluster): Lanes {
  const hosts = outdated(cluster).filter(({ name }) => cluster.selected.includes(name));
  return oneAtATime(hosts, (host) => upgradeSteps(host, cluster));
}
