import { output } from "../core/decide.js";
import { type Outcome, outcomeOf, stopwatch } from "../core/events.js";
import { KubebedError } from "../core/problem.js";
import type { Snapshots } from "../core/provider.js";
import { sh } from "../core/script.js";
import { counted, listed, namesOf } from "../core/words.js";
import { type ClusterRun, combined, withCluster } from "../run/cluster-run.js";
import { deleteOnHosts, listOnHosts, saveOnHosts } from "../run/cluster-snapshots.js";
import { runCommand } from "../run/command.js";
import { readStanding, requireNodes, unfinished } from "../run/faults.js";
import { awaitMachines, type HeldJob, inJob, startJob } from "../run/job.js";
import type { RunLog } from "../run/log.js";
import type { UpOptions } from "../run/options.js";
import type { Project } from "../run/project.js";
import { raise } from "../run/raise.js";
import {
  checkName,
  fittingNote,
  type Listed,
  named,
  noteOf,
  readNote,
  type SnapshotKind,
} from "../run/snapshot-note.js";
import { suppliesOf } from "../run/supplies.js";
import { rolesOf } from "../run/user-roles.js";
import { together } from "../workstation/programs.js";

export type SnapshotRequest = { action: "save" | "restore" | "delete"; name: string } | { action: "list" };

export interface SnapshotInfo {
  name: string;
  /** Its record cannot be read, so the other fields are absent. */
  damaged?: true;
  kind?: SnapshotKind;
  created?: string;
  kubernetes?: string;
  hosts?: string[];
}

export interface SnapshotOutcome extends Outcome {
  /** Oldest first. After a restore, only the one restored. */
  snapshots?: SnapshotInfo[];
}

function described(all: Listed[]): SnapshotInfo[] {
  const infos = all.map((one): SnapshotInfo => {
    const note = readNote(one);
    if (!note) return { name: one.name, damaged: true };
    const { kind, created, kubernetes, hosts } = note;
    return { name: one.name, kind, created, kubernetes, hosts: namesOf(hosts) };
  });
  return infos.sort((a, b) => (a.created ?? "").localeCompare(b.created ?? ""));
}

async function stepOutcome({ selected }: Project, verb: string, work: () => Promise<void>): Promise<Outcome> {
  const elapsed = stopwatch();
  await work();
  const steps = [{ id: `snapshot.${verb}`, status: "changed" as const, ms: elapsed() }];
  return outcomeOf(Object.fromEntries(selected.map(({ name }) => [name, { steps }])));
}

async function list(project: Project): Promise<SnapshotOutcome> {
  const answer = (all: Listed[]) => ({
    ...outcomeOf(),
    snapshots: described(all),
    summary: `${counted(all.length, "snapshot")}.`,
  });
  if (project.provider.snapshots) return answer(await project.provider.snapshots.list());
  const setup = { command: "snapshot list", dryRun: true, lenient: true, optional: () => true, amidFaults: true };
  return withCluster(project, setup, async (run) => answer(await listOnHosts(run)));
}

/** Does what may boot the machines, with every other run kept off them meanwhile. */
async function asJob<T>(
  project: Project,
  command: string,
  work: (project: Project, job: HeldJob) => Promise<T>,
): Promise<T> {
  const job = await startJob(project, command);
  return work(inJob(project, job), job).finally(job.release);
}

async function save(
  project: Project,
  name: string,
  seen?: (run: ClusterRun) => Promise<unknown>,
): Promise<SnapshotOutcome> {
  const disks = project.provider.snapshots;
  return withCluster(project, { command: "snapshot save", lenient: true }, async (run) => {
    requireNodes(run.cluster, "save");
    await seen?.(run);
    const note = noteOf(run.cluster, disks ? "disks" : "cluster");
    const outcome = await stepOutcome(project, "save", () =>
      disks ? disks.save(name, JSON.stringify(note)) : saveOnHosts(project, run, name, note),
    );
    const snapshots = described(await (disks ? disks.list() : listOnHosts(run)));
    const what = disks ? "the disks of" : "etcd and the volumes on";
    const summary = `Saved ${what} ${listed(namesOf(project.selected))} as ${name}.`;
    return { ...outcome, snapshots, summary, next: `kubebed snapshot restore ${name}` };
  });
}

/** A container has its workstation's boot id, so the start of its first process counts too. */
const boot = output(sh`cat /proc/sys/kernel/random/boot_id; cut -d ' ' -f 22 /proc/1/stat`);

