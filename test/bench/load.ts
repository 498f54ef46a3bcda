// Loads an image of 250 MB, and then the same with another top layer.
import { randomBytes } from "node:crypto";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { $ } from "zx";
import { dockerFiles, layeredImage, ociFiles, tarOf } from "../commands/archives.js";
import { type Bed, cli } from "../e2e/bed.js";
import { alone, atMost, measured, type Timing } from "./measure.js";

const name = "example.test/bench:1";

/** 100 files of noise, which no node has seen. */
const layer = (folder: string, megabytes: number) =>
  tarOf(Object.fromEntries(Array.from({ length: 100 }, (_, i) => [`${folder}/${i}`, randomBytes(megabytes * 1e4)])));

/** `prepare` puts an image where the shell command `load` finds it. */
async function twice(bed: Bed, from: string, prepare: (image) => Promise<unknown>, load: string): Promise<Timing> {
  const shared = [layer("system", 120), layer("runtime", 90), layer("libraries", 39)];
  const times: Timing[] = [];
  for (const _ of ["first", "again"]) {
    await prepare(layeredImage([...shared, layer("app", 1)]));
    const script = `kubebed() { "$0" ${$.quote(cli)} -i ${bed.inventory} --json "$@"; }; ${load}`;
    times.push(
      await measured(async () => {
        const { stdout } = await $({ cwd: bed.dir, quiet: true })`bash -c ${script} ${process.execPath}`;
        const { changed } = JSON.parse(stdout);
        if (changed !== 2) throw new Error(`${load} changed ${changed} nodes.`);
      }),
    );
  }
  atMost(`\`load\` with one new layer: ${from}`, times[1], "first load", times[0], 0.25, 0.1);
  return times[0];
}

const asTar = (bed: Bed) => async (image) => writeFileSync(join(bed.dir, "app.tar"), tarOf(dockerFiles(image, [name])));

export async function loadFromFiles(bed: Bed): Promise<void> {
  await twice(bed, "a tar", asTar(bed), "kubebed load app.tar");
  await twice(bed, "standard input", asTar(bed), "cat app.tar | kubebed load -");
  const folder = join(bed.dir, "app");
  const asFolder = async (image) => {
    rmSync(folder, { recursive: true, force: true });
    mkdirSync(join(folder, "blobs/sha256"), { recursive: true });
    for (const [path, content] of Object.entries(ociFiles(image, { "io.containerd.image.name": name })))
      writeFileSync(join(folder, path), content);
  };
  await twice(bed, "an OCI folder", asFolder, "kubebed load ./app");
}

export async function loadFromEngine(bed: Bed, docker): Promise<void> {
  const build = (image) => asTar(bed)(image).then(() => docker`docker load -i ${join(bed.dir, "app.tar")}`);
  const first = await twice(bed, "Docker's image", build, `kubebed load ${name}`);
  const saving = await measured(() => docker`docker save -o ${join(bed.dir, "saved.tar")} ${name}`);
  alone("`docker save`", saving, "first load", first);
}
