// A listener in each test pod's network, and the witness: one that stays on the built-in network between runs.

import { parseJson } from "../../src/core/data.js";
import { change, fail, ok, on, parsed, step } from "../../src/core/decide.js";
import type { Cluster, Host } from "../../src/core/host.js";
import { lines, type Script, sh } from "../../src/core/script.js";
import type { Probe, Ref, Step } from "../../src/core/step.js";
import {
  greetsFunction,
  listenerPort,
  listenersPath,
  proofFolder,
  resolverPath,
  witnessUnit,
} from "../../src/diagnose/traffic.js";
import { fileText } from "../../src/steps/write.js";
import type * as kube from "../common/kube.js";
import { awaitNode } from "../common/node.js";
import { isLead } from "../common/refs.js";
import { cniBinDir } from "../host/binaries.js";
import { conflistPath } from "../network/bridge.js";
import { networkUnit } from "../network/rules.js";
import { podsOn, testPods } from "./pods.js";
import { proving } from "./records.js";

export interface Listener {
  /** A test pod's name, or `witness`. */
  name: string;
  /** The path of its network namespace. */
  namespace: string;
  /** Made on its host. It says this first, and then echoes. */
  token: string;
  addresses: string[];
}

/** Those of this run; undefined until they all listen. */
export const listeners = ({ runId }: Cluster): Probe<Listener[] | undefined> =>
  parsed(fileText(listenersPath), (text) => {
    const [head, ...rows] = text?.trim().split("\n") ?? [];
    if (head !== `1 ${runId}`) return undefined;
    return rows
      .map((row) => row.split(" "))
      .map(([name = "", namespace = "", token = "", ...addresses]) => ({ name, namespace, token, addresses }));
  });

/** `listen UNIT COMMAND PROPERTY…` starts one as nobody, which lasts as long as COMMAND. It sets `$token`. */
const listenFunction = sh`
listen() {
  read -r token </proc/sys/kernel/random/uuid
  systemd-run -q --collect --service-type=exec --unit "$1" -p StandardError=null "\${@:3}" setpriv --reuid 65534 --regid 65534 --clear-groups \
    sh -c "systemd-socket-activate -l "${listenerPort}" -a --inetd sh -c 'echo $token; exec timeout 20 cat' & $2"
}
note() { echo "$1 $2 $token $(nsenter --net="$2" ip -o address show scope global | grep -oP 'inet6? \K[^/]+' | xargs)" >>${listenersPath}.new; }`;

function listenIn(host: Host, { metadata }: kube.KubePod): Script {
  const noProcess = fail({
    code: "pod-does-not-start",
    what: `No pod starts on ${host.name}.`,
    cause: "the test pod is reported as running, but has no process here.",
    next: `kubebed doctor --limit ${host.name}`,
  });
  return sh`pid=
for file in $(grep -lsE ${`pod${metadata.uid.replaceAll("-", "[-_]")}`} /proc/[0-9]*/cgroup || true); do
  [[ \${file%/*}/ns/net -ef /proc/self/ns/net ]] || pid=\${file//[^0-9]}
done
[[ $pid ]] || ${noProcess}
listen ${metadata.name} "while [ -e /proc/$pid ]; do sleep 1; done" -p NetworkNamespacePath="/proc/$pid/ns/net"
note ${metadata.name} "/proc/$pid/ns/net"
cat "/proc/$pid/root/etc/resolv.conf" >${resolverPath}`;
}

/** One that works stays, so that the other nodes' trials hold even when this proof does not end. */
const witnessAnswers = sh`witness=$(grep -s '^witness ' ${listenersPath}) && read -r _ namespace token address _ <<<"$witness" && [[ -e $namespace ]] &&
  timeout 2 bash -c ${`${greetsFunction.text}; greets "$0" "$1"`} "$address" "$token" 2>/dev/null`;

/** The bridge plugin plugs it in as it does a pod, so it has a pod's address and its traffic meets the same rules. */
function startWitness(conflist: string): Script {
  const { plugins = [], ...network } = parseJson<{ plugins?: object[] }>(conflist) ?? {};
  const plug = (verb: string): Script =>
    sh`CNI_COMMAND=${verb} CNI_CONTAINERID=kubebed-witness CNI_IFNAME=eth0 CNI_PATH=${cniBinDir} ${cniBinDir}/bridge <<<${JSON.stringify({ ...network, ...plugins[0] })}`;
  return sh`if ${witnessAnswers}; then echo "$witness" >>${listenersPath}.new; else
systemctl stop ${witnessUnit} 2>/dev/null || true
${plug("DEL")}
listen ${witnessUnit} wait -p PrivateNetwork=yes -p PartOf=${networkUnit}
namespace=/proc/$(systemctl show -P MainPID ${witnessUnit})/ns/net
[[ ! $namespace -ef /proc/self/ns/net ]] || { echo 'error: systemd gave it no network of its own'; exit 1; }
CNI_NETNS=$namespace ${plug("ADD")} | tr -d '\n'; echo
note witness "$namespace"
fi`;
}

export const listening = (host: Host, cluster: Cluster, after: Ref[]): Step =>
  step({
    id: "proof.listeners",
    after,
    beyondLimit: isLead(host, cluster),
    probes: {
      run: on(cluster.lead, proving),
      pods: on(cluster.lead, testPods),
      found: listeners(cluster),
      conflist: fileText(conflistPath),
    },
    decide({ run, pods, found, conflist = "" }) {
      if (run !== cluster.runId || found) return ok;
      if (!pods) return awaitNode(host, cluster, "the API server to answer", "the test pods cannot be read.");
      const script = lines(
        listenFunction,
        sh`mkdir -p ${proofFolder}; echo 1 ${cluster.runId} >${listenersPath}.new`,
        podsOn(host, pods).map((pod) => listenIn(host, pod)),
        cluster.cni.kind === "bridge" && startWitness(conflist),
        sh`mv ${listenersPath}.new ${listenersPath}`,
      );
      return change("start a listener in the test pod's network", script, { shownBy: ["found"] });
    },
  });
