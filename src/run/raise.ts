// Brings the machines and the cluster up, and proves it: all of `up`, and the end of `heal` and of a restore.
import { rm } from "node:fs/promises";
import { without } from "../core/data.js";
import type { Outcome } from "../core/events.js";
import type { Install } from "../core/provider.js";
import { listed, namesOf } from "../core/words.js";
import { requireClaim } from "./claim.js";
import { type ClusterRun, type RunSetup, withCluster } from "./cluster-run.js";
import { killedIn, killHint, mayBeKilled, noteHealing, refuseFaults } from "./faults.js";
import { awaitMachines } from "./job.js";
import type { RunLog } from "./log.js";
import type { UpOptions } from "./options.js";
import type { Project } from "./project.js";
import { suppliesOf } from "./supplies.js";
import { rolesOf } from "./user-roles.js";

const playbook = (): Promise<typeof import("./converge.js")> => import("./converge.js");

interface Raising extends Pick<RunSetup, "command" | "heals" | "restore"> {
  log?: RunLog;
  options?: UpOptions;
  /** Asked once the user's files are known to be sound, before anything changes. */
  question?: string;
  /** May refuse what the hosts hold. */
  accept?(run: ClusterRun): void;
}

export async function raise(project: Project, raising: Raising): Promise<Outcome> {
  const { options = {}, question, accept, ...given } = raising;
  const selected = namesOf(project.selected);
  const [roles, supplies] = await Promise.all([rolesOf(project), suppliesOf(project)]);
  if (question) await project.options.confirm?.(question);
  await awaitMachines(project);
  const hinted = mayBeKilled(project);
  const killed = hinted ? killedIn(await project.provider.find()) : [];
  const booted = killed.filter(({ host }) => selected.includes(host));
  (given.heals || options.fresh ? noteHealing : refuseFaults)(project, booted);
  const install: Install = async (...where) => (await import("./install.js")).install(project, ...where);
  // Machines that take a while leave time to load the roles.
  const early = setTimeout(playbook, 150);
  const machines = await project.provider.up(selected, install).finally(() => clearTimeout(early));
  if (hinted && booted.length === killed.length) await rm(killHint(project), { force: true });
  const erase = options.fresh ? selected : [];
  const setup = { ...given, machines, supplies, erase, finishesRestore: true, meanwhile: playbook };
  return withCluster(project, setup, async (run) => {
    accept?.(run);
    await (await requireClaim(project, run)).take();
    const left = without(namesOf(run.cluster.hosts.filter((host) => host.erasing)), erase);
    if (left.length > 0)
      project.emit({ type: "note", text: `An erase of ${listed(left)} was cut off. It is finished first.` });
    return (await playbook()).bringUp(project, run, options, roles, machines);
  });
}
