import type { Cluster, Host } from "../../src/core/host.js";
import type { Lanes, Ref, Step } from "../../src/core/step.js";
import { addonProof, lastWorkloads } from "../addons/index.js";
import { type ProofChoices, proof, provenHosts } from "../proof/proof.js";
import { steady } from "../proof/steady.js";

export const lanesOf = (hosts: Host[], stepsOf: (host: Host) => Step[]): Lanes =>
  new Map(hosts.map((host) => [host.name, stepsOf(host)]));

/** The steps, each of which now also waits for `refs`. */
export const behind = (refs: Ref[], steps: Step[]): Step[] =>
  steps.map((step) => ({ ...step, behind: [...(step.behind ?? []), ...refs] }));

/** Lanes in which each host starts when the one before it has ended. */
export function oneAtATime(hosts: Host[], stepsOf: (host: Host) => Step[]): Lanes {
  const lanes = new Map<string, Step[]>();
  let previous: Ref[] = [];
  for (const host of hosts) {
    const steps = stepsOf(host);
    lanes.set(host.name, [...behind(previous, steps.slice(0, 1)), ...steps.slice(1)]);
    previous = steps.slice(-1).map(({ id }) => ({ id, host: host.name }));
  }
  return lanes;
}

/** Leaves out the steps of hosts outside `--limit`, and the references to them. */
export function withinLimit(lanes: Lanes, { selected }: Cluster): Lanes {
  const kept = new Map(
    [...lanes].map(([host, steps]) => [host, steps.filter((step) => step.beyondLimit || selected.includes(host))]),
  );
  const dropped = ({ id, host }: Ref, own: string): boolean =>
    !selected.includes(host ?? own) && !kept.get(host ?? own)?.some((step) => step.id === id);
  const trimmed = (host: string, steps: Step[]): Step[] =>
    steps.map((step) => ({
      ...step,
      after: step.after?.filter((ref) => !dropped(ref, host)),
      behind: step.behind?.filter((ref) => !dropped(ref, host)),
    }));
  return new Map(
    [...kept].filter(([, steps]) => steps.length > 0).map(([host, steps]) => [host, trimmed(host, steps)]),
  );
}

const refsOf = (lanes: Lanes): Ref[] => [...lanes].flatMap(([host, steps]) => steps.map(({ id }) => ({ id, host })));

/** The cluster's proof, then that of its add-ons. */
export function wholeProof(cluster: Cluster, earlier: Ref[], choices: ProofChoices): Lanes {
  const own = proof(cluster, earlier, choices);
  // A command that installs no add-ons cannot count on them.
  const withAddons = choices.forced || cluster.workloads;
  return lanesOf(provenHosts(cluster), (host) => [
    ...(own.get(host.name) ?? []),
    ...(withAddons ? addonProof(host, cluster) : []),
  ]);
}

/** The user's manifests and charts come last, so that a fault of theirs leaves a working cluster. */
function withWorkloads(lanes: Lanes, cluster: Cluster): Lanes {
  const steps = lastWorkloads(cluster);
  const last = [...behind(refsOf(lanes), steps.slice(0, 1)), ...steps.slice(1)];
  return new Map([...lanes].map(([host, own]) => [host, host === cluster.lead.name ? [...own, ...last] : own]));
}

export function withProof(lanes: Lanes, cluster: Cluster, choices: ProofChoices = {}): Lanes {
  const proving = wholeProof(cluster, refsOf(lanes), choices);
  return withWorkloads(
    new Map([...lanes].map(([host, steps]) => [host, [...steps, ...(proving.get(host) ?? [])]])),
    cluster,
  );
}

/** For a run with no proof: the services at least must stay up. */
export function withSteadyServices(lanes: Lanes, cluster: Cluster): Lanes {
  const all = new Map(lanes);
  for (const host of provenHosts(cluster)) {
    const steps = all.get(host.name) ?? [];
    all.set(host.name, [...steps, steady(host, cluster, steps, { servicesOnly: true })]);
  }
  return withWorkloads(all, cluster);
}
