// Probes for Kubernetes objects. They run on a control plane: use them as `on(cluster.lead, nodes)`.
import { probe } from "../core/decide.js";
import { lines, type Script, sh } from "../core/script.js";
import type { Taint } from "../core/spec.js";
import type { Probe } from "../core/step.js";
import { apiFunctions } from "./api.js";

interface Metadata {
  name: string;
  namespace?: string;
  uid: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  ownerReferences?: { kind: string }[];
  deletionTimestamp?: string;
}

export interface KubeNode {
  metadata: Metadata;
  spec: { podCIDRs?: string[]; taints?: Taint[]; unschedulable?: boolean };
  status: {
    addresses?: { type: string; address: string }[];
    conditions?: { type: string; status: string; message?: string }[];
    nodeInfo: { kubeletVersion: string; bootID: string };
  };
}

export interface KubePod {
  metadata: Metadata;
  spec: { nodeName?: string; volumes?: { emptyDir?: unknown }[] };
  status: { phase: string; message?: string; podIPs?: { ip: string }[] };
}

export interface KubeEvent {
  involvedObject: { name: string };
  type: string;
  message: string;
}

export function parseObject<T>(text: string): T | undefined {
  try {
    return JSON.parse(text) as T;
  } catch {
    return undefined;
  }
}

/** An object, or undefined when it is not there or the API does not answer. `guard` can spare the call. */
export function apiObject<T>(path: string, guard: Script = sh`:`): Probe<T | undefined> {
  return probe(lines(apiFunctions, sh`${guard} && api ${path}`), ({ code, stdout }) =>
    code === 0 ? parseObject<T>(stdout) : undefined,
  );
}

export function apiList<T>(path: string, guard?: Script): Probe<T[] | undefined> {
  const list = apiObject<{ items: T[] }>(path, guard);
  return probe(list.script, (result) => list.parse(result)?.items);
}

/** Sends an object. `type` is the end of the content type: `json` or `merge-patch+json`. Needs `apiFunctions`. */
export function apiSend(
  method: "POST" | "PATCH",
  path: string,
  body: unknown,
  type = method === "PATCH" ? "merge-patch+json" : "json",
): Script {
  return sh`printf %s ${JSON.stringify(body)} | api ${path} -X ${method} -H ${`Content-Type: application/${type}`} --data-binary @-`;
}

/** Runs an API call quietly, but ends with the server's own message when it is refused. */
export function orExplain(call: Script): Script {
  return sh`said=$(${call} 2>&1) || { echo "error: $(printf %s "$said" | grep -oP '"message": ?"\K(\\.|[^"])*' | head -n 1 || printf %s "$said")"; exit 1; }`;
}

export const nodes: Probe<KubeNode[] | undefined> = apiList("/api/v1/nodes");

export const nodeNamed = (all: KubeNode[] | undefined, name: string): KubeNode | undefined =>
  all?.find(({ metadata }) => metadata.name === name);

export const readiness = (node: KubeNode | undefined): { status: string; message?: string } | undefined =>
  node?.status.conditions?.find(({ type }) => type === "Ready");

export const internalIps = (node: KubeNode): string[] =>
  (node.status.addresses ?? []).filter(({ type }) => type === "InternalIP").map(({ address }) => address);
