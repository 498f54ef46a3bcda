import { asBoolean } from "../core/data.js";
import type { InventoryHost } from "../core/inventory.js";
import type { HostFileSpec, NodeFileSpec, RegistryLogin } from "../core/local-files.js";
import { mapValues } from "./coerce.js";
import { Invalid } from "./findings.js";
import type { Reader } from "./reader.js";
import { spellings } from "./schema/index.js";
import type { Shared } from "./shared.js";
import { existingFile } from "./sources.js";

type Flags = Record<string, string>;

/** Flags that other parts of the cluster depend on, with the variable that sets all of them together. */
const managed: Record<string, [flags: RegExp, instead?: string][]> = {
  api_server_args: [
    [/^advertise-address$/, "node_ip"],
    [/^service-cluster-ip-range$/, "service_cidr"],
    [/^secure-port$/],
  ],
  controller_manager_args: [
    [/^cluster-cidr$/, "pod_cidr"],
    [/^service-cluster-ip-range$/, "service_cidr"],
    [/^node-cidr-mask-size/, "node_cidr_mask_ipv4 or node_cidr_mask_ipv6"],
    [/^secure-port$/],
  ],
  scheduler_args: [[/^secure-port$/]],
  etcd_args: [
    [/^(name|(data|wal)-dir|force-new-cluster|config-file|initial-cluster(-state)?)$/],
    [/^(listen-(peer|client)|initial-advertise-peer|advertise-client)-urls$/, "node_ip"],
  ],
};

function checkFlags(setting: string, flags: Flags, hasSeveral: boolean): Flags {
  for (const [flag, value] of Object.entries(flags)) {
    const [found, instead] = managed[setting]?.find(([pattern]) => pattern.test(flag)) ?? [];
    if (found)
      throw new Invalid(
        `the rest of the cluster relies on the ${flag} that kubebed sets.`,
        `Remove ${flag}${instead ? `, and set ${instead}` : ""}.`,
      );
    if (hasSeveral && flag === "leader-elect" && asBoolean(value) === false)
      throw new Invalid("several control planes must elect a leader.", "Remove leader-elect.");
  }
  const [heartbeat, election] = [flags["heartbeat-interval"] ?? 100, flags["election-timeout"] ?? 1000];
  if (setting === "etcd_args" && Number(election) < 5 * Number(heartbeat))
    throw new Invalid(
      `etcd does not start with an election timeout of ${election} ms, which is under five heartbeats of ${heartbeat} ms.`,
      "Raise election-timeout, or lower heartbeat-interval.",
    );
  return flags;
}

/** containerd looks a login up by the host that it dials, which for Docker Hub is not the one in an image's name. */
const byDialledHost = (logins: Record<string, RegistryLogin>): Record<string, RegistryLogin> =>
  Object.fromEntries(
    Object.entries(logins).map(([name, login]) => [
      name.replace(/^(index\.)?docker\.io$/, "registry-1.docker.io"),
      login,
    ]),
  );

export function readNodeFiles(shared: Shared): NodeFileSpec {
  const { inventory, borrowed, names } = shared.reader;
  const { directory } = inventory;
  // kubebed 0.1.0 passed over kubespray's names for these, so a cluster may run without what they ask.
  borrowed.push(...spellings.filter(({ name }) => /^kube_kubeadm_\w+_args$/.test(name) && names.has(name)));
  const flagsOf = (setting: "api_server_args" | "controller_manager_args" | "scheduler_args" | "etcd_args"): Flags =>
    shared.find(setting, (flags) => checkFlags(setting, flags, shared.deciding.size > 1))?.value ?? {};
  return {
    componentArgs: {
      etcd: flagsOf("etcd_args"),
      "kube-apiserver": flagsOf("api_server_args"),
      "kube-controller-manager": flagsOf("controller_manager_args"),
      "kube-scheduler": flagsOf("scheduler_args"),
    },
    caCertificates:
      shared.find("ca_certificates", (paths) => paths.map((path) => existingFile(directory, path)))?.value ?? [],
    registryAuth: shared.find("registry_auth", byDialledHost)?.value ?? {},
  };
}

export function readHostFiles(reader: Reader, host: InventoryHost): HostFileSpec {
  const parse = (paths: Record<string, string>) =>
    mapValues(paths, (path) => existingFile(reader.inventory.directory, path));
  return { binaries: reader.find(host, "binaries", parse)?.value ?? {} };
}
