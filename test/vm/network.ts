// A private libvirt on a network with no route out. All of it lives in namespaces, so it ends with its first process.
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { $ } from "zx";
import { sh } from "../../src/core/script.js";

/** The guests reach this address through libvirt's NAT. */
export const mirrorAddress = "10.213.0.1";

const qemuConf = `user = "root"
group = "root"
security_driver = "none"
remember_owner = 0
cgroup_controllers = []
namespaces = []
stdio_handler = "file"
`;

/** Runs a command beside that libvirt, and gives its exit code. `work` takes the disks and the logs. */
export async function inClosedNetwork(work: string, command: string[]): Promise<number> {
  await mkdir(join(work, "etc"), { recursive: true });
  await writeFile(join(work, "etc", "qemu.conf"), qemuConf);
  const script = sh`
    work=${work}
    mount -t sysfs sysfs /sys
    ip link set lo up
    ip address add ${mirrorAddress}/32 dev lo
    mkdir -p "$work"/{lib/images,cache,log} /run/libvirt /var/cache/libvirt /var/log/libvirt
    mount -t tmpfs tmpfs /run/libvirt
    mount --bind "$work/etc" /etc/libvirt
    mount --bind "$work/lib" /var/lib/libvirt
    mount --bind "$work/cache" /var/cache/libvirt
    mount --bind "$work/log" /var/log/libvirt
    [ ! -e /dev/kvm ] || mount --bind /dev/null /dev/kvm
    libvirtd >"$work/log/libvirtd.log" 2>&1 &
    for _ in {1..60}; do [ ! -S /run/libvirt/libvirt-sock ] || break; sleep 0.5; done
    timeout 60 virsh -q -c qemu:///system list
    # Not exec: this shell is process 1, and must reap the guests' QEMU when they end.
    ${command} &
    wait $!`;
  const namespaces = ["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"];
  const result = await $({ stdio: "inherit", nothrow: true })`exec unshare ${namespaces} bash -euc ${script.text}`;
  return result.exitCode ?? 1;
}
