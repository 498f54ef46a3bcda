// Reads a cluster's hosts from the engine, which holds the whole record in labels.
// A host is a volume, its disk. Its container only runs that disk, and can be replaced at any time.
import { join } from "node:path";
import { KubebedError } from "../../core/problem.js";
import type { Machine, ProviderContext } from "../../core/provider.js";
import { format, parseStored } from "../../core/stored.js";
import { idOfFolder, userStateDir } from "../../workstation/user-state.js";
import { Engine, type EngineName } from "./engine.js";

export const labels = {
  cluster: "io.kubebed.cluster",
  state: "io.kubebed.state",
  record: "io.kubebed.record",
};

export const loginUser = "kubebed";

/** One cluster's share of an engine. */
export interface Site extends ProviderContext {
  engine: Engine;
  id: string;
  /** Holds the login key and the host keys. Both can be made again. */
  folder: string;
}

export function siteOf(name: EngineName, context: ProviderContext): Site {
  const id = idOfFolder(context.stateDir);
  return { ...context, engine: new Engine(name, context.signal), id, folder: join(userStateDir(), name, id) };
}

export interface Disk {
  kind: "disk";
  /** The inventory name. */
  name: string;
  hostname: string;
  addresses: string[];
  /** The id of the image under it. */
  image: string;
  /** That image is a layer. */
  installed?: boolean;
  /** The settings that it was created with. */
  machineImage: string;
  artifacts: "upstream" | "packages";
}

/** An empty volume that says: that host's power was cut on purpose, or a restore is under way. */
export type Flag = { kind: "held"; name: string } | { kind: "restoring" } | { kind: "snapshots" };

export interface Ports {
  ssh: number;
  api?: number;
  registry?: number;
}

export interface Runner {
  kind: "runner";
  name: string;
  ports: Ports;
  /** The mounts and limits that it has. */
  settings: string;
}

export interface EngineHost extends Disk {
  /** Of both its volume and its container. */
  object: string;
  runner?: Runner;
  state: Machine["state"];
  /** The volume of that flag. */
  held?: string;
}

export interface Found {
  hosts: EngineHost[];
  /** The volume of that flag. */
  restoring?: string;
  /** The snapshots' volume exists. */
  hasStore: boolean;
  /** So does the container of a killed run's script, which may still be at work. */
  hasErrand: boolean;
}

/** The flags that give a new volume, container or network to this cluster. */
export function labelFlags({ id, stateDir }: Site, record?: Disk | Flag | Runner): string[] {
  // As a URL's part, since Podman takes a label for a line of CSV.
  const text = record && encodeURIComponent(JSON.stringify({ format, ...record }));
  const all = { [labels.cluster]: id, [labels.state]: encodeURI(stateDir), [labels.record]: text };
  return Object.entries(all).flatMap(([name, value]) => (value ? ["--label", `${name}=${value}`] : []));
}

export const errandName = ({ id }: Pick<Site, "id">): string => `kubebed-${id}-errand`;

export const ownLabel = ({ id }: Pick<Site, "id">): string => `${labels.cluster}=${id}`;

interface Row<T> {
  object: string;
  status: string;
  record?: T;
}

/** One call, where `inspect` would take two. Labels are printed as `key=value,…`, or by Podman as `map[key:value …]`. */
async function rowsOf<T>(site: Pick<Site, "engine" | "id">, kind: "volume" | "container"): Promise<Row<T>[]> {
  const format = kind === "volume" ? "{{.Name}}||{{.Labels}}" : "{{.Names}}|{{.Status}}|{{.Labels}}";
  const stored = { key: "format", example: { kind: "" }, kind: "blocked", code: "newer-format" } as const;
  const label = new RegExp(`${labels.record}[=:](%7B[^,\\s\\]]*)`);
  return (await site.engine.list(kind, ownLabel(site), ["--format", format])).map((row) => {
    const [object = "", status = ""] = row.split("|");
    const text = decodeURIComponent(label.exec(row)?.[1] ?? "");
    return { object, status, record: parseStored<T>(text, `the label of ${object}`, stored) };
  });
}

const stateIn = (status = ""): Machine["state"] =>
  /paused/i.test(status) ? "suspended" : /^(up|restarting)/i.test(status) ? "running" : "stopped";

export async function findHosts(site: Pick<Site, "engine" | "id">): Promise<Found> {
  const [volumes, containers] = await Promise.all([
    rowsOf<Disk | Flag>(site, "volume"),
    rowsOf<Runner>(site, "container"),
  ]);
  const records = volumes.flatMap(({ object, record }) => (record ? [{ ...record, object }] : []));
  const restoring = records.find(({ kind }) => kind === "restoring")?.object;
  const hosts = records.flatMap((disk): EngineHost[] => {
    if (disk.kind !== "disk") return [];
    const { record: runner, status } = containers.find(({ object }) => object === disk.object) ?? {};
    const state = restoring ? "stopped" : stateIn(status);
    const held = records.find((flag) => flag.kind === "held" && flag.name === disk.name)?.object;
    return [{ ...disk, runner, state, held }];
  });
  return {
    hosts: hosts.toSorted((a, b) => a.object.localeCompare(b.object)),
    restoring,
    hasStore: records.some(({ kind }) => kind === "snapshots"),
    hasErrand: containers.some(({ object }) => object === errandName(site)),
  };
}

export function differs(setting: string, was: string, wanted: string): KubebedError {
  return new KubebedError("blocked", {
    code: "machines-differ",
    what: `The hosts cannot change to ${setting}=${wanted}.`,
    cause: `they were created with ${setting}=${was}.`,
    next: `Set ${setting}=${was}. Or, to delete the hosts and start again: kubebed destroy && kubebed up`,
  });
}
