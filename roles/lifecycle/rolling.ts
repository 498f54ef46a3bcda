import type { Host, Ref, Step } from "kubebed";

/** Lanes in which each host starts when the one before it has ended. */
export function oneAtATime(hosts: Host[], stepsOf: (host: Host) => Step[]): Map<string, Step[]> {
  const lanes = new Map<string, Step[]>();
  let previous: Ref[] = [];
  for (const host of hosts) {
    const steps = stepsOf(host);
    lanes.set(
      host.name,
      steps.map((step, i) => (i === 0 ? { ...step, behind: [...(step.behind ?? []), ...previous] } : step)),
    );
    previous = steps.slice(-1).map(({ id }) => ({ id, host: host.name }));
  }
  return lanes;
}
