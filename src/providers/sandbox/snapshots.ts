// The hosts' whole disks, as one archive each. A mount lies only in its host's namespace, so none is seen from here.
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, readdir, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { task } from "../../core/events.js";
import { KubebedError } from "../../core/problem.js";
import type { ProviderContext } from "../../core/provider.js";
import { lines, type Script, sh, sideBySide } from "../../core/script.js";
import { format, parseStored, type Stored } from "../../core/stored.js";
import { listed, namesOf } from "../../core/words.js";
import { readIfPresent, writeAtomic } from "../../workstation/files.js";
import { run, together } from "../../workstation/programs.js";
import { becomeRoot } from "../../workstation/root.js";
import { setFrozen } from "./cgroups.js";
import { volumes } from "./container.js";
import { checkFit } from "./fit.js";
import { settle } from "./keeper.js";
import { stateOf } from "./machines.js";
import { emptyTrash, exclusively, finishRestore, swapDisks } from "./power.js";
import { type HostRecord, hostDir, readRecord, restoredDir, type Sandbox, type SandboxRecord } from "./record.js";
import { start } from "./up.js";

interface Disk extends Pick<HostRecord, "name" | "slot" | "addresses" | "image"> {
  file: string;
  /** The CRC and the size, as cksum prints them. */
  cksum: string;
}

/** Its writing is what makes a snapshot, so that the archives of a newer one of that name can lie beside the old. */
interface Snapshot {
  format: number;
  note: string;
  disks: Disk[];
}

const recordName = "snapshot.json";
const code = "snapshot-damaged";
const stored: Stored = {
  key: "format",
  example: { note: "", disks: [{ name: "", slot: 0, addresses: [""], image: "", file: "", cksum: "" }] },
  kind: "blocked",
  code,
  newer: { code: "newer-format" },
};

const tarOptions = ["--numeric-owner", "--xattrs", "--xattrs-include=*", "--blocking-factor=2048"];
const snapshotsDir = (sandbox: Sandbox): string => join(sandbox.dir, "snapshots");
const entriesOf = async (folder: string): Promise<string[]> => (existsSync(folder) ? readdir(folder) : []);

function folderOf(sandbox: Sandbox, name: string): string {
  if (!/^[a-z0-9][\w.-]{0,62}$/i.test(name)) throw new RangeError(`A snapshot cannot be named ${name}.`);
  return join(snapshotsDir(sandbox), name);
}

async function readSnapshot(folder: string, remedy?: string): Promise<Snapshot | undefined> {
  const path = join(folder, recordName);
  return parseStored<Snapshot>(await readIfPresent(path), path, { ...stored, remedy });
}

/** Removes what killed runs left, and the archives of snapshots that were replaced. */
async function sweep(sandbox: Sandbox): Promise<void> {
  for (const name of await entriesOf(snapshotsDir(sandbox))) {
    const folder = join(snapshotsDir(sandbox), name);
    if (!existsSync(join(folder, recordName))) await rm(folder, { recursive: true, force: true });
    const used = (await readSnapshot(folder).catch(() => undefined))?.disks.map(({ file }) => file);
    for (const file of used ? await readdir(folder) : [])
      if (file !== recordName && !used?.includes(file)) await rm(join(folder, file), { force: true });
  }
}

async function requireHosts(sandbox: Sandbox, verb: string): Promise<SandboxRecord> {
  const record = await readRecord(sandbox);
  if (record?.hosts.length) return record;
  const [what, cause] = [`There is no machine to ${verb}.`, "the sandbox has not been created."];
  throw new KubebedError("blocked", { code: "machine-down", what, cause, next: "kubebed up" });
}

/** etcd reserves 128 MB there, nearly all zeros. tar leaves out only holes, so it gets a copy that has them. */
const etcdLog = "upper/var/lib/etcd/member/wal";

const holed = "../../trash.holed";

