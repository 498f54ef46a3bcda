import { verifyPlaybook } from "../../roles/playbooks/verify.js";
import type { Outcome } from "../core/events.js";
import { withCluster } from "../run/cluster-run.js";
import { runCommand } from "../run/command.js";
import { requireNodes } from "../run/faults.js";
import type { Options } from "../run/options.js";
import { seenIn } from "../run/seen.js";

/** Runs the whole proof, and repairs nothing. */
export function verify(options: Options): Promise<Outcome> {
  return runCommand({ name: "verify", logged: true }, options, (project, log) =>
    withCluster(project, { command: "verify", log }, async (run) => {
      const { cluster } = run;
      requireNodes(cluster, "verify");
      const outcome = await run.execute(verifyPlaybook(cluster));
      if (outcome.ok) return { ...outcome, ...(await seenIn(run, outcome)) };
      return outcome.failure === "blocked" ? { ...outcome, failure: "failed" } : outcome;
    }),
  );
}
