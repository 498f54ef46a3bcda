import { unlessInterrupted } from "../core/interrupt.js";
import { diagnose } from "../doctor/index.js";
import { Reader } from "../engine/reader.js";
import { runCommand } from "../run/command.js";
import { isToBeErased } from "../run/erase-order.js";
import { condemned, faultProblem, finishErase, firstDo, killedIn, readStanding, unfinished } from "../run/faults.js";
import { clusterHealth } from "../run/health.js";
import type { Options } from "../run/options.js";
import { withSession } from "../run/session.js";

export type DoctorOutcome = Awaited<ReturnType<typeof diagnose>>;

export function doctor(options: Options): Promise<DoctorOutcome> {
  return runCommand({ name: "doctor", loose: true }, options, async (project) => {
    const machines = await project.provider.find();
    return withSession(project, machines, project.selected, {}, async (session): Promise<DoctorOutcome> => {
      const { connections } = session;
      const reader = new Reader(new Map(connections.map(({ spec, shell }) => [spec.name, shell])));
      const standing = readStanding(reader, connections).catch(() => undefined);
      const erasing = Promise.all(connections.map(({ spec }) => isToBeErased(reader, spec.name).catch(() => false)));
      let outcome = await unlessInterrupted(project, diagnose(connections, clusterHealth(project, connections)));
      const faults = [...killedIn(machines), ...((await standing)?.faults ?? [])];
      const [condemns, restoring] = [await erasing, (await standing)?.restoring];
      const toErase = connections.filter((_, i) => condemns[i]).map(({ spec }) => spec.name);
      if (toErase.length > 0) project.warn(condemned(toErase));
      if (restoring) project.warn(unfinished(restoring));
      faults.map(faultProblem).forEach(project.warn);
      const next = faults.length > 0 ? "kubebed heal" : toErase.length > 0 && finishErase;
      if (next) outcome = { ...outcome, problems: firstDo(next, outcome.problems), next };
      if (session.problems.length === 0) return outcome;
      const summary = `Examined ${session.connections.length} of ${project.selected.length} hosts.`;
      const problems = [...outcome.problems, ...session.problems];
      return { ...outcome, ok: false, failure: "unreachable", problems, summary, next: undefined };
    });
  }) as Promise<DoctorOutcome>;
}