const archiveDisk = (disk: string, file: string): Script => sh`
  tar -C ${disk} -cf ${file} --sparse --warning=no-file-ignored ${tarOptions} --anchored --exclude=${`${etcdLog}/*`} \
    upper ${volumes} host-key.pub created
  if [[ $(realpath -e ${disk}/${etcdLog} 2>/dev/null) == "$(realpath ${disk})"/${etcdLog} ]]; then
    mkdir -p ${holed}/${dirname(etcdLog)}; cp -a --sparse=always ${disk}/${etcdLog} ${holed}/${etcdLog}
    tar -C ${holed} -rf ${file} --sparse ${tarOptions} ${etcdLog}; rm -rf ${holed}
  fi`;

export function save(context: ProviderContext, sandbox: Sandbox, name: string, note: string): Promise<void> {
  const folder = folderOf(sandbox, name);
  return exclusively(context, sandbox, async () => {
    const record = await requireHosts(sandbox, "save");
    await becomeRoot();
    await finishRestore(sandbox);
    await settle(sandbox, record.hosts, context.signal);
    await sweep(sandbox);
    const { hosts } = record;
    const running = hosts.filter((host) => stateOf(record, host) === "running");
    const id = randomUUID().slice(0, 8);
    const fileOf = (host: HostRecord): string => `host${host.slot}-${id}.tar`;
    const files = hosts.map(fileOf);
    const archive = (host: HostRecord) => archiveDisk(hostDir(sandbox, host), fileOf(host));
    const script = sh`
      exec 9<${sandbox.dir}; flock 9
      cd ${folder}; umask 077; rm -rf ${holed}
      thaw() { ${setFrozen(running, false)}; }
      # The archives go first, so that no host wakes to a full disk.
      trap 'rm -f "$@"; thaw' EXIT; set -- ${files}
      ${setFrozen(running, true)}
      ${lines(hosts.map(archive))}
      trap - EXIT; thaw
      sync "$@"
      for file; do cksum <"$file"; done`;
    await mkdir(folder, { recursive: true });
    try {
      const sums = await task(context.emit, `Saving the disks of ${listed(namesOf(hosts))}`, () =>
        run(script, { root: true, signal: context.signal, purpose: `save the snapshot ${name}` }),
      );
      const disks = hosts.map((host, i): Disk => {
        const { name, slot, addresses, image } = host;
        return { name, slot, addresses, image: basename(image), file: fileOf(host), cksum: sums.split("\n")[i] ?? "" };
      });
      await writeAtomic(join(folder, recordName), `${JSON.stringify({ format, note, disks }, null, 2)}\n`, 0o600);
    } catch (error) {
      // An interrupted script may have been killed ahead of its trap.
      const frozen = running.filter((host) => stateOf(record, host) === "suspended");
      if (frozen.length > 0) await run(setFrozen(frozen, false), { root: true, purpose: "resume the hosts" });
      throw error;
    } finally {
      await sweep(sandbox);
    }
  });
}

export async function list(sandbox: Sandbox): Promise<{ name: string; note?: string }[]> {
  const found = [];
  for (const name of (await entriesOf(snapshotsDir(sandbox))).sort()) {
    const folder = join(snapshotsDir(sandbox), name);
    if (!existsSync(join(folder, recordName))) continue;
    found.push({ name, note: (await readSnapshot(folder).catch(() => undefined))?.note });
  }
  return found;
}

function refuseOthers(name: string, disks: Disk[], hosts: HostRecord[]): void {
  const keyOf = ({ name, slot, addresses, image }: Disk | HostRecord) =>
    [name, slot, addresses, basename(image)].join();
  const same = (key: (host: Disk | HostRecord) => string) =>
    disks.map(key).sort().join("\n") === hosts.map(key).sort().join("\n");
  if (same(keyOf)) return;
  throw new KubebedError("blocked", {
    code: "snapshot-differs",
    what: `Cannot restore the snapshot ${name}.`,
    cause: same((host) => host.name)
      ? "its hosts have since been created again, with other addresses or another system image."
      : `it was taken of ${listed(namesOf(disks))}; the sandbox has ${listed(namesOf(hosts))}.`,
    next: "Restore a snapshot of these hosts, or save a new one.",
  });
}

export function restore(context: ProviderContext, sandbox: Sandbox, name: string): Promise<void> {
  const folder = folderOf(sandbox, name);
  const what = `Cannot restore the snapshot ${name}.`;
  const next = "Restore another snapshot, or save this one again.";
  return exclusively(context, sandbox, async () => {
    const record = await requireHosts(sandbox, "restore");
    checkFit(context.spec, record);
    const disks = (await readSnapshot(folder, next))?.disks;
    if (!disks) {
      const cause = "there is none of that name.";
      throw new KubebedError("input", { code: "snapshot-unknown", what, cause, next: "kubebed snapshot list" });
    }
    refuseOthers(name, disks, record.hosts);
    await becomeRoot();
    await task(context.emit, `Restoring the disks of ${listed(namesOf(record.hosts))}`, async () => {
      const options = { root: true, signal: context.signal, purpose: `restore the snapshot ${name}` };
      const check = ({ file, cksum }: Disk) => sh`[[ $(cksum <${file}) == ${cksum} ]] || echo ${join(folder, file)}`;
      const [damaged] = (await run(sh`cd ${folder}; ${sideBySide(disks.map(check))}`, options)).split("\n");
      if (damaged)
        throw new KubebedError("blocked", { code, what, cause: `${damaged} is missing or has changed.`, next });
      await finishRestore(sandbox);
      const unpack = ({ slot, file }: Disk) => sh`
        mkdir -p trash.unpacked/host${slot}; chown --reference=. trash.unpacked/host${slot}
        tar -C trash.unpacked/host${slot} -xpf ${join(folder, file)} ${tarOptions}`;
      // The hosts run on until all disks lie ready. From the rename on, any later run ends the restore.
      const script = sh`
        exec 9<${sandbox.dir}; flock 9
        cd ${sandbox.dir}
        clear() { rm -rf --one-file-system trash.*; }
        clear; trap clear EXIT
        ${sideBySide(disks.map(unpack))}
        sync -f .; mv -T trash.unpacked ${restoredDir(sandbox)}; sync .`;
      await run(script, options);
      await swapDisks(sandbox);
    });
    await together([start(context, sandbox, record, namesOf(record.hosts)), emptyTrash(sandbox)]);
  });
}

export function remove(context: ProviderContext, sandbox: Sandbox, name: string): Promise<void> {
  const folder = folderOf(sandbox, name);
  return exclusively(context, sandbox, async () => {
    await rm(join(folder, recordName), { force: true });
    await sweep(sandbox);
  });
}
