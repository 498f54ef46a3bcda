// Takes two emulated VMs through a cluster's whole life with the built CLI. It needs root on Debian; see docs/vagrant.md.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { $, which } from "zx";
import { buildBox } from "./box.js";
import { inClosedNetwork, mirrorAddress } from "./network.js";

const cli = fileURLToPath(new URL("../../dist/kubebed.js", import.meta.url));
const cache = join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "kubebed-vm-test");
const work = join(cache, "run");
const state = join(work, "state");
const inventory = join(work, "inventory.json");
const hosts = ["cp1", "w1"];

async function stage<T>(title: string, body: () => Promise<T>): Promise<T> {
  const start = Date.now();
  const end = (verdict: string) => console.log(`${verdict} ${title} (${((Date.now() - start) / 1000).toFixed(1)} s)`);
  try {
    const value = await body();
    end("ok    ");
    return value;
  } catch (error) {
    end("FAILED");
    throw error;
  }
}

async function startMirror(address: string, ...flags: string[]) {
  const args = ["mirror", "-e", "artifacts=packages", "-e", "containerd_source=distro", "--json", ...flags];
  const child = spawn(process.execPath, [cli, ...args, "--dir", join(cache, "mirror"), "--listen", address], {
    cwd: work,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const ended = once(child, "exit");
  let text = "";
  for await (const chunk of child.stdout.iterator({ destroyOnReturn: false })) {
    text += chunk;
    if (/^(\{.*)?\}$/m.test(text)) break;
  }
  const { variables, aptSource } = JSON.parse(text || "{}");
  assert.ok(variables && aptSource, `kubebed mirror printed: ${text}`);
  return { variables, aptSource: aptSource as string, stop: () => child.kill() && ended };
}

async function kubebed(command: string, ...args: string[]) {
  const shell = $({ cwd: work, nothrow: true, timeout: "60m", stdio: ["ignore", "pipe", "inherit"] });
  const { exitCode, stdout } =
    await shell`${process.execPath} ${cli} ${command} -i ${inventory} --state ${state} --json ${args}`;
  assert.equal(exitCode, 0, `kubebed ${command} printed: ${stdout}`);
  return JSON.parse(stdout);
}

const up = () => kubebed("up", "--timeout", "1800");

/** Through the ssh-config that kubebed wrote, as other tools use it. */
async function on(host: string, command: string): Promise<string> {
  const options = ["-n", "-F", join(state, "ssh-config"), "-o", "BatchMode=yes", "-o", "ConnectTimeout=20"];
  return (await $({ quiet: true, timeout: "3m" })`ssh ${options} ${host} ${command}`).stdout.trim();
}

async function reboot(host: string): Promise<void> {
  const bootId = () => on(host, "cat /proc/sys/kernel/random/boot_id");
  const before = await bootId();
  await on(host, "sudo systemd-run --on-active=1 --timer-property=AccuracySec=1 systemctl reboot");
  const deadline = Date.now() + 15 * 60_000;
  while ((await bootId().catch(() => before)) === before) {
    assert.ok(Date.now() < deadline, `${host} did not come back.`);
    await sleep(3000);
  }
}

/** What libvirt itself says. */
async function domains(filter: string): Promise<number> {
  return (await $`virsh -q -c qemu:///system list --name ${filter}`).lines().filter(Boolean).length;
}

async function lifeCycle(box: string): Promise<void> {
  const mirror = await stage("serve the downloads", () => startMirror(mirrorAddress));
  const vars = {
    ...mirror.variables,
    provider: "vagrant",
    containerd_source: "distro",
    vagrant_provider: "libvirt",
    vagrant_box_url: box,
    vagrant_boot_timeout: 900,
  };
  const children = { controlplane: { hosts: { cp1: { node_ip: "10.214.0.100" } } }, workers: { hosts: { w1: {} } } };
  await writeFile(inventory, JSON.stringify({ all: { vars, children } }, null, 2));
  const onAll = (command: string) => Promise.all(hosts.map((host) => on(host, command)));
  const swapAreas = "tail -n +2 /proc/swaps | wc -l";

  await stage("up, on cgroup v2 and the private addresses", async () => {
    await up();
    assert.deepEqual(await onAll("stat -fc %T /sys/fs/cgroup"), ["cgroup2fs", "cgroup2fs"]);
    const addresses = `kubectl get nodes -o 'jsonpath={..addresses[?(@.type=="InternalIP")].address}'`;
    assert.equal(await on("cp1", addresses), "10.214.0.100 10.214.0.10");
    assert.match(await readFile(join(state, "kubeconfig"), "utf8"), /https:\/\/10\.214\.0\.100:6443/);
  });
  await stage("a second up changes nothing", async () => assert.equal((await up()).changed, 0));
  await stage("up turns off swap that fstab configures", async () => {
    const file = "fallocate -l 64M /swapfile && chmod 600 /swapfile && mkswap -q /swapfile";
    await onAll(`sudo sh -c '${file} && echo "/swapfile none swap sw 0 0" >>/etc/fstab && swapon -a'`);
    assert.deepEqual(await onAll(swapAreas), ["1", "1"]);
    await up();
    assert.deepEqual(await onAll(swapAreas), ["0", "0"]);
  });
  await stage("swap stays off after both VMs reboot", async () => {
    await Promise.all(hosts.map(reboot));
    assert.deepEqual(await onAll(swapAreas), ["0", "0"]);
  });
  await stage("up after the reboot", up);
  await stage("suspend", async () => {
    await kubebed("suspend");
    assert.equal(await domains("--state-paused"), 2);
  });
  await stage("resume", async () => {
    await kubebed("resume");
    assert.equal(await domains("--state-running"), 2);
    await up();
  });
  await stage("destroy", async () => {
    await kubebed("destroy", "--yes");
    assert.equal(await domains("--all"), 0);
  });
  await mirror.stop();
}

async function prepareAndRun(): Promise<number> {
  assert.equal(process.getuid?.(), 0, "This test makes namespaces and a disk image, so it needs root.");
  assert.ok(existsSync(cli), "Run `npm run build` first.");
  for (const tool of ["vagrant", "libvirtd", "virsh", "qemu-system-x86_64", "qemu-img", "dnsmasq", "mmdebstrap"]) {
    assert.ok(await which(tool, { nothrow: true }), `${tool} is missing; docs/vagrant.md lists the packages.`);
  }
  await rm(work, { recursive: true, force: true });
  await mkdir(work, { recursive: true });
  // The mirror fills its cache here, where it still has a route out.
  const aptSource = await stage("collect the downloads", async () => {
    return (await startMirror(mirrorAddress, "--no-serve")).aptSource;
  });
  const box = await stage("build the box", () => buildBox(cache, aptSource));
  process.env.VAGRANT_HOME = join(work, "vagrant-home");
  const code = await inClosedNetwork(work, [
    process.execPath,
    ...process.execArgv,
    fileURLToPath(import.meta.url),
    box,
  ]);
  await rm(join(work, "lib"), { recursive: true, force: true });
  console.log(`The logs are in ${work}.`);
  return code;
}

const [box] = process.argv.slice(2);
if (box) await lifeCycle(box);
else process.exitCode = await prepareAndRun();
