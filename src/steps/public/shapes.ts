// What the values that a role hands to kubebed must look like.
import { isMap } from "../../core/data.js";
import { isScript } from "../../core/script.js";
import type { Change, Decision } from "../../core/step.js";
import type { Listener } from "../handler.js";
import type { Placement } from "../options.js";
import {
  all,
  anything,
  type Check,
  callable,
  type Fields,
  type FieldsOf,
  fields,
  flag,
  is,
  listOf,
  mapOf,
  matching,
  object,
  oneOf,
  script,
  seconds,
  text,
  word,
} from "./checks.js";

export const host = is("the role's host", (value) => isMap(value) && "facts" in value);
export const cluster = is("the role's cluster", (value) => isMap(value) && "lead" in value);
export const filePath = matching("the absolute path of a file", /^\/.*[^/]$/s);
export const content = is(
  "a string, or undefined for no file",
  (value) => value === undefined || typeof value === "string",
);

/** 644 is 0o1204, and 400 is 0o620: such a number lacks its 0o. */
function isModeNumber(mode: number): boolean {
  if (!Number.isInteger(mode) || mode < 0 || mode > 0o7777 || [400, 440, 444, 500].includes(mode)) return false;
  const owner = (mode >> 6) & 7;
  const ownerHasMost = owner >= 4 && ((mode | (mode >> 3)) & 7 & ~owner) === 0;
  return mode <= 0o777 || ownerHasMost;
}

export const mode = is('octal, such as "0644" or 0o644', (value) =>
  typeof value === "number" ? isModeNumber(value) : typeof value === "string" && /^0?[0-7]{3,4}$/.test(value),
);

export const permissions: Fields = { mode, owner: matching("user or user:group", /^(?=.)[^:\s]*(:[^:\s]*)?$/) };

const isWord = (value: unknown): boolean =>
  Array.isArray(value) ? value.every(isWord) : ["string", "number"].includes(typeof value) || isScript(value);

export const shellWord = is("a string or a script", isWord);
export const watched = is(
  "a file step, a path or a script",
  (value) => isWord(value) || (isMap(value) && "paths" in value),
);

const reference = is(
  "a step, or { id, host } with a host's name",
  (value) => isMap(value) && typeof value.id === "string" && ["string", "undefined"].includes(typeof value.host),
);

export const after = listOf(reference);
export const placement = {
  id: word,
  after,
  behind: after,
  overlap: flag,
  serial: word,
  beyondLimit: flag,
} satisfies FieldsOf<Placement>;

export const probe = all(
  is("a probe, such as output(sh`…`)", (value) => isMap(value) && "script" in value),
  fields({ script, parse: callable }, { host: word, light: flag, review: object }),
);

export const step = fields({ id: word, decide: callable }, {
  ...placement,
  probes: mapOf(anything, probe),
  paths: listOf(text),
  probation: object,
  listens: object,
} satisfies FieldsOf<Listener & { paths: string[] }, "decide">);

export const problem = fields(
  { code: word, what: word, cause: text, next: text },
  { host: word, severity: oneOf("error", "warning") },
);

const input: Check = (value, name) => {
  object(value, name);
  const given = value as object;
  fields("upload" in given ? { upload: word } : "from" in given ? { from: word, script } : { content: text })(
    value,
    name,
  );
};

export const changeOptions = {
  diff: text,
  timeoutSeconds: seconds,
  on: word,
  inputs: mapOf(matching("the name of a shell variable", /^[A-Za-z_]\w*$/), input),
  watch: object,
  explain: callable,
  inquiry: object,
  fallback: object,
  unmet: object,
  shownBy: listOf(word),
  serial: word,
} satisfies FieldsOf<Change, "kind" | "summary" | "script">;

const kind = anything;
const decisions: Record<Decision["kind"], Check> = {
  ok: fields({ kind }, { warning: problem }),
  blocked: fields({ kind, reason: problem }, { inquiry: object }),
  change: fields({ kind, summary: word, script }, changeOptions),
  wait: fields({ kind, summary: word, timeoutSeconds: seconds, otherwise: problem }, { watch: object }),
};

export const decision: Check = (value, name) => {
  const check = isMap(value) && decisions[value.kind as Decision["kind"]];
  is("ok, blocked(…), a change or a wait", () => Boolean(check))(value, name);
  if (check) check(value, name);
};
