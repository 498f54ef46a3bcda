// Ends the timeouts that a control plane would sit out while its static pods are replaced.

import type { Host } from "../../src/core/host.js";
import { lines, type Script, sh } from "../../src/core/script.js";
import * as kube from "../common/kube.js";

const apiListens = sh`[[ $(ss -Hltn sport = :${kube.apiPort}) ]]`;

/**
 * Between the old etcd and the new, two requests of the kubelet's would each hang for 34 s. Open watches would keep an
 * ending API server alive for 30 s.
 */
const cut = ({ nodeIps: [address = ""] }: Host): Script =>
  sh`[[ $(ss -Hltn sport = :2379) ]] || ss -Kt dst ${`[${address}]:${kube.apiPort}`}
${apiListens} || ss -Kt sport = :${kube.apiPort}`;

/** For as long as the script runs. */
export const cutHungCalls = (host: Host): Script => sh`cutting_for=$BASHPID
(set +e; while sleep 1 && [[ -e /proc/$cutting_for ]]; do ${cut(host)}; done) &>/dev/null &
disown`;

const unit = "kubebed-upgrade-etcd";
export const stopShortcuts = sh`systemctl stop ${unit} 2>/dev/null || true`;

/** For a node's whole upgrade. Until kubeadm has made `done`, it also restarts a kubelet that would hear of the new API server a minute late. */
export function startShortcuts(host: Host, done: string): Script {
  const loop = sh`while sleep 1; do
${cut(host)}
if ! ${apiListens}; then away=yes; elif [[ $away && ! -e ${done} ]]; then away=; systemctl try-restart kubelet; fi
done`;
  const flags = ["-p", "RuntimeMaxSec=1800", "-p", "StandardOutput=null"];
  return lines(stopShortcuts, sh`systemd-run -q --collect --unit ${unit} ${flags} bash -c ${loop.text}`);
}
