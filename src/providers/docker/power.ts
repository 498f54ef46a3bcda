// Pausing, stopping and removing hosts.
import { rm } from "node:fs/promises";
import { without } from "../../core/data.js";
import { task } from "../../core/events.js";
import { listed, namesOf } from "../../core/words.js";
import { together } from "../../workstation/programs.js";
import { type EngineHost, findHosts, labelFlags, ownLabel, type Site } from "./hosts.js";
import { admit, hostKeyFile } from "./login.js";

const objectsOf = (hosts: EngineHost[]): string[] => hosts.map(({ object }) => object);

export async function pause({ engine }: Site, hosts: EngineHost[], paused: boolean): Promise<void> {
  if (hosts.length === 0) return;
  const purpose = `${paused ? "suspend" : "resume"} ${listed(namesOf(hosts))}`;
  await engine.must(purpose, [paused ? "pause" : "unpause", ...objectsOf(hosts)]);
}

/** Unlike a kill, a stop keeps Podman from starting them again. */
export async function powerOff({ engine }: Site, hosts: EngineHost[]): Promise<void> {
  const objects = objectsOf(hosts.filter(({ runner }) => runner));
  if (objects.length === 0) return;
  if (hosts.some(({ state }) => state !== "running")) await engine.attempt(["unpause", ...objects]);
  await engine.must(`stop ${listed(namesOf(hosts))}`, ["stop", "-t", "0", ...objects]);
}

/** Starts those that ran a moment ago, for which the engine is known to have all. The next `up` sees to any other. */
export async function bootAgain(site: Site, hosts: EngineHost[]): Promise<void> {
  const ran = hosts.filter(({ state }) => state === "running");
  const boot = async (host: EngineHost) => (await site.engine.attempt(["start", host.object])).ok && admit(site, host);
  // The control planes get the CPUs first, since all wait for them.
  const first = ran.filter(({ runner }) => runner?.ports.api);
  const bootAll = () => together(first.map(boot)).then(() => together(without(ran, first).map(boot)));
  if (ran.length > 0) await task(site.emit, `Booting ${listed(namesOf(ran))}`, bootAll);
}

export async function cutPower(site: Site, name: string, held?: boolean): Promise<void> {
  const hosts = (await findHosts(site)).hosts.filter((host) => host.name === name);
  for (const { object } of held ? hosts.filter((host) => !host.held) : []) {
    const flags = labelFlags(site, { kind: "held", name });
    await site.engine.must(`hold ${name} down`, ["volume", "create", ...flags, `${object}-held`]);
  }
  await powerOff(site, hosts);
}

export async function removeHost(site: Site, host: EngineHost): Promise<void> {
  const { name, object, runner, held } = host;
  if (runner) await site.engine.must(`remove ${name}`, ["rm", "-f", "-v", object]);
  await site.engine.must(`remove the disk of ${name}`, ["volume", "rm", ...(held ? [held] : []), object]);
  await rm(hostKeyFile(site, host), { force: true });
}

async function removeAll(site: Site): Promise<void> {
  const { engine } = site;
  for (const [kind, ...verb] of [
    ["container", "rm", "-f", "-v"],
    ["volume", "rm"],
    ["network", "rm"],
  ] as const) {
    const objects = await engine.list(kind, ownLabel(site));
    if (objects.length > 0)
      await engine.must(`remove the hosts' ${kind}s`, [kind, ...verb, ...objects], { seconds: 600 });
  }
  await rm(site.folder, { recursive: true, force: true });
}

export async function destroy(site: Site, names?: string[]): Promise<void> {
  const { hosts } = await findHosts(site);
  const going = hosts.filter(({ name }) => names?.includes(name) ?? true);
  if (going.length === 0) return hosts.length === 0 ? removeAll(site) : undefined;
  await task(site.emit, `Removing ${listed(namesOf(going))}`, async () => {
    await powerOff(site, going);
    if (going.length === hosts.length) return removeAll(site);
    for (const host of going) await removeHost(site, host);
  });
}
