// What running kubeadm means on any node, control plane or worker.

import { change, ok, step } from "../../src/core/decide.js";
import type { Cluster, Host, Marker, Role } from "../../src/core/host.js";
import { lines, type Script, sh } from "../../src/core/script.js";
import type { Change, Input, Step } from "../../src/core/step.js";
import { keepHashed } from "../../src/steps/download.js";
import type { Placement } from "../../src/steps/options.js";
import { settle } from "../../src/steps/write.js";
import * as kube from "../common/kube.js";
import { settled } from "../common/pending.js";
import { textsIn } from "../common/probes.js";
import { apiReady, erased, isLead, joined, symptoms } from "../common/refs.js";
import { rulesScript } from "../network/rules.js";
import { wipeNode } from "../teardown/wipe.js";
import { apiNames } from "./api-names.js";
import { recordSettings } from "./kubelet.js";
import { nodeRepair } from "./repair.js";

export function kubeadmFiles(host: Host, cluster: Cluster): Step {
  const { init, join, patches } = kube.kubeadmPaths;
  // Each control plane has both configs, since any may later lead, or have to join again.
  const wanted: Record<string, string> = {
    ...(host.controlPlane && { [init]: kube.initConfig(host, cluster) }),
    [join]: kube.joinConfig(host, cluster),
    ...Object.fromEntries(
      Object.entries(kube.patchFiles(host, cluster)).map(([name, text]) => [`${patches}/${name}`, text]),
    ),
  };
  return step({
    id: "kubeadm.config",
    after: erased(host),
    probes: { found: textsIn(sh`${Object.keys(wanted).filter((path) => !path.startsWith(patches))} ${patches}/*`) },
    decide: ({ found }) =>
      settle("write kubeadm's config", {
        files: Object.keys({ ...wanted, ...found }).map((path) => ({ path, before: found[path], after: wanted[path] })),
      }),
  });
}

/** A power cut must not leave the marker on disk without the certificates. */
const syncNode = sh`cp ${kube.caPath} ${kube.recordedCaPath}
find /etc/kubernetes /var/lib/kubelet/{pki,config.yaml,kubeadm-flags.env} ${kube.recordedCaPath} -type f -exec sync {} +`;

/** The wipe takes the packet rules too, which an earlier step of this run has put in place. */
const clearNode = (cluster: Cluster): Script =>
  lines(wipeNode(cluster), sh`[[ ! -e ${rulesScript} ]] || . ${rulesScript}`);

type KubeadmRun = Placement & Pick<Change, "script" | "inputs">;

/** One script writes `started`, runs kubeadm and writes `finished`, so the marker tells the truth after any kill. */
export function runKubeadm(host: Host, cluster: Cluster, { script, inputs, behind = [], serial }: KubeadmRun): Step {
  const operation = isLead(host, cluster) ? "init" : "join";
  const mark = (state: Marker["state"]): Script =>
    kube.writeRecord(kube.markerPath, kube.markerFor(host, cluster, operation, state));
  // Without the manifests folder a worker's kubelet complains every second.
  const run = lines(
    mark("started"),
    recordSettings(host, cluster),
    keepHashed,
    sh`mkdir -p /etc/kubernetes/manifests`,
    script,
    syncNode,
    mark("finished"),
  );
  const more = { inputs, timeoutSeconds: 1800, watch: symptoms(host, cluster), explain: kube.explainKubeadm };
  const tools = [
    "packages",
    "containerd.images",
    ...kube.downloadNames(host, cluster.versions).map((name) => `download.${name}`),
  ];
  return step({
    id: `kubeadm.${operation}`,
    after: erased(host),
    behind: [...tools.map((id) => ({ id })), ...behind, ...(operation === "join" ? settled(cluster) : [])],
    serial,
    probes: { state: kube.nodeState },
    decide({ state }) {
      if (kube.isMember(state)) return ok;
      if (!state.marker) return change(`run kubeadm ${operation}`, run, more);
      return change(`clear the node and run kubeadm ${operation}`, lines(clearNode(cluster), run), more);
    },
  });
}

/** Made on the leading control plane when a join runs: a kubeconfig with the CA and a token that lasts ten minutes. */
export function discovery(host: Host, cluster: Cluster): Input {
  return {
    from: cluster.lead.name,
    script: sh`${kube.apiFunctions}
# kubeadm refuses to join under the name of a Node that still looks Ready.
${cluster.lead.facts.marker ? sh`api ${`/api/v1/nodes/${host.nodeName}`} -X DELETE &>/dev/null || true` : []}
token=$(kubeadm token create --ttl 10m --description ${`kubebed: ${host.nodeName}`} --kubeconfig ${kube.adminConf})
printf '{"apiVersion": "v1", "kind": "Config", "current-context": "join",
"clusters": [{"name": "join", "cluster": {"server": "%s", "certificate-authority-data": "%s"}}],
"users": [{"name": "join", "user": {"token": "%s"}}], "contexts": [{"name": "join", "context": {"cluster": "join", "user": "join"}}]}' \
  ${`https://${cluster.endpoint}`} "$(base64 -w0 ${kube.caPath})" "$token"`,
  };
}

/** Needs the input `discovery`. */
export const joinScript: Script = sh`trap ${`rm -f ${kube.kubeadmPaths.discovery}`} EXIT
install -m 600 "$discovery" ${kube.kubeadmPaths.discovery}
kubeadm join --config ${kube.kubeadmPaths.join}`;

export const worker: Role = (host, cluster) => [
  runKubeadm(host, cluster, {
    script: joinScript,
    inputs: { discovery: discovery(host, cluster) },
    // An init that has just ended has seen the API answer.
    behind: [cluster.lead.facts.marker ? apiReady(cluster) : joined(cluster.lead, cluster)],
  }),
  nodeRepair(host, cluster, [joined(host, cluster)]),
  ...apiNames(host, cluster),
];
