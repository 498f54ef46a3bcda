// A mistake in the user's code is bad input with their file and line, not a crash of kubebed.
import { quote } from "shlex";
import { isMap } from "../core/data.js";
import type { Role } from "../core/host.js";
import { didYouMean } from "../core/nearest.js";
import { KubebedError } from "../core/problem.js";
import { described } from "../core/script.js";
import { Secrets } from "../core/secrets.js";
import type { Change, Decision, Probe, Step } from "../core/step.js";
import { listed } from "../core/words.js";
import * as api from "../role-api.js";
import { calls } from "../steps/public/call.js";
import * as shapes from "../steps/public/shapes.js";
import { step as publicStep } from "../steps/public/words.js";
import { privately } from "../steps/write.js";
import { type Dress, type StandIn, withStandIn } from "./stand-in.js";
import { misuse, type Use, useOfDecision, useOfStep } from "./unset-variables.js";

/** `origin` gives the line where the cause's own stack does not pass through the role. */
export function badRole(path: string, cause: unknown, origin?: Error, note = ""): KubebedError {
  if (cause instanceof KubebedError) return cause;
  const frames = [cause, origin].flatMap((error) => (error instanceof Error ? (error.stack?.split("\n") ?? []) : []));
  const line = frames.map((frame) => frame.split(path)[1]?.match(/^:\d+/)?.[0]).find(Boolean);
  const said = (cause instanceof Error ? cause.message : String(cause)).trim().replace(/\s*\n\s*/g, " ");
  const unknown = /_kubebed\d*\.(\w+)\) is not a function/.exec(said)?.[1];
  const lacked = unknown && `kubebed exports no ${unknown}. ${didYouMean(unknown, Object.keys(api)) ?? ""}`.trim();
  return new KubebedError("input", {
    code: "bad-role",
    what: `Cannot use the role ${path}${line ?? ""}.`,
    cause: lacked ?? said + note,
    next: `Correct it, and try it alone with: kubebed role ${quote(path)} --dry-run`,
  });
}

/** A step may also be a plain object, or an altered copy of one that kubebed made. */
function asStep(value: unknown): Step {
  if (!isMap(value) || !("decide" in value))
    throw new Error(`among its steps is ${described(value)}, which is no step.`);
  const given = value as unknown as Step;
  const call = calls.get(given.decide);
  if (call?.step !== given) shapes.step(given, `the step ${given.id}`);
  return call ? given : publicStep(given);
}

/** Lists are flattened, and what a false condition leaves is skipped. */
function stepsOf(returned: unknown): Step[] {
  if (returned instanceof Promise) {
    returned.catch(() => {});
    throw new Error("a role cannot be async.");
  }
  if (!Array.isArray(returned)) throw new Error(`a role must return an array of steps, not ${described(returned)}.`);
  return returned.flat(Number.POSITIVE_INFINITY).filter(Boolean).map(asStep);
}

const writesSecret = ({ diff = "" }: Change, secrets: readonly string[]): boolean =>
  new Secrets(secrets).hide(diff) !== diff;

export function checkedRole(path: string, role: Role, dress: Dress): Role {
  return (host, cluster) => {
    /** The variables that the role found unset, each with a host that lacks it. */
    const unset = new Map<string, string>();
    const expand = (standIn: StandIn): Step[] => stepsOf(role(...withStandIn(host, cluster, standIn, dress)));

    function guarded<T>(work: () => T, origin?: Error): T {
      try {
        return work();
      } catch (error) {
        const mayBeWhy = unset.size > 0 && String(error).includes("undefined");
        const note = mayBeWhy ? ` Variables that are not set: ${listed([...unset.keys()])}.` : "";
        throw badRole(path, error, origin, note);
      }
    }

    /** `replay` gives the same uses, from the role as it is with a stand-in. */
    function refuseUnset(uses: Use[], replay: (standIn: StandIn) => Use[], origin?: Error): void {
      for (const [name, lacking] of unset) {
        const found = misuse(uses, (instead) =>
          replay((value, asked) => (asked === name && value === undefined ? instead : value)),
        );
        if (!found) continue;
        const advice = `Set it, or give a fallback: host.variable(${JSON.stringify(name)}) ?? …`;
        const cause = `the variable ${name} is not set for ${lacking}, so ${found.harm}. ${advice}`;
        throw badRole(path, cause, found.use.origin ?? origin);
      }
    }

    function twinsOf(step: Step, standIn: StandIn): Step[] {
      try {
        return expand(standIn).filter(({ id }) => id === step.id);
      } catch {
        // That was judged when the role was expanded.
        return [];
      }
    }

    function checkedStep(step: Step): Step {
      const origin = calls.get(step.decide)?.origin;
      const probes = Object.entries<Probe<unknown>>(step.probes).map(([name, probe]): [string, Probe<unknown>] => [
        name,
        { ...probe, parse: (result) => guarded(() => probe.parse(result), origin) },
      ]);
      const decide = (found: unknown): Decision => {
        const decision = step.decide(found);
        const replay = (standIn: StandIn): Use[] =>
          twinsOf(step, standIn).map((twin) => useOfDecision(twin.decide(found)));
        refuseUnset([useOfDecision(decision)], replay, origin);
        return decision.kind === "change" && writesSecret(decision, cluster.secrets) ? privately(decision) : decision;
      };
      return { ...step, probes: Object.fromEntries(probes), decide: (found) => guarded(() => decide(found), origin) };
    }

    return guarded(() => {
      const steps = expand((value, name, lacking) => {
        if (value === undefined) unset.set(name, lacking);
        return value;
      });
      refuseUnset(steps.map(useOfStep), (standIn) => expand(standIn).map(useOfStep));
      return steps.map(checkedStep);
    });
  };
}
