// The test pods: started on the nodes, awaited, and removed again.
import { blocked, light, ok, on, output, retry, step, wait } from "../../src/core/decide.js";
import type { Cluster, Host } from "../../src/core/host.js";
import { lines, type Script, sh, sideBySide } from "../../src/core/script.js";
import type { Probe, Ref, Step } from "../../src/core/step.js";
import { listenerPort } from "../../src/diagnose/traffic.js";
import * as kube from "../common/kube.js";
import { apiChange } from "../common/node.js";
import { isLead, symptoms } from "../common/refs.js";
import { retriedEarly, retryEarlyPods } from "./back-offs.js";
import { proving, provingPath } from "./records.js";

const label = "kubebed.io/proof";
const podsPath = "/api/v1/namespaces/kube-system/pods";
const servicePath = "/api/v1/namespaces/kube-system/services";
const serviceName = "kubebed-proof";

const trial = kube.askedTogether(
  {
    pods: `${podsPath}?labelSelector=${label}`,
    service: `${servicePath}/${serviceName}`,
    slices: `/apis/discovery.k8s.io/v1/namespaces/kube-system/endpointslices?labelSelector=${label}`,
    pending: `${podsPath}?fieldSelector=status.phase=Pending`,
    dns: `${podsPath}?labelSelector=k8s-app=kube-dns`,
    events: "/api/v1/namespaces/kube-system/events?fieldSelector=type=Warning,involvedObject.kind=Pod",
  },
  sh`[[ -e ${provingPath} ]]`,
);

export const testPods = trial("pods", kube.itemsIn<kube.KubePod>);
export const testService = trial("service", kube.objectIn<{ spec: { clusterIPs: string[] } }>);
/** What the controller manager makes of that Service. Each bears the Service's labels. */
export const testSlices = trial("slices", kube.itemsIn<Pick<kube.KubePod, "metadata">>);
const pending = trial("pending", kube.itemsIn<kube.KubePod>);
export const dnsPods = trial("dns", kube.itemsIn<kube.KubePod>);
export const events = trial("events", kube.itemsIn<kube.KubeEvent>);

export const isOfRun = ({ metadata }: Pick<kube.KubePod, "metadata">, { runId }: Cluster): boolean =>
  metadata.labels?.[label] === runId;

export const podsOn = (host: Host, pods: kube.KubePod[] = []): kube.KubePod[] =>
  pods.filter(({ spec }) => spec.nodeName === host.nodeName);

const removePods = kube.orExplain(sh`api ${`${podsPath}?labelSelector=${label}&gracePeriodSeconds=0`} -X DELETE`);
const removeService = sh`api ${`${servicePath}/${serviceName}`} -X DELETE &>/dev/null || true`;

/** Every node has the pause image. The leading control plane is asked for its name, so this works on any cluster. */
export const findImage = sh`image=$(timeout 60 ctr -n k8s.io containers ls 'labels."io.cri-containerd.kind"==sandbox' | awk 'NR > 1 { print $2 }' | sort -V | tail -n 1)`;

/** Needs `findImage`. */
export function createPod(host: Host, metadata: object, pod: object = {}, container: object = {}): Script {
  const spec = {
    nodeName: host.nodeName,
    tolerations: [{ operator: "Exists" }],
    terminationGracePeriodSeconds: 0,
    automountServiceAccountToken: false,
    containers: [{ name: "pause", image: "IMAGE", ...container }],
    ...pod,
  };
  const [head = "", tail = ""] = JSON.stringify({ apiVersion: "v1", kind: "Pod", metadata, spec }).split("IMAGE");
  const create = sh`api ${podsPath} -H 'Content-Type: application/json' -d ${head}"$image"${tail}`;
  // The namespace's service account appears some moments after the controller manager starts.
  return retry(create, {
    seconds: 30,
    onlyWhile: "serviceaccount",
    otherwise: sh`{ ${kube.orExplain(create)}; break; }`,
  });
}

