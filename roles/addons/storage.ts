// A service on each node gives a folder to each claim that the scheduler has placed there.

import { change, light, ok, on, output, step, wait } from "../../src/core/decide.js";
import type { Cluster, Host } from "../../src/core/host.js";
import { lines, type Script, sh } from "../../src/core/script.js";
import type { Probe, Step } from "../../src/core/step.js";
import * as kube from "../common/kube.js";
import { erased, isLead } from "../common/refs.js";
import { createPod, findImage } from "../proof/pods.js";
import { provenHosts } from "../proof/proof.js";
import { agentOf, volumesFolder } from "../teardown/addons.js";
import { agent, awaited, type Definition, followFunction, onAll, trial, trialObjects } from "./addon.js";
import { account, type KubeObject, type Live, nameOf, namespace, object, pathOf } from "./objects.js";

const name = "kubebed-storage";
const className = "standard";
const provisioner = "kubebed.io/storage";
const selectedNode = "volume.kubernetes.io/selected-node";
const { tokenPath } = agentOf("storage");

const secret = object(
  "Secret",
  { name, annotations: { "kubernetes.io/service-account.name": name } },
  { type: "kubernetes.io/service-account-token" },
);

const objects = (): KubeObject[] => [
  ...account(name, [
    ["", "persistentvolumeclaims", "watch"],
    ["", "persistentvolumes", "watch create delete"],
    ["", "events", "create"],
    ["storage.k8s.io", "storageclasses", "get"],
  ]),
  secret,
  object(
    "StorageClass",
    { name: className, annotations: { "storageclass.kubernetes.io/is-default-class": "true" } },
    { provisioner, volumeBindingMode: "WaitForFirstConsumer", reclaimPolicy: "Delete" },
  ),
];

/** In the server's compact JSON a quote inside a string is escaped, so `"key":` is always a key. */
export const storageFunctions = sh`field() { [[ $2 =~ \"$1\":\"([^\"]*) ]] && echo "\${BASH_REMATCH[1]}"; }
post() {
  local said
  said=$(api "$1" -H 'Content-Type: application/json' -d "$2" 2>&1) || { [[ $said == *AlreadyExists* ]] || echo "$said"; false; }
}
provision() {
  local spec=\${1##*'"spec":{'} uid space claim class policy modes
  [[ $1 != '{"type":"DELETED"'* && $1 == *"/storage-provisioner\":\"$provisioner\""* ]] || return
  [[ $spec != *'"volumeName":'* && $spec =~ \"accessModes\":(\[[^]]*\]) ]] && modes=\${BASH_REMATCH[1]} || return
  uid=$(field uid "$1") && space=$(field namespace "$1") && claim=$(field name "$1") && class=$(field storageClassName "$spec") || return
  local reference='{"apiVersion":"v1","kind":"PersistentVolumeClaim","namespace":"'$space'","name":"'$claim'","uid":"'$uid'"}'
  if [[ $spec =~ \"volumeMode\":\"Block\"|\"dataSource(Ref)?\":\{|\"selector\":\{\" ]]; then
    post "/api/v1/namespaces/$space/events" '{"metadata":{"name":"kubebed-'$uid'"},"type":"Warning","reason":"ProvisioningFailed",
      "involvedObject":'"$reference"',"message":"This class makes empty folders only: no block device, dataSource or selector."}'
    return
  fi
  policy=$(field reclaimPolicy "$(api "/apis/storage.k8s.io/v1/storageclasses/$class?pretty=false")") || return
  # The upper folder keeps the host's users out.
  install -d -m 700 "$folder" && install -d -m 777 "$folder/pvc-$uid" && sync "$folder" || return
  post /api/v1/persistentvolumes '{"metadata":{"name":"pvc-'$uid'","annotations":{"pv.kubernetes.io/provisioned-by":"'$provisioner'"}},
    "spec":{"claimRef":'"$reference"',"storageClassName":"'$class'","accessModes":'$modes',"persistentVolumeReclaimPolicy":"'$policy'",
    "capacity":{"storage":"'"$(field storage "\${spec#*'"requests":'}")"'"},"local":{"path":"'$folder/pvc-$uid'"},"nodeAffinity":{"required":
    {"nodeSelectorTerms":[{"matchExpressions":[{"key":"kubernetes.io/hostname","operator":"In","values":["'$node'"]}]}]}}}}' &&
    echo "Made pvc-$uid for $space/$claim"
}
reclaim() {
  local spec=\${1##*'"spec":{'} volume path mount
  volume=$(field name "$1")
  [[ $1 == *"/provisioned-by\":\"$provisioner\""* && $volume =~ ^pvc-[-0-9a-f]+$ && $(field path "$spec") == "$folder/$volume" ]] || return
  [[ $spec == *"\"values\":[\"$node\"]"* && $(field persistentVolumeReclaimPolicy "$spec") == Delete ]] || return
  path=$(readlink -m "$folder")/$volume
  while read -r _ _ _ _ mount _; do
    printf -v mount %b "\${mount//\\/\\0}"
    [[ $mount/ != "$path"/* ]] || { echo "Kept $volume, since $mount is a mount"; return; }
  done </proc/self/mountinfo
  rm -rf --one-file-system "$path" && api "/api/v1/persistentvolumes/$volume" -X DELETE &>/dev/null && echo "Deleted $volume"
}`;

