import type { Outcome } from "../core/events.js";
import { KubebedError } from "../core/problem.js";
import type { Machines } from "../core/provider.js";
import { withCluster } from "./cluster-run.js";
import { runCommand } from "./command.js";
import type { Options } from "./options.js";
import type { Project } from "./project.js";
import { loadUserRoles, type UserRoles } from "./user-roles.js";
import { listed, namesOf, planned } from "./words.js";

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

const playbook = (): Promise<typeof import("./converge.js")> => import("./converge.js");

function requireLock(project: Project): void {
  if (Object.keys(project.locked?.lock.hosts ?? {}).length > 0) return;
  throw new KubebedError("input", {
    code: "no-lock-file",
    what: "--frozen needs a lock file.",
    cause: `${project.inventory.directory} has no kubebed.lock that records this cluster's hosts.`,
    next: "kubebed up --lock",
  });
}

export function up(options: UpOptions): Promise<Outcome> {
  return runCommand({ name: "up", logged: true }, options, async (project, log) => {
    const { fresh, frozen } = options;
    const selected = namesOf(project.selected);
    if (frozen) requireLock(project);
    const roles = await rolesOf(project);
    if (fresh)
      await options.confirm?.(
        `Erase whatever cluster is on ${listed(selected)}, with all its data, and build a new one?`,
      );
    const machines = await project.provider.up(selected);
    const setup = { command: "up", machines, erase: fresh ? selected : [], log, meanwhile: playbook };
    return withCluster(project, setup, async (run) =>
      (await playbook()).bringUp(project, run, options, roles, machines),
    );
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
      (await withCluster(project, { ...setup, meanwhile: playbook }, async (run) =>
        (await playbook()).foresee(project, run, options, roles),
      ));
    const command = options.fresh ? "kubebed up --fresh" : "kubebed up";
    const outcome = planned(found, command, options);
    return options.check && outcome.next?.startsWith(command)
      ? { ...outcome, ok: false, failure: "findings" }
      : outcome;
  });
}
