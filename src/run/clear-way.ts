// Deals with faults and a restore, once the lock is held and before a playbook starts.
import { without } from "../core/data.js";
import type { Outcome } from "../core/events.js";
import { KubebedError } from "../core/problem.js";
import { namesOf } from "../core/words.js";
import type { Hosts } from "./cluster-snapshots.js";
import { faultProblem, refuseFaults, type Standing, unfinished } from "./faults.js";
import type { Project } from "./project.js";
import type { Survey } from "./survey.js";

export interface Stance {
  command: string;
  /** It takes no lock and only plans. */
  dryRun?: boolean;
  /** Inventory names of the hosts to erase, which ends their faults too. */
  erase?: string[];
  /** It undoes the faults of the hosts inside `--limit`. */
  heals?: boolean;
  /** It goes ahead whatever stands on the hosts, and names none of it. */
  amidFaults?: boolean;
  /** The snapshot on the hosts to go back to first. */
  restore?: string;
  finishesRestore?: boolean;
}

/** These only read, or must work on a broken cluster. The others would undo a fault, or stumble over it. */
export const unhindered = ["verify", "kubeconfig", "lock", "reset", "remove", "destroy", "service", "tunnel"];

/** It gives an outcome if it changed the hosts. */
export async function clearWay(
  project: Project,
  { command, heals, erase = [], dryRun, amidFaults, restore, finishesRestore }: Stance,
  hosts: Hosts,
  survey: Survey,
  { faults, restoring }: Standing,
): Promise<Outcome | undefined> {
  if (amidFaults) return undefined;
  const goesOn = unhindered.includes(command);
  const everyone = project.spec.hosts.length;
  const undone = faults.filter(
    ({ host }) => erase.includes(host) || (heals && namesOf(project.selected).includes(host)),
  );
  if (goesOn || heals) without(faults, undone).map(faultProblem).forEach(project.warn);
  else refuseFaults(project, without(faults, undone));

  const pending = erase.length === everyone ? undefined : restoring;
  const canFinish = finishesRestore && project.selected.length === everyone;
  if (pending && goesOn) project.warn(unfinished(pending));
  else if (pending && !canFinish) throw new KubebedError("blocked", unfinished(pending));
  const name = restore ?? (canFinish ? pending?.name : undefined);
  if (dryRun || (undone.length === 0 && !name)) return undefined;

  const [{ undoFaults, letApiStart }, { prepareRestore }] = await Promise.all([
    import("./heal.js"),
    import("./cluster-snapshots.js"),
  ]);
  if (name && !restore) project.emit({ type: "note", text: `Finishing the restore of the snapshot ${name}.` });
  const goBack = name ? await prepareRestore(project, hosts, survey.hosts, name) : undefined;
  const healed = undone.length > 0 ? await undoFaults(project, hosts.connections, undone) : undefined;
  const restored = await goBack?.();
  if (erase.length === 0) await letApiStart(project, hosts.connections);
  return restored ?? healed;
}
