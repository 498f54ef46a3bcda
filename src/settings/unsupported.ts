import { isMap } from "../core/data.js";
import type { InventoryHost } from "../core/inventory.js";
import { KubebedError } from "../core/problem.js";
import type { ClusterSpec, HostSpec } from "../core/spec.js";
import { asBoolean } from "./coerce.js";
import { placeOf } from "./findings.js";
import type { Reader } from "./reader.js";

interface Rule {
  names: string[];
  severity: "error" | "warning";
  /** Whether the value asks for something that kubebed does not do. */
  asks(value: unknown, host: HostSpec, cluster: ClusterSpec): boolean;
  cause: string;
}

const isOn = (value: unknown) => asBoolean(value) === true;
const isSet = (value: unknown) => (typeof value === "object" ? Object.keys(value ?? {}).length > 0 : value !== "");
const isNot =
  (...honoured: string[]) =>
  (value: unknown) =>
    isSet(value) && !honoured.includes(String(value));

function hasMirrorOptions(value: unknown): boolean {
  const mirrors = [value].flat().flatMap((entry) => (isMap(entry) ? [entry.mirrors].flat() : []));
  return mirrors.some(
    (mirror) =>
      isMap(mirror) &&
      (isOn(mirror.skip_verify) || isOn(mirror.override_path) || mirror.ca || mirror.client || mirror.header),
  );
}

const rules: Rule[] = [
  {
    names: ["container_manager"],
    severity: "error",
    asks: isNot("containerd"),
    cause: "kubebed installs only containerd.",
  },
  {
    names: ["kube_apiserver_port"],
    severity: "error",
    asks: isNot("6443"),
    cause: "kubebed's API servers listen on port 6443.",
  },
  {
    names: ["kube_encrypt_secret_data"],
    severity: "error",
    asks: isOn,
    cause: "kubebed does not encrypt Secrets at rest.",
  },
  {
    names: ["cloud_provider", "external_cloud_provider"],
    severity: "error",
    asks: isSet,
    cause: "kubebed sets up no cloud provider.",
  },
  {
    names: ["access_ip", "access_ip6"],
    severity: "warning",
    asks: (value, { nodeIps }) => isNot(...nodeIps)(value),
    cause: "it is ignored: nodes reach each other at node_ip.",
  },
  {
    names: ["kube_proxy_strict_arp", "kube_proxy_ipvs_strict_arp"],
    severity: "warning",
    asks: (value, _, { kubeProxyMode }) => kubeProxyMode === "ipvs" && asBoolean(value) === false,
    cause: "it is ignored: kubebed always runs ipvs with strict ARP.",
  },
  {
    names: ["dns_mode"],
    severity: "warning",
    asks: isNot("coredns"),
    cause: "it is ignored: kubebed installs kubeadm's CoreDNS.",
  },
  {
    names: ["upstream_dns_servers"],
    severity: "warning",
    asks: isSet,
    cause: "it is ignored: CoreDNS forwards to the hosts' own resolvers.",
  },
  {
    names: ["containerd_registries_mirrors"],
    severity: "warning",
    asks: hasMirrorOptions,
    cause: "only the mirrors' URLs are used; skip_verify, override_path, ca, client and header are ignored.",
  },
  {
    names: ["containerd_registry_auth", "containerd_insecure_registries", "containerd_additional_runtimes"],
    severity: "warning",
    asks: isSet,
    cause: "it is ignored: kubebed does not write that part of containerd's configuration.",
  },
  {
    names: [
      "kube_kubeadm_apiserver_extra_args",
      "kube_kubeadm_controller_extra_args",
      "kube_kubeadm_scheduler_extra_args",
      "kubelet_custom_flags",
      "kubelet_max_pods",
    ],
    severity: "warning",
    asks: isSet,
    cause: "it is ignored; kubeadm_patches and kubelet_config can do the same.",
  },
  {
    names: ["apiserver_loadbalancer_domain_name"],
    severity: "warning",
    asks: isSet,
    cause: "it is ignored; put that name in control_plane_endpoint.",
  },
  {
    names: [
      "argocd_enabled",
      "cert_manager_enabled",
      "dashboard_enabled",
      "enable_nodelocaldns",
      "gateway_api_enabled",
      "gvisor_enabled",
      "helm_enabled",
      "ingress_nginx_enabled",
      "kata_containers_enabled",
      "kube_network_plugin_multus",
      "kube_oidc_auth",
      "kube_vip_enabled",
      "kubernetes_audit",
      "local_path_provisioner_enabled",
      "local_volume_provisioner_enabled",
      "metallb_enabled",
      "metrics_server_enabled",
      "ntp_enabled",
      "registry_enabled",
    ],
    severity: "warning",
    asks: isOn,
    cause: "it is ignored: kubebed does not set up that add-on of kubespray.",
  },
];

export const unsupportedNames = rules.flatMap(({ names }) => names);

export function checkUnsupported(reader: Reader, cluster: ClusterSpec): void {
  for (const { names, severity, asks, cause } of rules) {
    for (const name of names.filter((each) => reader.names.has(each))) {
      for (const spec of cluster.hosts) {
        const host = reader.inventory.hosts.get(spec.name) as InventoryHost;
        const variable = host.vars.get(name);
        if (!variable) continue;
        try {
          const { value, secret } = reader.resolver.resolve(host, name);
          if (value === undefined || !asks(value, spec, cluster)) continue;
          // Maps and lists here may hold registry credentials.
          const written = { name, setting: name, raw: value, origin: variable.origin, secret };
          const what = typeof value === "object" ? { what: `${name} is set ${placeOf(variable.origin)}.` } : {};
          const code = severity === "error" ? "unsupported-setting" : "ignored-setting";
          const next = `Remove ${name}${severity === "error" ? ", or override it with -e" : " to silence this"}.`;
          reader.findings.about(written, { severity, code, cause, next, ...what });
        } catch (error) {
          if (!(error instanceof KubebedError)) throw error;
          for (const problem of error.problems) reader.findings.add({ ...problem, severity });
        }
      }
    }
  }
  checkGroups(reader, cluster);
}

function checkGroups({ inventory, findings }: Reader, { hosts }: ClusterSpec): void {
  const controlPlanes = new Set(hosts.filter((host) => host.controlPlane).map(({ name }) => name));
  const nodes = new Set(hosts.map(({ name }) => name));
  const etcd = inventory.groups.get("etcd") ?? [];
  const separate = etcd.filter((name) => !controlPlanes.has(name));
  const differs = separate.length > 0 || etcd.length < controlPlanes.size;
  if (etcd.length > 0 && controlPlanes.size > 0 && differs) {
    // An etcd member on a worker changes only how many failures the cluster survives.
    const outside = separate.filter((name) => !nodes.has(name));
    const some = (names: string[]) => names.slice(0, 5).join(", ");
    findings.add({
      severity: outside.length > 0 ? "error" : "warning",
      code: "separate-etcd",
      what:
        separate.length > 0
          ? `The group etcd holds hosts that are no control plane: ${some(separate)}.`
          : "The group etcd leaves out some control planes.",
      cause: "kubebed runs etcd on each control plane and nowhere else.",
      next: "Make the group etcd equal to the control-plane group, or remove it.",
    });
  }
  for (const group of ["calico_rr", "calico-rr"].filter((name) => inventory.groups.get(name)?.length)) {
    findings.add({
      severity: "warning",
      code: "ignored-setting",
      what: `The group ${group} is ignored.`,
      cause: "kubebed sets up no Calico route reflectors.",
      next: "Remove the group to silence this.",
    });
  }
}
