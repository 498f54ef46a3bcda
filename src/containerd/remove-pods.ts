import { lines, type Script, sh } from "../core/script.js";
import { containerdSocket, cri, criFunction } from "./cri.js";

const [id, socket] = [sh`"$id"`, sh`"$socket"`];

/** containerd's, and that of another runtime only if this node's kubelet was told to use it. */
const sockets = sh`$({ echo ${containerdSocket}; grep -hsoP '(runtime-endpoint=|containerRuntimeEndpoint: )"?(unix://)?(/var(?=/run/))?\K/[\w./-]+' /var/lib/kubelet/{kubeadm-flags.env,config.yaml,instance-config.yaml} /etc/{default,sysconfig}/kubelet; } | sort -u)`;

/** In the reply, each pod's id comes before its labels. A pod that somebody made with crictl lacks the kubelet's. */
const kubeletsPods = sh`tr '\n\0' '\1\2' | grep -aoP '\x01\x40\K[0-9a-f]{64}|io\.kubernetes\.pod\.uid' | awk '!/\./ { id = $0 } /\./ && id { print id; id = "" }'`;

const removeThroughCri = sh`${criFunction}
for socket in ${sockets}; do
  [[ -S $socket ]] || continue
  for id in $(${cri.listPods(socket)} 2>/dev/null | ${kubeletsPods} || true); do
    { ${cri.stopPod(id, socket)}; ${cri.removePod(id, socket)}; } &>/dev/null &
  done
  wait
done`;

/** Under cgroup v1 each folder at the top is a controller. Under v2 it may be a container with a cluster of its own. */
const findTrees = sh`shopt -s nullglob
if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then tops=(/sys/fs/cgroup/); else tops=(/sys/fs/cgroup/*/); fi
trees=()
for top in "\${tops[@]}"; do trees+=("$top"{,system.slice/,system.slice/containerd.service/}kubepod[s]{,.slice,-*}); done
shopt -u nullglob`;

/** A process of another PID namespace is listed as 0. */
const killProcesses = sh`if ((\${#trees[@]} > 0)); then
  { find "\${trees[@]}" -name cgroup.procs -exec cat {} + 2>/dev/null || true; } | awk '$1 > 1 && !seen[$1]++' | xargs -r kill -KILL 2>/dev/null || true
fi`;

/** containerd's CRI plugin keeps its own list of sandboxes, and reads it anew only at a start. */
const forgetContainers = sh`if [[ -S ${containerdSocket} ]] && left=$(timeout 20 ctr -n k8s.io containers ls -q 'labels."io.kubernetes.pod.uid"' 2>/dev/null) && [[ $left ]]; then
  timeout 20 ctr -n k8s.io tasks rm $left >/dev/null 2>&1 || true
  timeout 20 ctr -n k8s.io containers rm $left >/dev/null 2>&1 || true
  systemctl try-restart containerd || true
fi`;

const removeTrees = sh`systemctl stop kubepods.slice 2>/dev/null || true
((\${#trees[@]} == 0)) || find "\${trees[@]}" -depth -type d -exec rmdir {} + 2>/dev/null || true`;

/**
 * Removes every pod of the node's kubelet, and the cgroups that either driver made for them. The kubelet must be stopped.
 * What the runtime cannot remove, because it is down or its network plugin is gone, is killed.
 */
export const removePods: Script = lines(removeThroughCri, findTrees, killProcesses, forgetContainers, removeTrees);
