// Turns what the user typed after `load`, or in `images`, into an archive on this computer.

import { createHash } from "node:crypto";
import { createWriteStream, existsSync } from "node:fs";
import { mkdir, readdir, rename, rm, stat } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { cacheDir } from "../artifacts/cache.js";
import { readImageArchive } from "../artifacts/image-archive.js";
import { without } from "../core/data.js";
import { task } from "../core/events.js";
import { KubebedError } from "../core/problem.js";
import type { ImageArchive } from "../core/supplies.js";
import { lastLine } from "../core/words.js";
import { withMutex } from "../workstation/mutex.js";
import { installed, runProgram, together } from "../workstation/programs.js";
import { expandHome } from "../workstation/system.js";
import type { Project } from "./project.js";

const looksLikePath = /^([-./~\\]|[A-Za-z]:[\\/])|\.(tar|tgz|gz)$/;
const short = (text: string | Buffer): string => createHash("sha256").update(text).digest("hex").slice(0, 16);

/** The archive of one version of a source, which replaces that of any other in the cache. */
function kept(
  project: Project,
  source: string,
  version: string,
  file: string,
  write: (path: string) => Promise<unknown>,
) {
  const folder = join(cacheDir(), "archives", short(source));
  const path = join(folder, short(version), file);
  return withMutex(project, folder, source, async () => {
    if (existsSync(path)) return path;
    await rm(dirname(path), { recursive: true, force: true });
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    const others = without(await readdir(folder), [short(version)]);
    await together([write(`${path}.partial`), ...others.map((name) => rm(join(folder, name), { recursive: true }))]);
    await rename(`${path}.partial`, path);
    return path;
  });
}

async function saveFrom(project: Project, engine: string, name: string): Promise<string> {
  if (!installed(engine)) throw new Error("it is not installed");
  const run = async (args: string[], seconds: number): Promise<string> => {
    const { ok, status, stdout, stderr } = await runProgram(engine, args, { signal: project.signal, seconds });
    if (!ok) throw new Error(lastLine(stderr) || `it ended with ${status}`);
    return stdout;
  };
  const id = await run(["image", "inspect", "--format", "{{.Id}}", name], 60);
  return kept(project, `${engine} ${name}`, id, "image.tar", (target) =>
    task(project.emit, `Saving ${name} from ${engine}`, () =>
      run(["save", "-o", target, name], project.options.timeout ?? 1800),
    ),
  );
}

async function save(project: Project, image: string, isFolder: boolean): Promise<string> {
  // Without a tag, `docker save` takes every tag of the repository.
  const name = /[:@][^/]*$|^[0-9a-f]{12,64}$/.test(image) ? image : `${image}:latest`;
  const refusals: string[] = [];
  for (const engine of ["docker", "podman"]) {
    const path = await saveFrom(project, engine, name).catch(
      ({ message }: Error) => void refusals.push(`${engine}: ${message}`),
    );
    if (path) return path;
  }
  throw new KubebedError("input", {
    code: "no-image",
    what: `Cannot find the image ${image}.`,
    cause: `${isFolder ? "the folder of that name is no OCI layout" : "there is no such file"}; ${refusals.join("; ")}.`,
    next: /^(docker-image|image-archive)$/.test(image)
      ? `Leave out ${image}: load takes images and archives alike.`
      : "Check its name and tag, build or pull it first, or name an archive.",
  });
}

/** A relative path starts at `base`. */
export async function archiveFor(project: Project, source: string, base: string): Promise<ImageArchive> {
  const path = resolve(base, expandHome(source));
  const found = await stat(path).catch(() => undefined);
  if (found?.isFile() || existsSync(join(path, "oci-layout"))) return readImageArchive(path, source);
  // A folder often has the name of the image that is built from it.
  if (!looksLikePath.test(source)) return readImageArchive(await save(project, source, found !== undefined), source);
  throw new KubebedError("input", {
    code: "no-image",
    what: `Cannot read the archive ${source}.`,
    cause: found ? `${path} is neither a regular file nor an OCI folder.` : `${path} does not exist.`,
    next: "Name an archive, - for a pipe, or an image of Docker or Podman: kubebed load NAME:TAG",
  });
}

/** Standard input is kept in `file`, since every node needs it. */
export async function archiveFromInput({ signal }: Project, file: string): Promise<ImageArchive> {
  const { stdin } = process;
  if (!stdin.isTTY) await pipeline(stdin, createWriteStream(file, { highWaterMark: 1 << 20 }), { signal });
  if (!stdin.isTTY && (await stat(file)).size > 0) return readImageArchive(file, "standard input");
  throw new KubebedError("input", {
    code: "no-image",
    what: "Cannot read an archive from standard input.",
    cause: stdin.isTTY ? "it is a terminal." : "it is empty.",
    next: "Pipe one in: docker save NAME:TAG | kubebed load -",
  });
}
