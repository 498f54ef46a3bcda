// Copies of all disks, in one more volume. Each is a folder with `format`, `note`, `hosts`, `digest` and the disks.
import { EventEmitter, once } from "node:events";
import { PassThrough } from "node:stream";
import { task } from "../../core/events.js";
import { KubebedError } from "../../core/problem.js";
import { lines, type Script, sh, sideBySide } from "../../core/script.js";
import { type ProgramOptions, together } from "../../workstation/programs.js";
import { errand, privileges } from "./container.js";
import { Engine } from "./engine.js";
import { type EngineHost, errandName, type Found, findHosts, labelFlags, type Site } from "./hosts.js";
import { bootAgain, pause, powerOff } from "./power.js";

const volumeOf = ({ id }: Site): string => `kubebed-${id}-snapshots`;

/** A host that was destroyed and made again has the same name and addresses, and is the same for a snapshot. */
const identityOf = (hosts: EngineHost[]): string =>
  hosts.map(({ name, addresses, image }) => `${name} (${addresses.join(", ")}, on ${image.slice(-12)})`).join(", ");

/** Any write moves a file's ctime, so no content is read. */
const digest = sh`digest() { (cd "$1" && find note hosts disks ! -type d -printf '%p %y %s %m %U %C@\0' | sort -z | sha256sum); }`;

type Talk = Pick<ProgramOptions, "input" | "onLine">;

/** Runs a script beside the snapshots, with each disk under /disks. */
async function inStore(site: Site, found: Found, purpose: string, script: Script, talk?: Talk): Promise<string> {
  const { engine } = site;
  const { hosts } = found;
  const volumes = [`${volumeOf(site)}:/snapshots`, ...hosts.map(({ object }) => `${object}:/disks/${object}`)];
  const flags = [
    "--name",
    errandName(site),
    "--network",
    "none",
    ...privileges(["SYS_RESOURCE"]),
    ...(talk ? ["-i"] : []),
  ];
  const text = sh`export LC_ALL=C; shopt -s nullglob; cd /snapshots; ${digest}
${script}`.text;
  if (found.hasErrand) await engine.attempt(["rm", "-f", errandName(site)]);
  if (!found.hasStore)
    await engine.must(purpose, ["volume", "create", ...labelFlags(site, { kind: "snapshots" }), volumeOf(site)]);
  const args = errand(site, hosts[0]?.image ?? "", text, [...flags, ...volumes.flatMap((volume) => ["-v", volume])]);
  return engine.must(purpose, args, { seconds: 3600, ...talk });
}

/** A snapshot's name is a link to its folder, which one rename replaces. Folders with no link are leftovers. */
const sweep = sh`for folder in .taken.*; do [[ $(find . -maxdepth 1 -lname "$folder") ]] || rm -rf "$folder"; done`;

export async function save(site: Site, name: string, note: string): Promise<void> {
  const found = await findHosts(site);
  const { hosts } = found;
  const running = hosts.filter(({ state }) => state === "running");
  const copy = sh`${sweep}
new=$(mktemp -d .taken.XXXXXXXX); trap 'rm -rf "$new"' ERR
mkdir "$new/disks"; echo 1 >"$new/format"; printf %s ${note} >"$new/note"; printf %s ${identityOf(hosts)} >"$new/hosts"
for disk in /disks/*; do cp -a --reflink=auto --sparse=always "$disk/now" "$new/disks/\${disk##*/}"; done
digest "$new" >"$new/digest"; sync -f .
ln -sfn "$new" .link; mv -T .link ${name}; trap - ERR; sync .
${sweep}`;
  await task(site.emit, `Saving the disks as ${name}`, async () => {
    try {
      await pause(site, running, true);
      await inStore(site, found, `save the snapshot ${name}`, copy);
    } finally {
      // Also after Ctrl-C, and then no copy may go on.
      const engine = new Engine(site.engine.name);
      await engine.attempt(["rm", "-f", errandName(site)]);
      for (const { object } of running) await engine.attempt(["unpause", object]);
    }
  });
}

