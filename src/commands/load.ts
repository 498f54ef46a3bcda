import { createReadStream } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { holdings, importArchive, otherProcessor } from "../../roles/containerd/load.js";
import { architectures } from "../cluster/platform.js";
import { unique } from "../core/data.js";
import { reportedFailure } from "../core/decide.js";
import type { Outcome } from "../core/events.js";
import { KubebedError } from "../core/problem.js";
import { lines, sh } from "../core/script.js";
import type { Result } from "../core/shell.js";
import type { Source } from "../core/step.js";
import type { ImageArchive } from "../core/supplies.js";
import { counted, lastLine, listed, namesOf } from "../core/words.js";
import { runCommand } from "../run/command.js";
import { onEachHost } from "../run/each-host.js";
import { archiveFor, archiveFromInput } from "../run/image-source.js";
import type { Options } from "../run/options.js";
import type { Project } from "../run/project.js";
import type { Connection } from "../run/session.js";
import { together } from "../workstation/programs.js";

async function send(
  { options, signal }: Project,
  { spec, shell }: Connection,
  archive: ImageArchive,
  held: string[],
): Promise<void> {
  const timeoutSeconds = options.timeout ?? 1800;
  const attempt = async (source: string | Source): Promise<Result> => {
    const bytes = typeof source === "string" ? createReadStream(source, { highWaterMark: 1 << 20 }) : source();
    const script = lines(sh`archive=${await shell.upload(bytes)}`, importArchive(archive, spec.name));
    return shell.job(script, { timeoutSeconds, signal });
  };
  const lacking = archive.lacking?.(held);
  const first = await attempt(lacking ?? archive.whole);
  // A layer that the node held may be gone by the time of the import.
  const { code, stdout } = lacking && reportedFailure(first.stdout) ? await attempt(archive.whole) : first;
  if (code === 0) return;
  const what = `Cannot load ${listed(namesOf(archive.images))} on ${spec.name}.`;
  const [cause, next] =
    code === 124
      ? [`the import took over ${timeoutSeconds} s.`, "Allow more time with --timeout."]
      : [lastLine(stdout), `kubebed doctor --limit ${spec.name}`];
  throw new KubebedError("failed", reportedFailure(stdout) ?? { code: "import-failed", what, cause, next });
}

async function readAll(project: Project, sources: string[], scratch: string): Promise<Map<string, ImageArchive>> {
  const archives = new Map<string, ImageArchive>();
  for (const source of sources) {
    const read =
      source === "-" ? archiveFromInput(project, join(scratch, "stdin.tar")) : archiveFor(project, source, project.cwd);
    archives.set(source, await read);
  }
  return archives;
}

export function load(options: Options & { images: string[] }): Promise<Outcome & { images?: string[] }> {
  return runCommand({ name: "load", loose: true }, options, async (project) => {
    const sources = unique(options.images);
    const scratch = sources.includes("-") ? await mkdtemp(join(tmpdir(), "kubebed-load-")) : "";
    try {
      const reading = readAll(project, sources, scratch);
      // A wrong name is refused at once, but an engine takes seconds to save an image. The logins do not wait for that.
      await Promise.race([reading, sleep(500, undefined, { ref: false })]);
      const sending = onEachHost(project, {
        hosts: project.selected,
        become: true,
        stepsEach: sources.length,
        async run({ connection, step }) {
          for (const [source, archive] of await reading)
            await step(`load.${source}`, async (begin) => {
              const { script, parse } = holdings(archive.images);
              const [holds, machine] = (await connection.shell.request([script, sh`uname -m`])) as [Result, Result];
              const arch = architectures[machine.stdout.trim()];
              const misfit = arch && otherProcessor(archive, connection.spec.name, arch);
              if (misfit) project.warn(misfit);
              const { missing, held } = parse(holds);
              if (missing.length === 0) return;
              begin(`import ${listed(missing)}`);
              await send(project, connection, archive, held);
            });
        },
      });
      const [archives, outcome] = await together([reading, sending]);
      const images = unique([...archives.values()].flatMap(({ images }) => namesOf(images)));
      if (!outcome.ok) return { ...outcome, images };
      const skipped = Object.values(outcome.hosts).filter(({ steps }) => steps.every(({ status }) => status === "ok"));
      const already = skipped.length ? `; skipped ${skipped.length} that already had the same content` : "";
      const summary = `${listed(images)}: on ${counted(project.selected.length, "node")}${already}.`;
      return { ...outcome, images, summary };
    } finally {
      if (scratch) await rm(scratch, { recursive: true, force: true });
    }
  });
}
