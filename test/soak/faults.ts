// What a CI job can leave behind. `refused` names the code with which a plain `up` must stop; the others it must mend.
import { setTimeout as sleep } from "node:timers/promises";
import type { Bed } from "../e2e/bed.js";

export interface Round {
  bed: Bed;
  /** Any host, and any worker. */
  host: string;
  worker: string;
  /** In [0, 1). */
  chance: number;
}

async function killFresh({ bed, chance }: Round, signal: NodeJS.Signals): Promise<void> {
  const run = bed.start("up", "--fresh", "--yes");
  await sleep(chance * 18_000);
  run.child.kill(signal);
  await run.ended;
}

export const faults: Record<string, { cause(round: Round): Promise<unknown>; refused?: string }> = {
  "kill -9 during up --fresh": { cause: (round) => killFresh(round, "SIGKILL") },
  "Ctrl-C during up --fresh": { cause: (round) => killFresh(round, "SIGINT") },
  "connection dropped during up --fresh": {
    async cause({ bed, host, chance }) {
      const run = bed.run("up", "--fresh", "--yes");
      await sleep(2000 + chance * 14_000);
      await bed.on(host, "kill -KILL $(pgrep -of '^sshd(-session)?: .*@notty')").catch(() => {});
      await run;
    },
  },
  "power cut during up --fresh": {
    async cause({ bed, host, chance }) {
      const run = bed.run("up", "--fresh", "--yes", "--timeout", "30");
      await sleep(2000 + chance * 14_000);
      await bed.cutPower(host);
      await run;
    },
  },
  "power cut": { cause: ({ bed, host }) => bed.cutPower(host) },
  "services stopped": { cause: ({ bed, host }) => bed.on(host, "systemctl disable --now kubelet containerd") },
  "binary cut off": {
    cause: ({ bed, host }) =>
      bed.on(
        host,
        "cd /usr/local/bin; head -c 5M kubelet >cut; chmod +x cut; mv cut kubelet; systemctl restart kubelet",
      ),
  },
  "Node deleted": { cause: ({ bed, host }) => bed.kubectl(`delete node ${host}`) },
  "worker reset by hand": { cause: ({ bed, worker }) => bed.on(worker, "kubeadm reset -f") },
  "containerd back on its defaults": {
    cause: ({ bed, host }) => bed.on(host, "rm /etc/containerd/config.toml; systemctl restart containerd"),
  },
  "kubelet on the other driver": {
    cause: ({ bed, host }) =>
      bed.on(
        host,
        "sed -i 's/^cgroupDriver:.*/cgroupDriver: cgroupfs/' /var/lib/kubelet/config.yaml; systemctl restart kubelet; sleep 3",
      ),
  },
  "routes, forwarding and CNI file lost": {
    cause: ({ bed, host }) =>
      bed.on(host, "ip route flush proto 211; sysctl -w net.ipv4.ip_forward=0; rm /etc/cni/net.d/*"),
  },
  "add-ons deleted": {
    cause: ({ bed }) => bed.kubectl("-n kube-system delete deployment/coredns daemonset/kube-proxy"),
  },
  "control plane reset by hand": {
    cause: ({ bed }) => bed.on("cp1", "kubeadm reset -f"),
    refused: "cluster-data-gone",
  },
  "kubebed's records deleted": {
    cause: ({ bed, host }) => bed.on(host, "rm -r /var/lib/kubebed"),
    refused: "foreign-cluster",
  },
};