export async function list(site: Site): Promise<{ name: string; note?: string }[]> {
  const found = await findHosts(site);
  if (found.hosts.length === 0 || !found.hasStore) return [];
  const script = sh`for name in *; do echo "$name $(base64 -w0 "$name/note" 2>/dev/null)"; done`;
  const rows = (await inStore(site, found, "list the snapshots", script)).matchAll(/^(\S+) (\S*)/gm);
  return [...rows].map(([, name = "", note]) => ({
    name,
    note: (note && Buffer.from(note, "base64").toString()) || undefined,
  }));
}

export async function remove(site: Site, name: string): Promise<void> {
  await inStore(site, await findHosts(site), `delete the snapshot ${name}`, sh`rm -f ${name}; ${sweep}`);
}

const swap = sh`for disk in /disks/*; do
  cd "$disk"
  if [[ -d staged ]]; then rm -rf old; [[ ! -d now ]] || mv now old; mv staged now; sync .; fi
done
echo swapped; rm -rf /disks/*/old`;

/** Swaps in the disks that a killed restore has staged, and leaves the hosts stopped. */
export async function finishRestore(site: Site, found: Found): Promise<void> {
  if (!found.restoring) return;
  await powerOff(site, found.hosts);
  await inStore(site, found, "restore the disks", swap);
  await site.engine.must("end the restore", ["volume", "rm", found.restoring]);
}

const stage = (name: string, hosts: EngineHost[]): Script => sh`refuse() { echo "refused: $1"; exit; }
[[ -d ${name} ]] || refuse 'there is none of that name.'
[[ $(cat ${name}/format) == 1 ]] || refuse 'it is damaged, or a newer kubebed saved it.'
[[ $(digest ${name}) == "$(cat ${name}/digest)" ]] || refuse 'its files have changed since it was saved.'
[[ $(<${name}/hosts) == ${identityOf(hosts)} ]] || refuse "it was taken of $(<${name}/hosts), and the hosts are now "${identityOf(hosts)}.
trap 'rm -rf /disks/*/staged' ERR
rm -rf /disks/*/staged
${sideBySide(hosts.map(({ object }) => sh`cp -a --reflink=auto ${name}/disks/${object} /disks/${object}/staged`))}
sync -f /disks/*; trap - ERR
echo staged`;

/**
 * The copies are made while the hosts still run, so a full disk costs nothing. One container does all, and waits for the
 * hosts to stop. They boot again while their old disks are deleted.
 */
export async function restore(site: Site, name: string): Promise<void> {
  const { engine } = site;
  let found = await findHosts(site);
  if (found.restoring) found = await finishRestore(site, found).then(() => findHosts(site));
  const [purpose, flag] = [`restore the snapshot ${name}`, `kubebed-${site.id}-restoring`];
  const [input, heard] = [new PassThrough(), new EventEmitter()];
  const script = lines(stage(name, found.hosts), sh`read -r`, swap);
  const ended = inStore(site, found, purpose, script, { input, onLine: (line) => heard.emit(`said ${line}`) });
  const [staged, swapped] = ["staged", "swapped"].map((word) => once(heard, `said ${word}`).then(() => ""));
  try {
    const said = await task(site.emit, `Copying the disks of ${name}`, () => Promise.race([staged, ended]));
    const [what, cause] = [`Cannot ${purpose}.`, /^refused: (.*)/m.exec(said ?? "")?.[1]];
    if (cause) throw new KubebedError("blocked", { code: "snapshot-unfit", what, cause, next: "Save a new one." });
    await engine.must(purpose, ["volume", "create", ...labelFlags(site, { kind: "restoring" }), flag]);
    await powerOff(site, found.hosts);
    input.write("\n");
    await Promise.race([swapped, ended]);
    await together([
      bootAgain(site, found.hosts),
      ended.then(() => engine.must("end the restore", ["volume", "rm", flag])),
    ]);
  } finally {
    input.end();
    await Promise.allSettled([ended]);
  }
}
