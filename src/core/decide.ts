// The small vocabulary that steps are written in.
import type { Problem } from "./problem.js";
import { type Script, sh, type Word } from "./script.js";
import type { Result } from "./shell.js";
import type { Decision, Probe, Step } from "./step.js";

export const ok: Decision = { kind: "ok" };

export function blocked(reason: Problem): Decision {
  return { kind: "blocked", reason };
}

/** Infers the type of `decide`'s argument from the probes. */
export function step<Found>(definition: Step<Found>): Step {
  return definition;
}

/** A step that only judges facts. */
export function check(id: string, problem: Problem | undefined): Step {
  if (!problem) return { id, probes: {}, decide: () => ok };
  const decision: Decision = problem.severity === "warning" ? { kind: "ok", warning: problem } : blocked(problem);
  return { id, probes: {}, decide: () => decision };
}

export function probe<T>(script: Script, parse: (result: Result) => T): Probe<T> {
  return { script, parse };
}

export function succeeds(script: Script): Probe<boolean> {
  return probe(script, ({ code }) => code === 0);
}

/** The script's output, trimmed. */
export function output(script: Script): Probe<string> {
  return probe(script, ({ stdout }) => stdout.trim());
}

/** The lines of the script's output that are not empty. */
export function outputLines(script: Script): Probe<string[]> {
  return probe(script, ({ stdout }) => stdout.split("\n").filter((line) => line.trim() !== ""));
}

/** See `Probe.light`. */
export function light<T>(asked: Probe<T>): Probe<T> {
  return { ...asked, light: true };
}

/** Asks another host. */
export function on<T>(host: { name: string }, asked: Probe<T>): Probe<T> {
  return { ...asked, host: host.name };
}

const failMark = "kubebed-problem";

/** Ends a change's script with an explained failure. A field may be a script word, such as sh`"got $digest"`. */
export function fail({ code, what, cause, next }: Record<"code" | "what" | "cause" | "next", Word>): Script {
  return sh`{ printf '\n%s\t%s\t%s\t%s\t%s\n' ${[failMark, code, what, cause, next]}; exit 1; }`;
}

/** The problem that a script reported through `fail`. */
export function reportedFailure(text: string): Problem | undefined {
  const found = new RegExp(`^${failMark}\t([^\t]*)\t([^\t]*)\t([^\t]*)\t(.*)$`, "m").exec(text);
  if (!found) return undefined;
  const [, code = "", what = "", cause = "", next = ""] = found;
  return { code, what, cause, next };
}
