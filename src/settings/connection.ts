import { isIPv6 } from "node:net";
import { join, split } from "shlex";
import type { InventoryHost } from "../core/inventory.js";
import type { SshTarget } from "../core/shell.js";
import { Invalid } from "./findings.js";
import type { Reader } from "./reader.js";
import { absolutePath } from "./sources.js";

function splitArguments(text: string): string[] {
  try {
    return split(text);
  } catch {
    throw new Invalid("it has an unclosed quote, or ends in a backslash.");
  }
}

function parseHost(text: string): string {
  const host = text.replace(/^\[(.*)\]$/, "$1");
  if (!host.includes(":") || isIPv6(host)) return host;
  throw new Invalid("it must be a name or an address, with no port.", "Put the port in ansible_port.");
}

/** A plugin's name without its collection: `ansible.builtin.ssh` is `ssh`. */
function pluginName(name: string): string {
  return name.replace(/^.*\./, "");
}

function requireSsh(plugin: string): string {
  if (["ssh", "smart", "paramiko", "paramiko_ssh"].includes(pluginName(plugin))) return plugin;
  throw new Invalid(
    `kubebed reaches hosts only over SSH, not by the connection ${plugin}.`,
    "Remove ansible_connection and give the host's SSH address in ansible_host.",
    "unsupported-setting",
  );
}

function warnOfBecome(reader: Reader, host: InventoryHost): void {
  for (const [name, honoured] of [
    ["ansible_become_user", "root"],
    ["ansible_become_method", "sudo"],
  ] as const) {
    const found = reader.find(host, name);
    if (!found || pluginName(found.value) === honoured) continue;
    reader.findings.about(found, {
      severity: "warning",
      code: "ignored-setting",
      cause: "it is ignored: kubebed works as root, through sudo unless it logs in as root.",
      next: "Log in as root, or as a user who may use sudo.",
    });
  }
}

function directTarget(reader: Reader, host: InventoryHost): SshTarget {
  // Ansible hands the key's path to ssh, so a relative one starts at the current folder and not at the inventory.
  const keyFiles = (path: string) => [absolutePath(reader.cwd, path)];
  const fields = {
    host: reader.find(host, "ansible_host", parseHost),
    port: reader.find(host, "ansible_port"),
    user: reader.find(host, "ansible_user"),
    identityFiles: reader.find(host, "ansible_private_key_file", keyFiles),
    password: reader.find(host, "ansible_password"),
    becomePassword: reader.find(host, "ansible_become_password"),
  };
  const origins: NonNullable<SshTarget["origins"]> = { host: host.origin };
  const target: SshTarget = { name: host.name, host: host.name, origins };
  for (const [field, found] of Object.entries(fields)) {
    if (!found) continue;
    Object.assign(target, { [field]: found.value });
    Object.assign(origins, { [field]: found.origin });
  }
  // In the order of Ansible's command line, since for ssh the first value of an option counts.
  const [first, ...later] = (["ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args"] as const).map(
    (name) => reader.find(host, name, splitArguments),
  );
  const unchecked = reader.get(host, "ansible_host_key_checking") ? [] : ["-o", "StrictHostKeyChecking=no"];
  const sshArgs = [...(first?.value ?? []), ...unchecked, ...later.flatMap((found) => found?.value ?? [])];
  if (sshArgs.length > 0) target.sshArgs = sshArgs;
  const written = later.find(Boolean) ?? first;
  if (written) origins.sshArgs = written.origin;
  return target;
}

/** The option that leads through a jump host. ProxyJump cannot carry a key or options, so those take a ProxyCommand. */
function through({ host, port, user, identityFiles = [], sshArgs = [] }: SshTarget): string {
  if (identityFiles.length + sshArgs.length === 0) {
    return `ProxyJump=${user ? `${user}@` : ""}${isIPv6(host) ? `[${host}]` : host}${port ? `:${port}` : ""}`;
  }
  const words = [
    ...sshArgs,
    ...["-o", "BatchMode=yes", "-o", "StrictHostKeyChecking=accept-new"],
    ...identityFiles.flatMap((file) => ["-i", file]),
    ...(user ? ["-l", user] : []),
    ...(port ? ["-p", String(port)] : []),
    host,
  ];
  return `ProxyCommand=ssh -W '[%h]:%p' ${join(words).replaceAll("%", "%%")}`;
}

export function sshTarget(reader: Reader, host: InventoryHost): SshTarget {
  reader.find(host, "ansible_connection", requireSsh);
  warnOfBecome(reader, host);
  const target = directTarget(reader, host);

  // kubespray reaches every other host through the group `bastion`.
  const bastion = reader.inventory.hosts.get(reader.inventory.groups.get("bastion")?.[0] ?? "");
  const routed = target.sshArgs?.some((word) => /^-J/.test(word) || /^(-o\s*)?Proxy(Jump|Command)\b/i.test(word));
  if (!bastion || routed || host.groups.includes("bastion")) return target;
  return {
    ...target,
    sshArgs: [...(target.sshArgs ?? []), "-o", through(directTarget(reader, bastion))],
    origins: { sshArgs: bastion.origin, ...target.origins },
  };
}