function saveDisks(whole: Project, log: RunLog | undefined, name: string): Promise<SnapshotOutcome> {
  return asJob(whole, "snapshot save", async (project) => {
    const boots = new Set<string>();
    const see = async ({ reader }: ClusterRun) =>
      boots.add((await reader.read(project.selected[0]?.name ?? "", { boot })).boot);
    const saved = await save(project, name, see);
    // Some providers can only save machines that are off.
    await withCluster(project, { command: "snapshot save", dryRun: true, lenient: true }, async (run) => {
      await see(run);
      return saved;
    });
    if (boots.size === 1) return saved;
    const proven = await raise(project, { command: "snapshot save", log });
    return { ...combined(saved, proven), ...(proven.ok && { summary: saved.summary, next: saved.next }) };
  });
}

async function remove(project: Project, name: string): Promise<SnapshotOutcome> {
  const disks = project.provider.snapshots;
  const deleting = async (find: () => Promise<Listed[]>, work: () => Promise<void>) => {
    named(await find(), name);
    const outcome = await stepOutcome(project, "delete", work);
    return { ...outcome, snapshots: described(await find()), summary: `Deleted the snapshot ${name}.` };
  };
  if (disks)
    return awaitMachines(project).then(() =>
      deleting(
        () => disks.list(),
        () => disks.remove(name),
      ),
    );
  return withCluster(project, { command: "snapshot delete", lenient: true, amidFaults: true }, async (run) => {
    const { restoring } = await readStanding(run.reader, run.connections);
    if (restoring?.name === name) throw new KubebedError("blocked", unfinished(restoring));
    return deleting(
      () => listOnHosts(run),
      () => deleteOnHosts(project, run, name),
    );
  });
}

async function restoreDisks(whole: Project, disks: Snapshots, name: string, raising: Parameters<typeof raise>[1]) {
  const { question, ...rest } = raising;
  const checked = Promise.all([disks.list(), rolesOf(whole), suppliesOf(whole)]);
  const restoring = asJob(whole, "snapshot restore", async (project, job) => {
    fittingNote(whole, (await checked)[0], name);
    if (question) await whole.options.confirm?.(question);
    // No run is at work on the hosts now, and their locks would go with the boot.
    await job.leaveHosts();
    const restored = await stepOutcome(project, "restore", () => disks.restore(name));
    return combined(restored, await raise(project, rest));
  });
  return (await together([checked, restoring]))[1];
}

async function restore(project: Project, log: RunLog | undefined, name: string, options: UpOptions) {
  const disks = project.provider.snapshots;
  const lost = disks ? "on their disks" : "in the cluster and its volumes";
  const question = `Take ${listed(namesOf(project.selected))} back to the snapshot ${name}, and lose all that has changed ${lost} since?`;
  const { verify, frozen } = options;
  const raising = { command: "snapshot restore", log, heals: true, question, options: { verify, frozen } };
  const outcome = await (disks
    ? restoreDisks(project, disks, name, raising)
    : raise(project, { ...raising, restore: name }));
  return outcome.ok ? { ...outcome, snapshots: [{ name }], summary: `Restored ${name}. ${outcome.summary}` } : outcome;
}

export function snapshot(options: UpOptions & SnapshotRequest): Promise<SnapshotOutcome> {
  const command = { name: `snapshot ${options.action}`, logged: options.action !== "list" };
  return runCommand(command, options, async (project, log): Promise<SnapshotOutcome> => {
    if (project.selected.length < project.spec.hosts.length)
      throw new KubebedError("input", {
        code: "usage",
        what: "A snapshot is of the whole cluster.",
        cause: "--limit leaves out some of its hosts.",
        next: "Leave --limit out.",
      });
    const { action, name = "" } = options as SnapshotRequest & { name?: string };
    if ((action === "list") !== (name === ""))
      throw new KubebedError("input", {
        code: "usage",
        what: `Cannot ${action} ${name ? "snapshots" : "a snapshot"}.`,
        cause: name ? "list takes no name." : "its name is missing.",
        next: "kubebed snapshot --help",
      });
    if (action === "list") return list(project);
    checkName(name);
    if (action === "delete") return remove(project, name);
    if (action === "restore") return restore(project, log, name, options);
    return project.provider.snapshots ? saveDisks(project, log, name) : save(project, name);
  });
}
