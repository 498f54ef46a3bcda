/** Something a user must know: what happened, why, and what to type next. */
export interface Problem {
  /** Stable and kebab-case, for programs that read the JSON. */
  code: string;
  what: string;
  cause: string;
  /** Write a command last, as plain `kubebed up`. It gets the run's own `-i` and `--state`, and quotes for its host. */
  next: string;
  host?: string;
  /** `error` when absent. */
  severity?: "error" | "warning";
}

export const exitCodes = { failed: 1, input: 2, blocked: 3, unreachable: 4, findings: 5, interrupted: 130 } as const;

export type FailureKind = keyof typeof exitCodes;

/** A failure that kubebed can explain. Any other error is a bug, and only those print a stack. */
export class KubebedError extends Error {
  override readonly name = "KubebedError";
  readonly kind: FailureKind;
  readonly problems: Problem[];

  constructor(kind: FailureKind, problems: Problem | Problem[]) {
    const list = [problems].flat();
    super(list.map(({ what, cause, next }) => `${what}\n  Cause: ${cause}\n  Next:  ${next}`).join("\n\n"));
    this.kind = kind;
    this.problems = list;
  }
}

export function interrupted(): KubebedError {
  return new KubebedError("interrupted", {
    code: "interrupted",
    what: "The run was interrupted.",
    cause: "it received a signal. A change that had begun on a host runs to its end, and the next run waits for it.",
    next: "Run the same command again.",
  });
}
