import { blocked } from "../core/decide.js";
import type { Emit } from "../core/events.js";
import { KubebedError } from "../core/problem.js";
import type { Decision, Supply } from "../core/step.js";
import type { Node } from "./graph.js";
import type { Reader, Since } from "./reader.js";

export interface Context {
  reader: Reader;
  emit: Emit;
  signal?: AbortSignal;
  /** Replaces the time limit of every change and wait. */
  timeoutSeconds?: number;
  /** How many changes may run at one time. */
  forks?: number;
  /** Opens a file on the workstation, for an `upload` input. */
  open(path: string): AsyncIterable<Uint8Array>;
  supply?(wanted: Supply): Promise<AsyncIterable<Uint8Array> | undefined>;
}

/** Probes a step and lets it decide. A `decide` that throws an explained error is blocked. */
export async function decide({ host, step }: Node, { reader }: Context, since?: Since): Promise<Decision> {
  const found = await reader.read(host, step.probes, since);
  try {
    const decision = step.decide(found);
    return decision.kind === "blocked"
      ? blocked(await reader.inquire(host, decision.inquiry, decision.reason))
      : decision;
  } catch (error) {
    if (error instanceof KubebedError && error.problems[0]) return blocked(error.problems[0]);
    throw error;
  }
}
