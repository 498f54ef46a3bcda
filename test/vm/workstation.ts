// Uses kubebed as a developer does on Debian 13: cgroup v2, no root, and a sudo that asks for a password.
// It runs in one emulated VM with no way out, and needs root on Debian; see docs/internals/contributing.md.
import assert from "node:assert/strict";
import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { $, which } from "zx";
import { patientPatches } from "./settings.js";
import { stages, vmCache } from "./stage.js";
import { baseImage, buildDisk } from "./workstation-disk.js";
import { asRoot, asUser, inTerminal, powerOn, sshHint, until, type Vm, work } from "./workstation-vm.js";

const stage = stages(sshHint);
const kubebed = "cd ~/kubebed && node dist/kubebed.cjs";
const patient = "--timeout 1800";
const works = /The cluster works: 1 node/;

async function writeInventory(provider: string, more: object = {}): Promise<void> {
  const vars = { provider, cluster_name: provider, artifacts: "packages", kubeadm_patches: patientPatches, ...more };
  const text = JSON.stringify({ all: { vars, children: { controlplane: { hosts: { cp1: {} } } } } });
  await asUser(`echo '${text}' >kubebed/${provider}.json`);
}

async function sandbox(vm: Vm): Promise<void> {
  const onHost = (command: string) => asUser(`${kubebed} ssh cp1 -- '${command}'`);
  const units = () => asRoot("systemctl list-units --all --plain --no-legend 'kubebed-*' | cut -d' ' -f1");

  await stage("npm start asks for the password before any spinner, and proves a cluster", async () => {
    await writeInventory("sandbox");
    const { screen, asked } = await inTerminal(`cd kubebed && npm start -- -i sandbox.json ${patient}`);
    assert.equal(asked, 1);
    assert.match(screen, works);
  });
  await stage("the machine's own bridges stay out of its firewall", async () => {
    assert.equal(await asRoot("cat /proc/sys/net/bridge/bridge-nf-call-iptables"), "0");
    assert.equal(await onHost("cat /proc/sys/net/bridge/bridge-nf-call-iptables"), "1");
  });
  await stage("the cluster outlives a logout, and keeps its controllers when systemd reloads", async () => {
    await until(
      "the user's last process has ended",
      async () => (await asRoot("pgrep -u dev -x systemd || true")) === "",
    );
    await asRoot("systemctl daemon-reload");
    assert.match(await onHost("cat /sys/fs/cgroup/cgroup.subtree_control"), /cpuset cpu io memory .*pids/);
    assert.equal(JSON.parse(await asUser(`${kubebed} up --json ${patient}`)).changed, 0);
  });
  await stage("a host that reboots comes back by itself", async () => {
    await onHost("touch /dev/shm/old-life; sudo systemd-run --on-active=1 systemctl reboot");
    await until("cp1 is back", async () => (await onHost("ls /dev/shm").catch(() => "down")) === "");
    await until("its API answers", () => onHost("kubectl get nodes").then(Boolean, () => false));
  });
  await stage("the machine shuts down with no unit timing out, though a host is suspended", async () => {
    assert.equal((await inTerminal(`${kubebed} suspend`)).asked, 1);
    await asRoot("systemd-run --on-active=1 systemctl poweroff");
    const began = Date.now();
    await vm.ended;
    const seconds = (Date.now() - began) / 1000;
    await powerOn();
    const journal = await asRoot("journalctl -q -b -1 _PID=1");
    assert.match(journal, /kubebed-\w+-10\.service: Deactivated successfully/);
    assert.doesNotMatch(journal, /timed out/i);
    assert.ok(seconds < 90, `It took ${seconds} s.`);
  });
  await stage("logs reads the stopped host", async () => {
    assert.equal((await inTerminal(`${kubebed} logs ~/logs`)).asked, 1);
    assert.match(await asUser("tail -n 20 logs/cp1/journal/kubelet.log"), /Stopped kubelet/);
    assert.match(await asUser("ls logs/cp1/pods"), /kube-apiserver/);
  });
  await stage("up boots the host again, and proves the cluster", async () => {
    const { screen, asked } = await inTerminal(`${kubebed} up ${patient}`);
    assert.equal(asked, 1);
    assert.match(screen, works);
  });
  await stage("destroy leaves no unit, cgroup or disk", async () => {
    assert.equal((await inTerminal(`${kubebed} destroy --yes`)).asked, 1);
    assert.equal(await units(), "");
    assert.equal(await asRoot("find /sys/fs/cgroup /var/lib -maxdepth 3 -name 'kubebed-*'"), "");
  });
}

async function docker(): Promise<void> {
  await stage("start Debian's Docker, and import the base image", async () => {
    await asRoot("systemctl start docker");
    await asUser(`docker import ${baseImage} debian-base`);
  });
  await stage("provider=docker proves a cluster, and asks for no password", async () => {
    await writeInventory("docker", { machine_image: "debian-base" });
    const { screen, asked } = await inTerminal(`cd kubebed && npm start -- -i docker.json ${patient}`);
    assert.equal(asked, 0);
    assert.match(screen, works);
  });
  await stage("a second up changes nothing", async () => {
    assert.equal(JSON.parse(await asUser(`${kubebed} up --json ${patient}`)).changed, 0);
  });
  await stage("destroy leaves no container, volume or network", async () => {
    await asUser(`${kubebed} destroy --yes`);
    assert.equal(await asUser("docker ps -aq; docker volume ls -q; docker network ls -qf type=custom"), "");
  });
}

const parts = { sandbox, docker };

async function inside(names: string[]): Promise<void> {
  await $`ip link set lo up`;
  const vm = await stage("boot, with cgroup v2 and a sudo that asks", async () => {
    const booted = await powerOn();
    assert.equal(await asUser("stat -fc %T /sys/fs/cgroup"), "cgroup2fs");
    await assert.rejects(asUser("sudo -n true"), /password is required/);
    return booted;
  });
  for (const name of names.length > 0 ? names : Object.keys(parts)) await parts[name](vm);
}

async function prepareAndRun(names: string[]): Promise<number> {
  for (const name of names) assert.ok(name in parts, `The parts are ${Object.keys(parts).join(" and ")}.`);
  assert.equal(process.getuid?.(), 0, "This test makes namespaces and a disk image, so it needs root.");
  for (const tool of ["qemu-system-x86_64", "mmdebstrap", "micromamba"])
    assert.ok(await which(tool, { nothrow: true }), `${tool} is missing; the contributing page lists the packages.`);
  await rm(work, { recursive: true, force: true });
  await mkdir(work, { recursive: true });
  await stage("build the disk", () => buildDisk(vmCache, work));
  // The VM ends with the first process of these namespaces.
  const closed = ["--net", "--pid", "--fork", "--kill-child", "--mount-proc"];
  const again = [process.execPath, ...process.execArgv, fileURLToPath(import.meta.url), "inside", ...names];
  const { exitCode } = await $({ stdio: "inherit", nothrow: true })`exec unshare ${closed} ${again}`;
  await rm(join(work, "disk.raw"));
  console.log(`The logs are in ${work}.`);
  return exitCode ?? 1;
}

const args = process.argv.slice(2);
if (args[0] === "inside") await inside(args.slice(1)).then(() => process.exit(0));
else process.exitCode = await prepareAndRun(args);
