import { kube, ok, type Role, step } from "kubebed";
import { discovery, joinScript, kubeadmFiles, runKubeadm, toolsOf } from "./kubeadm.js";
import { apiReady, erased } from "./refs.js";

export const worker: Role = (host, cluster) => [
  kubeadmFiles(host, cluster),
  step({
    id: "kubeadm.join",
    after: erased(host),
    behind: [...toolsOf(host, cluster), apiReady(cluster)],
    probes: { state: kube.nodeState },
    decide: ({ state }) =>
      kube.isMember(state) ? ok : runKubeadm(host, cluster, state, joinScript, { discovery: discovery(host, cluster) }),
  }),
];
