// What roles know about Kubernetes, kubeadm and containerd; exported as `kube`.
export { adminConf, apiFunctions } from "./api.js";
export { addonModules, addonPorts, addonProblem, addonUrl, editManifest } from "./cni-addons.js";
export {
  adoptContainerd,
  containerdFiles,
  containerdSocket,
  containerdVersion,
  criStatus,
} from "./containerd/index.js";
export { criFunctions, removePods } from "./cri.js";
export { type DownloadName, downloadNames, downloadOf, packageNames } from "./downloads.js";
export { type EtcdMember, etcdMembers, hasQuorum, removeMember, saveSnapshot } from "./etcd.js";
export { explainKubeadm, nodeFaults } from "./faults.js";
export * from "./kubeadm-config.js";
export * from "./kubelet-config.js";
export { liveCri, liveDrivers } from "./live-driver.js";
export * from "./marker.js";
export * from "./net.js";
export * from "./objects.js";
export * from "./proxy.js";
export { apiPort, sharedApiName } from "./topology.js";