const script = (host: Host, cluster: Cluster): Script =>
  sh`# Written by kubebed. Makes a folder and a volume for each claim that is placed on this node, and deletes released ones.
node=${host.nodeName} folder=${volumesFolder} provisioner=${provisioner}
api() {
  curl -qsSg --fail-with-body --http1.1 --connect-timeout 5 --max-time 20 --cacert /etc/kubernetes/pki/ca.crt \
    --config ${tokenPath} "\${@:2}" ${`https://${cluster.endpoint}`}"$1"
}
${followFunction}
${storageFunctions}
follow /api/v1/persistentvolumeclaims ${`"${selectedNode}":"${host.nodeName.replaceAll(".", "[.]")}".*"status":[{]"phase":"Pending"`} provision &
follow /api/v1/persistentvolumes '"status":[{]"phase":"Released"' reclaim &
wait -n`;

/** The file is a config of curl's. Its first line has a format version and names the Secret that the token is from. */
function token(host: Host, cluster: Cluster, live: Probe<Live>): Step {
  const path = pathOf(nameOf(secret));
  return step({
    id: "storage.token",
    after: [...erased(host), { id: "storage.objects", host: cluster.lead.name }],
    probes: { live: on(cluster.lead, live), first: light(output(sh`read -r line <${tokenPath} && echo "$line"`)) },
    decide({ live, first }) {
      const found = live?.get(path);
      if (!found || !("data" in found))
        return wait("the token of storage", 120, {
          code: "controllers-idle",
          what: "The controller manager does not act.",
          cause: `it put no token into the Secret ${namespace}/${name}.`,
          next: "kubebed logs ./kubebed-logs",
        });
      const heading = `# 1 ${found.metadata.uid}`;
      if (first === heading) return ok;
      const read = lines(
        kube.apiFunctions,
        sh`api ${`${path}?pretty=false`} | grep -oP '"token":"\K[^"]+' | base64 -d`,
      );
      const write = sh`umask 077; mkdir -p /etc/kubebed
printf '%s\noauth2-bearer = "%s"\n' ${heading} "$(<"$token")" >${tokenPath}.new
mv ${tokenPath}.new ${tokenPath}`;
      return change("give storage its token", write, { inputs: { token: { from: cluster.lead.name, script: read } } });
    },
  });
}

/** The claims are placed as the scheduler would place them, so that tainted and cordoned nodes are proven too. */
function proof(cluster: Cluster): Step {
  const { marked, create, begin } = trialObjects("storage");
  const spec = {
    storageClassName: className,
    accessModes: ["ReadWriteOnce"],
    resources: { requests: { storage: "1Mi" } },
  };
  const places = provenHosts(cluster).map((host, i) => {
    const own = `${name}-${cluster.runId}-${i}`;
    const claim = object(
      "PersistentVolumeClaim",
      { name: own, annotations: { [selectedNode]: host.nodeName } },
      { spec },
    );
    const pod = marked(object("Pod", { name: own }));
    const read = (one: KubeObject): Script => sh`api ${`${pathOf(nameOf(one))}?pretty=false`}`;
    const mounts = { volumeMounts: [{ name: "data", mountPath: "/data" }] };
    const volumes = [{ name: "data", persistentVolumeClaim: { claimName: own } }];
    const start = lines(
      awaited("storage", sh`[[ $(${read(claim)}) == *'"phase":"Bound"'* ]]`, `a claim on ${host.name} gets no volume.`),
      sh`volumes[${i}]=$(${read(claim)} | grep -oP '"volumeName":"\K[^"]+')`,
      createPod(host, pod.metadata, { volumes }, mounts),
    );
    const runs = awaited(
      "storage",
      sh`[[ $(${read(pod)}) == *'"phase":"Running"'* ]]`,
      `a pod on ${host.name} does not start with its volume.`,
    );
    const writes = awaited(
      "storage",
      sh`cd ${volumesFolder}/"\${volumes[${i}]}" && setpriv --reuid 65534 --regid 65534 --clear-groups touch proof`,
      sh`"only root can write to a volume: $said"`,
    );
    const isGone = awaited(
      "storage",
      sh`[[ $(api "/api/v1/persistentvolumes/\${volumes[${i}]}") == *NotFound* ]]`,
      `the volume of a deleted claim stays on ${host.name}.`,
    );
    return { claim, pod, start, runs: lines(runs, isLead(host, cluster) && writes), isGone };
  });
  const script = lines(
    begin(...places.slice(0, 1).flatMap(({ pod, claim }) => [pod, claim])),
    places.map(({ claim }) => create(claim)),
    findImage,
    places.map(({ start }) => start),
    places.map(({ runs }) => runs),
    sh`sweep; trap - EXIT`,
    places.map(({ isGone }) => isGone),
  );
  return trial(cluster, "storage", {
    summary: "use a volume on every node",
    after: onAll(cluster, "proof.reported"),
    script,
  });
}

export const storage: Definition = {
  objects,
  steps: (host, cluster, live) => [token(host, cluster, live), ...agent(host, "storage", script(host, cluster))],
  proof: (host, cluster) => (isLead(host, cluster) ? [proof(cluster)] : []),
};
