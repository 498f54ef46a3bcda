import { rm } from "node:fs/promises";
import { join } from "node:path";
import { eraseAndLeave } from "../../roles/lifecycle/erase.js";
import type { Outcome } from "../core/events.js";
import { withCluster } from "./cluster-run.js";
import { runCommand } from "./command.js";
import type { Options } from "./options.js";
import { listed, namesOf, planned } from "./words.js";

export function reset(options: Options & { dryRun?: boolean }): Promise<Outcome> {
  const { dryRun } = options;
  return runCommand({ name: "reset", logged: !dryRun }, options, async (project, log) => {
    const erase = namesOf(project.selected);
    if (!dryRun) await options.confirm?.(`Erase the cluster on ${listed(erase)}, with all its data?`);
    const setup = { command: "reset", machines: await project.provider.find(), dryRun, erase, lenient: true, log };
    return withCluster(project, setup, async ({ cluster, survey, execute }) => {
      const hosts = cluster.hosts.filter(({ erasing }) => erasing);
      const outcome = await execute(
        new Map(hosts.map((host) => [host.name, eraseAndLeave(host, cluster, survey.eraseOrder)])),
      );
      if (dryRun) return planned(outcome, "kubebed reset", options);
      if (!outcome.ok) return outcome;
      if (cluster.lead.erasing && cluster.lead.controlPlane)
        await rm(join(project.stateDir, "kubeconfig"), { force: true });
      return {
        ...outcome,
        summary: `No cluster is left on ${listed(erase)}. Packages, binaries and images stay.`,
        next: "kubebed up",
      };
    });
  });
}
