// Reads which images a docker or OCI archive holds, the names that containerd will give them, and their layers.
import { createHash } from "node:crypto";
import { stat } from "node:fs/promises";
import { basename, posix } from "node:path";
import { parseJson, unique } from "../core/data.js";
import { KubebedError } from "../core/problem.js";
import type { ArchivedImage, ImageArchive } from "../core/supplies.js";
import { isDocument, isGzip, type Member, membersOfLayout, membersOfTar, tarOf } from "./tar-members.js";

interface Descriptor {
  digest: string;
  annotations?: Record<string, string>;
}

type Files = Map<string, Member>;

/** An archive's images as an OCI layout, which containerd completes with the blobs that it holds. */
interface Layout extends Pick<ImageArchive, "images" | "baseName"> {
  documents: Map<string, Buffer>;
  /** By digest. Undefined if the archive does not tell the digest of each. */
  layers?: Map<string, Member>;
}

/** Docker's rules for a short name. */
export function fullImageName(name: string): string {
  const [first = "", ...rest] = name.split("/");
  const hasRegistry = rest.length > 0 && (/[.:]/.test(first) || first === "localhost");
  const registry = hasRegistry && first !== "index.docker.io" ? first : "docker.io";
  const path = hasRegistry ? rest.join("/") : name;
  const library = registry === "docker.io" && !path.includes("/") ? "library/" : "";
  return `${registry}/${library}${path}${/[:@]/.test(path) ? "" : ":latest"}`;
}

const digestOf = (content: Buffer): string => `sha256:${createHash("sha256").update(content).digest("hex")}`;
const blobPath = (digest: string): string => `blobs/${digest.replace(":", "/")}`;
const json = (value: unknown): Buffer => Buffer.from(JSON.stringify(value));

function documentIn(files: Files, path: string): Buffer | undefined {
  const member = files.get(posix.normalize(path));
  return member && isDocument(member) ? member.head : undefined;
}

/** A plain layer has the digest that the config gives it. Tools name a gzipped one after its own. */
function dockerLayer(files: Files, path: string, plainDigest = "") {
  const member = files.get(posix.normalize(path));
  if (!member) return undefined;
  const gzipped = isGzip(member.head);
  const hex = /[0-9a-f]{64}/.exec(gzipped ? posix.basename(path) : plainDigest)?.[0];
  const mediaType = `application/vnd.docker.image.rootfs.diff.tar${gzipped ? ".gzip" : ""}`;
  return hex ? { member, descriptor: { mediaType, digest: `sha256:${hex}`, size: member.size } } : undefined;
}

/** Each image gets the manifest that containerd would write for it. */
function dockerLayout(files: Files): Layout {
  const entries: { Config: string; RepoTags?: string[] | null; Layers: string[] }[] = JSON.parse(
    String(documentIn(files, "manifest.json")),
  );
  const layout: Layout = { images: [], documents: new Map(), layers: new Map() };
  const keep = (kind: string, content: Buffer) => {
    const digest = digestOf(content);
    layout.documents.set(blobPath(digest), content);
    return { mediaType: `application/vnd.docker.${kind}+json`, digest, size: content.length };
  };
  const manifests = entries.flatMap(({ Config, RepoTags, Layers }) => {
    const text = documentIn(files, Config);
    if (!text) throw new Error(`its manifest.json names ${Config}, which it does not hold`);
    const plainDigests: string[] = JSON.parse(String(text)).rootfs.diff_ids ?? [];
    const layers = (Layers ?? []).map((path, i) => {
      const layer = dockerLayer(files, path, plainDigests[i]);
      if (layer) layout.layers?.set(layer.descriptor.digest, layer.member);
      else layout.layers = undefined;
      return layer?.descriptor;
    });
    const [kind, config] = ["distribution.manifest.v2", keep("container.image.v1", text)];
    const manifest = keep(
      kind,
      json({ schemaVersion: 2, mediaType: `application/vnd.docker.${kind}+json`, config, layers }),
    );
    return (RepoTags ?? []).map(fullImageName).map((name) => {
      layout.images.push({ name, importedAs: name, ids: [config.digest] });
      return { ...manifest, annotations: { "io.containerd.image.name": name } };
    });
  });
  layout.documents.set("index.json", json({ schemaVersion: 2, manifests }));
  return layout;
}

