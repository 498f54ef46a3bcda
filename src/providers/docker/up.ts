// Creates and starts hosts.

import { createHash } from "node:crypto";
import { mkdir } from "node:fs/promises";
import { chooseArtifacts } from "../../artifacts/choose.js";
import { without } from "../../core/data.js";
import { task } from "../../core/events.js";
import { hostnameFor } from "../../core/net.js";
import { KubebedError } from "../../core/problem.js";
import type { ClusterSpec, HostSpec } from "../../core/spec.js";
import { listed, namesOf } from "../../core/words.js";
import { withMutex } from "../../workstation/mutex.js";
import { together } from "../../workstation/programs.js";
import { withoutMounts } from "../layer.js";
import { builtFor } from "./built.js";
import { type Allowance, allowanceOf, choosePorts, createFlags, isAsWanted, settingsOf } from "./container.js";
import type { EngineFacts } from "./engine.js";
import { type Disk, type EngineHost, findHosts, labelFlags, type Site } from "./hosts.js";
import { hostImage } from "./image.js";
import { layersFor } from "./installed.js";
import { admit } from "./login.js";
import { chooseSubnets, createNetwork, placeHosts, takenRanges } from "./network.js";
import { finishRestore } from "./snapshots.js";

/** Idle hosts use less than kubeadm asks of each, and they share the engine's memory. */
export function checkRoom({ hosts }: ClusterSpec, name: string, { cpus, memoryMb }: EngineFacts): void {
  const refuse = (what: string, cause: string, next: string): never => {
    throw new KubebedError("blocked", { code: "host-too-small", what, cause, next });
  };
  const needed = hosts.reduce((sum, { controlPlane }) => sum + (controlPlane ? 1000 : 300), 0);
  if (cpus < 2 || memoryMb < Math.max(needed, 1700))
    refuse(
      `${name} is too small for these hosts.`,
      `it has ${cpus} CPU and ${memoryMb} MB of memory, and they need 2 and ${Math.max(needed, 1700)} MB.`,
      "Give its VM more, or use fewer hosts.",
    );
  for (const { name: host, controlPlane, machine, origin } of hosts) {
    const least = controlPlane ? 1700 : 700;
    if (origin("machine_memory") && machine.memoryMb < least)
      refuse(
        `${host} would be too small.`,
        `it needs ${least} MB, and gets ${machine.memoryMb}.`,
        "Raise machine_memory.",
      );
    if (origin("machine_cpus") && machine.cpus > cpus)
      refuse(`${host} cannot have ${machine.cpus} CPUs.`, `${name} has ${cpus}.`, "Lower machine_cpus.");
  }
}

async function layOut(site: Site, hosts: EngineHost[]) {
  const { taken, own } = await takenRanges(site);
  const subnets = chooseSubnets(site.spec, hosts, taken);
  return { own, subnets, places: placeHosts(site.spec, hosts, subnets) };
}

/** All that can be refused before anything is created. */
export async function foresee(site: Site, hosts: EngineHost[]): Promise<void> {
  const checked = site.engine.examine().then((facts) => checkRoom(site.spec, site.engine.name, facts));
  await together([checked, layOut(site, hosts)]);
}

/** Those that run, and must reboot to get the inventory's mounts or limits. */
export const toReplace = (wanted: HostSpec[], hosts: EngineHost[]): string[] =>
  namesOf(
    wanted.filter((one) =>
      hosts.some(
        ({ name, state, runner }) => name === one.name && state !== "stopped" && runner?.settings !== settingsOf(one),
      ),
    ),
  );

async function createDisk(site: Site, host: HostSpec, rest: Omit<Disk, "kind" | "name" | "hostname">) {
  const hostname = hostnameFor(host.nodeName);
  const disk: Disk = { kind: "disk", name: host.name, hostname, ...rest };
  const tail = createHash("sha256").update(`${site.id} ${host.name}`).digest("hex").slice(0, 8);
  const object = `${site.spec.name}-${hostname}-${tail}`;
  await site.engine.must(`create the disk of ${host.name}`, ["volume", "create", ...labelFlags(site, disk), object]);
  return { ...disk, object, state: "stopped" } satisfies EngineHost;
}

const pruned = ({ name }: EngineHost): KubebedError =>
  new KubebedError("blocked", {
    code: "engine-boot",
    host: name,
    what: `Cannot boot ${name}.`,
    cause: "the image that holds its programs was removed from the engine, as by a prune while the host was stopped.",
    next: "To delete the hosts and start again: kubebed destroy && kubebed up",
  });

