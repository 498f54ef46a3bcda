import type { Probe, Step } from "../core/step.js";
import type { Node } from "./graph.js";
import type { Plan } from "./plan.js";

/** A change among the steps that the plan left open wastes the answers of those behind it, so not many. */
const reach = 6;

/** The light probes of the next steps in the lane, as far as the first that is planned to change. */
export function probesAhead({ lanes, steps }: Plan, { host, step }: Node): Probe<unknown>[] {
  if (step.overlap) return [];
  const lane = lanes.get(host) ?? [];
  const planned = new Map(steps.filter(({ node }) => node.host === host).map((one) => [one.node.step, one.decision]));
  const next: Step[] = [];
  let open = 0;
  for (const one of lane.slice(lane.indexOf(step) + 1)) {
    next.push(one);
    const kind = planned.get(one)?.kind;
    if (kind === "change" || (kind !== "ok" && ++open === reach)) break;
  }
  return next
    .flatMap((one) => Object.values<Probe<unknown>>(one.probes))
    .filter((probe) => probe.light && (probe.host ?? host) === host);
}
