import { change, ok, output, outputLines, step } from "../../src/core/decide.js";
import type { Cluster, Host } from "../../src/core/host.js";
import { lines, type Script, sh } from "../../src/core/script.js";
import type { Probe, Ref, Step } from "../../src/core/step.js";
import { fileText } from "../../src/steps/write.js";
import * as kube from "../common/kube.js";
import { exists } from "../common/probes.js";
import { cniConfDir } from "../containerd/containerd.js";
import { removeApiName } from "../host/api-name.js";
import { takeKubeconfig } from "../host/user-access.js";
import { setAside } from "../network/bridge.js";
import { removeRouting, rulesScript } from "../network/rules.js";
import { eraseAddons } from "./addons.js";
import { departure } from "./depart.js";
import { kubeadmFiles, wipeNode } from "./wipe.js";
import { leftoverLink } from "./wipe-network.js";

const leftovers = (cluster: Cluster): Probe<string> =>
  output(sh`for path in ${kube.markerPath} ${rulesScript} ${kube.kubeadmPaths.join} ${kubeadmFiles} ${kube.etcdData} /var/lib/kubelet/{config.yaml,pods} \
  /sys/class/net/kube-ipvs0 ${cniConfDir}/{00-kubebed.conflist,*${setAside}} /sys/fs/cgroup/{,memory/}kubepods{,.slice}/*pod*; do
  [[ -e $path ]] && { echo "$path"; exit; }
done
${leftoverLink(cluster)}
iptables -w -t nat -S KUBE-SERVICES &>/dev/null && echo "kube-proxy's rules"`);

/** `path:subnet` for each range that a CNI file hands out. */
const networks = outputLines(sh`grep -soHP '"subnet"\s*:\s*"\K[\da-f.:]+/\d+' ${cniConfDir}/*.{conf,conflist,json}`);

/** Whoever built the cluster may have named its network file anything, but it gives addresses from the pod range. */
function podNetworks(found: string[], cluster: Cluster): string[] {
  const pairs = found.map((line) => /^(.*?\.(?:conf|conflist|json)):(.*)\/\d+$/.exec(line) ?? []);
  return pairs.flatMap(([, path = "", address = ""]) =>
    kube.isAddress(address) && cluster.podCidrs.some((range) => kube.contains(range, address)) ? [path] : [],
  );
}

const removeNetworks = (paths: string[]): Script => sh`paths=(${paths})
for path in "\${paths[@]}"; do
  [[ -e $path ]] || continue
  name=$(grep -m 1 -oP '"name"\s*:\s*"\K\w[\w.-]*' "$path" | head -n 1) && rm -rf "/var/lib/cni/networks/\${name:?}"
  rm "$path"
done`;

/** A file that its program has written anew meanwhile stays in force. */
const restoreNetworks = sh`for path in ${cniConfDir}/*${setAside}; do
  [[ -e $path ]] || continue
  if [[ -e \${path%.*} ]]; then mv --backup=numbered "$path" "\${path%.*}.before-kubebed"; else mv "$path" "\${path%.*}"; fi
done`;

/** The order goes last. */
const removeRecords = sh`rm -rf /etc/kubebed/{kubeadm-*.yaml,patches,manifests}
find ${kube.stateFolder} -mindepth 1 -maxdepth 1 ! -name installed ! -name volumes ! -name erase.json -exec rm -rf {} +
rm ${kube.eraseOrderPath}`;

/** An order that an earlier erase left is replaced, or a run that is cut off would take it for one of another cluster. */
function takeOrder(cluster: Cluster, order: kube.EraseOrder): Step {
  const taken = "/run/kubebed/erasing";
  const script = lines(kube.writeRecord(kube.eraseOrderPath, order), sh`echo ${cluster.runId} >${taken}`);
  return step({
    id: "erase.order",
    probes: { leftovers: leftovers(cluster), order: exists(kube.eraseOrderPath), run: fileText(taken) },
    decide(found) {
      const isDue = (found.leftovers || found.order) && found.run?.trim() !== cluster.runId;
      return isDue ? change("record that the cluster is to be erased", script) : ok;
    },
  });
}

function eraseNode(cluster: Cluster, behind: Ref[]): Step {
  return step({
    id: "erase.node",
    after: [{ id: "erase.order" }],
    behind,
    probes: { order: exists(kube.eraseOrderPath), networks },
    decide(found) {
      if (!found.order) return ok;
      const script = lines(
        removeRouting,
        wipeNode(cluster),
        eraseAddons,
        removeNetworks(podNetworks(found.networks, cluster)),
        restoreNetworks,
        removeApiName,
        removeRecords,
      );
      return change("erase the cluster's pods, data and network", script);
    },
  });
}

/** Erases a host that has already left its cluster. */
export function erase(host: Host, cluster: Cluster, order: kube.EraseOrder): Step[] {
  return [takeOrder(cluster, order), takeKubeconfig(host, "erase.kubeconfig"), eraseNode(cluster, [])];
}

/**
 * Every host takes the order before any leaves or is erased. A run that is killed later leaves it, and the next `up`
 * or `reset` finishes what the user already agreed to.
 */
export function eraseAndLeave(host: Host, cluster: Cluster, order: kube.EraseOrder, behind: Ref[] = []): Step[] {
  const onAll = (id: string): Ref[] =>
    cluster.hosts.filter(({ erasing }) => erasing).map(({ name }) => ({ id, host: name }));
  return [
    takeOrder(cluster, order),
    ...departure(host, cluster, order, onAll("erase.order")),
    takeKubeconfig(host, "erase.kubeconfig"),
    eraseNode(cluster, [...onAll("etcd.leave"), ...behind]),
  ];
}

/** For a host that this run does not erase: an order on it was meant for a cluster, or a node, that is gone. */
export const dropOrder = (): Step =>
  step({
    id: "erase.stale-order",
    probes: { order: exists(kube.eraseOrderPath) },
    decide: ({ order }) =>
      order ? change("drop the order to erase an earlier cluster", sh`rm -f ${kube.eraseOrderPath}`) : ok,
  });
