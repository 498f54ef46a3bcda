// Hosts as containers of Docker or Podman. The engine may run in a VM, so only ports on 127.0.0.1 lead to them.
import type { Built } from "../../artifacts/packages.js";
import type { Install, Machine, Machines, Provider, ProviderContext } from "../../core/provider.js";
import { withMutex } from "../../workstation/mutex.js";
import { builtFor } from "./built.js";
import { isAsWanted } from "./container.js";
import type { EngineName } from "./engine.js";
import { differs, type EngineHost, findHosts, type Site, siteOf } from "./hosts.js";
import { admit, isAdmitted, targetOf } from "./login.js";
import { chooseSubnets, placeHosts } from "./network.js";
import { cutPower, destroy, pause } from "./power.js";
import * as snapshots from "./snapshots.js";

function checkFit({ spec }: Site, hosts: EngineHost[]): void {
  const [first] = hosts;
  if (!first) return;
  if (![first.artifacts, "auto"].includes(spec.artifacts)) throw differs("artifacts", first.artifacts, spec.artifacts);
  if (spec.origin("machine_image") && first.machineImage !== spec.machineImage)
    throw differs("machine_image", first.machineImage, spec.machineImage);
  placeHosts(spec, hosts, chooseSubnets(spec, hosts, []));
}

async function machineOf(site: Site, name: string, host: EngineHost | undefined): Promise<Machine> {
  if (!host) return { name, state: "absent" };
  const { state, addresses: nodeIps, runner, held } = host;
  const registry = runner?.ports.registry;
  if (state !== "running") return { name, state, nodeIps, registry, held: held !== undefined };
  if (!isAdmitted(site, host)) await admit(site, host);
  const api = runner?.ports.api ? { host: "127.0.0.1", port: runner.ports.api } : undefined;
  return { name, state, nodeIps, registry, api, ssh: targetOf(site, host) };
}

async function machinesOf(site: Site, hosts: EngineHost[], built?: Built): Promise<Machines> {
  const named = ({ name }: { name: string }) =>
    machineOf(
      site,
      name,
      hosts.find((host) => host.name === name),
    );
  const machines = await Promise.all(site.spec.hosts.map(named));
  return { machines, artifacts: hosts[0]?.artifacts, built: built?.folders, versions: built?.versions };
}

export function engineProvider(name: EngineName, context: ProviderContext): Provider {
  const site = siteOf(name, context);
  const { spec } = site;
  const changes = () => import("./up.js");
  const exclusively = <T>(change: () => Promise<T>): Promise<T> => withMutex(site, site.folder, "these hosts", change);
  const hostsNow = async (): Promise<EngineHost[]> => (await findHosts(site)).hosts;
  const pauseAll = (names: string[], from: Machine["state"]) =>
    exclusively(async () => {
      const hosts = (await hostsNow()).filter((host) => names.includes(host.name) && host.state === from);
      await pause(site, hosts, from === "running");
    });
  async function find(): Promise<Machines> {
    const hosts = await hostsNow();
    return machinesOf(site, hosts, await builtFor(site, hosts[0]?.artifacts, false));
  }
  const bringUp = async (names: string[], install?: Install): Promise<void> =>
    (await changes()).bringUp(site, names, install && (async (host) => install(host, await find())));
  return {
    traits: { ours: true, mayShareMachineId: false, managementNetwork: false },
    async up(names, install) {
      let hosts = await hostsNow();
      checkFit(site, hosts);
      const inOrder = spec.hosts.every(
        (wanted) =>
          !names.includes(wanted.name) ||
          isAsWanted(
            hosts.find((one) => one.name === wanted.name),
            wanted,
          ),
      );
      if (!inOrder) hosts = await exclusively(() => bringUp(names, install)).then(hostsNow);
      return machinesOf(site, hosts, await builtFor(site, hosts[0]?.artifacts, true));
    },
    find,
    async check() {
      const hosts = await hostsNow();
      checkFit(site, hosts);
      const { foresee, toReplace } = await changes();
      await foresee(site, hosts);
      return toReplace(spec.hosts, hosts);
    },
    existing: async () => (await hostsNow()).map(({ name }) => ({ name })),
    power: {
      suspend: (names) => pauseAll(names, "running"),
      resume: (names) => pauseAll(names, "suspended"),
      cut: (host, held) => exclusively(() => cutPower(site, host, held)),
    },
    snapshots: {
      save: (snapshot, note) => exclusively(() => snapshots.save(site, snapshot, note)),
      list: () => exclusively(() => snapshots.list(site)),
      remove: (snapshot) => exclusively(() => snapshots.remove(site, snapshot)),
      restore: (snapshot) => exclusively(() => snapshots.restore(site, snapshot)),
    },
    destroy: (names) => exclusively(() => destroy(site, names)),
  };
}
