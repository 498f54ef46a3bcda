// A private Docker engine on a network with no route out. Like one in a VM, it shows only its published ports.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { $ } from "zx";
import { nativeArchitecture, packageIndex } from "../../src/artifacts/apt.js";
import { packagePools } from "../../src/artifacts/packages.js";
import { sh } from "../../src/core/script.js";
import { hostImage } from "../../src/providers/sandbox/host-image.js";
import { contextFor } from "../providers/sandbox/context.js";

/** Where Debian's docker.io, containerd and tini are unpacked. */
const unpacked = process.env.KUBEBED_TEST_DOCKER ?? "";
export const noEngine = !process.env.CI && (!existsSync(join(unpacked, "usr")) || process.getuid?.() !== 0);

/** Stands in for docker-proxy. It listens beside the engine, and on the loopback of the network that the tests are in. */
const proxy = (outer) => `#!${process.execPath}
const net = require("node:net");
const flag = (name) => process.argv[process.argv.indexOf(name) + 1];
const carry = (client) => {
  const host = net.connect({ host: flag("-container-ip"), port: flag("-container-port"), allowHalfOpen: true, noDelay: true });
  client.allowHalfOpen = true;
  client.setNoDelay(true).on("error", () => host.destroy()).pipe(host);
  host.on("error", () => client.destroy()).pipe(client);
};
const listen = \`const s = require("net").createServer().listen(\${flag("-host-port")}, "127.0.0.1", () => process.send("", s, () => process.exit()))\`;
const answer = (text) => (require("node:fs").writeSync(3, text), require("node:fs").closeSync(3));
require("node:child_process")
  .spawn("nsenter", [${JSON.stringify(`--net=${outer}`)}, process.execPath, "-e", listen], { stdio: ["ignore", "ignore", "ignore", "ipc"] })
  .on("exit", (code) => code && answer("1\\naddress already in use"))
  .on("message", (_, server) => {
    server.on("connection", carry);
    net.createServer(carry).listen(flag("-host-port"), "127.0.0.1", () => answer("0\\n"));
  });
`;

/** The sandbox's bare Debian, with an apt repository of its own, since no build reaches a server. */
async function importBase(dir, docker) {
  const work = { emit() {} };
  const { spec } = await contextFor(dir, ["cp1"], {});
  const [image, [pool]] = await Promise.all([
    hostImage(work, "trixie"),
    packagePools(work, spec, nativeArchitecture, []),
  ]);
  const extra = join(dir, "extra");
  mkdirSync(join(extra, "etc/apt"), { recursive: true });
  await $`cp -r ${pool}/files/debian/trixie ${extra}/repository`;
  writeFileSync(join(extra, "repository/Packages"), await packageIndex([pool]));
  writeFileSync(join(extra, "etc/apt/sources.list"), "deb [trusted=yes] file:/repository ./\n");
  // Other tests make hard links to these files, which tar takes for a change, and reports with 1.
  await docker`{ tar -c -C ${image}/rootfs --exclude ./etc/apt/sources.list . -C ${extra} repository etc/apt/sources.list || (($? == 1)); } | docker import - test/debian:13`;
  return "test/debian:13";
}

export async function startEngine() {
  const dir = mkdtempSync("/var/tmp/kubebed-engine-");
  const env = {
    DOCKER_HOST: `unix://${dir}/docker.sock`,
    PATH: `${unpacked}/usr/sbin:${unpacked}/usr/bin:${process.env.PATH}`,
  };
  writeFileSync(join(dir, "proxy"), proxy(join(dir, "outer")), { mode: 0o755 });
  // Its resolver asks a closed port. A query that gets no answer would hold a container's stop back for seconds.
  const inside = sh`mount -t tmpfs tmpfs /run; ip link set lo up
while :; do
  dockerd --host ${env.DOCKER_HOST} --data-root ${dir}/data --pidfile /run/docker.pid --userland-proxy-path ${dir}/proxy \
    --dns 127.0.0.1 --cgroup-parent ${basename(dir)} --default-ulimit "nofile=$(ulimit -Hn)" >>${dir}/log 2>&1 &
  until [[ -e ${dir}/restart ]]; do sleep 0.2; done
  kill $!; wait $! || true; rm ${dir}/restart
done`;
  const outside = sh`touch ${dir}/outer; mount --bind /proc/self/ns/net ${dir}/outer
exec unshare --net --pid --fork --kill-child --mount-proc bash -ec ${inside.text}`;
  const options = { env: { ...process.env, ...env }, stdio: "ignore" };
  const child = spawn("setpriv", ["--pdeathsig", "KILL", "unshare", "--mount", "bash", "-ec", outside.text], options);
  const docker = $({ env: options.env, quiet: true, timeout: "5m" });
  const answers = async () => {
    for (const deadline = Date.now() + 120_000; !(await docker`docker info`.nothrow()).ok; await sleep(200))
      if (Date.now() > deadline) throw new Error(`dockerd does not answer: ${await $`tail -n 20 ${dir}/log`}`);
  };
  await answers();
  return {
    env,
    docker,
    image: await importBase(dir, docker),
    async restart() {
      writeFileSync(join(dir, "restart"), "");
      while (existsSync(join(dir, "restart"))) await sleep(200);
      await answers();
    },
    async stop() {
      child.kill("SIGKILL");
      await once(child, "exit");
      const cgroups = sh`for _ in {1..40}; do
  found=$(find /sys/fs/cgroup -maxdepth 2 -name ${basename(dir)}); [[ $found ]] || break
  find $found -depth -type d -delete 2>/dev/null || sleep 0.5
done`;
      await $`bash -c ${cgroups.text}`.nothrow();
      rmSync(dir, { recursive: true, force: true, maxRetries: 10 });
    },
  };
}
