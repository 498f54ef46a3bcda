import pLimit, { type LimitFunction } from "p-limit";
import { change } from "../core/decide.js";
import type { Outcome, StepReport } from "../core/events.js";
import { stopwatch } from "../core/events.js";
import { unlessInterrupted } from "../core/interrupt.js";
import { type FailureKind, interrupted, KubebedError, type Problem } from "../core/problem.js";
import type { Decision } from "../core/step.js";
import { lastLine } from "../core/words.js";
import { probesAhead } from "./ahead.js";
import { runChange } from "./change.js";
import { type Context, decide } from "./context.js";
import type { Node } from "./graph.js";
import { announce, type Plan, type Planned, planOutcome, showPlan, warn } from "./plan.js";
import { afresh, type Since } from "./reader.js";
import { Halted, Turns } from "./turns.js";
import { runWait } from "./wait.js";

/**
 * How a step ended, for those that wait for it: the reader's round in which it was last probed, so that none of them
 * decides on an older answer. 0 means that neither it nor a step before it changed or waited, and the plan holds.
 */
type Ending = number | "stopped";

class Run {
  readonly reports = new Map<Node, StepReport>();
  readonly problems = new Map<string, Problem>();
  readonly failures = new Set<FailureKind>();
  /** A script was started on some host. */
  touched = false;
  private readonly slots: LimitFunction;
  private readonly turns = new Turns();

  constructor(
    private readonly context: Context,
    private readonly plan: Plan,
  ) {
    this.slots = pLimit(context.forks ?? Number.POSITIVE_INFINITY);
  }

  async step({ node, decision, ms }: Planned, earlier: Ending[]): Promise<Ending> {
    const { id, serial } = node.step;
    if (earlier.includes("stopped") || this.context.signal?.aborted) {
      this.end(node, { id, status: "skipped", ms: 0 });
      return "stopped";
    }
    const since = Math.max(0, ...earlier.filter((ending) => ending !== "stopped"));
    const known = since > 0 ? undefined : decision;
    if (known?.kind === "ok") {
      warn(node, known, this.context);
      this.end(node, { id, status: "ok", ms });
      return 0;
    }
    const decideFirst = async (): Promise<Decision> =>
      serial
        ? decide(node, this.context)
        : (known ?? this.probe(node, () => since || afresh, decision?.kind !== "change"));
    if (!(await this.settle(node, decideFirst))) return "stopped";
    return Math.max(1, since, this.context.reader.lastRound(node.host, Object.values(node.step.probes)));
  }

  /** If the step is likely to be in order, the light probes of those that follow it share its request. */
  private probe(node: Node, since: Since, mayBeOk: boolean): Promise<Decision> {
    const decision = decide(node, this.context, since);
    if (mayBeOk) this.context.reader.readAhead(node.host, probesAhead(this.plan, node));
    return decision;
  }

  private async settle(node: Node, decideFirst: () => Promise<Decision>): Promise<boolean> {
    let elapsed = stopwatch();
    const report: StepReport = { id: node.step.id, status: "ok", ms: 0 };
    try {
      await this.turns.take(node.step.serial, async () => {
        elapsed = stopwatch();
        await this.converge(node, await decideFirst(), report);
      });
      return true;
    } catch (error) {
      if (this.context.signal?.aborted || error instanceof Halted) report.status = "skipped";
      else if (error instanceof KubebedError) report.status = this.record(node, error);
      else throw error;
      return false;
    } finally {
      this.end(node, { ...report, ms: elapsed() });
    }
  }

