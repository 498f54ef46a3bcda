import { describeOrigin, type Origin } from "../core/inventory.js";
import type { Problem } from "../core/problem.js";
import { redact } from "../core/redact.js";
import { isEssential } from "./schema/index.js";

/** A value as the user wrote it, and where. */
export interface Written {
  /** The variable's name, which may be an alias. */
  name: string;
  /** The setting that it stands for. */
  setting: string;
  raw: unknown;
  origin: Origin;
  secret: boolean;
}

/** Thrown where a value is parsed. The reader adds the variable's name, value and place. */
export class Invalid extends Error {
  readonly next: string | undefined;
  readonly code: string;

  constructor(cause: string, next?: string, code = "invalid-setting") {
    super(cause);
    this.next = next;
    this.code = code;
  }
}

export function show(value: unknown): string {
  const text = redact(JSON.stringify(value) ?? "nothing");
  return text.length > 120 ? `${text.slice(0, 119)}…` : text;
}

export function placeOf(origin: Origin): string {
  return origin.file === "-e" ? "on the command line (-e)" : `at ${describeOrigin(origin)}`;
}

/** `cgroup_driver is "groupfs" at hosts.ini:4` */
export function quote({ name, raw, origin, secret }: Written): string {
  return `${name} is ${secret ? "a secret value" : show(raw)} ${placeOf(origin)}`;
}

/** Collects problems, so that they come all at once and once each, however many hosts share a line. */
export class Findings {
  readonly #found = new Map<string, { problem: Problem; essential: boolean }>();

  /** Of problems with the same `key` and code, the first is kept. `essential` ones stop every command. */
  add(problem: Problem, { key = problem.what, essential = false } = {}): void {
    const id = `${problem.code} ${key}`;
    if (!this.#found.has(id)) this.#found.set(id, { problem, essential });
  }

  /** A problem with one written value. */
  about(written: Written, problem: Omit<Problem, "what"> & { what?: string }, detail = ""): void {
    const key = `${written.name} ${describeOrigin(written.origin)} ${detail}`;
    this.add({ what: `${quote(written)}.`, ...problem }, { key, essential: isEssential(written.setting) });
  }

  list(onlyEssential: boolean): Problem[] {
    return [...this.#found.values()]
      .filter(({ essential }) => essential || !onlyEssential)
      .map(({ problem }) => problem);
  }
}
