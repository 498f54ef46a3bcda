import { upPlaybook } from "../../roles/playbook.js";
import type { Outcome } from "../core/events.js";
import type { Cluster } from "../core/host.js";
import { KubebedError } from "../core/problem.js";
import type { Machines } from "../core/provider.js";
import { type ClusterRun, withCluster } from "./cluster-run.js";
import { runCommand } from "./command.js";
import { lockDrift, recordLock, requireLock } from "./lock-file.js";
import type { Options } from "./options.js";
import { writeKubeconfig, writeSshConfig } from "./outputs.js";
import type { Project } from "./project.js";
import { loadUserRoles, type UserRoles } from "./user-roles.js";
import { counted, listed, namesOf, planned, useIt } from "./words.js";

export interface UpOptions extends Options {
  /** First erase whatever cluster is on the hosts. */
  fresh?: boolean;
  /** False stops once the nodes are Ready. */
  verify?: boolean;
  /** Fail when anything differs from kubebed.lock. */
  frozen?: boolean;
  /** Write kubebed.lock. */
  lock?: boolean;
}

export const rolesOf = (project: Project): Promise<UserRoles> =>
  loadUserRoles(project.selected, (host) => host.extraRoles);

export function converge(run: ClusterRun, roles: UserRoles, verify = true): Promise<Outcome> {
  return run.execute(upPlaybook(run.cluster, { verify, eraseOrder: run.survey.eraseOrder, ...roles }));
}

/** Gives what it reported, so that a second look, after the changes, can leave that out. */
async function checkLock(project: Project, run: ClusterRun, options: UpOptions, told?: string[]): Promise<string[]> {
  const drift = options.lock
    ? []
    : (await lockDrift(project, run)).filter(({ what, cause }) => !told?.includes(what + cause));
  if (options.frozen && drift.length > 0)
    throw new KubebedError(
      told ? "failed" : "blocked",
      drift.map((problem) => ({ ...problem, severity: "error" })),
    );
  drift.forEach(project.warn);
  return drift.map(({ what, cause }) => what + cause);
}

function summary(cluster: Cluster, outcome: Outcome, verify: boolean): string {
  const drivers = [...new Set(cluster.hosts.map(({ cgroupDriver }) => cgroupDriver))].join(" and ");
  const nodes = `${counted(cluster.selected.length, "node")} on Kubernetes ${cluster.versions.kubernetes}, cgroup driver ${drivers}`;
  if (outcome.changed === 0) return `Nothing to change: ${nodes}.`;
  const proven = Object.values(outcome.hosts).some(({ steps }) =>
    steps.some(({ id, status }) => id === "proof.traffic" && status === "changed"),
  );
  if (proven) return `The cluster works: ${nodes}.`;
  return verify || cluster.cni.kind === "none"
    ? `The cluster is up, with no pod network to prove: ${nodes}.`
    : `The nodes are Ready, but not proven: ${nodes}.`;
}

export function up(options: UpOptions): Promise<Outcome> {
  return runCommand({ name: "up", logged: true }, options, async (project, log) => {
    const { fresh, verify = true, frozen } = options;
    const selected = namesOf(project.selected);
    if (frozen) requireLock(project);
    const roles = await rolesOf(project);
    if (fresh)
      await options.confirm?.(
        `Erase whatever cluster is on ${listed(selected)}, with all its data, and build a new one?`,
      );
    const machines = await project.provider.up(selected);
    return withCluster(project, { command: "up", machines, erase: fresh ? selected : [], log }, async (run) => {
      const told = await checkLock(project, run, options);
      const [outcome, sshConfig] = await Promise.all([
        converge(run, roles, verify),
        writeSshConfig(project, machines, run.connections),
      ]);
      if (!outcome.ok) return { ...outcome, outputs: { sshConfig } };
      const changed = outcome.changed > 0;
      const kubeconfig = await writeKubeconfig(project, run, changed);
      // Only now does a bare host show which runtime its distribution gave it.
      if (changed) await checkLock(project, run, options, told);
      const incomplete = project.locked && !frozen && (changed || Object.keys(project.locked.lock.hosts).length === 0);
      const lock = options.lock || incomplete ? await recordLock(project, run, options.lock ?? false) : undefined;
      return {
        ...outcome,
        outputs: { kubeconfig, sshConfig, lock },
        summary: summary(run.cluster, outcome, verify),
        next: useIt(kubeconfig),
      };
    });
  });
}

/** A machine that does not run cannot be probed, so its plan is one step. */
function machinesPlan(project: Project, { machines }: Machines): Outcome | undefined {
  const down = machines.filter(
    ({ name, state }) => state !== "running" && project.selected.some((host) => host.name === name),
  );
  if (down.length === 0) return undefined;
  const hosts = down.map(({ name, state }) => {
    const report = {
      id: "machine",
      status: "pending",
      ms: 0,
      summary: `${state === "absent" ? "create" : "start"} the machine, and make it a node`,
    } as const;
    return [name, { steps: [report] }];
  });
  return { ok: true, changed: down.length, hosts: Object.fromEntries(hosts), problems: [] };
}

export function plan(options: UpOptions & { check?: boolean }): Promise<Outcome> {
  return runCommand({ name: "plan" }, options, async (project) => {
    if (options.frozen) requireLock(project);
    const roles = await rolesOf(project);
    const machines = await project.provider.find();
    const setup = { command: "plan", machines, dryRun: true, erase: options.fresh ? namesOf(project.selected) : [] };
    const found =
      machinesPlan(project, machines) ??
      (await withCluster(project, setup, async (run) => {
        await checkLock(project, run, options);
        return converge(run, roles);
      }));
    const command = options.fresh ? "kubebed up --fresh" : "kubebed up";
    const outcome = planned(found, command, options);
    return options.check && outcome.next?.startsWith(command)
      ? { ...outcome, ok: false, failure: "findings" }
      : outcome;
  });
}