function ociLayout(files: Files, file: string): Layout {
  const index = documentIn(files, "index.json") as Buffer;
  const documents = new Map([["index.json", index]]);
  const layers = new Map<string, Member>();
  /** Keeps all that a descriptor leads to, and gives the ids of its images. */
  const configIds = ({ digest }: Descriptor, depth: number): string[] => {
    // An index may list platforms that were not saved.
    const blob = documentIn(files, blobPath(digest));
    if (!blob || depth > 3) return [];
    documents.set(blobPath(digest), blob);
    const found: { config?: Descriptor; layers?: Descriptor[]; manifests?: Descriptor[] } = JSON.parse(String(blob));
    if (!found.config) return (found.manifests ?? []).flatMap((manifest) => configIds(manifest, depth + 1));
    for (const part of [found.config, ...(found.layers ?? [])]) {
      const member = files.get(blobPath(part.digest));
      if (member && isDocument(member)) documents.set(blobPath(part.digest), member.head);
      else if (member) layers.set(part.digest, member);
    }
    return [found.config.digest];
  };
  const stem = basename(file).replace(/(\.oci)?(\.tar)?(\.t?gz)?$/, "");
  const repository = `docker.io/library/${
    stem
      .toLowerCase()
      .match(/[a-z0-9]+/g)
      ?.join("-") ?? "image"
  }`;
  const { manifests }: { manifests: Descriptor[] } = JSON.parse(String(index));
  const images = new Map<string, ArchivedImage>();
  let baseName: string | undefined;
  for (const manifest of manifests) {
    const { "io.containerd.image.name": exact, "org.opencontainers.image.ref.name": ref } = manifest.annotations ?? {};
    let importedAs = exact ?? ref;
    if (!importedAs) continue;
    if (!exact && !/[/:@]/.test(importedAs)) [baseName, importedAs] = [repository, `${repository}:${ref}`];
    const ids = [...(images.get(importedAs)?.ids ?? []), ...configIds(manifest, 0)];
    if (ids.length === 0) throw new Error(`it lacks the manifest of ${importedAs}`);
    images.set(importedAs, { name: fullImageName(importedAs), importedAs, ids });
  }
  return { images: [...images.values()], baseName, documents, layers };
}

async function read(path: string): Promise<ImageArchive> {
  const isFolder = (await stat(path)).isDirectory();
  const { byPath: files, gzipped } = await (isFolder ? membersOfLayout(path) : membersOfTar(path));
  // Like containerd, prefer the OCI index where an archive has both.
  const marker = documentIn(files, "index.json") && documentIn(files, "oci-layout");
  if (!marker && !documentIn(files, "manifest.json"))
    throw new Error("it holds neither a manifest.json nor an OCI layout");
  const { documents, layers, ...contents } = marker ? ociLayout(files, path) : dockerLayout(files);
  if (contents.images.length === 0) throw new Error("no image in it has a name, so no pod could ask for one");
  const configs = contents.images.flatMap(({ ids }) => ids.map((id) => String(documents.get(blobPath(id)))));
  const architectures = unique(
    configs.flatMap((text) => parseJson<{ architecture?: string }>(text)?.architecture ?? []),
  );
  documents.set("oci-layout", marker ?? json({ imageLayoutVersion: "1.0.0" }));
  const without = (held: string[]) => () => {
    const lacked = [...(layers ?? [])].filter(([digest]) => !held.includes(digest));
    return tarOf(
      [...documents, ...lacked.map(([digest, member]): [string, Member] => [blobPath(digest), member])],
      gzipped,
    );
  };
  return {
    ...contents,
    architectures,
    whole: isFolder ? without([]) : path,
    lacking(held) {
      // From a docker archive, containerd would keep a pulled copy of a layer under another digest, and so always lack it.
      const pays = held.some((digest) => layers?.has(digest)) || (layers && !marker && !gzipped);
      return pays ? without(held) : undefined;
    },
  };
}

/** `path` is an archive or an OCI folder, and `label` is what the user typed. */
export async function readImageArchive(path: string, label: string): Promise<ImageArchive> {
  try {
    return await read(path);
  } catch (error) {
    const { message } = error as Error;
    const malformed = error instanceof TypeError || error instanceof SyntaxError;
    throw new KubebedError("input", {
      code: "bad-archive",
      what: `Cannot read ${label} as an image archive.`,
      cause: malformed ? `its manifest is malformed (${message}).` : `${message}.`,
      next: "Take it straight from Docker or Podman, by a name and not an id: kubebed load NAME:TAG",
    });
  }
}
