import { describeOrigin, type Origin } from "../core/inventory.js";
import { KubebedError, type Problem } from "../core/problem.js";

/** `cause` and `next` may name hosts, groups and variables. They never quote a value or a line: it may be a password. */
export function problemAt(origin: Origin, code: string, cause: string, next: string): Problem {
  return { code, what: `Cannot read ${describeOrigin(origin)}.`, cause, next };
}

export function errorAt(origin: Origin, code: string, cause: string, next: string): KubebedError {
  return new KubebedError("input", problemAt(origin, code, cause, next));
}

export function syntaxError(origin: Origin, cause: string, next: string): KubebedError {
  return errorAt(origin, "inventory-syntax", cause, next);
}

export function warningAt(origin: Origin, code: string, what: string, cause: string, next: string): Problem {
  return { code, severity: "warning", what: `${describeOrigin(origin)}: ${what}`, cause, next };
}