  private async converge(node: Node, first: Decision, report: StepReport): Promise<void> {
    const { host, step } = node;
    let decision = first;
    while (decision.kind !== "ok") {
      if (decision.kind === "blocked") throw new KubebedError("blocked", decision.reason);
      if (decision.kind === "wait") {
        this.context.emit({ type: "step-started", host, id: step.id, summary: `wait for ${decision.summary}` });
        decision = await runWait(node, decision, this.context);
        continue;
      }
      if (report.status === "changed")
        throw new KubebedError("failed", {
          code: "did-not-converge",
          what: `The step ${step.id} did not converge on ${host}.`,
          cause: `its change ended well, yet it still needs to ${decision.summary}. Something on the host undoes it.`,
          next: `kubebed plan --limit ${host}`,
          ...decision.unmet,
        });
      const wanted = decision;
      await this.turns.take(wanted.serial === step.serial ? undefined : wanted.serial, () => {
        Object.assign(report, { status: "changed", summary: wanted.summary, diff: wanted.diff });
        return this.slots(() => {
          this.context.signal?.throwIfAborted();
          this.touched = true;
          this.context.emit({ type: "step-started", host, id: step.id, summary: wanted.summary });
          return runChange(node, wanted, this.context);
        });
      });
      decision = await this.probe(node, (name) => (wanted.shownBy?.includes(name) === false ? 0 : afresh), true);
    }
    warn(node, decision, this.context);
  }

  /** What failed on one host must not wait on the others for their next restart. */
  async takeBack(node: Node, { status }: StepReport): Promise<void> {
    const { host, step } = node;
    if (!step.probation || !this.turns.hasFailed(step.probation.serial) || status === "ok" || status === "changed")
      return;
    const { serial, takeBack } = step.probation;
    try {
      const undo = change(`take back the new files of ${serial}`, takeBack);
      const files = lastLine(await runChange({ ...node, preparations: [] }, undo, this.context));
      if (!files) return;
      const what = `The change to ${files} was taken back on ${host}.`;
      const cause = `${serial} did not survive its restart in this run.`;
      const next = "Correct what the error names, and run the command again.";
      this.context.emit({
        type: "warning",
        problem: { code: "taken-back", severity: "warning", host, what, cause, next },
      });
    } catch (error) {
      if (!(error instanceof KubebedError)) throw error;
      this.record(node, error);
    }
  }

  private record(node: Node, error: KubebedError): StepReport["status"] {
    this.failures.add(error.kind);
    // A lost connection fails every step that was under way on the host, each with the same words.
    for (const problem of error.problems) {
      const host = problem.host ?? node.host;
      this.problems.set(`${host} ${problem.what}`, { ...problem, host });
    }
    return error.kind === "blocked" ? "blocked" : "failed";
  }

  private end(node: Node, report: StepReport): void {
    this.reports.set(node, report);
    this.context.emit({ type: "step-ended", host: node.host, report });
  }

  failure(): FailureKind | undefined {
    if (this.failures.size === 0) return undefined;
    if (this.failures.has("unreachable")) return "unreachable";
    return this.touched || this.failures.has("failed") ? "failed" : "blocked";
  }
}

/** Carries out a plan, each host in its own lane. A blocked plan changes nothing. */
export async function applyPlan(plan: Plan, context: Context): Promise<Outcome> {
  if (plan.blockers.length > 0) return showPlan(plan, context, true);
  announce(plan, context);
  const run = new Run(context, plan);
  const endings = new Map<Node, Promise<Ending>>();
  for (const planned of plan.steps) {
    const earlier = Promise.all(planned.node.waitsFor.flatMap((node) => endings.get(node) ?? []));
    endings.set(
      planned.node,
      earlier.then((results) => run.step(planned, results)),
    );
  }
  const ended = Promise.all(endings.values()).then(() =>
    Promise.all([...run.reports].map(([node, report]) => run.takeBack(node, report))),
  );
  await unlessInterrupted(context, ended).catch((error) => {
    if (!context.signal?.aborted) throw error;
  });
  if (context.signal?.aborted) return planOutcome(plan, run.reports, interrupted().problems, "interrupted");
  return planOutcome(plan, run.reports, [...run.problems.values()], run.failure());
}
