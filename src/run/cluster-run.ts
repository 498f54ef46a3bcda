// What every command that runs a playbook shares: connect, lock, survey, then plan or apply.
import { randomBytes } from "node:crypto";
import { createReadStream } from "node:fs";
import { readFile } from "node:fs/promises";
import { isAbsolute } from "node:path";
import { buildCluster, type Purpose } from "../cluster/topology.js";
import type { Outcome } from "../core/events.js";
import type { Cluster } from "../core/host.js";
import { familyOf } from "../core/net.js";
import { KubebedError } from "../core/problem.js";
import type { Machines } from "../core/provider.js";
import type { ClusterSpec, HostSpec } from "../core/spec.js";
import type { Lanes } from "../core/step.js";
import type { Supplies } from "../core/supplies.js";
import { applyPlan } from "../engine/apply.js";
import type { Context } from "../engine/context.js";
import { makePlan, showPlan } from "../engine/plan.js";
import { Reader } from "../engine/reader.js";
import { clearWay, type Stance, unhindered } from "./clear-way.js";
import { faultProblem, firstDo, killedIn, readStanding } from "./faults.js";
import { nameUnreadByRoles, recordingNewCluster } from "./heed.js";
import { awaitMachines } from "./job.js";
import { holderName, takeTurn } from "./lease.js";
import type { RunLog } from "./log.js";
import type { Project } from "./project.js";
import { type Connection, withSession } from "./session.js";
import { supplyFor } from "./supplier.js";
import { type Survey, survey } from "./survey.js";

export interface RunSetup extends Purpose, Stance {
  /** By default, those that the provider finds. */
  machines?: Machines;
  supplies?: Supplies;
  /** Hosts that need not answer; by default those outside `--limit`. */
  optional?(host: HostSpec): boolean;
  /** Where to save the hosts' logs after a failure. */
  log?: RunLog;
  /** Work for the time that the hosts take to answer their first request. */
  meanwhile?(): Promise<unknown>;
}

export interface ClusterRun {
  cluster: Cluster;
  survey: Survey;
  connections: Connection[];
  reader: Reader;
  /** Applies the lanes, or shows their plan in a dry run. */
  execute(lanes: Lanes): Promise<Outcome>;
  /** Surveys the hosts again, for a second playbook. */
  again(): Promise<ClusterRun>;
}

function withProvided(spec: ClusterSpec, { sources, versions }: Machines): ClusterSpec {
  return { ...spec, sources: { ...spec.sources, ...sources }, versions: { ...spec.versions, ...versions } };
}

/** Two playbooks of one command, as one outcome. */
export function combined(first: Outcome, second: Outcome): Outcome {
  const hosts = { ...first.hosts };
  for (const [name, { steps }] of Object.entries(second.hosts))
    hosts[name] = { steps: [...(first.hosts[name]?.steps ?? []), ...steps] };
  const failure = first.failure ?? (second.failure === "blocked" && first.changed > 0 ? "failed" : second.failure);
  return {
    ...first,
    ...second,
    ok: !failure,
    failure,
    hosts,
    changed: first.changed + second.changed,
    problems: [...first.problems, ...second.problems],
  };
}

export async function withCluster(
  project: Project,
  setup: RunSetup,
  use: (run: ClusterRun) => Promise<Outcome>,
): Promise<Outcome> {
  const { spec, options, emit, signal } = project;
  if (!setup.dryRun && !setup.machines) await awaitMachines(project);
  const machines = setup.machines ?? (await project.provider.find());
  const selected = project.selected.map(({ name }) => name);
  const optional = setup.optional ?? ((host: HostSpec) => !selected.includes(host.name));
  const runId = randomBytes(4).toString("hex");
  const cniManifest =
    spec.cni.kind === "manifest" && isAbsolute(spec.cni.source) ? await readFile(spec.cni.source, "utf8") : undefined;
  const checksums = project.locked?.lock.checksums ?? {};
  const details = { ...setup.supplies, machines: project.provider.traits, selected, runId, cniManifest, checksums };

  return withSession(project, machines, spec.hosts, { optional }, async ({ connections, problems }) => {
    const headless = connections.length === 0 || (!setup.lenient && !connections.some((one) => one.spec.controlPlane));
    const fatal = problems.filter(({ host }) =>
      spec.hosts.some((one) => one.name === host && (!optional(one) || (headless && one.controlPlane))),
    );
    const killed = setup.amidFaults ? [] : killedIn(machines).map(faultProblem);
    const isHindered =
      !unhindered.includes(setup.command) && killed.some((one) => fatal.some(({ host }) => host === one.host));
    if (isHindered) throw new KubebedError("blocked", killed);
    killed.forEach(project.warn);
    if (fatal.length > 0) throw new KubebedError("unreachable", fatal);
    for (const problem of problems) project.warn({ ...problem, what: `${problem.what} The run goes on without it.` });

    const hasUserRoles = setup.command === "role" || spec.hosts.some(({ extraRoles }) => extraRoles.length > 0);
    const reader = new Reader(new Map(connections.map((one) => [one.spec.name, one.shell])), { stderr: hasUserRoles });
    const context: Context = {
      reader,
      emit,
      signal,
      timeoutSeconds: options.timeout,
      forks: options.forks,
      open: createReadStream,
      supply: supplyFor(project, machines),
    };
    const look = (erase: string[]): Promise<Survey> =>
      survey(reader, connections, erase, selected, spec.podCidrs.map(familyOf));
    const runOf = (surveyed: Survey): ClusterRun => ({
      cluster: buildCluster(withProvided(spec, machines), surveyed.hosts, details, setup),
      survey: surveyed,
      connections,
      reader,
      async execute(lanes) {
        const unbuilt = surveyed.hosts.filter(({ facts }) => !facts.marker).map((host) => host.spec.name);
        const plan = await makePlan(lanes, context, new Set(unbuilt));
        return setup.dryRun ? showPlan(plan, context) : applyPlan(plan, context);
      },
      again: async () => runOf(await look([])),
    });

    // The lock and the survey share a round trip.
    const lookAround = () => Promise.all([look(setup.erase ?? []), readStanding(reader, connections)]);
    const [first, seen] = await Promise.all([
      setup.dryRun || takeTurn(project, connections, reader, holderName(setup.command, runId)),
      lookAround(),
      new Promise(setImmediate).then(setup.meanwhile),
    ]);
    const [surveyed, standing] = first ? seen : await lookAround();
    const cleared = await clearWay(project, setup, { connections, reader }, surveyed, standing);
    const run = runOf(cleared ? await look(setup.erase ?? []) : surveyed);
    const own = await (setup.command === "up" ? recordingNewCluster(project, run, use) : use(run));
    const outcome = cleared ? combined(cleared, own) : own;
    if (setup.command === "verify" && standing.faults.length > 0)
      outcome.problems = firstDo("kubebed heal", outcome.problems);
    nameUnreadByRoles(project, setup.command);
    if (outcome.failure !== "failed" || !setup.log) return outcome;
    const logs = setup.log.path.replace(/\.log$/, "");
    await (await import("./collect-logs.js")).collectLogs(project, connections, logs);
    return { ...outcome, outputs: { ...outcome.outputs, logs } };
  });
}
