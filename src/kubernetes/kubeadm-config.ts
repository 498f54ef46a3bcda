// kubeadm's configs as data. Nothing that a default could move is left out.

import { nodeMask } from "../cluster/setting-classes.js";
import { apiPort } from "../cluster/topology.js";
import { containerdSocket } from "../containerd/cri.js";
import type { Cluster, Host } from "../core/host.js";
import type { Component } from "../core/local-files.js";
import { familyOf, hostOf, hostPort } from "../core/net.js";
import type { Taint } from "../core/spec.js";
import { atLeast, minorOf } from "../core/version.js";
import { kubeletSettings, type Settings, toYaml } from "./kubelet-config.js";

export const kubeadmPaths = {
  init: "/etc/kubebed/kubeadm-init.yaml",
  join: "/etc/kubebed/kubeadm-join.yaml",
  patches: "/etc/kubebed/patches",
  /** Holds the CA and a short-lived token, and exists only while a join runs. */
  discovery: "/run/kubebed/discovery.conf",
};

const pauseTags: Record<string, string> = {
  "1.29": "3.9",
  "1.30": "3.9",
  "1.31": "3.10",
  "1.32": "3.10",
  "1.33": "3.10",
  "1.34": "3.10.1",
  "1.35": "3.10.1",
  "1.36": "3.10.2",
  "1.37": "3.10.2",
};

/** Undefined for a minor newer than this table; its kubeadm must be asked. */
export function pauseImage({ versions, sources }: Pick<Cluster, "versions" | "sources">): string | undefined {
  const tag = pauseTags[minorOf(versions.kubernetes)];
  return tag && `${sources.imageRepository}/pause:${tag}`;
}

export const controlPlaneTaint: Taint = { key: "node-role.kubernetes.io/control-plane", effect: "NoSchedule" };

export function taintsOf({ worker, taints }: Host): Taint[] {
  const listed = taints.some(({ key, effect }) => key === controlPlaneTaint.key && effect === controlPlaneTaint.effect);
  return worker || listed ? taints : [controlPlaneTaint, ...taints];
}

/** Generous, because kubebed's own watch ends a wait that cannot succeed, and a slow host must not be cut off. */
const patience = "15m0s";

function dialect({ versions }: Cluster): {
  beta4: boolean;
  apiVersion: string;
  args(values: Record<string, string>): unknown;
} {
  const beta4 = atLeast(versions.kubernetes, "1.31");
  return {
    beta4,
    apiVersion: `kubeadm.k8s.io/${beta4 ? "v1beta4" : "v1beta3"}`,
    args: (values) => (beta4 ? Object.entries(values).map(([name, value]) => ({ name, value })) : values),
  };
}

export function ignoredPreflight(host: Host, cluster: Cluster): string[] {
  // kubebed judges etcd's data itself; a disk of its own has lost+found there.
  const names = host.controlPlane ? ["DirAvailable--var-lib-etcd"] : [];
  const { container, cgroupVersion } = host.facts;
  if (container || (cgroupVersion === 1 && atLeast(cluster.versions.kubernetes, "1.35")))
    names.push("SystemVerification");
  return names;
}

function nodeFields(host: Host, cluster: Cluster, patches = kubeadmPaths.patches): Settings {
  const { beta4, args } = dialect(cluster);
  return {
    nodeRegistration: {
      name: host.nodeName,
      criSocket: `unix://${containerdSocket}`,
      kubeletExtraArgs: args({ "node-ip": host.nodeIps.join(","), "hostname-override": host.nodeName }),
      taints: taintsOf(host),
      ignorePreflightErrors: ignoredPreflight(host, cluster),
      ...(beta4 && { imagePullSerial: false }),
    },
    patches: { directory: patches },
    ...(beta4 && {
      timeouts: {
        controlPlaneComponentHealthCheck: patience,
        kubeletHealthCheck: patience,
        tlsBootstrap: patience,
        etcdAPICall: "5m0s",
        kubernetesAPICall: "5m0s",
      },
    }),
  };
}

const localEndpoint = (host: Host): Settings => ({
  localAPIEndpoint: { advertiseAddress: host.nodeIps[0], bindPort: apiPort },
});

/** A lone control plane needs no lease: it starts sooner, and survives a starved CPU. It gets one before it gains others. */
export const isAlone = (cluster: Cluster): boolean =>
  !cluster.controlPlaneEndpoint && cluster.endpoint === hostPort(cluster.lead.nodeIps[0] ?? "", apiPort);

/** No controller acts until each has its token. Those 130 requests take five seconds at the usual burst of 30. */
const startBurst = { "kube-api-burst": "200" };

/** A lone etcd member has nobody to hear from, yet waits one to two timeouts at each start. */
export const loneEtcd = { "heartbeat-interval": "20", "election-timeout": "100" };

/** etcd refuses to start unless the two fit each other, so a user who sets one gets etcd's default for the other. */
export const timesEtcd = ({ hosts, componentArgs }: Cluster): boolean =>
  /heartbeat.interval|election.timeout/i.test(
    JSON.stringify([componentArgs.etcd, hosts.map((host) => host.kubeadmPatches)]),
  );

