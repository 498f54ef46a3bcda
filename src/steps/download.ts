import { withProxy } from "../cluster/proxy.js";
import { fail, light, ok, output, probe, step } from "../core/decide.js";
import type { Cluster, Host } from "../core/host.js";
import { withoutLogin } from "../core/net.js";
import { lines, type Script, sh } from "../core/script.js";
import type { Probe, Step } from "../core/step.js";
import { isObstructed, obstacle, obstructed, refuseObstacle } from "./obstacles.js";
import { type Placement, placed } from "./options.js";
import { installedFolder, originalFunction } from "./originals.js";
import { octal } from "./write.js";

export interface DownloadOptions extends Placement {
  url: string;
  /** The file to write or, with `unpack`, the folder to unpack into. */
  path: string;
  /** The SHA-256 digest, or the URL of a file that lists it. Without one, only TLS vouches for the content. */
  sha256?: string;
  /** The download is a tar archive. */
  unpack?: boolean;
  mode?: string | number;
  /** What is installed; the URL by default. The same thing from another mirror is not fetched again. */
  identity?: string;
  /** Tells the user how to point at another source. */
  advice?: string;
}

export interface Installed {
  identity: string;
  sha256: string;
  intact: boolean;
}

/** A format version, the identity and the download's digest; `.sums` and `.stat` beside it describe the files. */
const recordOf = (name: string): string => `${installedFolder}/${encodeURIComponent(name)}`;

const hashedFolder = "/run/kubebed/hashed-1";

/** Any write moves a file's ctime, which no program can set. So the files are hashed only when that has moved. */
const statFiles = sh`stat -c '%n %s %a %.Z' -- "\${paths[@]}"`;

/**
 * All records at once, since one `stat` costs as much for one file as for twenty. On a disk that was copied every ctime has
 * moved, so those of the last hashing are kept until the next boot.
 */
const readRecords = sh`records=() paths=() now=
for record in ${recordOf("")}*.sums; do
  [[ -f \${record%.sums} ]] && mapfile -t listed <"$record" && records+=("\${record%.sums}") paths+=("\${listed[@]#*  }")
done
((\${#paths[@]} == 0)) || now=$(${statFiles})
for record in "\${records[@]}"; do
  before= head=; IFS= read -rd '' before <"$record.stat"; IFS= read -rd '' head <"$record"
  hashed=${hashedFolder}/\${record##*/}
  [[ ! $hashed -nt $record.sums ]] || IFS= read -rd '' before <"$hashed"
  [[ $before && $'\n'$now$'\n' == *$'\n'"$before"* ]] || {
    mapfile -t paths <"$record.sums"; paths=("\${paths[@]#*  }"); seen=$(${statFiles})
    [[ $(sed 's/ [^ ]*$//' <<<"$seen") == "$(sed 's/ [^ ]*$//' "$record.stat")" ]] && sha256sum --status -c "$record.sums" &&
      { { mkdir -p "\${hashed%/*}" && echo "$seen" >"$hashed"; } 2>/dev/null || true; }
  }
  printf '%s\n%s\n%s\0' "$record" $? "$head"
done`;

/** Keeps what was hashed since the boot, so that no later boot has to. */
export const keepHashed: Script = sh`for hashed in ${hashedFolder}/*; do
  record=${recordOf("")}\${hashed##*/}
  [[ ! -e $record.sums || ! $hashed -nt $record.sums ]] || cp "$hashed" "$record.stat"
done`;

export function installed(name: string): Probe<Installed | undefined> {
  return light(
    probe(readRecords, ({ stdout }) => {
      const records = stdout.split("\0").map((text) => text.split("\n"));
      const [, code, version, identity = "", sha256 = ""] = records.find(([path]) => path === recordOf(name)) ?? [];
      return version === "1" ? { identity, sha256, intact: code === "0" } : undefined;
    }),
  );
}

/** Removes what `download` installed under this name. */
export function uninstall(name: string): Script {
  return sh`record=${recordOf(name)}
cut -c 67- "$record.sums" | while IFS= read -r path; do [[ ! -f $path ]] || rm -f -- "$path"; done
rm -f "$record" "$record.sums" "$record.stat"`;
}

function fetchScript(name: string, host: Host, { url, sha256, advice = "Check the URL." }: DownloadOptions): Script {
  const what = `Cannot download ${name} on ${host.name}.`;
  const expected = /^[0-9a-f]{64}$/i.test(sha256 ?? "")
    ? sh`expected=${sha256?.toLowerCase() ?? ""}`
    : sh`fetch ${sha256 ?? ""} "$work/sums"
expected=$(awk -v name=${url.slice(url.lastIndexOf("/") + 1)} '{ sub(/\r$/, ""); sub(/^\*|.*\//, "", $2) }
  length($1) == 64 && $1 !~ /[^0-9a-fA-F]/ && ($2 == "" || $2 == "-" || $2 == name) { print tolower($1); exit }' "$work/sums")
[[ $expected ]] || ${fail({ code: "checksum-missing", what, cause: `${sha256} holds no SHA-256 checksum for it.`, next: advice })}`;
  return lines(
    // The URL goes in on stdin, because it may hold a password.
    sh`fetch() {
  local quoted=\${1//\\/\\\\}
  said=$(printf 'url = "%s"\n' "\${quoted//\"/\\\"}" |
    curl -fsSLg --retry 2 --connect-timeout 15 --speed-limit 1024 --speed-time 60 -K - -o "$2" 2>&1) ||
    ${fail({ code: "download-failed", what, cause: sh`"$1: \${said##*curl: }"`, next: advice })}
}`,
    // The workstation has checked what it supplies.
    sh`if [[ \${supplied:-} ]]; then mv "$supplied" "$work/file"; else`,
    sha256 !== undefined && expected,
    sh`fetch ${url} "$work/file"; fi
digest=$(sha256sum <"$work/file"); digest=\${digest%% *}`,
    sha256 !== undefined &&
      sh`[[ \${supplied:-} || $digest == "$expected" ]] || ${fail({
        code: "checksum-mismatch",
        what: `The checksum of ${name} is wrong on ${host.name}, so it was not installed.`,
        cause: sh`${url}" has SHA-256 $digest ($(stat -c %s "$work/file") bytes), but $expected is expected. The file is cut off or altered."`,
        next: `Mend the file at its source. ${advice}`,
      })}`,
  );
}

