// What each command does about the faults in force, and about a restore or an erase that was cut off.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { eraseOrderPath } from "../cluster/marker.js";
import { type Fault, faultRecords, type RestoreOrder, restoreOrder } from "../cluster/standing.js";
import type { Cluster } from "../core/host.js";
import { KubebedError, type Problem } from "../core/problem.js";
import type { Machines } from "../core/provider.js";
import { listed, namesOf } from "../core/words.js";
import type { Reader } from "../engine/reader.js";
import type { Project } from "./project.js";
import type { Connection } from "./session.js";

export interface Standing {
  faults: Fault[];
  restoring?: RestoreOrder;
}

export async function readStanding(reader: Reader, connections: Connection[]): Promise<Standing> {
  const found = await Promise.all(
    connections.map(async ({ spec: { name: host } }) => {
      const { records, order } = await reader.read(host, { records: faultRecords, order: restoreOrder });
      return { order, faults: records.map(({ version: _, ...fault }) => ({ ...fault, host })) };
    }),
  );
  return { faults: found.flatMap(({ faults }) => faults), restoring: found.find(({ order }) => order)?.order };
}

export const killedIn = ({ machines }: Machines): Fault[] =>
  machines
    .filter(({ held, state }) => held && state !== "running")
    .map(({ name }) => ({ kind: "kill", host: name, summary: `the power of ${name} is cut` }));

/** An empty file that `fault kill` leaves. Without it, `up` need not ask the provider twice. */
export const killHint = ({ stateDir }: Project): string => join(stateDir, "killed");
export const mayBeKilled = (project: Project): boolean => existsSync(killHint(project));

export function faultProblem({ host, summary, until }: Fault): Problem {
  return {
    code: "fault-in-force",
    host,
    what: `A fault is in force: ${summary}.`,
    cause: `it was caused on purpose, and ${until ? `heals by itself at ${until}` : "stays until it is healed"}.`,
    next: "kubebed heal",
  };
}

/** Stops a command that would undo a fault, or stumble over it. One within a worker outside `--limit` is only named. */
export function refuseFaults(project: Project, faults: Fault[]): void {
  const isInTheWay = ({ host, kind }: Fault): boolean =>
    kind === "partition" ||
    project.spec.hosts.some((one) => one.name === host && (one.controlPlane || project.selected.includes(one)));
  if (faults.some(isInTheWay)) throw new KubebedError("blocked", faults.map(faultProblem));
  faults.map(faultProblem).forEach(project.warn);
}

/** What is found while a fault is in force, or an erase half done, may be its work. */
export const firstDo = (next: string, problems: Problem[]): Problem[] =>
  problems.map((one) => (one.severity === "warning" ? one : { ...one, next }));

export function noteHealing({ emit }: Project, faults: Fault[]): void {
  for (const { summary } of faults) emit({ type: "note", text: `Healing a fault: ${summary}.` });
}

export const unfinished = ({ name }: RestoreOrder): Problem => ({
  code: "restore-unfinished",
  what: `The cluster is partly restored to the snapshot ${name}.`,
  cause: "that restore was cut off. A run that reaches every host finishes it.",
  next: "kubebed up",
});

export const finishErase = "To finish the erase, and build a new cluster: kubebed up";

export const condemned = (hosts: string[]): Problem => ({
  code: "erase-unfinished",
  what: `The cluster on ${listed(hosts)} is to be erased.`,
  cause: "an erase was agreed to, and then cut off. The next up or reset finishes it, and does not ask again.",
  next: `Let it. Or, to keep a cluster that still works: kubebed exec all -b -- rm -f ${eraseOrderPath}`,
});

/** `verb` completes "There is no whole cluster to". */
export function requireNodes({ hosts, selected, lead }: Cluster, verb: string): void {
  const bare = hosts.filter(({ name, facts }) => [lead.name, ...selected].includes(name) && !facts.marker);
  const erasing = bare.filter((host) => host.erasing);
  if (erasing.length > 0) throw new KubebedError("blocked", condemned(namesOf(erasing)));
  if (!bare[0]) return;
  throw new KubebedError("blocked", {
    code: "no-cluster",
    what: `There is no whole cluster to ${verb}.`,
    cause: `kubebed has made no node of ${bare[0].name}.`,
    next: "kubebed up",
  });
}
