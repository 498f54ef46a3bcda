// The built-in pod network: a bridge on each node, with addresses from that node's share of the pod range.
import { plainPath, podMtu } from "../../src/cluster/pod-path.js";
import { without } from "../../src/core/data.js";
import { change, light, ok, probe, step } from "../../src/core/decide.js";
import type { Cluster, Host, Role } from "../../src/core/host.js";
import { lines, type Script, sh } from "../../src/core/script.js";
import type { Step } from "../../src/core/step.js";
import { witnessUnit } from "../../src/diagnose/traffic.js";
import { fileText, settle } from "../../src/steps/write.js";
import * as kube from "../common/kube.js";
import { awaitNode, nodeStep, replacePods } from "../common/node.js";
import { filesIn } from "../common/probes.js";
import { erased, registered } from "../common/refs.js";
import { cniConfDir } from "../containerd/containerd.js";
import { cniBinDir } from "../host/binaries.js";
import { keepNetwork } from "./keeper.js";
import { podPath, recordedPath, trialEnded } from "./path.js";
import { routes } from "./routes.js";

export const conflistPath = `${cniConfDir}/00-kubebed.conflist`;
/** containerd skips a file with this ending. `reset` takes it off again. */
export const setAside = ".kubebed-off";

/** containerd loads only the first network by name, so one that sorts before the cluster's own must step aside. */
function rivals(host: Host, cluster: Cluster): Step {
  const builtIn = cluster.cni.kind === "bridge";
  return step({
    id: "network.rivals",
    after: erased(host),
    probes: {
      found: filesIn(sh`${cniConfDir}/*.{conf,conflist,json}`),
      node: kube.nodeState,
    },
    decide({ found, node }) {
      // Any file would serve pods until the pod network has written its own, which is known from a leftover only before the join.
      const rivals = found.filter((path) => (builtIn ? path < conflistPath : !kube.isMember(node)));
      if (rivals.length === 0) return ok;
      const script = lines(rivals.map((path) => sh`mv -f ${path} ${path + setAside}`));
      return change(`set aside ${rivals.join(", ")}`, script);
    },
  });
}

/** All that the pod network needs done before kubeadm runs. */
export const beforePods: Role = (host, cluster) => [
  rivals(host, cluster),
  ...(cluster.cni.kind === "bridge" ? [keepNetwork(host, cluster), ...podPath(host, cluster)] : []),
];

/** Ubuntu 22.04's plugins predate version 1.0.0 of the config. They are asked once; later the file says it. */
const pluginsAreOld = light(
  probe(
    sh`[[ -e ${conflistPath} ]] || CNI_COMMAND=VERSION ${cniBinDir}/bridge <<<'{}'`,
    ({ stdout }) => stdout.includes('"0.4.0"') && !stdout.includes('"1.0.0"'),
  ),
);

function conflist(ranges: string[], mtu: number, cniVersion: string): string {
  const ipam = { type: "host-local", ranges: ranges.map((subnet) => [{ subnet }]), dataDir: "/run/kubebed/leases" };
  const plugins = [
    { type: "bridge", bridge: "cni0", isDefaultGateway: true, hairpinMode: true, ...(mtu !== 1500 && { mtu }), ipam },
    { type: "portmap", capabilities: { portMappings: true } },
  ];
  return `${JSON.stringify({ cniVersion, name: "kubebed", plugins }, undefined, 2)}\n`;
}

/** Each as `ADDRESS/PREFIX`. */
const bridgeAddresses = light(
  probe(
    sh`[[ -e /sys/class/net/cni0 ]] && ip -o address show dev cni0 scope global`,
    ({ stdout }): string[] => stdout.match(/(?<=inet6? )\S+/g) ?? [],
  ),
);

/** The kernel makes these with the addresses, and nothing makes them again. */
const bridgeRoutes = light(
  probe(
    sh`[[ -e /sys/class/net/cni0 ]] && ip route show table all dev cni0`,
    ({ stdout }): string[] => stdout.match(/^\S+\/\d+/gm) ?? [],
  ),
);

const gatewayOf = (range: string): string => `${kube.nthAddress(range, 1)}/${kube.prefixOf(range)}`;
const dropBridge = sh`ip link delete cni0; rm -rf /run/kubebed/leases`;

const routeToBridge = (range: string): Script =>
  sh`ip link set cni0 up; ip route replace ${range} dev cni0 proto kernel`;

/** Pods that run get it too. The proof's witness has no named namespace, so the next proof starts a new one. */
const changeMtu = (mtu: number): Script => sh`systemctl stop ${witnessUnit} 2>/dev/null || true
for path in /sys/class/net/cni0/brif/*; do
  [[ $(ip -o link show "\${path##*/}" 2>/dev/null) =~ link-netns\ ([^ ]+) ]] && { ip -n "\${BASH_REMATCH[1]}" link set eth0 mtu ${mtu} || true; }
  ip link set "\${path##*/}" mtu ${mtu} 2>/dev/null || true
done
[[ ! -e /sys/class/net/cni0 ]] || ip link set cni0 mtu ${mtu}`;

const bridge = (host: Host, cluster: Cluster): Step =>
  nodeStep(host, cluster, {
    id: "network.bridge",
    after: [registered(host), { id: "network.path" }],
    behind: [{ id: "network.rules" }, ...trialEnded(cluster)],
    probes: {
      saved: fileText(conflistPath),
      addresses: bridgeAddresses,
      routed: bridgeRoutes,
      path: recordedPath,
      pluginsAreOld,
    },
    decide({ node, saved, addresses, routed, path = plainPath, pluginsAreOld }) {
      const ranges = node?.spec.podCIDRs;
      if (!ranges)
        return awaitNode(
          host,
          cluster,
          "the node to be given a pod range",
          "the controller manager has given it no pod range; pod_cidr may be used up.",
        );
      // A Node that registered anew gets a new range, and an earlier cluster may have left its bridge.
      const isStale = without(addresses, ranges.map(gatewayOf)).length > 0;
      const unrouted = isStale ? [] : without(ranges, routed).filter((range) => addresses.includes(gatewayOf(range)));
      const mtu = podMtu(cluster, path);
      const hasOtherMtu = saved !== undefined && Number(/"mtu": (\d+)/.exec(saved)?.[1] ?? 1500) !== mtu;
      const version = pluginsAreOld || saved?.includes('"cniVersion": "0.4.0"') ? "0.4.0" : "1.0.0";
      const summary = `give pods addresses from ${ranges.join(" and ")}${hasOtherMtu ? ` and an MTU of ${mtu}` : ""}`;
      return settle(isStale ? `${summary}, and replace the pods of the old range` : summary, {
        files: [{ path: conflistPath, before: saved, after: conflist(ranges, mtu, version) }],
        apply: [isStale && replacePods(dropBridge), hasOtherMtu && changeMtu(mtu), ...unrouted.map(routeToBridge)],
        diff: unrouted.map((range) => `+ route ${range} dev cni0`),
      });
    },
  });

export const bridgeNetwork: Role = (host, cluster) => {
  const bridges = cluster.hosts.map(({ name }) => ({ id: "network.bridge", host: name }));
  return [bridge(host, cluster), routes(host, cluster, [...bridges, { id: "network.path" }])];
};
