// The order of the roles in `kubebed up`.
import type { Cluster, Host, kube, Ref, Role, Step } from "kubebed";
import { addonNetwork } from "./addon.js";
import { binaries } from "./binaries.js";
import { bridgeNetwork, rivalNetworks } from "./bridge.js";
import { containerdInstall, containerdRunning } from "./containerd.js";
import { addons, apiAnswers, controlPlane, spreadDns } from "./control-plane.js";
import { kubeletRunning, kubeletUnit } from "./kubelet.js";
import { eraseAndLeave } from "./lifecycle/erase.js";
import { removals } from "./lifecycle/records.js";
import { names } from "./names.js";
import { node, ready } from "./node.js";
import { os } from "./os.js";
import { identity } from "./preflight/identity.js";
import { membership } from "./preflight/membership.js";
import { network } from "./preflight/network.js";
import { resources } from "./preflight/resources.js";
import { proof, unproving } from "./proof.js";
import { isLead, registered } from "./refs.js";
import { packetRules } from "./routing.js";
import { userAccess } from "./user-access.js";
import { worker } from "./worker.js";

export type Lanes = Map<string, Step[]>;

export interface UpChoices {
  verify: boolean;
  eraseOrder: kube.EraseOrder;
  /** The user's own roles, at their two places. */
  beforeJoin: Role;
  afterJoin: Role;
}

const api: Role = (host, cluster) => {
  if (!host.controlPlane) return [];
  return [
    apiAnswers(host, cluster, [{ id: "kubeadm.files" }, { id: "driver.live" }]),
    ...(isLead(host, cluster) ? [addons(cluster), spreadDns(cluster, [{ id: "kubeadm.addons" }])] : []),
  ];
};

function upSteps(host: Host, cluster: Cluster, choices: UpChoices): Step[] {
  const roles: Role[] = [
    membership(),
    resources,
    identity,
    network,
    () => (host.erasing ? eraseAndLeave(host, cluster, choices.eraseOrder) : []),
    removals,
    binaries,
    containerdInstall,
    os,
    names,
    kubeletUnit,
    containerdRunning,
    () => (cluster.cni.kind === "bridge" ? [packetRules(host, cluster)] : []),
    () => (cluster.cni.kind === "none" ? [] : [rivalNetworks(host, cluster)]),
    choices.beforeJoin,
    // Each does this while it has to wait anyway: the first control plane for its pod range, the others for its API.
    ...(isLead(host, cluster) ? [] : [userAccess]),
    host.controlPlane ? controlPlane : worker,
    kubeletRunning,
    api,
    ...(isLead(host, cluster) ? [userAccess] : []),
    node,
    cluster.cni.kind === "bridge" ? bridgeNetwork : addonNetwork,
    choices.afterJoin,
    () => [ready(host, cluster, [registered(host)])],
  ];
  return roles.flatMap((role) => role(host, cluster)).map(unproving);
}

/** Leaves out the steps of hosts outside `--limit`, and the references to them. */
export function withinLimit(lanes: Lanes, { selected }: Cluster): Lanes {
  const kept = new Map(
    [...lanes].map(([host, steps]) => [host, steps.filter((step) => step.beyondLimit || selected.includes(host))]),
  );
  const dropped = ({ id, host }: Ref, own: string): boolean =>
    !selected.includes(host ?? own) && !kept.get(host ?? own)?.some((step) => step.id === id);
  const trimmed = (host: string, steps: Step[]): Step[] =>
    steps.map((step) => ({
      ...step,
      after: step.after?.filter((ref) => !dropped(ref, host)),
      behind: step.behind?.filter((ref) => !dropped(ref, host)),
    }));
  return new Map(
    [...kept].filter(([, steps]) => steps.length > 0).map(([host, steps]) => [host, trimmed(host, steps)]),
  );
}

export function withProof(lanes: Lanes, cluster: Cluster): Lanes {
  const earlier = [...lanes].flatMap(([host, steps]) => steps.map(({ id }) => ({ id, host })));
  const proving = proof(cluster, earlier);
  return new Map([...lanes].map(([host, steps]) => [host, [...steps, ...(proving.get(host) ?? [])]]));
}

export function upPlaybook(cluster: Cluster, choices: UpChoices): Lanes {
  const lanes = new Map(cluster.hosts.map((host) => [host.name, upSteps(host, cluster, choices)]));
  return withinLimit(choices.verify ? withProof(lanes, cluster) : lanes, cluster);
}
