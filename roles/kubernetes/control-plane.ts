import { blocked, light, ok, step, succeeds, wait } from "../../src/core/decide.js";
import type { Cluster, Host, Role } from "../../src/core/host.js";
import { lines, type Script, sh } from "../../src/core/script.js";
import type { Ref, Step } from "../../src/core/step.js";
import * as kube from "../common/kube.js";
import { erased, isLead, joined, symptoms } from "../common/refs.js";
import { staleMember } from "../teardown/leave.js";
import { apiNames } from "./api-names.js";
import { discovery, joinScript, runKubeadm } from "./kubeadm.js";
import { expiredServer, kubeletClient, nodeFiles } from "./node-files.js";
import { nodeRepair } from "./repair.js";
import { addonsOwed } from "./system-pods.js";

const config = ["--config", kube.kubeadmPaths.init];

/**
 * What the phase kubelet-finalize does, less its reload of all units. The restart also ends the back-offs that the kubelet
 * built up while there was no API.
 */
const finalize = sh`[[ ! -e ${kubeletClient} ]] ||
  sed -i -E ${`s#^( +client-(certificate|key))-data: .*#\\1: ${kubeletClient}#`} /etc/kubernetes/kubelet.conf
systemctl restart kubelet`;

/** CoreDNS and kube-proxy follow while the other nodes join. */
const init = sh`kubeadm init ${config} --skip-token-print --skip-phases addon,kubelet-finalize,show-join-command
${finalize}
: >${addonsOwed}; sync ${addonsOwed}`;

const packKeys = sh`tar -C /etc/kubernetes/pki -c {ca,front-proxy-ca,etcd/ca}.{crt,key} sa.{key,pub} | base64`;
const unpackKeys = sh`mkdir -p /etc/kubernetes/pki; base64 -d "$pki" | tar -C /etc/kubernetes/pki -x`;

function build(host: Host, cluster: Cluster): Step[] {
  // The API's name may lead to any control plane, so none of an earlier cluster may be left.
  const behind = cluster.hosts.filter(({ controlPlane }) => controlPlane).flatMap(erased);
  if (isLead(host, cluster)) return [runKubeadm(host, cluster, { script: init, behind })];
  const left = staleMember(host, cluster);
  const inputs = { discovery: discovery(host, cluster), pki: { from: cluster.lead.name, script: packKeys } };
  // etcd admits one new member at a time.
  return [
    left,
    runKubeadm(host, cluster, { script: lines(unpackKeys, joinScript), inputs, behind: [left], serial: "etcd" }),
  ];
}

export const controlPlane: Role = (host, cluster) => [
  ...build(host, cluster),
  nodeRepair(host, cluster, [joined(host, cluster)]),
  ...apiNames(host, cluster),
];

const listens = (host: Host, port: number): Script =>
  sh`{ : </dev/tcp/127.0.0.1/${port} || : <${`/dev/tcp/${host.nodeIps[0]}/${port}`}; }`;

/** For 1 to 2 s after each start, a server that serves is unready while it looks for its default roles and classes. */
const checksDefaults = (trouble: string): boolean =>
  trouble.split("; ").every((check) => /^\[-\]poststarthook\/(rbac|scheduling)\/bootstrap-/.test(check));

/** With `serving`, that is good enough. A later step must then wait for it to be ready. */
export function apiAnswers(host: Host, cluster: Cluster, after: Ref[], { serving = false } = {}): Step {
  return step({
    id: "api.ready",
    after,
    beyondLimit: isLead(host, cluster),
    probes: {
      api: kube.apiTrouble,
      files: nodeFiles,
      managers: light(succeeds(sh`${listens(host, 10257)} && ${listens(host, 10259)}`)),
    },
    decide({ api, files, managers }) {
      if ((api === undefined || (serving && checksDefaults(api))) && managers) return ok;
      const expired = expiredServer(host.name, files);
      if (expired) return blocked(expired);
      const cause =
        api === undefined
          ? "the controller manager or the scheduler does not listen."
          : `its API server is not ready: ${api}`;
      const what = `The control plane on ${host.name} does not come up.`;
      const otherwise = { code: "api-down", what, cause, next: "kubebed logs ./kubebed-logs" };
      return wait("the control plane to answer", 600, otherwise, symptoms(host, cluster));
    },
  });
}
