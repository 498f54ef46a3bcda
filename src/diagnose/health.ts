// What is down on a node, by one look: for status, doctor and verify.

import { nodeState } from "../cluster/marker.js";
import { light, outputLines, probe, succeeds } from "../core/decide.js";
import type { Problem } from "../core/problem.js";
import { lines, sh } from "../core/script.js";
import { lastLine } from "../core/words.js";
import { apiFunctions } from "../kubernetes/api.js";
import { etcdMembers, hasQuorum } from "../kubernetes/etcd.js";
import { exitProblem, looping } from "./dying.js";
import { type Component, lives } from "./lives.js";
import { manifests, secondManifest } from "./manifests.js";

const isControlPlane = sh`[[ -e /etc/kubernetes/manifests/kube-apiserver.yaml ]]`;

/** Why this host's own API server is not ready; undefined when it is, or when the host has none. */
const ownApi = probe(
  lines(apiFunctions, sh`! ${isControlPlane} || api /readyz --max-time 4 2>&1`),
  ({ code, stdout }) =>
    code === 0 ? undefined : (/^\[-\].*/m.exec(stdout)?.[0] ?? /curl: .*/.exec(stdout)?.[0] ?? lastLine(stdout)),
);

const ownEtcd = probe(
  lines(sh`[[ -e /etc/kubernetes/manifests/etcd.yaml ]] || { echo none; exit; }`, etcdMembers.script),
  (result) => (result.stdout === "none\n" ? [] : etcdMembers.parse(result)),
);

export const healthProbes = {
  lives,
  api: ownApi,
  manifests,
  /** Undefined when this host's member does not answer. */
  members: ownEtcd,
  state: nodeState,
  /** The kernel keeps 15 letters of each name. */
  running: light(outputLines(sh`grep -hs ^kube- /proc/[0-9]*/comm`)),
  isNode: light(succeeds(sh`[[ -e /etc/kubernetes/kubelet.conf && -e /run/systemd/system ]]`)),
};

export type Health = { [Name in keyof typeof healthProbes]: ReturnType<(typeof healthProbes)[Name]["parse"]> };

/** A node that kubebed did not build may have another runtime, and no kube-proxy. */
function stoppedServices(host: string, { lives, isNode, state: { marker }, running }: Health): Problem[] {
  const named = (wanted: string): Component | undefined => lives.components.find(({ name }) => name === wanted);
  const isStopped = (name: string): boolean => named(name)?.state === "down" && !named(name)?.deaths.length;
  const isSettled = (name: string): boolean =>
    named(name)?.state === "up" && lives.now - Number(named(name)?.startedAt) > 30;
  const isGone = (name: string): boolean =>
    !running.includes(name.slice(0, 15)) && !named(name)?.deaths.length && ["kubelet", "containerd"].every(isSettled);
  const pods = [
    ...((marker?.fixed.kube_proxy_mode ?? "none") === "none" ? [] : ["kube-proxy"]),
    ...(marker?.controlPlane ? ["kube-scheduler", "kube-controller-manager"] : []),
  ];
  const down = (code: string, name: string, cause = "its service is stopped."): Problem => ({
    code,
    what: `${name} is not running on ${host}.`,
    cause,
    next: "kubebed up",
  });
  if (!isNode) return [];
  return [
    ...(marker && isStopped("containerd") ? [down("runtime-down", "containerd")] : []),
    ...(isStopped("kubelet") ? [down("kubelet-down", "The kubelet")] : []),
    ...pods.filter(isGone).map((name) => down("system-pod-gone", name, "its pod is gone, or has not started.")),
  ];
}

function etcdProblems(host: string, { members }: Health): Problem[] {
  const next = `kubebed logs ./kubebed-logs`;
  if (!members)
    return [
      { code: "etcd-down", what: `etcd on ${host} does not answer.`, cause: "it is down, or has no quorum.", next },
    ];
  return members
    .filter(({ healthy }) => !healthy)
    .map(({ name, peerUrl }) => ({
      code: "etcd-member-down",
      what: `The etcd member ${name || peerUrl} does not answer.`,
      cause: hasQuorum(members)
        ? `etcd still has its quorum, of ${members.length} members.`
        : "etcd has lost its quorum.",
      next: name ? `Start that host. If it is gone for good: kubebed remove ${name}` : "kubebed up",
    }));
}

export function healthProblems(host: string, found: Health): Problem[] {
  const { lives, api } = found;
  const apiDown = {
    code: "api-down",
    what: `The API server on ${host} ${/^(\[-\]|curl: \(22\))/.test(api ?? "") ? "is not ready" : "does not answer"}.`,
    cause: api ?? "",
    next: "kubebed up",
  };
  const problems = [
    ...looping(lives).map(exitProblem),
    ...stoppedServices(host, found),
    ...etcdProblems(host, found),
    ...[secondManifest(host, found.manifests) ?? []].flat(),
    ...(api === undefined ? [] : [apiDown]),
  ];
  return problems.map((problem) => ({ ...problem, host }));
}