function clusterConfiguration(cluster: Cluster): Settings {
  const { beta4, apiVersion, args } = dialect(cluster);
  const gates = Object.entries(cluster.featureGates).map(([name, on]) => `${name}=${on}`);
  // Of two values for one gate the last counts, so a component's own come after the cluster's.
  function argsOf(component: Component, defaults: Record<string, string> = {}): unknown {
    const { "feature-gates": ownGates, ...own } = cluster.componentArgs[component];
    const all = [...(component === "etcd" ? [] : gates), ...(ownGates ? [ownGates] : [])].join(",");
    return args({ ...(all && { "feature-gates": all }), ...defaults, ...own });
  }
  const elected: Record<string, string> = isAlone(cluster) ? { "leader-elect": "false" } : {};
  const timing = isAlone(cluster) && !timesEtcd(cluster) ? loneEtcd : {};
  const masks = cluster.podCidrs.map((range) => [
    `node-cidr-mask-size${cluster.ipFamily === "dual" ? `-ipv${familyOf(range)}` : ""}`,
    String(nodeMask(range, cluster)),
  ]);
  return {
    apiVersion,
    kind: "ClusterConfiguration",
    clusterName: cluster.name,
    kubernetesVersion: `v${cluster.versions.kubernetes}`,
    controlPlaneEndpoint: cluster.endpoint,
    imageRepository: cluster.sources.imageRepository,
    networking: {
      podSubnet: cluster.podCidrs.join(","),
      serviceSubnet: cluster.serviceCidrs.join(","),
      dnsDomain: cluster.dnsDomain,
    },
    apiServer: {
      certSANs: [...new Set([hostOf(cluster.endpoint), "localhost", "127.0.0.1", ...cluster.certSans])],
      extraArgs: argsOf("kube-apiserver"),
      ...(!beta4 && { timeoutForControlPlane: patience }),
    },
    controllerManager: {
      extraArgs: argsOf("kube-controller-manager", { ...elected, ...startBurst, ...Object.fromEntries(masks) }),
    },
    scheduler: { extraArgs: argsOf("kube-scheduler", elected) },
    ...(Object.keys({ ...timing, ...cluster.componentArgs.etcd }).length > 0 && {
      etcd: { local: { extraArgs: argsOf("etcd", timing) } },
    }),
    ...(beta4 && { encryptionAlgorithm: cluster.keyAlgorithm }),
    ...(beta4 && cluster.kubeProxyMode === "none" && { proxy: { disabled: true } }),
  };
}

function kubeProxyConfiguration(cluster: Cluster): Settings {
  return {
    apiVersion: "kubeproxy.config.k8s.io/v1alpha1",
    kind: "KubeProxyConfiguration",
    mode: cluster.kubeProxyMode,
    clusterCIDR: cluster.podCidrs.join(","),
    ...(cluster.kubeProxyMode === "ipvs" && { ipvs: { strictARP: true } }),
    ...(Object.keys(cluster.featureGates).length > 0 && { featureGates: cluster.featureGates }),
    // The size of the conntrack table belongs to the machine that runs the containers.
    ...(cluster.hosts.some(({ facts }) => facts.container) && { conntrack: { maxPerCore: 0 } }),
  };
}

export function initConfig(host: Host, cluster: Cluster, patchesFolder?: string): string {
  const proxied = cluster.kubeProxyMode !== "none";
  const documents = [
    {
      apiVersion: dialect(cluster).apiVersion,
      kind: "InitConfiguration",
      ...localEndpoint(host),
      ...nodeFields(host, cluster, patchesFolder),
      // kubeadm insists on making a token. Each join gets its own, so this one need not last.
      bootstrapTokens: [{ ttl: "5m0s" }],
      skipPhases: [...(proxied ? [] : ["addon/kube-proxy"]), "show-join-command"],
    },
    clusterConfiguration(cluster),
    { apiVersion: "kubelet.config.k8s.io/v1beta1", kind: "KubeletConfiguration", cgroupDriver: host.cgroupDriver },
    ...(proxied ? [kubeProxyConfiguration(cluster)] : []),
  ];
  return documents.map(toYaml).join("---\n");
}

export function joinConfig(host: Host, cluster: Cluster): string {
  return toYaml({
    apiVersion: dialect(cluster).apiVersion,
    kind: "JoinConfiguration",
    discovery: { file: { kubeConfigPath: kubeadmPaths.discovery } },
    ...nodeFields(host, cluster),
    ...(host.controlPlane && { controlPlane: localEndpoint(host) }),
  });
}

export const dnsTarget = "corednsdeployment";

export const patchesDns = ({ kubeadmPatches }: Host): boolean =>
  kubeadmPatches.some(({ target }) => target === dnsTarget);

/** The files of kubeadm's patches folder, by name. */
export function patchFiles(host: Host, cluster: Cluster): Record<string, string> {
  const own: Host["kubeadmPatches"] = [
    { target: "kubeletconfiguration", type: "merge", patch: kubeletSettings(host, cluster) },
  ];
  // CoreDNS is ready within a second, but would be asked again only after ten.
  if (host.controlPlane && dialect(cluster).beta4)
    own.push({
      target: dnsTarget,
      type: "strategic",
      patch: {
        spec: {
          template: {
            spec: { containers: [{ name: "coredns", readinessProbe: { periodSeconds: 1, failureThreshold: 30 } }] },
          },
        },
      },
    });
  const users = host.kubeadmPatches.filter(({ target, type }) => target !== "kubeletconfiguration" || type === "json");
  return Object.fromEntries(
    [...own, ...users].map(({ target, type, patch }, i) => [
      `${target}${String(i).padStart(3, "0")}+${type}.yaml`,
      toYaml(patch),
    ]),
  );
}
