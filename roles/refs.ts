// The steps that several roles come after.
import { type Cluster, type Host, kube, type Ref, type Watch } from "kubebed";

export const isLead = (host: Host, cluster: Cluster): boolean => host.name === cluster.lead.name;

export const erased = (host: Host): Ref[] => (host.erasing ? [{ id: "erase.node", host: host.name }] : []);

export const joined = (host: Host, cluster: Cluster): Ref => ({
  id: isLead(host, cluster) ? "kubeadm.init" : "kubeadm.join",
  host: host.name,
});

export const apiReady = (cluster: Cluster): Ref => ({ id: "api.ready", host: cluster.lead.name });

export const registered = (host: Host): Ref => ({ id: "node.registered", host: host.name });

/** Ends a change or a wait on this host as soon as it shows a fault that will not heal. */
export const faults = (host: Host, cluster: Cluster): Watch =>
  kube.nodeFaults({
    controlPlane: host.controlPlane,
    ...(!isLead(host, cluster) && { apiEndpoint: cluster.endpoint, apiHost: cluster.lead }),
  });
