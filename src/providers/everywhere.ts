// The machines that this user has on this computer, found with no inventory.
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import type { Machine } from "../core/provider.js";
import type { ProviderName } from "../core/spec.js";
import { installed } from "../workstation/programs.js";
import { Engine, type EngineName } from "./docker/engine.js";
import { findHosts, labels } from "./docker/hosts.js";
import { stateOf } from "./sandbox/machines.js";
import { readRecord, sandboxesDir } from "./sandbox/record.js";

export interface Group {
  provider: ProviderName;
  stateDir: string;
  states: Machine["state"][];
  /** The cache's entries that it cannot do without. */
  needs: string[];
}

/** Another user's cannot be read. */
export async function sandboxes(): Promise<Group[]> {
  const ids = existsSync(sandboxesDir) ? readdirSync(sandboxesDir).filter((name) => !name.startsWith(".")) : [];
  const records = await Promise.all(
    ids.map((id) => readRecord({ id, dir: join(sandboxesDir, id) }).catch(() => undefined)),
  );
  return records.flatMap((record) => {
    if (!record?.hosts.length) return [];
    const needs = [...record.hosts.map(({ image }) => image), ...record.served.folders];
    return {
      provider: "sandbox",
      stateDir: record.stateDir,
      states: record.hosts.map((host) => stateOf(record, host)),
      needs,
    };
  });
}

async function onEngine(provider: EngineName): Promise<Group[]> {
  const engine = new Engine(provider);
  const volumes = await engine.inspect<{ Labels: Record<string, string> }>(
    "volume",
    await engine.list("volume", labels.cluster),
  );
  const sites = new Map(
    volumes.map(({ Labels }) => [Labels[labels.cluster] ?? "", decodeURI(Labels[labels.state] ?? "")]),
  );
  const groups = [...sites].map(async ([id, stateDir]) => {
    const { hosts } = await findHosts({ engine, id });
    return { provider, stateDir, states: hosts.map(({ state }) => state), needs: [] };
  });
  return Promise.all(groups);
}

/** Where a provider `answered`, what it does not list is gone. */
export async function localGroups(): Promise<{ groups: Group[]; answered(provider: ProviderName): boolean }> {
  const engines = (["docker", "podman"] as const).filter(installed);
  const found = await Promise.all(engines.map((name) => onEngine(name).catch(() => undefined)));
  const asked: ProviderName[] = [...engines.filter((_, i) => found[i]), "sandbox" as const];
  return {
    groups: [...found.flatMap((groups) => groups ?? []), ...(await sandboxes())],
    answered: (provider) => asked.includes(provider),
  };
}
