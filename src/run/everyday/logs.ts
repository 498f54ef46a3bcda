import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Outcome, task } from "../../core/events.js";
import { KubebedError } from "../../core/problem.js";
import { redact } from "../../core/redact.js";
import type { Script } from "../../core/script.js";
import { runCommand } from "../command.js";
import type { Options } from "../options.js";
import type { Project } from "../project.js";
import { type Connection, withSession } from "../session.js";
import { counted } from "../words.js";
import { unlessInterrupted } from "./hosts.js";
import { clusterScript, hostScripts } from "./log-scripts.js";

/** Beyond what `redact` knows: the rest of a key whose first line was cut off, and headers and settings by any name. */
function scrub(text: string, secrets: string[]): string {
  return redact(text, secrets)
    .replace(/^[\s\S]*-----END [A-Z ]*PRIVATE KEY-----/, "[redacted]")
    .replace(/((?:secret|passwd|token|(?:api|access|private)[-_]?key)["']?[ \t]*[:=][ \t]*)\S.*/gi, "$1[redacted]");
}

/** A name from a host or an inventory must not lead out of the folder. */
function safeSegment(name: string): string {
  return name.replace(/[^\w.@+-]/g, "_").replace(/^\.*$/, "_");
}

/** Gives the number of files that it wrote. */
async function save({ spec, options }: Project, output: string, folder: string): Promise<number> {
  const secrets = [...spec.secrets, options.sshPassword ?? "", options.becomePassword ?? ""];
  const records = [...output.matchAll(/\0([^\0]+)\0([^\0]*)/g)];
  for (const [, name = "", text = ""] of records) {
    const path = join(folder, ...name.split("/").map(safeSegment));
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, scrub(text, secrets));
  }
  return records.length;
}

/** Gives each host's number of files, and what went wrong on it, if anything did. */
async function gather(project: Project, connections: Connection[], directory: string, seconds: number) {
  const read = async ({ shell }: Connection, script: Script): Promise<string> => {
    // A dead connection would take minutes to be noticed.
    const silence = sleep((seconds + 5) * 1000, undefined, { ref: false });
    const answer = await Promise.race([shell.request([script], seconds), silence]);
    if (!answer) throw new Error(`it did not answer within ${seconds} s.`);
    return answer[0]?.stdout ?? "";
  };
  const controlPlanes = connections.filter(({ spec }) => spec.controlPlane);
  const cluster = Promise.all(controlPlanes.map((connection) => read(connection, clusterScript).catch(() => "")))
    .then((outputs) => save(project, outputs.find(Boolean) ?? "", directory))
    .catch(() => 0);
  const hosts = connections.map(async (connection) => {
    const host = connection.spec.name;
    const parts = await Promise.allSettled(
      hostScripts.map(async (script) =>
        save(project, await read(connection, script), join(directory, safeSegment(host))),
      ),
    );
    const files = parts.reduce((sum, part) => sum + (part.status === "fulfilled" ? part.value : 0), 0);
    return { host, files, error: parts.find((part) => part.status === "rejected")?.reason as Error | undefined };
  });
  return { clusterFiles: await cluster, hosts: await Promise.all(hosts) };
}

/** Saves what can be had in a few seconds, and never throws. */
export async function collectLogs(project: Project, connections: Connection[], directory: string): Promise<void> {
  await gather(project, connections, directory, 10);
}

export function logs(options: Options & { directory: string }): Promise<Outcome> {
  return runCommand({ name: "logs", loose: true }, options, async (project) => {
    const directory = resolve(project.cwd, options.directory);
    await mkdir(directory, { recursive: true }).catch((error: Error) => {
      const [what, next] = [`Cannot create the folder ${directory}.`, "Name a folder that you can write to."];
      throw new KubebedError("input", { code: "logs-folder", what, cause: error.message, next });
    });
    const machines = await project.provider.find();
    return withSession(project, machines, project.selected, { optional: () => true }, async (session) => {
      const start = performance.now();
      const gathered = await task(project.emit, "Collecting logs", () =>
        unlessInterrupted(project, gather(project, session.connections, directory, options.timeout ?? 60)),
      );
      const ms = Math.round(performance.now() - start);
      const hosts: Outcome["hosts"] = {};
      const problems = [...session.problems];
      for (const { host, files, error } of gathered.hosts) {
        hosts[host] = { steps: [{ id: "logs", status: error ? "failed" : "ok", ms, summary: counted(files, "file") }] };
        if (!error) continue;
        const cause = error instanceof KubebedError ? (error.problems[0]?.cause ?? "") : error.message;
        problems.push({
          code: "logs-incomplete",
          host,
          what: `Some logs of ${host} are missing.`,
          cause,
          next: "kubebed status",
        });
      }
      const total = gathered.hosts.reduce((sum, { files }) => sum + files, gathered.clusterFiles);
      const summary = `Saved ${counted(total, "file")} from ${counted(gathered.hosts.length, "host")} in ${directory}.`;
      const failure = problems.length === 0 ? undefined : session.problems.length > 0 ? "unreachable" : "failed";
      return { ok: !failure, changed: 0, hosts, problems, failure, summary, outputs: { logs: directory } } as const;
    });
  });
}
