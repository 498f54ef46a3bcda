// Probes for Kubernetes objects. They run on a control plane: use them as `on(cluster.lead, nodes)`.
import { parseJson } from "../core/data.js";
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
  creationTimestamp?: string;
  deletionTimestamp?: string;
}

interface Condition {
  type: string;
  status: string;
  message?: string;
}

export interface KubeNode {
  metadata: Metadata;
  spec: { podCIDRs?: string[]; taints?: Taint[]; unschedulable?: boolean };
  status: {
    addresses?: { type: string; address: string }[];
    conditions?: Condition[];
    nodeInfo: { kubeletVersion: string; containerRuntimeVersion?: string; bootID: string };
  };
}

export interface KubePod {
  metadata: Metadata;
  spec: { nodeName?: string; volumes?: { emptyDir?: unknown }[] };
  status: {
    phase: string;
    message?: string;
    podIPs?: { ip: string }[];
    conditions?: Condition[];
    containerStatuses?: { state: { running?: { startedAt: string } } }[];
  };
}

export interface KubeEvent {
  involvedObject: { name: string };
  type: string;
  message: string;
  source?: { host?: string };
  lastTimestamp?: string;
}

/** An object, or undefined when it is not there or the API does not answer. */
export function apiObject<T>(path: string): Probe<T | undefined> {
  return probe(lines(apiFunctions, sh`api ${path}`), ({ code, stdout }) =>
    code === 0 ? parseJson<T>(stdout) : undefined,
  );
}

export function apiList<T>(path: string): Probe<T[] | undefined> {
  // A kubelet writes its empty list as null.
  const list = apiObject<{ items: T[] | null }>(path);
  return probe(list.script, (result) => {
    const found = list.parse(result);
    return found && (found.items ?? []);
  });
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

/** `status` is 0 where the server did not answer, and `body` is then curl's error. */
interface Answer {
  status: number;
  body: string;
}

type Asking<Name> = <T>(name: Name, parse: (answer: Answer) => T) => Probe<T>;

/** Probes that share one call: starting curl costs more than all the answers. `guard` can spare it. */
export function askedTogether<Name extends string>(paths: Record<Name, string>, guard = sh`:`): Asking<Name> {
  const terse = Object.values<string>(paths).map((path) => `${path}${path.includes("?") ? "&" : "?"}pretty=false`);
  // curl expands the braces, so a comma in a path is encoded.
  const all = `/{${terse.map((path) => path.slice(1).replaceAll(",", "%2C")).join(",")}}`;
  const script = lines(
    apiFunctions,
    sh`${guard} && api ${all} --no-globoff --no-fail-with-body --fail-early -w '\t%{http_code}\t' 2>&1`,
  );
  return (name, parse) =>
    probe(script, ({ stdout }) => {
      const [parts, at] = [stdout.split(/\t(\d{3})\t/), Object.keys(paths).indexOf(name) * 2];
      return parse({ status: Number(parts[at + 1] ?? 0), body: parts[at] ?? "" });
    });
}

export const objectIn = <T>({ status, body }: Answer): T | undefined =>
  status === 200 ? parseJson<T>(body) : undefined;
export const itemsIn = <T>(answer: Answer): T[] | undefined => objectIn<{ items: T[] }>(answer)?.items;

/** What every run asks. */
const overview = askedTogether({
  ready: "/readyz",
  nodes: "/api/v1/nodes",
  dns: "/apis/apps/v1/namespaces/kube-system/deployments/coredns",
  dnsService: "/api/v1/namespaces/kube-system/services/kube-dns",
  proxy: "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy",
});

/** Undefined when the API does not answer. */
export const nodes: Probe<KubeNode[] | undefined> = overview(
  "nodes",
  ({ body }) => parseJson<{ items?: KubeNode[] }>(body)?.items,
);

/** Why this control plane's API server is not ready; undefined when it is. */
export const apiTrouble: Probe<string | undefined> = overview("ready", ({ status, body }) =>
  status === 200 ? undefined : (body.match(/^\[-\].*/gm)?.join("; ") ?? body.trim().split("\n")[0]),
);

export interface Workload {
  /** 404 when it is not there. */
  code?: number;
  spec?: { replicas?: number; template?: { spec: { affinity?: { podAntiAffinity?: Record<string, unknown> } } } };
  status?: { readyReplicas?: number; numberUnavailable?: number };
}

const workloads = (["dns", "dnsService", "proxy"] as const).map((name) =>
  overview(name, ({ body }) => parseJson<Workload>(body)),
);

/** CoreDNS, its Service and kube-proxy. */
export const systemWorkloads: Probe<(Workload | undefined)[]> = probe(nodes.script, (result) =>
  workloads.map(({ parse }) => parse(result)),
);

export const nodeNamed = (all: KubeNode[] | undefined, name: string): KubeNode | undefined =>
  all?.find(({ metadata }) => metadata.name === name);

export const readiness = (object: KubeNode | KubePod | undefined): { status: string; message?: string } | undefined =>
  object?.status.conditions?.find(({ type }) => type === "Ready");

export const isReady = (object: KubeNode | KubePod | undefined): boolean => readiness(object)?.status === "True";

export const internalIps = (node: KubeNode): string[] =>
  (node.status.addresses ?? []).filter(({ type }) => type === "InternalIP").map(({ address }) => address);
