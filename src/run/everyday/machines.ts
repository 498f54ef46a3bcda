// suspend, resume and destroy: what can be done to machines that kubebed created.
import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { Outcome } from "../../core/events.js";
import { KubebedError } from "../../core/problem.js";
import type { Machine } from "../../core/provider.js";
import { readIfPresent, writeAtomic } from "../../local/files.js";
import { runCommand } from "../command.js";
import type { Options } from "../options.js";
import { writeSshConfig } from "../outputs.js";
import type { Project } from "../project.js";
import { knownHostsFile } from "../session.js";
import { counted, listed, namesOf } from "../words.js";

async function selectedMachines({ provider, selected }: Project): Promise<Machine[]> {
  const wanted = new Set(namesOf(selected));
  return (await provider.find()).machines.filter(({ name }) => wanted.has(name));
}

async function outcomeOf(project: Project, verb: string, changed: Machine[], work: () => Promise<void>) {
  const start = performance.now();
  await work();
  const ms = Math.round(performance.now() - start);
  const touched = new Set(namesOf(changed));
  const hosts: Outcome["hosts"] = {};
  for (const { name } of project.selected) {
    const step = touched.has(name) ? { status: "changed" as const, ms } : { status: "ok" as const, ms: 0 };
    hosts[name] = { steps: [{ id: `machine.${verb}`, ...step }] };
  }
  return { ok: true, changed: changed.length, hosts, problems: [] };
}

function requireCreated(machines: Machine[], verb: string): Machine[] {
  const created = machines.filter(({ state }) => state !== "absent");
  if (created.length > 0) return created;
  throw new KubebedError("blocked", {
    code: "machine-down",
    what: `There is no machine to ${verb}.`,
    cause: `${listed(namesOf(machines))} ${machines.length === 1 ? "has" : "have"} not been created.`,
    next: "kubebed up",
  });
}

export function suspend(options: Options): Promise<Outcome> {
  return runCommand({ name: "suspend", loose: true }, options, async (project) => {
    const running = requireCreated(await selectedMachines(project), "suspend").filter((m) => m.state === "running");
    const outcome = await outcomeOf(project, "suspend", running, async () => {
      if (running.length > 0) await project.provider.suspend(namesOf(running));
    });
    const summary = running.length ? `Suspended ${listed(namesOf(running))}.` : "No machine was running.";
    return { ...outcome, summary, next: "kubebed resume" };
  });
}

export function resume(options: Options): Promise<Outcome> {
  return runCommand({ name: "resume", loose: true }, options, async (project) => {
    const { provider, spec } = project;
    if (spec.provider === "ssh") await provider.resume([]);
    const down = requireCreated(await selectedMachines(project), "resume").filter((m) => m.state !== "running");
    const outcome = await outcomeOf(project, "resume", down, async () => {
      const inState = (wanted: string) => namesOf(down.filter(({ state }) => state === wanted));
      if (inState("suspended").length > 0) await provider.resume(inState("suspended"));
      if (inState("stopped").length > 0) await provider.up(inState("stopped"));
    });
    // A machine may come back on another port.
    const sshConfig = await writeSshConfig(project, await provider.find());
    const summary = down.length ? `Resumed ${listed(namesOf(down))}.` : "The machines were already running.";
    return { ...outcome, outputs: { sshConfig }, summary, next: "kubebed status" };
  });
}

/** A new machine may get a destroyed one's address, and would be refused for its new host key. */
async function forgetHostKeys(project: Project, destroyed: Machine[]): Promise<void> {
  const known = await readIfPresent(knownHostsFile(project));
  if (known === undefined) return;
  const { default: SSHConfig } = await import("ssh-config");
  const written = SSHConfig.parse((await readIfPresent(join(project.stateDir, "ssh-config"))) ?? "");
  const addresses = destroyed.map(({ name, ssh }) => {
    // A machine that is down has no address now, but the SSH config remembers its last one.
    const { HostName, Port } = written.compute(name);
    const [host, port] = ssh ? [ssh.host, ssh.port ?? 22] : [String(HostName), Number(Port)];
    return port === 22 ? host : `[${host}]:${port}`;
  });
  const kept = known.split("\n").filter((line) => !line.split(/[ ,]/).some((word) => addresses.includes(word)));
  await writeAtomic(knownHostsFile(project), kept.join("\n"));
}

export function destroy(options: Options): Promise<Outcome> {
  return runCommand({ name: "destroy", loose: true }, options, async (project) => {
    const { provider, spec, selected, stateDir } = project;
    // This provider refuses, and nobody should be asked about what cannot happen.
    if (spec.provider === "ssh") await provider.destroy();
    const everything = selected.length === spec.hosts.length;
    const names = listed(namesOf(selected));
    await options.confirm?.(`Destroy the ${spec.provider} machines of ${spec.name} (${names}) and all their data?`);
    const machines = await selectedMachines(project).catch((error) => {
      // Destroying everything is also the way out of a record that cannot be read.
      if (everything && error instanceof KubebedError) return [];
      throw error;
    });
    const created = machines.filter(({ state }) => state !== "absent");
    const outcome = await outcomeOf(project, "destroy", created, () =>
      provider.destroy(everything ? undefined : namesOf(selected)),
    );
    const remove = (file: string) => rm(join(stateDir, file), { force: true });
    if (everything) await Promise.all(["kubeconfig", "ssh-config", "known_hosts"].map(remove));
    else {
      if (selected.some(({ controlPlane }) => controlPlane)) await remove("kubeconfig");
      await forgetHostKeys(project, created);
      await writeSshConfig(project, await provider.find());
    }
    const summary = created.length ? `Destroyed ${counted(created.length, "machine")}.` : "No machine is left.";
    return { ...outcome, summary, next: "kubebed up" };
  });
}