/** The disk stays, and so do the ports where they are free. */
async function replaceRunner(
  site: Site,
  host: EngineHost,
  wanted: HostSpec,
  allowed: Promise<Allowance>,
): Promise<void> {
  const { engine } = site;
  if (host.runner) {
    if (host.state === "running") await engine.must(`stop ${host.name}`, ["stop", host.object]);
    await engine.must(`remove the container of ${host.name}`, ["rm", "-f", host.object]);
  }
  const ports = await choosePorts(site, wanted, host.runner?.ports);
  // A prune takes an image that no container uses.
  if ((await engine.inspect("image", [host.image])).length === 0) {
    if (host.installed) throw pruned(host);
    host.image = await hostImage(site);
  }
  await engine.must(`create ${host.name}`, createFlags(site, host, wanted, ports, await allowed));
  Object.assign(host, {
    state: "stopped",
    runner: { kind: "runner", name: host.name, ports, settings: settingsOf(wanted) },
  });
}

async function start(site: Site, host: EngineHost, wanted: HostSpec, allowed: Promise<Allowance>): Promise<void> {
  const { engine } = site;
  if (host.state === "suspended") await engine.must(`resume ${host.name}`, ["unpause", host.object]);
  if (host.state === "suspended") host.state = "running";
  if (host.runner?.settings !== settingsOf(wanted)) await replaceRunner(site, host, wanted, allowed);
  // Another program may have taken a port, or a prune the network.
  if (host.state === "stopped" && !(await engine.attempt(["start", host.object])).ok) {
    await replaceRunner(site, host, wanted, allowed);
    await engine.must(`start ${host.name}`, ["start", host.object]);
  }
  if (host.held) await engine.must(`release ${host.name}`, ["volume", "rm", host.held]);
  await admit(site, host);
}

/** Clusters that start side by side must not choose one subnet. */
const connect = (site: Site, hosts: EngineHost[]): Promise<Map<string, string[]>> =>
  withMutex(site, `${site.engine.name} networks`, "the engine's networks", async () => {
    const { subnets, own, places } = await layOut(site, hosts);
    await createNetwork(site, subnets, own);
    return places;
  });

/** `install` runs the roles that install, on a host that runs. With it, new hosts may start installed. */
export async function bringUp(site: Site, names: string[], install?: (name: string) => Promise<boolean>) {
  const { spec, emit } = site;
  const found = await findHosts(site);
  let { hosts } = found;
  await together([finishRestore(site, found), foresee(site, hosts)]);
  const artifacts = hosts[0]?.artifacts ?? (await chooseArtifacts(spec, emit));
  // By this folder, a run with no inventory knows its provider.
  await mkdir(site.folder, { recursive: true, mode: 0o700 });
  const [built, image] = await together([builtFor(site, artifacts, true), hostImage(site)]);
  let hasBuilt = false;
  async function installBare(name: string): Promise<boolean> {
    hasBuilt = true;
    await bringUp({ ...site, spec: { ...withoutMounts(spec), artifacts } }, [name]);
    return (await install?.(name)) ?? false;
  }
  const groundwork = { image, built, install: hosts.length === 0 ? installBare : undefined };
  const layers = await layersFor(site, install ? without(names, namesOf(hosts)) : [], groundwork);
  if (hasBuilt) ({ hosts } = await findHosts(site));
  const named = (name: string): EngineHost | undefined => hosts.find((host) => host.name === name);
  const wanted = spec.hosts.filter((host) => names.includes(host.name) && !isAsWanted(named(host.name), host));
  const replaced = toReplace(wanted, hosts);
  if (replaced.length > 0) emit({ type: "note", text: `Rebooting ${listed(replaced)} to change mounts or limits.` });
  await task(emit, `Booting ${listed(namesOf(wanted))}`, async () => {
    const [placed, allowed] = [connect(site, hosts), allowanceOf(site, image)];
    const boot = async (host: HostSpec): Promise<void> => {
      const places = await placed;
      const layer = layers.get(host.name);
      const under = { image: layer ?? image, installed: layer !== undefined, machineImage: spec.machineImage };
      const rest = { addresses: places.get(host.name) ?? [], ...under, artifacts };
      await start(site, named(host.name) ?? (await createDisk(site, host, rest)), host, allowed);
    };
    await together([placed, allowed, ...wanted.map(boot)]);
  });
}
