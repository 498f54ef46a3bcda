import type { Probe } from "../core/step.js";
import type { Node } from "./graph.js";
import type { Plan } from "./plan.js";

/** A change among them wastes the answers of those behind it, so not many. */
const reach = 6;

/** The light probes of the next few steps in the lane, as far as the first that is planned to change. */
export function probesAhead({ lanes, steps }: Plan, { host, step }: Node): Probe<unknown>[] {
  if (step.overlap) return [];
  const lane = lanes.get(host) ?? [];
  const next = lane.slice(lane.indexOf(step) + 1).slice(0, reach);
  const changes = next.findIndex((one) =>
    steps.some(({ node, decision }) => node.step === one && node.host === host && decision?.kind === "change"),
  );
  return next
    .slice(0, changes + 1 || reach)
    .flatMap((one) => Object.values<Probe<unknown>>(one.probes))
    .filter((probe) => probe.light && (probe.host ?? host) === host);
}
