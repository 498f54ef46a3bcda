// Freezing, stopping and removing hosts.

import { existsSync } from "node:fs";
import { without } from "../../core/data.js";
import { task } from "../../core/events.js";
import type { ProviderContext } from "../../core/provider.js";
import { lines, type Script, sh, type Word } from "../../core/script.js";
import { listed, namesOf } from "../../core/words.js";
import { withMutex } from "../../workstation/mutex.js";
import { run, type Work } from "../../workstation/programs.js";
import { becomeRoot } from "../../workstation/root.js";
import { powerOff, setFrozen } from "./cgroups.js";
import { stopHub, updateHub } from "./hub.js";
import { stateOf } from "./machines.js";
import { removeMovedImages } from "./off-cache.js";
import { alive, examine, hostDir, readRecord, restoredDir, type Sandbox, sandboxesDir, writeRecord } from "./record.js";

export function exclusively<T>(work: Work, sandbox: Sandbox, change: () => Promise<T>): Promise<T> {
  return withMutex(work, sandbox.dir, "this sandbox", change);
}

export function freeze(context: ProviderContext, sandbox: Sandbox, names: string[], frozen: boolean): Promise<void> {
  return exclusively(context, sandbox, async () => {
    const record = await readRecord(sandbox);
    const from = frozen ? "running" : "suspended";
    const hosts = record?.hosts.filter((host) => names.includes(host.name) && stateOf(record, host) === from) ?? [];
    if (hosts.length === 0) return;
    await run(setFrozen(hosts, frozen), {
      root: true,
      purpose: `${frozen ? "suspend" : "resume"} ${listed(namesOf(hosts))}`,
    });
  });
}

export function cutPower(context: ProviderContext, sandbox: Sandbox, name: string, held?: boolean): Promise<void> {
  return exclusively(context, sandbox, async () => {
    const record = await readRecord(sandbox);
    const host = record?.hosts.find((other) => other.name === name);
    if (!record || !host) throw new RangeError(`The sandbox has no host ${name}.`);
    await becomeRoot();
    host.held = held;
    await writeRecord(sandbox, record);
    await run(powerOff(sandbox, [host]), { root: true, purpose: `stop ${name}` });
  });
}

/** A disk leaves in one rename and ahead of its record, so that a killed removal leaves no half of one in use. */
function discard(sandbox: Sandbox, folders: Word): Script {
  return sh`
    cd ${sandbox.dir}
    # In place, since a full disk has no room for another folder.
    for folder in ${folders}; do [[ ! -e $folder ]] || mv -T "$folder" "trash.$$.\${folder##*/}"; done
    rm -rf --one-file-system trash.*`;
}

/** Puts the unpacked disks of a snapshot in the hosts' place, and theirs in the trash. */
export async function swapDisks(sandbox: Sandbox): Promise<void> {
  const restored = restoredDir(sandbox);
  const script = sh`
    ${powerOff(sandbox)}
    cd ${sandbox.dir}; shopt -s nullglob
    for disk in ${restored}/host*; do
      name=\${disk##*/}
      [[ ! -e $name ]] || mv -T "$name" "trash.$$.$name"
      mv -T "$disk" "$name"
    done
    sync .; [[ ! -d ${restored} ]] || rmdir ${restored}`;
  await run(script, { root: true, purpose: "put the snapshot's disks in place" });
}

export const emptyTrash = (sandbox: Sandbox): Promise<string> =>
  run(sh`cd ${sandbox.dir}; rm -rf --one-file-system trash.*`, { root: true, purpose: "delete the old disks" });

/** Ends a restore that was cut off, if there is one. */
export async function finishRestore(sandbox: Sandbox): Promise<void> {
  if (!existsSync(restoredDir(sandbox))) return;
  await swapDisks(sandbox);
  await emptyTrash(sandbox);
}

async function removeAll(sandbox: Sandbox): Promise<void> {
  const options = { root: true, purpose: "remove the sandbox" };
  await run(powerOff(sandbox), options);
  await stopHub(sandbox);
  const script = sh`
    ${discard(sandbox, sh`restored host* snapshots store sandbox.json.copy sandbox.json`)}
    cd /; rm -rf --one-file-system ${sandbox.dir}
    ${removeMovedImages}
    rmdir ${sandboxesDir} 2>/dev/null || true`;
  await run(script, options);
}

export function destroy(context: ProviderContext, sandbox: Sandbox, names?: string[]): Promise<void> {
  return exclusively(context, sandbox, async () => {
    if (!existsSync(sandbox.dir)) return;
    await becomeRoot();
    const goes = (name: string): boolean => names?.includes(name) ?? true;
    if ((await examine(sandbox)).names.every(goes))
      return task(context.emit, "Removing the sandbox", () => removeAll(sandbox));
    const record = await readRecord(sandbox);
    const going = record?.hosts.filter(({ name }) => goes(name)) ?? [];
    if (!record || going.length === 0) return;
    const goingNames = listed(namesOf(going));
    await task(context.emit, `Removing ${goingNames}`, async () => {
      await finishRestore(sandbox);
      const disks = going.map((host) => hostDir(sandbox, host));
      const script = lines(powerOff(sandbox, going), discard(sandbox, disks));
      await run(script, { root: true, purpose: `remove ${goingNames}` });
      record.hosts = without(record.hosts, going);
      await writeRecord(sandbox, record);
      if (alive(record.hub)) await updateHub(sandbox, record);
    });
  });
}
