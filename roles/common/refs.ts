// The steps that several roles come after.
import type { Cluster, Host } from "../../src/core/host.js";
import type { Ref, Watch } from "../../src/core/step.js";
import * as kube from "./kube.js";

export const isLead = (host: Host, cluster: Cluster): boolean => host.name === cluster.lead.name;

export const erased = (host: Host): Ref[] => (host.erasing ? [{ id: "erase.node", host: host.name }] : []);

/**
 * Containers on one kernel share its CPUs. Those for which there is none install while the first control plane starts,
 * which leaves half of the time idle.
 */
export function leadFirst(host: Host, { lead, hosts }: Cluster): Ref[] {
  const others = hosts.filter(
    ({ name, facts }) => name !== lead.name && facts.container && facts.bootId === lead.facts.bootId,
  );
  return others.slice(lead.facts.cpus - 1).includes(host) ? [{ id: "containerd.images", host: lead.name }] : [];
}

/** The steps that open these hosts' firewalls. */
export const firewallsOpened = (hosts: Host[]): Ref[] =>
  hosts.filter(({ openFirewall }) => openFirewall).map(({ name }) => ({ id: "preflight.firewall", host: name }));

export const joined = (host: Host, cluster: Cluster): Ref => ({
  id: isLead(host, cluster) ? "kubeadm.init" : "kubeadm.join",
  host: host.name,
});

export const apiReady = (cluster: Cluster): Ref => ({ id: "api.ready", host: cluster.lead.name });

export const registered = (host: Host): Ref => ({ id: "node.registered", host: host.name });

/** Ends a change or a wait on this host as soon as it shows a symptom that will not heal. */
export const symptoms = (host: Host, cluster: Cluster): Watch =>
  kube.nodeSymptoms({
    controlPlane: host.controlPlane,
    ...(!isLead(host, cluster) && { apiEndpoint: cluster.endpoint, apiHost: cluster.lead }),
  });

/** The hosts whose ports this one tries. Only the lead tries every worker's. */
export const portPeers = (host: Host, cluster: Cluster): Host[] =>
  cluster.hosts.filter((other) => other.controlPlane || isLead(host, cluster));
