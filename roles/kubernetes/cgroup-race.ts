// On cgroup v1, systemd prunes the empty folders of the `devices` controller while a kubelet makes those of its first
// pods. A pod that loses its folder is tried again only after 10 to 15 s, or by a kubelet that starts.

import type { Host } from "../../src/core/host.js";
import { type Script, sh } from "../../src/core/script.js";

/** In the kubelet's log, and in the pod's event. */
export const lostCgroup = "failed to create container for [kubepods";

/** Until the script ends, the first such loss restarts the kubelet. It takes the script's EXIT trap. */
export const retryLostCgroups = ({ facts, cgroupDriver }: Host): Script | false =>
  facts.cgroupVersion === 1 &&
  cgroupDriver === "systemd" &&
  sh`set -m
journalctl -fq -n 0 -o cat -t kubelet 2>/dev/null | { grep -qF ${lostCgroup} && systemctl restart kubelet; } &>/dev/null &
trap "kill -- -$(jobs -p %+) 2>/dev/null || true" EXIT
disown; set +m`;
