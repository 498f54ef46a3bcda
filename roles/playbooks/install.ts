// The part of `up` that is the same for every host of its kind, and leaves nothing of a cluster.

import type { Cluster, Host } from "../../src/core/host.js";
import type { Lanes, Step } from "../../src/core/step.js";
import { containerdInstall, containerdRunning } from "../containerd/containerd.js";
import { trust } from "../containerd/trust.js";
import { binaries } from "../host/binaries.js";
import { os } from "../host/os.js";
import { prepare } from "../host/prepare.js";
import { resolver } from "../host/resolver.js";
import { journalAccess } from "../host/user-access.js";
import { kubeletUnit } from "../kubernetes/kubelet.js";
import { lanesOf } from "./lanes.js";

const roles: ((host: Host, cluster: Cluster) => Step | Step[])[] = [
  prepare,
  binaries,
  trust,
  containerdInstall,
  os,
  resolver,
  kubeletUnit,
  journalAccess,
  containerdRunning,
];

export const installPlaybook = (cluster: Cluster): Lanes =>
  lanesOf(cluster.hosts, (host) => roles.flatMap((role) => [role(host, cluster)].flat()));
