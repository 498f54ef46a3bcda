// The words in which a user's role writes a step of its own.
import { isMap } from "../../core/data.js";
import * as core from "../../core/decide.js";
import type { Script } from "../../core/script.js";
import type { Decision, Step } from "../../core/step.js";
import { owing } from "../owed.js";
import * as write from "../write.js";
import { checked } from "./call.js";
import {
  anything,
  type Check,
  callable,
  fields,
  is,
  listOf,
  object,
  optional,
  script,
  seconds,
  text,
  word,
} from "./checks.js";
import * as shapes from "./shapes.js";

const { content, filePath, problem, shellWord } = shapes;

/** What `settle` was given to run last. */
const sequels = new WeakMap<Decision, Script>();

const settling: typeof write.settle = (summary, wanted) => {
  const settled = write.settle(summary, wanted);
  if (!wanted.afterwards) return settled;
  const own = { ...settled };
  sequels.set(own, wanted.afterwards);
  return own;
};

const optionalScript: Check = (value, place) => !value || script(value, place);

export const settle = checked("settle", settling, {
  summary: word,
  options: fields(
    {},
    {
      files: listOf(fields({ path: filePath }, { before: content, after: content, ...shapes.permissions })),
      apply: listOf(optionalScript),
      afterwards: optionalScript,
      drifted: anything,
      diff: listOf(text),
    },
  ),
});

function stepping<Found>(definition: Step<Found>): Step {
  const decide = (found: Found): Decision => {
    const decision = definition.decide(found);
    shapes.decision(decision, `the decision of ${definition.id}`);
    return decision;
  };
  return core.step(owing({ ...definition, probes: definition.probes ?? {}, decide }, (made) => sequels.get(made)));
}

export const step = checked("step", stepping, { definition: shapes.step });
export const blocked = checked("blocked", core.blocked, { problem, inquiry: optional(object) });
export const warned = checked("warned", core.warned, { problem });
export const change = checked("change", core.change, {
  summary: word,
  script,
  options: optional(fields({}, shapes.changeOptions)),
});
export const wait = checked("wait", core.wait, {
  summary: word,
  timeoutSeconds: seconds,
  otherwise: problem,
  watch: optional(object),
});
export const fail = checked("fail", core.fail, {
  problem: fields(
    { code: shellWord, what: shellWord, cause: shellWord, next: shellWord },
    { host: anything, severity: anything },
  ),
});

export const probe = checked("probe", core.probe, { script, parse: callable });
export const output = checked("output", core.output, { script });
export const outputLines = checked("outputLines", core.outputLines, { script });
export const succeeds = checked("succeeds", core.succeeds, { script });
export const fileText = checked("fileText", write.fileText, { path: word });
export const light = checked("light", core.light, { probe: shapes.probe });
export const on = checked("on", core.on, {
  host: is("a host", (value) => isMap(value) && typeof value.name === "string"),
  probe: shapes.probe,
});
