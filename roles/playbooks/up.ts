// The order of the roles in `kubebed up`.

import type { Cluster, Host, Role } from "../../src/core/host.js";
import type { Lanes, Ref, Step } from "../../src/core/step.js";
import { addons } from "../addons/index.js";
import type * as kube from "../common/kube.js";
import { erasedLate, isLead, registered } from "../common/refs.js";
import { containerdInstall, containerdRunning } from "../containerd/containerd.js";
import { ownImages } from "../containerd/load.js";
import { trust } from "../containerd/trust.js";
import { binaries } from "../host/binaries.js";
import { names } from "../host/names.js";
import { os } from "../host/os.js";
import { prepare } from "../host/prepare.js";
import { dnsPods } from "../host/resolver.js";
import { userAccess } from "../host/user-access.js";
import { apiAnswers, controlPlane } from "../kubernetes/control-plane.js";
import { kubeadmFiles, worker } from "../kubernetes/kubeadm.js";
import { kubeletRunning, kubeletUnit } from "../kubernetes/kubelet.js";
import { node, ready } from "../kubernetes/node.js";
import { reconfigure } from "../kubernetes/reconfigure.js";
import { dnsAndProxy, spreadDns } from "../kubernetes/system-pods.js";
import { beforePods, bridgeNetwork } from "../network/bridge.js";
import { manifestNetwork } from "../network/cni.js";
import { packetRules } from "../network/rules.js";
import { accepted } from "../preflight/accepted.js";
import { recordNetwork } from "../preflight/fixed.js";
import { identity } from "../preflight/identity.js";
import { staticPodsOnce } from "../preflight/manifests.js";
import { membership } from "../preflight/membership.js";
import { network } from "../preflight/network.js";
import { removals } from "../preflight/removals.js";
import { resources } from "../preflight/resources.js";
import { backOff } from "../proof/back-offs.js";
import { unproving } from "../proof/records.js";
import { dropOrder, eraseAndLeave } from "../teardown/erase.js";
import { lanesOf, withinLimit, withProof, withSteadyServices } from "./lanes.js";

export interface UpChoices {
  verify: boolean;
  eraseOrder: kube.EraseOrder;
  /** The user's own roles, at their two places. */
  beforeJoin: Role;
  afterJoin: Role;
}

function upSteps(host: Host, cluster: Cluster, { verify, eraseOrder, beforeJoin, afterJoin }: UpChoices): Step[] {
  const leads = isLead(host, cluster);
  const builtInNetwork = cluster.cni.kind === "bridge";
  const isAmongSeveral = cluster.hosts.some((other) => other.controlPlane && other !== host);
  const spread = leads && (() => spreadDns(cluster, [{ id: "kubeadm.addons" }]));
  const roles: (((host: Host, cluster: Cluster) => Step | Step[]) | false)[] = [
    membership,
    staticPodsOnce,
    resources,
    identity,
    network,
    host.erasing ? () => eraseAndLeave(host, cluster, eraseOrder, erasedLate(host, cluster)) : dropOrder,
    removals,
    prepare,
    binaries,
    trust,
    containerdInstall,
    os,
    names,
    kubeletUnit,
    containerdRunning,
    dnsPods,
    builtInNetwork && packetRules,
    kubeadmFiles,
    cluster.cni.kind !== "none" && beforePods,
    beforeJoin,
    accepted,
    // Each does this while it has to wait anyway: the first control plane for its pod range, the others for its API.
    !leads && userAccess,
    host.controlPlane ? controlPlane : worker,
    kubeletRunning,
    () => backOff(cluster, [{ id: "kubelet.service" }]),
    host.controlPlane &&
      (() => apiAnswers(host, cluster, [{ id: "kubeadm.files" }, { id: "driver.live" }], { serving: leads && verify })),
    reconfigure,
    leads && (() => dnsAndProxy(cluster)),
    // With several control planes it must come before CoreDNS can start. With one it only marks the end of that install.
    isAmongSeveral && spread,
    leads && userAccess,
    node,
    builtInNetwork ? bridgeNetwork : manifestNetwork,
    !isAmongSeveral && spread,
    ownImages,
    afterJoin,
    () => ready(host, cluster, [registered(host)]),
    recordNetwork,
    addons,
  ];
  return roles.flatMap((role) => (role ? role(host, cluster) : [])).map(unproving);
}

/** On a new cluster, no step that follows these has a say in how a pod starts, unless it is the user's. */
function podsCanStart({ lead, hosts, cni }: Cluster): Ref[] | undefined {
  if (lead.facts.marker || cni.kind !== "bridge" || hosts.some((host) => host.extraRoles.length > 0)) return undefined;
  return hosts.map(({ name }) => ({ id: "network.bridge", host: name }));
}

export function upPlaybook(cluster: Cluster, choices: UpChoices): Lanes {
  const lanes = lanesOf(cluster.hosts, (host) => upSteps(host, cluster, choices));
  if (!choices.verify) return withinLimit(withSteadyServices(lanes, cluster), cluster);
  return withinLimit(withProof(lanes, cluster, { podsAfter: podsCanStart(cluster) }), cluster);
}
