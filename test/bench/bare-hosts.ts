// Jobs on hosts that exist already. Every program runs inside the sandbox's network and dials the hosts directly, so
// all take the same path.
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { $ } from "zx";
import { pauseImage } from "../../src/kubernetes/kubeadm-config.js";
import { Bed, cli } from "../e2e/bed.js";
import { alone, atMost, faster, measured, medians, row, seconds, type Timing, thrice, timed } from "./measure.js";
import { ansible, ansiblePlaybook, installPeers, mitogen } from "./peers.js";

export const kubernetes = "1.34.3";

const beside = (name: string) => fileURLToPath(new URL(name, import.meta.url));

async function onBareHosts<T>(
  count: number,
  use: (tools: Awaited<ReturnType<typeof toolsFor>>) => Promise<T>,
): Promise<T> {
  const names = ["cp1", ...Array.from({ length: count - 1 }, (_, i) => `w${i + 1}`)];
  const bed = new Bed(Object.fromEntries(names.map((name) => [name, {}])), {
    containerd_source: "distro",
    kubernetes_version: kubernetes,
  });
  try {
    return await use(await toolsFor(bed));
  } finally {
    await bed.destroy();
  }
}

async function toolsFor(bed: Bed) {
  const { machines, sources } = await bed.boot();
  await bed.onAll("if command -v kubeadm || command -v containerd; then echo 'This host is not bare.' >&2; exit 1; fi");
  const addresses = machines.map(({ nodeIps }) => nodeIps[0]);
  const key = machines[0].ssh.identityFiles[0];
  const { netns } = await bed.hub();
  const inside = (words: unknown[], env = {}) =>
    $({
      cwd: bed.dir,
      env: { ...process.env, ...env },
      quiet: true,
      timeout: "10m",
      stdio: ["ignore", "pipe", "pipe"],
    })`nsenter --net=${netns} ${words}`;
  const inventory = (name: string, place: (i: number) => string) => {
    const [first, ...workers] = machines.map((machine, i) => `${machine.name} ${place(i)}`);
    const vars = {
      ansible_user: "kubebed",
      ansible_ssh_private_key_file: key,
      kubernetes_version: kubernetes,
      kubernetes_download_url: sources.kubernetesUrl,
      containerd_source: "distro",
      registry_mirrors: JSON.stringify({ "registry.k8s.io": sources.registryMirrors["registry.k8s.io"][0] }),
    };
    const settings = Object.entries(vars).map((pair) => pair.join("="));
    writeFileSync(
      join(bed.dir, name),
      ["[controlplane]", first, "[workers]", ...workers, "[all:vars]", ...settings, ""].join("\n"),
    );
  };
  inventory("hosts.ini", (i) => `ansible_host=${addresses[i]}`);
  const pause = pauseImage({ versions: { kubernetes }, sources: { imageRepository: "registry.k8s.io" } });
  return {
    dir: bed.dir,
    kubebed: (...args: string[]) => inside([process.execPath, cli, "-i", "hosts.ini", ...args]),
    floor: (...args: string[]) =>
      inside([beside("floor"), ...args], {
        HOSTS: addresses.join(" "),
        KEY: key,
        KUBERNETES: kubernetes,
        PAUSE: pause,
      }),
    playbook: (env) => inside([ansiblePlaybook, "-i", "hosts.ini", beside("playbook.yml")], env),
    inside,
    async withDelay(ms: number, port: number) {
      inventory(`delay${ms}.ini`, (i) => `ansible_host=127.0.0.1 ansible_port=${port + i}`);
      const relay = inside(
        [process.execPath, ...process.execArgv, beside("delay.ts"), ms, port, addresses].flat(),
      ).nothrow();
      await once(relay.stdout, "data");
      return { up: () => inside([process.execPath, cli, "up", "-i", `delay${ms}.ini`]), stop: () => relay.kill() };
    },
  };
}

/** Each round starts with the floor, since a shared machine's speed drifts. It comes first among the medians. */
export const besideFloor = (round: () => Promise<Timing[]>): Promise<Timing[]> =>
  thrice(async () => [await onBareHosts(3, (tools) => measured(tools.floor)), ...(await round())]);

let idleSeconds: number | undefined;

export async function install(): Promise<void> {
  const [base, first, fresh] = await besideFloor(() =>
    onBareHosts(3, async ({ kubebed }) => [
      await measured(() => kubebed("up")),
      await measured(() => kubebed("up", "--fresh", "--yes")),
    ]),
  );
  row("The floor", `${seconds(base.seconds)}; CPU ${seconds(base.cpuSeconds)}`);
  atMost("Bare hosts to a proven cluster", first, "floor", base, 0.95, 0.75);
  atMost("`up --fresh` on three hosts", fresh, "floor", base, 0.55, 0.4);
}

export async function unchanged(): Promise<void> {
  await onBareHosts(3, async ({ kubebed, floor: bare, withDelay }) => {
    await kubebed("up");
    const [near, far] = [await withDelay(0, 2200), await withDelay(50, 2300)];
    const [own, login, ping, { seconds: direct }, { seconds: delayed }] = await medians(
      9,
      () => kubebed("up"),
      () => kubebed("exec", "all", "-b", "true"),
      () => bare("ping"),
      near.up,
      far.up,
    );
    await Promise.all([near.stop(), far.stop()]);
    idleSeconds = own.seconds;
    atMost("`up` with nothing to change", own, "`floor ping`", ping, 2, 1.5);
    alone("kubebed's start and logins", login, "`floor ping`", ping);
    row(
      "The same with 50 ms of delay",
      seconds(delayed),
      `no delay: ${seconds(direct)}`,
      `adds ${seconds(delayed - direct)}`,
      "at most 1 s",
      delayed - direct <= 1,
    );
  });
}

export async function peers(): Promise<void> {
  if (!idleSeconds) await unchanged();
  await installPeers();
  await onBareHosts(3, async ({ playbook }) => {
    const first = await timed(() => playbook(ansible));
    row("Ansible's first install", "", `Ansible: ${seconds(first)}`);
    for (const [name, env, limit] of [
      ["Ansible", ansible, 18],
      ["Mitogen", mitogen, 7],
    ] as const) {
      const job = "`up` with nothing to change";
      // Under Mitogen, Ansible can lose a task's result and then hang.
      await medians(3, () => playbook(env).timeout("45s", "SIGKILL")).then(
        ([peer]) => faster(job, idleSeconds, name, peer.seconds, limit),
        (error) => console.error(`${name} did not finish, and has no row:\n${error.stderr}`),
      );
    }
  });
}

export async function many(): Promise<void> {
  await onBareHosts(30, async ({ kubebed, floor, inside, dir }) => {
    const [own, ping] = await medians(
      5,
      () => kubebed("plan"),
      () => floor("ping"),
    );
    atMost("`plan` on 30 bare hosts", own, "`floor ping`", ping, 1.5);
    // The figure of getrusage would start at the size of this process, which forks the other.
    writeFileSync(
      join(dir, "memory.cjs"),
      'const fs = require("fs"); process.on("exit", () => fs.writeFileSync("memory", /VmHWM:(.*)kB/.exec(fs.readFileSync("/proc/self/status", "utf8"))[1]));',
    );
    await inside([process.execPath, "-r", "./memory.cjs", cli, "plan", "-i", "hosts.ini"]);
    const megabytes = Math.round(Number(readFileSync(join(dir, "memory"), "utf8")) / 1024);
    row("Its peak memory", `${megabytes} MB`, "", "", "under 200 MB", megabytes < 200);
  });
}
