// The steps that several roles come after.
import type { Cluster, Host } from "../../src/core/host.js";
import type { Ref, Watch } from "../../src/core/step.js";
import * as kube from "./kube.js";

export const isLead = (host: Host, cluster: Cluster): boolean => host.name === cluster.lead.name;

export const erased = (host: Host): Ref[] => (host.erasing ? [{ id: "erase.node", host: host.name }] : []);

const sharesCpus = ({ name, facts }: Host, lead: Host): boolean =>
  name !== lead.name && facts.container && facts.bootId === lead.facts.bootId;

const leadStarts = ({ lead }: Cluster): Ref[] => [{ id: "containerd.images", host: lead.name }];

/**
 * Containers on one kernel share its CPUs. Those for which there is none install while the first control plane starts,
 * which leaves half of the time idle.
 */
export function leadFirst(host: Host, cluster: Cluster): Ref[] {
  const others = cluster.hosts.filter((other) => sharesCpus(other, cluster.lead));
  return others.slice(cluster.lead.facts.cpus - 1).includes(host) ? leadStarts(cluster) : [];
}

/** Such workers are erased then too. One erase keeps two CPUs busy. */
export function erasedLate(host: Host, cluster: Cluster): Ref[] {
  const { lead, hosts } = cluster;
  const others = hosts.filter((other) => other.erasing && !other.controlPlane && sharesCpus(other, lead));
  const spare = Math.max(0, Math.floor(lead.facts.cpus / 2) - 1);
  return lead.erasing && others.slice(spare).includes(host) ? leadStarts(cluster) : [];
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
