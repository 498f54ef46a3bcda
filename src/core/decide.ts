// The small vocabulary that steps are written in.

import type { Problem } from "./problem.js";
import { type Script, sh, type Word } from "./script.js";
import type { Result } from "./shell.js";
import type { Change, Decision, Inquiry, Probe, Probes, Step, Wait, Watch } from "./step.js";

export const ok: Decision = { kind: "ok" };

export function blocked(reason: Problem, inquiry?: Inquiry): Decision {
  return { kind: "blocked", reason, ...(inquiry && { inquiry }) };
}

/** Nothing to do, but the user should know. */
export function warned(warning: Problem): Decision {
  return { kind: "ok", warning };
}

/** `ok` with no problem; otherwise its severity decides. */
export function judged(problem: Problem | undefined): Decision {
  if (!problem) return ok;
  return problem.severity === "warning" ? warned(problem) : blocked(problem);
}

export function change(
  summary: string,
  script: Script,
  more: Omit<Change, "kind" | "summary" | "script"> = {},
): Change {
  return { kind: "change", summary, script, ...more };
}

/** `summary` completes "wait for". */
export function wait(summary: string, timeoutSeconds: number, otherwise: Problem, watch?: Watch): Wait {
  return { kind: "wait", summary, timeoutSeconds, otherwise, watch };
}

/** Lets a change stand, amends it, or blocks it. */
export type Review = (change: Change) => Decision;

/** A probe that has a say in the change of any step that asks it. */
export interface Reviewing<T> extends Probe<T> {
  review?: Probe<Review | undefined>;
}

/** The same step with more probes, whose answers `amend` gets with its decision. Its own `decide` never sees them. */
export function amended<More>(
  inner: Step,
  probes: Probes<More>,
  amend: (decision: Decision, found: More) => Decision,
): Step {
  const outer: Step<Record<string, unknown>> = {
    ...inner,
    probes: { ...inner.probes, ...probes },
    decide(found) {
      const own = Object.fromEntries(Object.keys(inner.probes).map((name) => [name, found[name]]));
      return amend(inner.decide(own), found as More);
    },
  };
  return outer;
}

/** Infers the type of `decide`'s argument from the probes, and has them review its change. */
export function step<Found>(definition: Step<Found>): Step {
  const reviews = Object.entries<Reviewing<unknown>>(definition.probes).flatMap(([name, { review, host }]) =>
    review && !host ? [[`review of ${name}`, review] as const] : [],
  );
  if (reviews.length === 0) return definition;
  return amended<Record<string, Review | undefined>>(definition, Object.fromEntries(reviews), (first, found) =>
    reviews.reduce(
      (decision, [name]) => (decision.kind === "change" && !decision.on && found[name]?.(decision)) || decision,
      first,
    ),
  );
}

/** A step that only judges facts. */
export function check(id: string, problem: Problem | undefined): Step {
  return { id, probes: {}, decide: () => judged(problem) };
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

/** The same question, with its answer worked on further. */
export function parsed<T, U>(asked: Probe<T>, read: (answer: T) => U): Probe<U> {
  return { ...asked, parse: (result) => read(asked.parse(result)) };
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

interface Patience {
  seconds: number;
  /** It tries again only while the output holds this text. */
  onlyWhile?: string;
  /** Runs when it gives up, with the last output in `$said`. By default the change fails with that output. */
  otherwise?: Script;
}

/** Runs one command until it succeeds. */
export function retry(command: Script, { seconds, onlyWhile, otherwise }: Patience): Script {
  return sh`deadline=$((SECONDS + ${seconds}))
until said=$({ ${command}; } 2>&1); do
  [[ $SECONDS -lt $deadline${onlyWhile ? sh` && $said == *${onlyWhile}*` : []} ]] || ${otherwise ?? sh`{ echo "error: $said"; exit 1; }`}
  sleep 0.5
done`;
}

/** The problem that a script reported through `fail`. */
export function reportedFailure(text: string): Problem | undefined {
  const found = new RegExp(`^${failMark}\t([^\t]*)\t([^\t]*)\t([^\t]*)\t(.*)$`, "m").exec(text);
  if (!found) return undefined;
  const [, code = "", what = "", cause = "", next = ""] = found;
  return { code, what, cause, next };
}