/** A new Service shows that kube-proxy still works, where an old one could live on its last rules. */
export function createService({ runId }: Cluster): Script {
  const spec = {
    selector: { [label]: runId },
    ports: [{ port: listenerPort }],
    ipFamilyPolicy: "PreferDualStack",
    publishNotReadyAddresses: true,
  };
  const metadata = { name: serviceName, labels: { [label]: runId } };
  return kube.orExplain(kube.apiSend("POST", servicePath, { apiVersion: "v1", kind: "Service", metadata, spec }));
}

/** One pod for each entry of `places`, in place of any that an earlier run left. */
export const startPods = (cluster: Cluster, places: Host[], more?: Script | false): Script =>
  lines(
    sh`[[ ! -e ${provingPath} ]] || { ${removePods}; ${removeService}; }
mkdir -p ${kube.stateFolder}; echo unfinished >${provingPath}`,
    findImage,
    sideBySide([
      ...places.map((host, i) =>
        createPod(host, { name: `kubebed-proof-${cluster.runId}-${i}`, labels: { [label]: cluster.runId } }),
      ),
      ...(more ? [more] : []),
    ]),
    sh`echo ${cluster.runId} >${provingPath}`,
  );

/** The kubelet links a container's log when it has started it, and reports that up to a second later. */
const linkedLogs = ({ runId }: Cluster): Probe<string> =>
  light(output(sh`echo ${`/var/log/containers/kubebed-proof-${runId}-`}*`));

/** With `unreported`, it is enough that the host itself shows their start. */
export function podsRun(host: Host, cluster: Cluster, id: string, after: Ref[], { unreported = false } = {}): Step {
  const { lead, runId } = cluster;
  return step({
    id,
    after,
    beyondLimit: isLead(host, cluster),
    probes: {
      run: on(lead, proving),
      pods: on(lead, testPods),
      pending: on(lead, pending),
      events: on(lead, events),
      retried: retriedEarly,
      ...(unreported && { logs: linkedLogs(cluster) }),
    },
    decide({ run, pods, pending, events, retried, logs }) {
      if (run !== runId) return ok;
      const own = podsOn(host, pods);
      const restart = retryEarlyPods(host, cluster, { testPod: own[0], events, retried });
      if (restart) return restart;
      if (own.length > 0 && own.every(({ metadata }) => logs?.includes(`/${metadata.name}_`))) return ok;
      const lateProxy = podsOn(host, pending).find(({ metadata }) => metadata.labels?.["k8s-app"] === "kube-proxy");
      const late = own.find(({ status }) => status.phase !== "Running" || !status.podIPs) ?? lateProxy;
      if (own.length > 0 && !late) return ok;
      const said =
        late?.status.message ??
        events?.findLast(({ involvedObject }) => involvedObject.name === late?.metadata.name)?.message;
      const otherwise = {
        code: "pod-does-not-start",
        what: `No pod starts on ${host.name}.`,
        cause: said ?? `${late?.metadata.name ?? "the test pod"} stays ${late?.status.phase ?? "absent"}.`,
        next: `kubebed doctor --limit ${host.name}`,
      };
      return late?.status.phase === "Failed"
        ? blocked(otherwise)
        : wait("a pod to start", 300, otherwise, symptoms(host, cluster));
    },
  });
}

export const cleanUp = (cluster: Cluster, id: string, after: Ref[]): Step =>
  step({
    id,
    after,
    probes: { run: on(cluster.lead, proving) },
    decide: ({ run }) =>
      run
        ? apiChange(cluster, "remove the test pods", sideBySide([removeService, removePods]), sh`rm ${provingPath}`)
        : ok,
  });

/** Starts a pod on one node and removes it again, for commands that go a node at a time. */
export function podTrial(host: Host, cluster: Cluster, after: Ref[]): Step[] {
  const started = step({
    id: "trial.pod",
    after,
    probes: { run: on(cluster.lead, proving) },
    decide: ({ run }) => (run === cluster.runId ? ok : apiChange(cluster, "start a pod", startPods(cluster, [host]))),
  });
  const runs = podsRun(host, cluster, "trial.running", [started]);
  return [started, runs, cleanUp(cluster, "trial.clean", [runs])];
}
