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

/** Not through a version manager's shim, which is slow to start. */
const python = () => $.sync`python3 -c 'import sys; print(sys.executable)'`.stdout.trim();

/**
 * Stands in for docker-proxy. It listens beside the engine, and on the loopback of the network that the tests are in.
 * Node cannot change its network, and each start of it would hold a container's back.
 */
const proxy = (outer) => `#!${python()} -IS
import ctypes, os, signal, socket, sys, threading
flag = lambda name: sys.argv[sys.argv.index(name) + 1]
spawn = lambda work, *args: threading.Thread(target=work, args=args).start()
def listen_in(network):
    if ctypes.CDLL(None).setns(network, 0): raise OSError("setns failed")
    return socket.create_server(("127.0.0.1", int(flag("-host-port"))))
def copy(source, target):
    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        while data := source.recv(1 << 18): target.sendall(data)
    except OSError: pass
    try: target.shutdown(socket.SHUT_WR)
    except OSError: pass
def carry(client):
    try: host = socket.create_connection((flag("-container-ip"), int(flag("-container-port"))))
    except OSError: return client.close()
    spawn(copy, client, host)
    copy(host, client)
def serve(server):
    while True: spawn(carry, server.accept()[0])
try: servers = [listen_in(network) for network in [os.open(path, 0) for path in (${JSON.stringify(outer)}, "/proc/self/ns/net")]]
except OSError as error: os.write(3, f"1\\n{error}".encode()); sys.exit(1)
signal.signal(signal.SIGINT, signal.SIG_DFL)
os.write(3, b"0\\n"); os.close(3)
spawn(serve, servers[0])
serve(servers[1])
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
