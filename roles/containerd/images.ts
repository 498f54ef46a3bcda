import { change, fail, light, ok, outputLines, parsed, probe, step, succeeds } from "../../src/core/decide.js";
import type { Cluster, Host } from "../../src/core/host.js";
import { lines, type Script, sh } from "../../src/core/script.js";
import type { Change, Probe, Ref, Step } from "../../src/core/step.js";
import * as kube from "../common/kube.js";
import { erased, isLead } from "../common/refs.js";
import { importFile } from "./load.js";

export const imageList = (cluster: Cluster): Script =>
  sh`kubeadm config images list --kubernetes-version ${`v${cluster.versions.kubernetes}`} --image-repository ${cluster.sources.imageRepository} 2>/dev/null`;

function neededImages(host: Host, cluster: Cluster): Script {
  const byRole = host.controlPlane ? "." : "/(pause|kube-proxy|coredns):";
  const byProxyMode = cluster.kubeProxyMode === "none" ? sh`grep -v /kube-proxy:` : sh`cat`;
  return sh`${imageList(cluster)} | grep -E ${byRole} | ${byProxyMode}`;
}

/** `pull IMAGE`. It counts tries, not seconds: one try can take minutes before it breaks off. */
const pullFunction = (host: Host): Script => sh`pull() {
  local try said message
  for try in 1 2 3; do
    said=$(${kube.cri.pullImage(sh`"$1"`)} | tr -d '\0\r') || true
    # curl 7.76 can lose the trailer. Then the image's id in the reply says as much.
    if [[ $said == *'grpc-status: 0'* || ($said != *grpc-status:* && $said =~ sha256:[0-9a-f]{64}) ]]; then echo "$1"; return; fi
    ((try == 3)) || sleep 1
  done
  message=$(printf %s "$said" | sed -n 's/.*grpc-message: //p')
  printf -v message %b "\${message//%/\\x}"
  ${fail({
    code: "image-pull",
    what: sh`"Cannot pull $1 on "${host.name}.`,
    cause: sh`"\${message:-$said}"`,
    next: "Let the host reach the registry, or set registry_mirrors, image_repository or https_proxy.",
  })}
}`;

const eachLacked = (
  names: Script,
  work: Script,
): Script => sh`present=$(timeout 60 ctr -n k8s.io images check -q 2>/dev/null) || true
for image in $(${names}); do
  [[ $'\n'$present$'\n' == *$'\n'$image$'\n'* ]] || { ${work}; }
done`;

const startPulls = (names: Script): Script => lines(sh`pids=()`, eachLacked(names, sh`pull "$image" & pids+=($!)`));

const awaitPulls = sh`for pid in "\${pids[@]}"; do wait "$pid" || { kill "\${pids[@]}" 2>/dev/null; exit 1; }; done`;

/** Pulls side by side and ahead of kubeadm, so that workers pull while the control plane starts. */
export const pullImages = (host: Host, cluster: Cluster, names = neededImages(host, cluster)): Script =>
  lines(kube.criFunction, pullFunction(host), startPulls(names), awaitPulls);

/** Only hosts that kubebed created get any from the workstation. A host pulls whatever that did not have. */
function getImages(host: Host, cluster: Cluster, lacked: string[]): Pick<Change, "script" | "inputs"> {
  const pull = pullImages(host, cluster, lacked.length > 0 ? sh`echo ${lacked}` : undefined);
  if (lacked.length === 0 || !cluster.machines.ours) return { script: pull };
  return {
    inputs: { archive: { supply: { images: lacked, arch: host.arch } } },
    script: lines(sh`if [[ $archive ]]; then ${importFile(sh`"$archive"`)} || true; rm "$archive"; fi`, pull),
  };
}

/** Undefined while kubeadm cannot name the images. */
const lackedImages = (host: Host, cluster: Cluster): Probe<string[] | undefined> =>
  parsed(
    outputLines(lines(eachLacked(neededImages(host, cluster), sh`echo "$image"`), sh`[[ $image ]] && echo named`)),
    (said) => (said.at(-1) === "named" ? said.slice(0, -1) : undefined),
  );

/** Only a node about to be built needs this. Later the kubelet pulls what it lacks. */
export function images(host: Host, cluster: Cluster, after: Ref[]): Step {
  const record = "/run/kubebed/pulled";
  return step({
    id: "containerd.images",
    overlap: true,
    after: [...after, { id: "download.kubeadm" }, ...erased(host)],
    // The first control plane gets the network to itself, since all wait for it. The others pull while it starts.
    behind: isLead(host, cluster) ? [] : [{ id: "containerd.images", host: cluster.lead.name }],
    probes: {
      node: kube.nodeState,
      pulled: light(succeeds(sh`[[ -e ${record} && $(<${record}) == ${cluster.runId} ]]`)),
      lacked: host.facts.marker && !host.erasing ? light(probe(sh`:`, () => undefined)) : lackedImages(host, cluster),
    },
    decide({ node, pulled, lacked }) {
      if (pulled || lacked?.length === 0 || kube.isMember(node)) return ok;
      const { script, inputs } = getImages(host, cluster, lacked ?? []);
      const recorded = lines(script, sh`echo ${cluster.runId} >${record}`);
      return change("pull Kubernetes' images", recorded, { inputs, timeoutSeconds: 1800, shownBy: ["pulled"] });
    },
  });
}
