// A host's cgroups hold all of its processes, whatever runc or the record know of them.
import { basename } from "node:path";
import { lines, type Script, sh } from "../../core/script.js";
import type { HostRecord, Sandbox } from "./record.js";

export const cgroupName = (sandbox: Sandbox, host?: HostRecord) => `kubebed-${sandbox.id}-${host?.slot ?? "*"}`;

/** Kills the hosts, or with none given every host of the sandbox, and removes their cgroups. */
export function powerOff(sandbox: Sandbox, hosts?: HostRecord[]): Script {
  const names = (hosts ?? [undefined]).map((host) => sh`-o -name ${cgroupName(sandbox, host)}`);
  return sh`
    exec 9<${sandbox.dir}; flock 9
    # Cgroups vanish while they are walked, so only the last look counts.
    quietly() { "$@" 2>/dev/null || true; }
    for ((deadline = SECONDS + 60; ; )); do
      mapfile -t roots < <(quietly find /sys/fs/cgroup -type d \( -false ${names} \) -print -prune \
        -o -type d -name 'kubebed-*' -prune)
      ((\${#roots[@]})) || break
      ((SECONDS < deadline)) || { echo "processes in \${roots[0]} do not end." >&2; exit 1; }
      quietly kill -KILL $(quietly find "\${roots[@]}" -name cgroup.procs -exec cat {} + | sort -u | grep -vx 0)
      # On cgroup v1 a frozen process does not die until it is thawed.
      quietly find "\${roots[@]}" -name freezer.state -exec sh -c 'for f; do echo THAWED >"$f"; done' sh {} +
      sleep 0.02
      quietly find "\${roots[@]}" -depth -type d -exec rmdir {} +
    done`;
}

export function setFrozen(hosts: HostRecord[], frozen: boolean): Script {
  return lines(
    hosts.map(({ freezer = "" }) => {
      if (basename(freezer) === "cgroup.freeze") return sh`echo ${frozen ? 1 : 0} >${freezer}`;
      const state = frozen ? "FROZEN" : "THAWED";
      // On v1 freezing can stall on a process that was forking; asking again moves it on.
      return sh`for _ in {1..500}; do echo ${state} >${freezer}; [[ $(<${freezer}) != ${state} ]] || break; sleep 0.02; done
        [[ $(<${freezer}) == ${state} ]] || { echo 'some of its processes did not stop.' >&2; exit 1; }`;
    }),
  );
}
