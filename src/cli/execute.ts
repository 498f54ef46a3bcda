// Runs one command as a process: signals, output and the exit code.

import { setMaxListeners } from "node:events";
import type { Outcome, RunEvent } from "../core/events.js";
import { outcomeOf } from "../core/events.js";
import { exitCodes, interrupted, KubebedError, type Problem } from "../core/problem.js";
import { type KnownSecrets, redact } from "../core/redact.js";
import { closingLines } from "../report/closing.js";
import { planText } from "../report/plan.js";
import { annotations, problemKey, problemsText } from "../report/problems.js";
import { openProgress } from "../report/progress.js";
import { painter } from "../report/text.js";
import type { Foreground } from "../run/options.js";
import type { Answer, Invocation } from "./command.js";
import { pasteable } from "./pasteable.js";
import { promptOptions } from "./prompts.js";

function failure({ kind, problems }: KubebedError, outcome?: Outcome): Answer {
  const all = [...problems, ...(outcome?.problems ?? [])];
  return { outcome: { ...(outcome ?? outcomeOf()), ok: false, problems: all, failure: kind } };
}

function bug(message: string): KubebedError {
  return new KubebedError("failed", {
    code: "bug",
    what: "kubebed met an error that it cannot explain.",
    cause: message,
    next: "Report this as a bug, with the stack trace that was printed on stderr.",
  });
}

const otherSignals = ["SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"] as const;

const flushed = (stream: NodeJS.WriteStream) => new Promise((resolve) => stream.write("", resolve));

export async function execute({ command, flags, args }: Invocation): Promise<void> {
  const { stdout, stderr } = process;
  const screen = flags.json || command.pipeable ? stderr : stdout;
  const live = Boolean(screen.isTTY) && screen === stdout && !flags.verbose && process.env.TERM !== "dumb";
  const onGitHub = process.env.GITHUB_ACTIONS === "true";
  const fold = onGitHub ? `kubebed ${command.name}` : undefined;
  const progress = await openProgress(screen, { live, verbose: flags.verbose, fold });
  const stop = new AbortController();
  // Every host listens to it.
  setMaxListeners(0, stop.signal);
  const shown = new Set<string>();
  let secrets: KnownSecrets = [];
  const completed = (problem: Problem): Problem => ({
    severity: "error",
    ...problem,
    next: pasteable(problem.next, flags, secrets),
  });

  // Hosts that are probed together warn together, so a short delay lets their warnings fold into one.
  let held: Problem[] = [];
  const release = (): Promise<void> => {
    const text = problemsText(held.map(completed), painter(stderr));
    held = [];
    return text ? progress.aside(async () => void stderr.write(`${text}\n`)) : Promise.resolve();
  };
  const onEvent = (event: RunEvent): void => {
    if (event.type !== "warning") progress.event(event);
    else if (!shown.has(problemKey(event.problem))) {
      shown.add(problemKey(event.problem));
      if (held.push({ ...event.problem, severity: "warning" }) === 1) setTimeout(release, 200);
    }
  };
  const aside = <T>(work: () => Promise<T>): Promise<T> => release().then(() => progress.aside(work));

  const asTold = (outcome: Outcome): Outcome => ({
    ...outcome,
    problems: outcome.problems.map(completed),
    next: outcome.next && pasteable(outcome.next, flags, secrets),
  });
  let announced = false;
  const announce = async (answer: Answer): Promise<void> => {
    const outcome = asTold(answer.outcome);
    const first = !announced;
    announced = true;
    await aside(async () => {
      const write = (stream: NodeJS.WriteStream, text?: string) => text && stream.write(text.replace(/\n?$/, "\n"));
      if (!flags.json) write(stdout, answer.text ?? planText(outcome, painter(stdout), flags.verbose));
      else if (first) write(stdout, JSON.stringify(answer.document ?? outcome, null, 2));
      if (!flags.json) write(stderr, answer.errorText);
      write(screen, closingLines(outcome, painter(screen), command.pipeable ? undefined : performance.now()));
      const unseen = outcome.problems.filter((problem) => !shown.has(problemKey(problem)));
      write(stderr, problemsText(unseen, painter(stderr)));
      if (onGitHub) write(screen, annotations(outcome.problems));
      if (outcome.next) write(screen, `Next: ${painter(screen)("bold", outcome.next)}`);
    });
  };

  let finishing = false;
  const finish = async (given: Answer): Promise<void> => {
    if (finishing) return;
    finishing = true;
    let answer = given;
    if (stop.signal.aborted && !answer.outcome.ok && answer.outcome.failure !== "interrupted")
      answer = failure(interrupted(), answer.outcome);
    if (flags.junit) {
      const { writeJunit } = await import("../report/junit.js");
      const problem = await writeJunit(flags.junit, command.name, asTold(answer.outcome));
      if (problem) answer = failure(new KubebedError(answer.outcome.failure ?? "input", problem), answer.outcome);
    }
    await progress.close();
    await announce(answer);
    await Promise.all([flushed(stdout), flushed(stderr)]);
    process.exit(answer.exitCode ?? (answer.outcome.ok ? 0 : exitCodes[answer.outcome.failure ?? "failed"]));
  };
  const crash = async (error: unknown): Promise<void> => {
    if (error instanceof KubebedError) return finish(failure(error));
    if (stop.signal.aborted && !finishing) return finish(failure(interrupted()));
    stderr.write(`${redact(error instanceof Error ? (error.stack ?? error.message) : String(error), secrets)}\n`);
    if (finishing) process.exit(exitCodes.failed);
    await finish(failure(bug(redact(String(error), secrets))));
  };

  let receiver: ((signal: NodeJS.Signals) => void) | undefined;
  const foreground: Foreground = (start) =>
    aside(async () => {
      const { kill, ended } = start(flags.json ? "stderr" : "stdout");
      // A terminal sends these to the child itself, and to many programs a second one means "skip your cleanup".
      const forward = (signal: NodeJS.Signals) =>
        (process.stdin.isTTY && /INT|QUIT|BREAK/.test(signal)) || kill(signal);
      receiver = forward;
      for (const signal of otherSignals) process.on(signal, forward);
      return ended.finally(() => {
        receiver = undefined;
        for (const signal of otherSignals) process.off(signal, forward);
      });
    });
  const onSignal = (signal: NodeJS.Signals): void => {
    if (receiver) receiver(signal);
    else if (!stop.signal.aborted) stop.abort();
    else if (finishing) process.exit(exitCodes.interrupted);
    else void finish(failure(interrupted()));
  };
  process.on("SIGINT", onSignal).on("SIGTERM", onSignal).on("SIGBREAK", onSignal).on("uncaughtException", crash);
  process.once("beforeExit", () => crash(new Error("The command stopped without a result.")));

  try {
    const prompted = await promptOptions(flags, { ...progress, aside }, stop);
    const options = {
      ...flags,
      ...prompted,
      vaultPasswordFiles: flags.vaultPasswordFile,
      signal: stop.signal,
      onEvent,
      foreground,
      onSecrets: (known: KnownSecrets) => {
        secrets = known;
      },
    };
    const result = await command.run({ options, args, announce });
    await finish("outcome" in result ? result : { outcome: result });
  } catch (error) {
    await crash(error);
  }
}
