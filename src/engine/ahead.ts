import type { Probe } from "../core/step.js";
import type { Node } from "./graph.js";
import type { Plan } from "./plan.js";

/** A change among them wastes the answers of those behind it, so not many. */
const reach = 6;

/** For each step, the light probes of the next few in its lane, as far as the first that is planned to change. */
export function probesAhead({ lanes, steps }: Plan): Map<Node, Probe<unknown>[]> {
  const ahead = new Map<Node, Probe<unknown>[]>();
  for (const [host, lane] of lanes) {
    const own = new Map(steps.filter(({ node }) => node.host === host).map((one) => [one.node.step, one]));
    for (const [i, step] of lane.entries()) {
      const planned = own.get(step);
      if (!planned || step.overlap) continue;
      const next = lane.slice(i + 1, i + 1 + reach);
      const changes = next.findIndex((one) => own.get(one)?.decision?.kind === "change");
      const probes = next.slice(0, changes + 1 || reach).flatMap((one) => Object.values<Probe<unknown>>(one.probes));
      ahead.set(
        planned.node,
        probes.filter((probe) => probe.light && (probe.host ?? host) === host),
      );
    }
  }
  return ahead;
}