/** Lays the download out under `$work/tree` as it will stand in its folder. */
function stageScript({ path, unpack, mode }: DownloadOptions): Script {
  const staged = sh`"$work/tree/"${path.slice(path.lastIndexOf("/") + 1)}`;
  return lines(
    sh`mkdir "$work/tree"`,
    unpack
      ? sh`tar -C "$work/tree" --no-same-owner -xf "$work/file"`
      : sh`chmod ${octal(mode) ?? "0644"} "$work/file"; mv "$work/file" ${staged}`,
  );
}

/**
 * Each file is moved into place whole, so a running program or a kill never meets half of one. The new sums are listed
 * before that, so that the run after a kill takes none of these files for the host's own.
 */
const installScript = (folder: string, unpack?: boolean): Script => sh`${originalFunction}
mapfile -d '' members < <(find "$work/tree" ! -type d -printf '%P\0')
paths=()
: >"$work/sums"
for member in "\${members[@]}"; do
  new=$work/tree/$member target=${folder}/$member
  [[ -L $new && -L $target && $(readlink -- "$new") == "$(readlink -- "$target")" ]] && continue
  ${refuseObstacle(sh`"$target"`)}
  keep_original "$target" -P
  [[ -L $new ]] && continue
  paths+=("$target")
  sum=${unpack ? sh`$(sha256sum <"$new")` : sh`$digest`}
  printf '%s  %s\n' "\${sum%% *}" "$target" >>"$work/sums"
done
rm -f "$record"
cat "$work/sums" >>"$record.sums"
for member in "\${members[@]}"; do
  target=${folder}/$member
  [[ -d \${target%/*}/ ]] || mkdir -p "\${target%/*}"
  mv -fT "$work/tree/$member" "$target"
done
cat "$work/sums" >"$record.sums"`;

/** Of an archive, a plan knows the folder, and the files that it had last time. */
const obstacleTo = (name: string, { path, unpack }: DownloadOptions): Probe<string> =>
  light(
    output(sh`listed=(); ${unpack ? sh`mapfile -t listed <${`${recordOf(name)}.sums`}` : sh`:`}
for wanted in ${unpack ? `${path}/.kubebed` : path} "\${listed[@]#*  }"; do
  if ${isObstructed}; then echo ${obstacle}; break; fi
done`),
  );

/** A file or an archive from a URL, fetched by the host and checked before it is put in place. */
export function download(host: Host, cluster: Cluster, name: string, options: DownloadOptions): Step {
  const { path, unpack, sha256 } = options;
  const identity = options.identity ?? `${withoutLogin(options.url)} ${path} ${octal(options.mode) ?? ""}`.trim();
  const pinned = /^[0-9a-f]{64}$/i.test(sha256 ?? "") ? sha256?.toLowerCase() : undefined;
  const folder = unpack ? path : path.slice(0, path.lastIndexOf("/"));
  return step({
    ...placed(`download:${name}`, options),
    probes: { found: installed(name), inTheWay: obstacleTo(name, options) },
    decide({ found, inTheWay }) {
      const same = found?.identity === identity && (!pinned || found.sha256 === pinned);
      if (same && found.intact) return ok;
      if (inTheWay) return obstructed(`Cannot install ${name} on ${host.name}.`, inTheWay);
      return {
        kind: "change",
        summary: same ? `replace the damaged ${name}` : `download ${name}`,
        diff: [...(found && !same ? [`- ${found.identity}`] : []), `+ ${options.url}`].join("\n"),
        timeoutSeconds: 1800,
        // Only what has an identity never changes under its URL.
        inputs:
          cluster.machines.ours && sha256 && options.identity
            ? { supplied: { supply: { url: options.url, sha256 } } }
            : undefined,
        script: lines(
          withProxy(host, cluster),
          sh`record=${recordOf(name)} work=${`${folder}/.kubebed-${encodeURIComponent(name)}`}
rm -rf "$work"; mkdir -p "$work" "\${record%/*}"
trap 'rm -rf "$work"' EXIT`,
          fetchScript(name, host, options),
          stageScript(options),
          installScript(folder, unpack),
          sh`${statFiles} >"$record.stat"
printf '1\n%s\n%s\n' ${identity} "$digest" >"$record"`,
        ),
      };
    },
  });
}
