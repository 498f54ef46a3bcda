// The Node object: that it exists, carries the inventory's labels and taints, and is Ready.
import {
  type Cluster,
  type Decision,
  type Host,
  kube,
  light,
  lines,
  ok,
  on,
  output,
  type Problem,
  type Ref,
  type Role,
  restartUnit,
  type Step,
  sh,
  stampPath,
  step,
  type Taint,
} from "kubebed";
import { apiReady, faults, joined, registered } from "./refs.js";

function notReady(host: Host, cause: string): Problem {
  return {
    code: "node-not-ready",
    what: `The node ${host.nodeName} does not become Ready.`,
    cause,
    next: "kubebed logs ./kubebed-logs",
  };
}

export function awaitNode(host: Host, cluster: Cluster, summary: string, cause: string): Decision {
  return { kind: "wait", summary, timeoutSeconds: 600, otherwise: notReady(host, cause), watch: faults(host, cluster) };
}

function registration(host: Host, cluster: Cluster): Step {
  // A kubelet registers just after its start, and does not notice when its Node is deleted later.
  const age = sh`[[ -e ${stampPath("kubelet")} ]] && echo $((EPOCHSECONDS - $(stat -c %Y ${stampPath("kubelet")})))`;
  return step({
    id: "node.registered",
    after: [joined(host, cluster), { id: "kubelet.service" }, apiReady(cluster)],
    probes: { nodes: on(cluster.lead, kube.nodes), age: light(output(age)) },
    decide({ nodes, age }) {
      if (kube.nodeNamed(nodes, host.nodeName)) return ok;
      if (!nodes || Number(age) < 20)
        return awaitNode(host, cluster, "the node to register", "the kubelet has not registered it.");
      return {
        kind: "change",
        summary: "restart the kubelet, so that it registers its deleted Node again",
        script: restartUnit("kubelet"),
      };
    },
  });
}

/** Lists the labels and taints that came from the inventory, so that one taken out of it is taken off the Node. */
const managedKey = "kubebed.io/managed-v1";

const taintKey = ({ key, effect }: Taint): string => `${key}:${effect}`;
const taintText = ({ key, value, effect }: Taint): string => `${key}${value ? `=${value}` : ""}:${effect}`;

function metadata(host: Host, cluster: Cluster): Step {
  const labels = { ...(host.controlPlane && { [kube.controlPlaneTaint.key]: "" }), ...host.labels };
  const taints = kube.taintsOf(host);
  const managed = [...Object.keys(host.labels), ...host.taints.map(taintKey)].join(" ");
  return step({
    id: "node.labels",
    after: [registered(host)],
    probes: { nodes: on(cluster.lead, kube.nodes) },
    decide({ nodes }) {
      const node = kube.nodeNamed(nodes, host.nodeName);
      if (!node) return awaitNode(host, cluster, "the API server to answer", "its Node cannot be read.");
      const has = { labels: node.metadata.labels ?? {}, taints: node.spec.taints ?? [] };
      const recorded = node.metadata.annotations?.[managedKey] ?? "";
      const earlier = [...recorded.split(" "), taintKey(kube.controlPlaneTaint)];
      const labelEdits = [
        ...Object.entries(labels)
          .filter(([key, value]) => has.labels[key] !== value)
          .map(([key, value]) => `${key}=${value}`),
        ...earlier
          .filter((key) => Object.hasOwn(has.labels, key) && !Object.hasOwn(labels, key))
          .map((key) => `${key}-`),
      ];
      const taintEdits = [
        ...taints.map(taintText).filter((text) => !has.taints.map(taintText).includes(text)),
        ...has.taints
          .map(taintKey)
          .filter((key) => earlier.includes(key) && !taints.map(taintKey).includes(key))
          .map((key) => `${key}-`),
      ];
      if (labelEdits.length + taintEdits.length === 0 && recorded === managed) return ok;
      const edit = (verb: string, edits: string[]) =>
        edits.length > 0 && sh`kube ${verb} --overwrite node ${host.nodeName} -- ${edits}`;
      return {
        kind: "change",
        summary: "set the node's labels and taints",
        diff: [...labelEdits.map((text) => `label ${text}`), ...taintEdits.map((text) => `taint ${text}`)].join("\n"),
        on: cluster.lead.name,
        script: lines(
          kube.apiFunctions,
          edit("label", labelEdits),
          edit("taint", taintEdits),
          recorded !== managed && edit("annotate", [`${managedKey}=${managed}`]),
        ),
      };
    },
  });
}

export const node: Role = (host, cluster) => [registration(host, cluster), metadata(host, cluster)];

/** Why a node is not Ready, or undefined. A status from before the last boot or upgrade does not count. */
export function unready(host: Host, node: kube.KubeNode | undefined, version?: string): string | undefined {
  if (!node) return "its Node cannot be read.";
  const { bootID, kubeletVersion } = node.status.nodeInfo;
  if (bootID !== host.facts.bootId || (version && !kubeletVersion.startsWith(`v${version}`)))
    return "the kubelet has not reported since its start.";
  const ready = kube.readiness(node);
  return ready?.status === "True" ? undefined : (ready?.message ?? "it has no Ready condition.");
}

export function ready(host: Host, cluster: Cluster, after: Ref[], { warnOfCordon = true } = {}): Step {
  return step({
    id: "node.ready",
    after,
    probes: { nodes: on(cluster.lead, kube.nodes) },
    decide({ nodes }) {
      const found = kube.nodeNamed(nodes, host.nodeName);
      const why = unready(host, found, cluster.versions.kubernetes);
      if (cluster.cni.kind === "none" && why && /network/i.test(why)) {
        const warning = {
          code: "no-cni",
          what: "The node is registered but NotReady.",
          cause: "cni is none, so it has no pod network.",
          next: "Install a network add-on with kubectl apply.",
        };
        return { kind: "ok", warning };
      }
      if (why) return awaitNode(host, cluster, "the node to be Ready", why);
      if (!found?.spec.unschedulable || !warnOfCordon) return ok;
      return {
        kind: "ok",
        warning: {
          code: "node-cordoned",
          what: `${host.nodeName} takes no new pods.`,
          cause: "somebody cordoned it.",
          next: `kubectl uncordon ${host.nodeName}`,
        },
      };
    },
  });
}
