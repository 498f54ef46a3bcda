// The user's container engine, driven through its command-line program.
import { parseJson } from "../../core/data.js";
import { KubebedError, type Problem } from "../../core/problem.js";
import { lastLine } from "../../core/words.js";
import { type Ended, installed, type ProgramOptions, runProgram } from "../../workstation/programs.js";

export type EngineName = "docker" | "podman";

export interface EngineFacts {
  cpus: number;
  memoryMb: number;
}

const titles = { docker: "Docker", podman: "Podman" };

function howToStart(name: EngineName): string {
  if (name === "podman")
    return process.platform === "linux" ? "Mend the quoted cause." : "Start its machine with `podman machine start`.";
  return process.platform === "linux"
    ? "Start its service, or correct DOCKER_HOST."
    : "Start Docker Desktop, or whatever runs your engine.";
}

/** Undefined where the engine itself answered. */
function silence(name: EngineName, said: string): Problem | undefined {
  const [what, cause] = [`Cannot use ${titles[name]}.`, lastLine(said.replace(/^errors pretty printing.*/m, ""))];
  if (!installed(name)) {
    const next = `Install ${titles[name]}, or use another provider.`;
    return { code: "engine-missing", what, cause: `no program called ${name} is on PATH.`, next };
  }
  if (
    /(connect|dial unix).*(permission denied|access is denied)|permission denied while trying to connect/i.test(said)
  ) {
    const next = "Have your user added to the group that owns its socket, and log in again.";
    return { code: "engine-denied", what, cause: `this user may not open its socket: ${cause}`, next };
  }
  if (!/(cannot|unable to|failed to) connect to (the docker|podman)|error during connect/i.test(said)) return undefined;
  return { code: "engine-down", what, cause: `it does not answer: ${cause}`, next: howToStart(name) };
}

interface Info {
  NCPU?: number;
  MemTotal?: number;
  OSType?: string;
  SecurityOptions?: string[];
  ServerErrors?: string[];
  host?: { cpus: number; memTotal: number; security?: { rootless?: boolean } };
}

function unfit(name: EngineName, { OSType = "linux", SecurityOptions, host }: Info): Problem | undefined {
  const refuse = (cause: string, next: string): Problem => ({
    code: "engine-unfit",
    what: `Cannot create hosts with this ${titles[name]}.`,
    cause,
    next,
  });
  const remote = /^(ssh|tcp):\/\/(?!([^@/]*@)?(127\.|localhost\b|\[::1\]))/.test(process.env.DOCKER_HOST ?? "");
  if (name === "docker" && remote)
    return refuse(
      "DOCKER_HOST names another computer, and the hosts' ports would be on that one's loopback.",
      "Run kubebed there, or unset DOCKER_HOST.",
    );
  if (OSType !== "linux") return refuse(`it runs ${OSType} containers.`, "Switch it to Linux containers.");
  if (!host?.security?.rootless && !SecurityOptions?.some((option) => option.includes("name=rootless"))) return;
  const asRoot =
    host && process.platform !== "linux"
      ? "Make its machine rootful, with `podman machine set --rootful`."
      : `Use an engine that runs as root${host ? ", as Podman does for root" : ""}, or set provider=sandbox.`;
  return refuse("it is rootless, and a host needs real root for its mounts, cgroups and packet rules.", asRoot);
}

export class Engine {
  constructor(
    readonly name: EngineName,
    private readonly signal?: AbortSignal,
  ) {}

  /** Throws only when the engine does not answer. */
  async attempt(args: string[], options: ProgramOptions = {}): Promise<Ended> {
    const ended = await runProgram(this.name, args, { seconds: 120, signal: this.signal, ...options });
    const problem = !ended.ok && silence(this.name, ended.stderr);
    if (problem) throw new KubebedError("blocked", problem);
    return ended;
  }

  /** `purpose` completes "Cannot …". It gives stdout. */
  async must(purpose: string, args: string[], options?: ProgramOptions & { next?: string }): Promise<string> {
    const ended = await this.attempt(args, options);
    if (ended.ok) return ended.stdout;
    throw this.failure(purpose, ended, options?.next);
  }

  failure(purpose: string, { stdout, stderr, status }: Ended, next?: string): KubebedError {
    const said = [stdout, stderr].flatMap((text) => text.trim().split("\n").slice(-5)).filter(Boolean);
    return new KubebedError("failed", {
      code: "engine-failed",
      what: `Cannot ${purpose}.`,
      cause: said.join("\n") || `${this.name} ended with ${status}.`,
      next: next ?? "Mend the cause and run the same command again; finished work is kept.",
    });
  }

  /** A line for each object that bears the label: its name or id, unless `shape` says otherwise. */
  async list(kind: "container" | "volume" | "network", label?: string, shape = ["-q"]): Promise<string[]> {
    const flags = [...(kind === "container" ? ["-a"] : []), ...(label ? ["--filter", `label=${label}`] : [])];
    const listed = await this.must(`list ${this.name}'s ${kind}s`, [kind, "ls", ...shape, ...flags], { seconds: 30 });
    return listed.split(/\r?\n/).filter(Boolean);
  }

  /** Leaves out what does not exist. */
  async inspect<T>(kind: "container" | "volume" | "network" | "image", names: string[]): Promise<T[]> {
    if (names.length === 0) return [];
    return parseJson<T[]>((await this.attempt([kind, "inspect", ...names], { seconds: 30 })).stdout) ?? [];
  }

  /** Refuses an engine that cannot hold hosts. */
  async examine(seconds = 30): Promise<EngineFacts> {
    const ended = await this.attempt(["info", "--format", "{{json .}}"], { seconds });
    const info = parseJson<Info>(ended.stdout);
    const said = info?.ServerErrors?.join("\n") ?? (info ? "" : ended.stderr || `it ended with ${ended.status}.`);
    const down = silence(this.name, said) ?? (said && silence(this.name, `error during connect\n${said}`));
    const problem = down || unfit(this.name, info ?? {});
    if (problem) throw new KubebedError("blocked", problem);
    const { host, NCPU = host?.cpus ?? 0, MemTotal = host?.memTotal ?? 0 } = info ?? {};
    return { cpus: NCPU, memoryMb: Math.floor(MemTotal / 2 ** 20) };
  }
}
