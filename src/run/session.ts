import { join } from "node:path";
import pLimit from "p-limit";
import { KubebedError, type Problem } from "../core/problem.js";
import type { Machine, Machines } from "../core/provider.js";
import type { Shell, SshTarget } from "../core/shell.js";
import type { HostSpec } from "../core/spec.js";
import { type ConnectOptions, connect } from "../ssh/connect.js";
import type { Project } from "./project.js";
import { secretsOf } from "./secrets.js";

export interface Connection {
  spec: HostSpec;
  machine: Machine;
  shell: Shell;
}

export interface Session {
  /** The hosts that answered, in the order asked. */
  connections: Connection[];
  /** One for each host that did not, with `host` set. */
  problems: Problem[];
}

export interface SessionOptions {
  /** False gives the login user's shell instead of root's. */
  become?: boolean;
  /** Hosts that the command can do without. They get one try, where the others may still be booting. */
  optional?(host: HostSpec): boolean;
}

export const defaultForks = 50;

export function knownHostsFile(project: Project): string {
  return join(project.stateDir, "known_hosts");
}

export function stopped({ name, state, held }: Machine): Problem {
  return {
    code: "machine-down",
    host: name,
    what: `Cannot connect to ${name}.`,
    cause: state === "absent" ? "the machine has not been created." : `the machine is ${state}.`,
    next: state === "absent" ? "kubebed up" : held ? "kubebed heal" : "kubebed resume",
  };
}

/** The target with the passwords of `-k` and `-K`, and what any login to it needs. */
export function loginTo(project: Project, given: SshTarget): { target: SshTarget; options: ConnectOptions } {
  const { sshPassword, becomePassword, sshConfig: configFile, askSecret, confirmHostKey, signal } = project.options;
  const passwords = { password: given.password ?? sshPassword, becomePassword: given.becomePassword ?? becomePassword };
  // A name that the inventory gives may have come from Vault.
  const onUser = (name: string) => given.origins?.user || secretsOf(project).names.add(name);
  return {
    target: { ...given, ...passwords },
    options: { knownHostsFile: knownHostsFile(project), configFile, askSecret, confirmHostKey, signal, onUser },
  };
}

function open(project: Project, given: SshTarget, become: boolean, optional: boolean): Promise<Shell> {
  const { target, options } = loginTo(project, given);
  let told = false;
  return connect(target, {
    ...options,
    become,
    patienceSeconds: optional ? 0 : Math.min(project.options.timeout ?? 20, 60),
    onWarning: project.warn,
    onWait(why: string) {
      if (!told) project.emit({ type: "note", text: `Waiting for ${target.name}: ${why}` });
      told = true;
    },
  });
}

/** Opens a shell on each host, hands them to `use`, and closes them whatever happens. */
export async function withSession<T>(
  project: Project,
  { machines }: Machines,
  hosts: HostSpec[],
  options: SessionOptions,
  use: (session: Session) => Promise<T>,
): Promise<T> {
  const byName = new Map(machines.map((machine) => [machine.name, machine]));
  const attempts = await pLimit(project.options.forks ?? defaultForks).map(hosts, async (spec) => {
    const machine = byName.get(spec.name) ?? { name: spec.name, state: "absent" };
    if (!machine.ssh) return { problems: [stopped(machine)] };
    try {
      const shell = await open(project, machine.ssh, options.become ?? true, options.optional?.(spec) ?? false);
      return { connection: { spec, machine, shell } };
    } catch (error) {
      if (error instanceof KubebedError && error.kind === "unreachable")
        return { problems: error.problems.map((problem) => ({ ...problem, host: spec.name })) };
      return { error };
    }
  });
  const connections = attempts.flatMap(({ connection }) => connection ?? []);
  try {
    const fatal = attempts.find((attempt) => "error" in attempt);
    if (fatal) throw fatal.error;
    return await use({ connections, problems: attempts.flatMap(({ problems }) => problems ?? []) });
  } finally {
    await Promise.all(connections.map(({ shell }) => shell.close()));
  }
}
