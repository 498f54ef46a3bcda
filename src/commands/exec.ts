import { join } from "shlex";
import type { HostReport, Outcome } from "../core/events.js";
import { KubebedError } from "../core/problem.js";
import { sh } from "../core/script.js";
import { hidden } from "../core/secret-forms.js";
import type { Result } from "../core/shell.js";
import { lastLine } from "../core/words.js";
import { runCommand } from "../run/command.js";
import { onEachHost } from "../run/each-host.js";
import type { Options } from "../run/options.js";
import { selectHosts } from "../run/project.js";

export type ExecOutcome = Outcome<HostReport & Partial<Result>>;

const defaultSeconds = 600;
const mostBytes = 64 * 2 ** 20;

/** One word is a shell command line; several are a program and its arguments, kept as typed. */
export function commandLine(words: string[]): string {
  return words.length === 1 ? (words[0] ?? "") : join(words);
}

function failure(host: string, { code, stderr }: Result, late: boolean, seconds: number): KubebedError {
  const cause = late ? `it did not end within ${seconds} s.` : `it exited with ${code}. ${lastLine(stderr)}`.trim();
  return new KubebedError("failed", {
    code: late ? "command-timeout" : "command-failed",
    what: `The command failed on ${host}.`,
    cause,
    next: late ? "Allow more time with --timeout SECONDS." : `kubebed ssh ${host}`,
  });
}

export function exec(
  options: Options & { pattern: string; command: string[]; become?: boolean },
): Promise<ExecOutcome> {
  return runCommand({ name: "exec", loose: true }, options, async (project) => {
    const matched = new Set(await selectHosts(project, options.pattern));
    const hosts = project.selected.filter((host) => matched.has(host));
    if (hosts.length === 0)
      throw new KubebedError("input", {
        code: "no-hosts",
        what: `"${options.pattern}" names no host inside --limit.`,
        cause: `it has no host in common with "${options.limit}".`,
        next: "kubebed inventory --graph",
      });
    const seconds = options.timeout ?? defaultSeconds;
    // A request has a process group of its own, which would outlive the connection's shell ($$) after Ctrl-C.
    const script = sh`(tail --pid=$$ -f /dev/null && kill 0) &>/dev/null &
cd ~ 2>/dev/null; exec bash -c -- ${commandLine(options.command)}`;
    // Only the command tells this key from a container's id.
    const givesCertificateKey = /kubeadm.*(certs certificate-key|phase upload-certs)/.test(options.command.join(" "));
    return onEachHost<Result>(project, {
      hosts,
      become: options.become ?? false,
      stepsEach: 1,
      run: ({ connection: { spec, shell }, extra, step }) =>
        step("exec", async () => {
          const start = performance.now();
          const [result] = (await shell.request([script], seconds, { mostBytes })) as [Result];
          Object.assign(
            extra,
            result,
            givesCertificateKey && { stdout: result.stdout.replace(/(?<!sha256:)\b[\da-f]{64}\b/g, hidden) },
          );
          // A command may exit with 124 by itself, as timeout(1) does.
          const late = result.code === 124 && performance.now() - start >= seconds * 1000;
          if (result.code !== 0) throw failure(spec.name, result, late, seconds);
        }),
    });
  });
}
