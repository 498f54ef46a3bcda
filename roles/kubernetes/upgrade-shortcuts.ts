// Ends the timeouts that a control plane would sit out while its static pods are replaced.

import type { Host } from "../../src/core/host.js";
import { lines, type Script, sh } from "../../src/core/script.js";
import * as kube from "../common/kube.js";

const unit = "kubebed-upgrade-etcd";
export const stopShortcuts = sh`systemctl stop ${unit} 2>/dev/null || true`;

/**
 * - Between the old etcd and the new, two requests of the kubelet's would each hang for 34 s.
 * - Open watches would keep an ending API server alive for 30 s.
 * - The kubelet would learn of the new one up to a minute late. It is restarted only until kubeadm has made `done`.
 */
const shortcuts = ({ nodeIps: [address = ""] }: Host, done: string): Script => sh`while sleep 1; do
  [[ $(ss -Hltn sport = :2379) ]] || ss -Kt dst ${`[${address}]:${kube.apiPort}`}
  if [[ ! $(ss -Hltn sport = :${kube.apiPort}) ]]; then ss -Kt sport = :${kube.apiPort}; away=yes
  elif [[ $away && ! -e ${done} ]]; then away=; systemctl try-restart kubelet; fi
done`;

export function startShortcuts(host: Host, done: string): Script {
  const flags = ["-p", "RuntimeMaxSec=1800", "-p", "StandardOutput=null"];
  return lines(
    stopShortcuts,
    sh`systemd-run -q --collect --unit ${unit} ${flags} bash -c ${shortcuts(host, done).text}`,
  );
}
