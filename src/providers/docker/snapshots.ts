// Copies of all disks, in one more volume. Each is a folder with `format`, `note`, `hosts`, `digest` and the disks.
import { task } from "../../core/events.js";
import { KubebedError } from "../../core/problem.js";
import { type Script, sh } from "../../core/script.js";
import { errand, privileges } from "./container.js";
import { Engine } from "./engine.js";
import { type EngineHost, type Found, findHosts, labelFlags, type Site } from "./hosts.js";
import { pause, powerOff } from "./power.js";

const volumeOf = ({ id }: Site): string => `kubebed-${id}-snapshots`;

/** A host that was destroyed and made again has the same name and addresses, and is the same for a snapshot. */
const identityOf = (hosts: EngineHost[]): string =>
  hosts.map(({ name, addresses, image }) => `${name} (${addresses.join(", ")}, on ${image.slice(-12)})`).join(", ");

/** Any write moves a file's ctime, so no content is read. */
const digest = sh`digest() { (cd "$1" && find note hosts disks ! -type d -printf '%p %y %s %m %U %C@\0' | sort -z | sha256sum); }`;

/** Runs a script beside the snapshots, with each disk under /disks. */
async function inStore(site: Site, hosts: EngineHost[], purpose: string, script: Script): Promise<string> {
  const { engine, id } = site;
  const name = `kubebed-${id}-errand`;
  const volumes = [`${volumeOf(site)}:/snapshots`, ...hosts.map(({ object }) => `${object}:/disks/${object}`)];
  const flags = ["--name", name, "--network", "none", ...privileges(["SYS_RESOURCE"])];
  const text = sh`export LC_ALL=C; shopt -s nullglob; cd /snapshots; ${digest}
${script}`.text;
  // A killed run's script may still be at work.
  const [, stores] = await Promise.all([
    engine.attempt(["rm", "-f", name]),
    engine.inspect("volume", [volumeOf(site)]),
  ]);
  if (stores.length === 0)
    await engine.must(purpose, ["volume", "create", ...labelFlags(site, { kind: "snapshots" }), volumeOf(site)]);
  const args = errand(site, hosts[0]?.image ?? "", text, [...flags, ...volumes.flatMap((volume) => ["-v", volume])]);
  return engine.must(purpose, args, { seconds: 3600 });
}

/** A snapshot's name is a link to its folder, which one rename replaces. Folders with no link are leftovers. */
const sweep = sh`for folder in .taken.*; do [[ $(find . -maxdepth 1 -lname "$folder") ]] || rm -rf "$folder"; done`;

export async function save(site: Site, name: string, note: string): Promise<void> {
  const { hosts } = await findHosts(site);
  const running = hosts.filter(({ state }) => state === "running");
  const copy = sh`${sweep}
new=$(mktemp -d .taken.XXXXXXXX); trap 'rm -rf "$new"' ERR
mkdir "$new/disks"; echo 1 >"$new/format"; printf %s ${note} >"$new/note"; printf %s ${identityOf(hosts)} >"$new/hosts"
for disk in /disks/*; do cp -a --reflink=auto "$disk/now" "$new/disks/\${disk##*/}"; done
digest "$new" >"$new/digest"; sync -f .
ln -sfn "$new" .link; mv -T .link ${name}; trap - ERR; sync .
${sweep}`;
  await task(site.emit, `Saving the disks as ${name}`, async () => {
    try {
      await pause(site, running, true);
      await inStore(site, hosts, `save the snapshot ${name}`, copy);
    } finally {
      // Also after Ctrl-C, and then no copy may go on.
      const engine = new Engine(site.engine.name);
      await engine.attempt(["rm", "-f", `kubebed-${site.id}-errand`]);
      for (const { object } of running) await engine.attempt(["unpause", object]);
    }
  });
}

export async function list(site: Site): Promise<{ name: string; note?: string }[]> {
  const { hosts } = await findHosts(site);
  if (hosts.length === 0 || (await site.engine.inspect("volume", [volumeOf(site)])).length === 0) return [];
  const script = sh`for name in *; do echo "$name $(base64 -w0 "$name/note" 2>/dev/null)"; done`;
  const rows = (await inStore(site, hosts, "list the snapshots", script)).matchAll(/^(\S+) (\S*)/gm);
  return [...rows].map(([, name = "", note]) => ({
    name,
    note: (note && Buffer.from(note, "base64").toString()) || undefined,
  }));
}

export async function remove(site: Site, name: string): Promise<void> {
  const { hosts } = await findHosts(site);
  await inStore(site, hosts, `delete the snapshot ${name}`, sh`rm -f ${name}; ${sweep}`);
}

/** Swaps in the disks that a restore has staged, and leaves the hosts stopped. */
export async function finishRestore(site: Site, { hosts, restoring }: Found): Promise<void> {
  if (!restoring) return;
  await powerOff(site, hosts);
  const swap = sh`for disk in /disks/*; do
  cd "$disk"
  if [[ -d staged ]]; then rm -rf old; [[ ! -d now ]] || mv now old; mv staged now; sync .; fi
  rm -rf old
done`;
  await inStore(site, hosts, "restore the disks", swap);
  await site.engine.must("end the restore", ["volume", "rm", restoring]);
}

/** The copies are made while the hosts still run, so a full disk costs nothing. */
export async function stage(site: Site, name: string): Promise<EngineHost[]> {
  const found = await findHosts(site);
  await finishRestore(site, found);
  const { hosts } = found;
  const copy = sh`refuse() { echo "refused: $1"; exit; }
[[ -d ${name} ]] || refuse 'there is none of that name.'
[[ $(cat ${name}/format) == 1 ]] || refuse 'it is damaged, or a newer kubebed saved it.'
[[ $(digest ${name}) == "$(cat ${name}/digest)" ]] || refuse 'its files have changed since it was saved.'
[[ $(<${name}/hosts) == ${identityOf(hosts)} ]] || refuse "it was taken of $(<${name}/hosts), and the hosts are now "${identityOf(hosts)}.
trap 'rm -rf /disks/*/staged' ERR
for disk in /disks/*; do rm -rf "$disk/staged"; cp -a --reflink=auto ${name}"/disks/\${disk##*/}" "$disk/staged"; done
sync -f /disks/*`;
  const said = await task(site.emit, `Copying the disks of ${name}`, () =>
    inStore(site, hosts, `restore the snapshot ${name}`, copy),
  );
  const cause = /^refused: (.*)/m.exec(said)?.[1];
  const what = `Cannot restore the snapshot ${name}.`;
  if (cause) throw new KubebedError("blocked", { code: "snapshot-unfit", what, cause, next: "Save a new one." });
  const flag = ["volume", "create", ...labelFlags(site, { kind: "restoring" }), `kubebed-${site.id}-restoring`];
  await site.engine.must(`restore the snapshot ${name}`, flag);
  return hosts;
}
